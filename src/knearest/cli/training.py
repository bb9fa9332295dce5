"""What `fit` and `evaluate` do first: read the training file, and say what the user should know of it."""

from knearest.cli.options import FitOptions
from knearest.cli.terminal import tell_all
from knearest.files.options import ReadOptions, TableError
from knearest.files.text import as_option
from knearest.files.training import Training, read_training
from knearest.report.leaks import leaking_columns
from knearest.tuning.settings import Settings


def prepare(
    table: str, fitting: FitOptions, reading: ReadOptions, group: str | None = None
) -> tuple[Training, Settings, list[str]]:
    """The training rows, the model's settings, and the warnings that were printed."""
    settings = Settings(**fitting.settings)
    training = read_training(table, fitting.target, reading, task=fitting.task, ignore=fitting.ignore, group=group)
    tell_all("note", training.notes)
    if settings.class_weight and training.task == "regression":
        raise TableError(f"--balanced is for classes, but {training.target.name!r} holds numbers. Leave it out.")
    used = training.features.drop(column.name for column in training.columns if not column.used)
    warnings = [
        f"Column {name!r} gives the target away: it alone predicts {training.target.name!r} almost perfectly. "
        f"If it is not known beforehand, leave it out with {as_option('ignore', name)}."
        for name in leaking_columns(used, training.target, training.task)
    ]
    tell_all("warning", warnings)
    return training, settings, warnings
