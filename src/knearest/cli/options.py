"""The arguments and the groups of options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from knearest.files.options import ReadOptions


def option(metavar: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False, **settings)


def flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def output_option(text: str) -> Any:
    """-o, whose value "-" becomes None: standard output."""
    return option("FILE", text, "-o", "--output", callback=lambda path: None if str(path) == "-" else path)


TableFile = Annotated[str, typer.Argument(metavar="TABLE", help="CSV, TSV, xlsx or Parquet; - is standard input.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by `knearest fit`.")]
TableOutput = Annotated[
    Path | None, output_option("A .csv, .tsv, .xlsx, .parquet or .json file. Default: standard output.")
]
AsJson = Annotated[bool, flag("--json", "Print the result as JSON.")]
Ignore = Annotated[list[str] | None, option("COLUMN", "Leave a column out. Repeat it, or list several with commas.")]
K = Annotated[str, option("K", "How many neighbours: a number, auto (default), sqrt or half-sqrt.", "--k", "-k")]
Metric = Annotated[
    str,
    option(
        "NAME", "auto (default: learns a weight for each column), euclidean, manhattan, chebyshev, cosine or gower."
    ),
]
Weights = Annotated[
    str, option("NAME", "How votes count: auto (default), uniform, distance, inverse-square, exponential or tapered.")
]
Scale = Annotated[
    str,
    option("NAME", "How numbers are scaled: auto (default), none, standard, minmax, robust or quantile."),
]


def read_options(
    header: Annotated[int | None, option("LINE", "The line that holds the column names; 0 for none.", min=0)] = None,
    footer: Annotated[
        int | None, option("LINE", "The first line below the table; 0 keeps every line, totals too.", min=0)
    ] = None,
    sheet: Annotated[str | None, option("NAME", "The sheet of a workbook.")] = None,
    separator: Annotated[str | None, option("CHAR", "What separates the cells: a character, tab or space.")] = None,
    encoding: Annotated[str | None, option("NAME", "The text's encoding, such as cp1250.")] = None,
    decimal: Annotated[Literal["point", "comma"] | None, option("MARK", "The decimal mark: point or comma.")] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None, option("ORDER", "How to read 01/02/2024: day-first or month-first.")
    ] = None,
    missing: Annotated[list[str] | None, option("TEXT", "A cell that means no value, such as -999.")] = None,
    number: Annotated[list[str] | None, option("COLUMN", "Read a column as numbers, and its text as gaps.")] = None,
    category: Annotated[list[str] | None, option("COLUMN", "Read a column as categories, even if numeric.")] = None,
    keep_case: Annotated[bool, flag("--keep-case", "Keep categories apart that differ in letter case.")] = False,
) -> ReadOptions:
    return ReadOptions(
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        dates=dates,
        header=header,
        footer=footer,
        sheet=sheet,
        missing=missing or (),
        number=number or (),
        category=category or (),
        keep_case=keep_case,
    )


@dataclass(frozen=True)
class FitOptions:
    target: str
    task: str | None
    ignore: Sequence[str]
    settings: dict[str, Any]  # the arguments of `Settings`


def fit_options(
    target: Annotated[str, option("COLUMN", "The column to predict.", "--target", "-t")],
    task: Annotated[
        Literal["classification", "regression"] | None,
        option("TASK", "classification or regression. Default: inferred from the target."),
    ] = None,
    ignore: Ignore = None,
    k: K = "auto",
    metric: Metric = "auto",
    weights: Weights = "auto",
    scale: Scale = "auto",
    balanced: Annotated[bool, flag("--balanced", "Give rare classes as much say as common ones.")] = False,
) -> FitOptions:
    if k not in ("auto", "sqrt", "half-sqrt") and not (k.isdecimal() and int(k) > 0):
        raise typer.BadParameter(f"{k!r} is not a whole number from 1 up, auto, sqrt or half-sqrt.", param_hint="--k")
    settings = {"n_neighbors": int(k) if k.isdecimal() else k, "metric": metric, "weights": weights, "scale": scale}
    return FitOptions(target, task, ignore or (), {**settings, "class_weight": "balanced" if balanced else None})


def with_groups(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Lets a command take a group of options as one argument.

    Typer is shown each group function's parameters in place of the argument of that name, and the command is passed
    the function's result.
    """
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def spread(**given: Any) -> None:
            built = {name: group(**{key: given.pop(key) for key in members[name]}) for name, group in groups.items()}
            command(**given, **built)

        parameters = [
            member.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, parameter in inspect.signature(command).parameters.items()
            for member in members.get(name, {name: parameter}).values()
        ]
        spread.__dict__["__signature__"] = inspect.Signature(parameters)
        spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return spread

    return decorate
