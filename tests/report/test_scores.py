import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from knearest.report.scores import in_natural_order, score


def test_class_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    true = random.choice(["2", "10", "x"], 200, p=[0.6, 0.3, 0.1]).astype(object)
    predicted = np.where(random.random(200) < 0.7, true, "10")
    scores = score("classification", true, predicted, "2")
    assert scores.classes == ["2", "10", "x"]
    assert scores.accuracy == metrics.accuracy_score(true, predicted)
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(true, predicted))
    assert scores.baseline_accuracy == np.mean(true == "2")
    assert (scores.confusion == metrics.confusion_matrix(true, predicted, labels=scores.classes)).all()
    precision, recall, *_ = metrics.precision_recall_fscore_support(true, predicted, labels=scores.classes)
    assert np.allclose([scores.precision, scores.recall], [precision, recall])
    wilson = binomtest(int(np.sum(true == predicted)), 200).proportion_ci(method="wilson")
    assert scores.accuracy_interval == pytest.approx(tuple(wilson), abs=1e-5)


def test_no_mistakes_is_not_certainty():
    labels = np.array(["a", "b"] * 10, object)
    assert score("classification", labels, labels, "a").accuracy_interval == pytest.approx((0.8389, 1), abs=1e-4)


def test_number_scores_are_scikit_learns():
    true, noise = np.random.default_rng(0).normal(size=(2, 300))
    scores = score("regression", true, true + noise / 2, 0.0)
    assert scores.mse == pytest.approx(metrics.mean_squared_error(true, true + noise / 2))
    assert scores.mae == pytest.approx(metrics.mean_absolute_error(true, true + noise / 2))
    assert scores.r2 == pytest.approx(metrics.r2_score(true, true + noise / 2))
    assert scores.baseline_rmse == pytest.approx(np.sqrt(np.mean(true**2)))


@pytest.mark.parametrize("copies", [1, 10])
def test_the_interval_holds_the_true_error_even_where_rows_come_in_groups(copies):
    random, groups = np.random.default_rng(0), np.repeat(np.arange(150), copies)
    held = []
    for _ in range(400):
        true = random.normal(size=150)[groups]
        low, high = score("regression", true, np.zeros_like(true), 0.0, groups).rmse_interval
        held.append(low <= 1 <= high)
    assert 0.91 <= np.mean(held) <= 0.98


def test_copies_within_a_group_do_not_narrow_the_accuracys_interval():
    true, predicted = np.array(list("aaaab") * 8, object), np.full(40, "a", object)
    groups = np.repeat(np.arange(40), 25)
    grouped = score("classification", true[groups], predicted[groups], "a", groups)
    single = score("classification", true, predicted, "a", np.arange(40))
    assert grouped.accuracy_interval == pytest.approx(single.accuracy_interval)


def test_labels_sort_as_people_count():
    assert in_natural_order(["b10", "B9", "a", 10, 2]) == ["2", "10", "a", "B9", "b10"]
