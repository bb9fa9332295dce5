"""`knearest.load`. It imports scikit-learn only for a file that holds a model."""

from typing import Any

from knearest.search.index import Index
from knearest.storage.container import FilePath, checking, read


def load(path: FilePath) -> Any:
    """The `AutoKNNClassifier`, `AutoKNNRegressor` or `Index` that `save` wrote to `path`.

    Raises `ModelFileError` if the file is cut short, altered, or from a newer release. Nothing in it is ever run.
    """
    contents = read(path)
    if contents.kind == "index":
        with checking(path):
            return Index.from_contents(contents)

    from knearest.estimators.auto import AutoKNNClassifier, AutoKNNRegressor
    from knearest.model.file import model_from

    with checking(path):
        model = model_from(contents)
    return (AutoKNNRegressor if model.classes is None else AutoKNNClassifier).from_model(model)
