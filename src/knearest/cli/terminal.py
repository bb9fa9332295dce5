"""Talking to the user: results on standard output, messages on standard error, and users' text as plain text."""

import gc
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from knearest.files.text import printable

# The library's messages name its arguments; the command has other names for some.
COMMAND_TERMS = {r"\bn_neighbors=": "--k ", r"\bn_neighbors\b": "--k"}


def say(text: str = "") -> None:
    print(printable(text))


def tell(text: str) -> None:
    sys.stdout.flush()
    print(printable(text), file=sys.stderr, flush=True)


def tell_all(kind: str, messages: Iterable[str]) -> None:
    for message in dict.fromkeys(messages):
        tell(f"{kind}: {message}")


def in_command_terms(message: str) -> str:
    for pattern, term in COMMAND_TERMS.items():
        message = re.sub(pattern, term, message)
    return message


def say_json(result: Any) -> None:
    """Strict JSON: arrays become lists, dates become text, and NaN becomes null."""
    text = json.dumps(result, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    print(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
    """Aligned columns. `align` has "<" or ">" for each, and its last stands for the rest."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def plain(cell: str) -> Text:
        return Text(printable(" ".join(cell.split())))

    table = Table(box=None, pad_edge=False, show_header=any(header))
    for name, side in zip(header, align.ljust(len(header), align[-1]), strict=False):
        table.add_column(plain(name), justify="left" if side == "<" else "right")
    for row in rows:
        table.add_row(*map(plain, row))
    console = Console(width=100_000)  # a long line is the terminal's to wrap: no cell is cut
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().rstrip("\n").split("\n")))


@contextmanager
def working(description: str) -> Iterator[Callable[[float], None]]:
    """Long work: shows a bar in a terminal, and says so if kernels must be compiled. Yields `advance(share_done)`."""
    if not gc.isenabled():  # `main` turned it off for the imports
        gc.freeze()
        gc.enable()
    with _announcing_compilation():
        if not sys.stderr.isatty():
            yield lambda _: None
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(description, total=None)
            yield lambda share: bar.update(task, total=1, completed=share)


def _announcing_compilation() -> AbstractContextManager[object]:
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                tell("note: Compiling for this computer, which takes some seconds. Later runs like this one skip it.")

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Announcer())
