"""The entry point: gathers the commands, and turns a user's mistake into a message and an exit code."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from knearest.cli import evaluate, explain, fit, inspect, neighbors, predict, report
from knearest.cli.terminal import in_command_terms, tell

HELP = """Predictions from a table by its nearest rows, with the reasons.

A TABLE is a CSV, TSV, xlsx or Parquet file, or - for standard input.

\b
Examples:
  knearest evaluate penguins.csv --target species
  knearest fit penguins.csv --target species -o penguins.knn
  knearest predict penguins.knn new.csv -o predictions.csv
"""

app = typer.Typer(
    help=HELP,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    evaluate.evaluate,
    fit.fit,
    predict.predict,
    explain.explain,
    report.report,
    neighbors.neighbors,
    inspect.inspect,
):
    app.command(no_args_is_help=True)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("knearest", version("knearest"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Runs a command and exits: with 0, with 1 for a mistake in the input, or with 2 for one in the arguments."""
    if arguments is None:
        # Imports make many objects and no garbage, and searching them slows a short run. `working` collects again.
        gc.disable()
        atexit.register(gc.freeze)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a draft of the output is removed
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="knearest")
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        if os.environ.get("KNEAREST_DEBUG"):
            raise
        tell(f"error: {_describe(error)}")
        sys.exit(1)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows or columns, or a smaller --k."
    return in_command_terms(str(error))
