import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import knearest as kn
from knearest.report import plots
from knearest.report.page import render_page
from knearest.report.style import class_colours

IRIS = pl.read_csv(Path(__file__).parents[2] / "examples" / "iris.csv")
PETALS = ["petal_length", "petal_width"]


@pytest.fixture(scope="module")
def classifier():
    labels = IRIS["species"].clone().scatter(9, "virginica")
    return kn.AutoKNNClassifier().fit(IRIS.drop("species"), labels)


@pytest.fixture(scope="module")
def regressor():
    return kn.AutoKNNRegressor().fit(IRIS.drop("petal_width"), IRIS["petal_width"])


@pytest.fixture
def ax():
    return Figure().add_subplot()


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_scores_by_k(ax):
    scores = kn.score_k(IRIS[PETALS].to_numpy(), IRIS["species"], k=range(1, 9), weights=["uniform", "distance"])
    assert plots.plot_scores(scores, ax) is ax
    assert [line.get_ydata().tolist() for line in ax.lines[:2]] == scores.scores.tolist()
    assert texts(ax.get_legend().texts) == ["uniform", "distance"]


def test_equal_scores_look_equal(ax):
    scores = kn.score_k(IRIS[PETALS].to_numpy(), IRIS["species"], k=[1, 2])
    scores.scores[:] = [0.5, 0.5 + 1e-9]
    assert np.ptp(plots.plot_scores(scores, ax).get_ylim()) > 0.01


def test_column_weights(classifier, ax):
    plots.plot_column_weights(classifier, ax)
    assert set(texts(ax.get_yticklabels())[:2]) == set(PETALS)
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(1)


def test_regions_have_their_classes_colours(classifier, ax):
    plots.plot_regions(classifier, PETALS, ax)
    image = ax.images[0].get_array()
    assert (ax.get_xlabel(), ax.get_ylabel()) == tuple(PETALS)
    assert np.allclose([image[0, 0, :3], image[-1, -1, :3]], class_colours(3)[[0, 2], :3])
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 150


def test_the_regression_curve_follows_the_rows(regressor, ax):
    x, y = plots.plot_regions(regressor, ["petal_length"], ax).lines[0].get_data()
    assert np.interp([1.5, 5.5], x, y) == pytest.approx([0.25, 2.05], abs=0.15)


def test_one_column_gives_probabilities(classifier, ax):
    plots.plot_regions(classifier, ["petal_length"], ax)
    assert np.allclose(sum(line.get_ydata() for line in ax.lines), 1)


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_numpy])
def test_a_query_is_joined_to_its_voters(classifier, ax, convert):
    query = IRIS.drop("species")[70]
    plots.plot_neighbors(classifier, convert(query), PETALS, ax)
    assert [line.get_xydata().tolist() for line in ax.lines] == [
        [list(query[PETALS].row(0)), list(row)] for row in classifier.explain(query)[0].neighbors[PETALS].rows()
    ]


def test_confusion_has_true_classes_down_the_side(ax):
    plots.plot_confusion(["a", "a", "a", "b"], ["a", "b", "b", "b"], ax)
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells == {(0.5, 0.5): "1", (1.5, 0.5): "2", (0.5, 1.5): "0", (1.5, 1.5): "1"}


def test_predicted_against_true(ax):
    plots.plot_predictions([1, 2], [5, 6], ax)
    assert sorted(ax.collections[0].get_offsets().tolist()) == [[1, 5], [2, 6]]


def test_mistakes(classifier, regressor, ax):
    with pytest.raises(ValueError, match="Did you mean 'petal_width'"):
        plots.plot_regions(classifier, ["petal_with"], ax)
    with pytest.raises(ValueError, match="columns of numbers"):
        plots.plot_regions(regressor, ["species"], ax)
    with pytest.raises(ValueError, match="fitted"):
        plots.plot_scores(kn.AutoKNNClassifier(), ax)


def test_the_page_stands_alone_and_names_the_wrong_label(classifier, regressor):
    pages = render_page(classifier), render_page(regressor)
    for page in pages:
        sources = re.findall(r'(?:src|href)="([^"]*)"', page)
        assert len(sources) >= 5
        for source in sources:
            picture = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
            assert ElementTree.fromstring(picture).tag.endswith("svg")
    assert re.search(r"<td>10</td><td><b>virginica</b></td>\s*<td><b>setosa", pages[0])
    assert "RMSE" in pages[1]
