"""Writing a file so that a failed run leaves nothing behind, and destroys nothing."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from knearest.files.options import TableError
from knearest.files.text import printable


def check_output(path: Path | None, inputs: Iterable[str | Path | None]) -> None:
    """Refuses, before any work is done, an output that cannot be written or that is one of the inputs."""
    if path is None:
        return
    if path.is_dir():
        raise TableError(f"{path} is a folder. Name a file in it.")
    if not path.parent.is_dir():
        raise TableError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    for source in filter(None, inputs) if path.is_file() else ():
        with suppress(OSError):  # an input that is not there is reported by its reader
            if os.path.samestat(path.stat(), os.fstat(0) if str(source) == "-" else Path(source).stat()):
                raise TableError(
                    f"{path} is also an input, and would be overwritten. Choose another name for the output."
                )


@contextmanager
def draft_of(path: Path | None) -> Iterator[Path]:
    """A scratch file that becomes `path` (None: standard output) only if the block succeeds."""
    final = path.resolve() if path and (path.is_file() or not path.exists()) else None
    try:
        scratch = tempfile.TemporaryDirectory(prefix=".knearest-", dir=final and final.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path or error.filename)) from None
    with scratch as folder:
        draft = Path(folder, "draft")
        yield draft
        if final:
            if final.exists():
                shutil.copymode(final, draft)
            draft.replace(final)
        elif path:  # a device or a pipe, which must not be replaced
            with draft.open("rb") as source, path.open("wb") as device:
                shutil.copyfileobj(source, device)
        else:
            _print(draft)


def _print(draft: Path) -> None:
    if sys.stdout.isatty():
        with draft.open(encoding="utf-8") as lines:
            sys.stdout.writelines(map(printable, lines))
    else:
        with draft.open("rb") as source:
            shutil.copyfileobj(source, sys.stdout.buffer)
        sys.stdout.buffer.flush()
