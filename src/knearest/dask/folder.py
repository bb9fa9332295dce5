"""`knearest predict --scheduler`: a task for each Parquet file of a folder, with the results in the files' order."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from dask.utils import natural_sort_key
from distributed import Client, Future, KilledWorker

from knearest.cli.terminal import tell
from knearest.dask.cluster import send, task_name, with_threads
from knearest.files.options import TableError
from knearest.files.read import Table
from knearest.files.sources.source import Source

Answer = tuple[Table, pl.DataFrame, Any]  # a block of a file, its lines of output, and its warnings
Answerer = Callable[[Any, str], Iterator[Answer]]  # takes a model and the path of a file

FILES_A_THREAD = 2  # submitted ahead of the one being written: enough to keep workers busy, and few wait in memory


def parquet_files(folder: str) -> list[Path]:
    """Those in or under `folder`, with part.2 before part.10. Names that start with . or _ are writers' own files."""
    root = Path(folder).absolute()
    if not root.is_dir():
        raise TableError(f"{folder} is not a folder. --scheduler takes a folder of Parquet files.")
    found = (path for path in root.rglob("*") if path.suffix.lower() in (".parquet", ".pq") and not path.is_dir())
    files = [path for path in found if not any(part[0] in "._" for part in path.relative_to(root).parts)]
    if not files:
        raise TableError(f"{folder} holds no .parquet file. --scheduler takes a folder of Parquet files.")
    return sorted(files, key=lambda path: natural_sort_key(str(path)))


def _is_empty(path: Path) -> bool:
    try:
        return not pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return False  # the reader will say what is wrong with it


def _answer_file(answer: Answerer, path: Path, share_read: float, model: Any) -> list[Answer]:
    """On a worker. The blocks go back without their cells or open file, only to say where a warning is."""
    if not path.is_file():
        raise TableError(f"A worker cannot see {path}. Put the folder where every worker has it, at the same path.")
    source = Source(str(path), share_read)
    blocks = () if _is_empty(path) else answer(with_threads(model, None), str(path))
    return [
        (replace(block, source=source, frame=pl.DataFrame(), cells=pl.DataFrame()), lines, warnings)
        for block, lines, warnings in blocks
    ]


def _connect(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {address} ({error}). Give the address that it printed.") from None


def answer_files(address: str, files: list[Path], answer: Answerer, model: Any) -> Iterator[Answer]:
    """What `answer(model, file)` yields for each file in turn, worked out on the cluster at `address`."""
    with _connect(address) as client:
        if not client.nthreads():
            tell("note: The scheduler has no workers yet. Waiting for one.")
        copies, name, schema = send(client, model), task_name("file"), None
        notes: list[str] = []
        waiting, running = deque(enumerate(files, 1)), deque[tuple[Path, Future]]()
        while waiting or running:
            ahead = FILES_A_THREAD * max(1, sum(client.nthreads().values()))
            while waiting and len(running) < ahead:
                number, path = waiting.popleft()
                task = partial(_answer_file, answer, path, number / len(files))
                running.append((path, client.submit(task, copies, key=(name, number), priority=-number)))
            for block, lines, warnings in _result(*running.popleft()):
                schema = schema or lines.schema
                notes += [note for note in block.notes if note not in notes]
                yield replace(block, notes=notes), _like_first(lines, schema, block.source.name), warnings
        if schema is None:
            raise TableError("The Parquet files have no rows of data.")


def _like_first(lines: pl.DataFrame, schema: pl.Schema, file: str) -> pl.DataFrame:
    """Files may differ in the spelling or the type of a kept column, but the output has one of each."""
    columns = []
    for column, (name, dtype) in zip(lines, schema.items(), strict=True):
        if column.dtype != dtype:
            with suppress(pl.exceptions.PolarsError):
                if (converted := column.cast(dtype)).cast(column.dtype).equals(column):
                    column = converted
        if column.dtype != dtype:
            raise TableError(
                f"Column {column.name!r} is {column.dtype} in {file}, but {dtype} in the first file. "
                "Write it with one type, or leave it out of --keep."
            )
        columns.append(column.alias(name))
    return pl.DataFrame(columns)


def _result(path: Path, future: Future) -> list[Answer]:
    try:
        return future.result()
    except KilledWorker:
        raise OSError(f"Workers kept dying on {path}. Give them more memory, or split the file.") from None
    except CancelledError:
        raise OSError(f"The cluster stopped or restarted before {path} was done. Run the command again.") from None
