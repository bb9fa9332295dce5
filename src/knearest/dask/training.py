"""Turns partitions of training rows into shards. The client sees only their sizes and an outline of their targets."""

from collections.abc import Callable
from copy import copy
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, NoReturn

import numpy as np
from dask.base import tokenize
from dask.delayed import delayed
from distributed import Client, Future, wait

from knearest.dask.cluster import in_partition, task_name, with_threads
from knearest.dask.ledger import starts_of
from knearest.dask.partitions import is_lazy, partitions_of
from knearest.dask.placement import ShardKeeper, choose_homes
from knearest.dask.shards import Shard
from knearest.dask.targets import Classes, Values, Weights
from knearest.estimators.inputs import checked_rows
from knearest.metrics.catalog import with_learned
from knearest.voting.masses import checked_sample_weight

Kind = type[Classes] | type[Values] | None


class Label(NamedTuple):
    """What the client knows of a partition that a worker has read."""

    name: str
    number: int
    size: int
    fingerprint: str


class Block(NamedTuple):
    values: Any
    label: Label

    def checked(self, expected: Label) -> Any:
        """The values. After a worker is lost Dask reads them again, and other rows would make answers wrong."""
        if self.label != expected:
            raise RuntimeError(
                f"Partition {expected.number} of {expected.name} was lost with its worker, and its source now gives "
                "other rows. Fit again, from a source that does not change."
            )
        return self.values


class Fitted(NamedTuple):
    shards: list[Future]
    sizes: list[int]
    targets: Any  # `Classes`, `Values` or None
    weights: Weights | None

    def __reduce__(self) -> NoReturn:
        raise TypeError("A sharded model cannot be pickled, since its rows are on the workers; fit it from its source.")


def rows_of(estimator: Any, number: int, block: Any) -> Any:
    """A partition of X as an array or a CSR matrix. The client has compared the columns' names."""
    if not block.shape[0]:
        return np.empty(block.shape)
    with in_partition(number, "X"):
        return checked_rows(copy(estimator), block, reset=True)


def _array_of(number: int, block: Any) -> np.ndarray:
    return np.asarray(block)


def _read_block(name: str, convert: Callable[[int, Any], Any], number: int, partition: Any) -> Block:
    values = convert(number, partition)
    return Block(values, Label(name, number, values.shape[0], tokenize(values)))


def _start_reading(client: Client, name: str, source: Any, convert: Any, most_rows: int | None) -> list[Future]:
    read = delayed(partial(_read_block, name, convert), name=task_name("reader"), traverse=False)
    key = task_name(f"read-{name.lower().replace('_', '')}")
    blocks = partitions_of(source, None if is_lazy(source) else most_rows).blocks
    return client.compute([read(number, block, dask_key_name=(key, number)) for number, block in enumerate(blocks)])


class Column:
    """The blocks of X, y or the weights, held by the workers while the shards are built."""

    def __init__(self, client: Client, blocks: list[Future]) -> None:
        self.blocks = blocks
        self.labels: list[Label] = _gather(client, attrgetter("label"), blocks)
        self.starts = starts_of(np.array([label.size for label in self.labels]))

    def pieces(self, start: int, stop: int) -> list[list[Any]]:
        """The arguments of `_joined` for a span of rows, which the blocks may cut anywhere."""
        numbers = range(np.searchsorted(self.starts, start, "right") - 1, np.searchsorted(self.starts, stop))
        return [
            [self.blocks[at], self.labels[at], slice(max(0, start - self.starts[at]), stop - self.starts[at])]
            for at in numbers
            if self.labels[at].size
        ]


def _gather(client: Client, function: Callable[[Any], Any], futures: list[Future]) -> list[Any]:
    return client.gather(client.map(function, futures, key=task_name("outline"), pure=False))


def _joined(pieces: list[list[Any]]) -> np.ndarray:
    return np.concatenate([block.checked(label)[span] for block, label, span in pieces])


def _read_targets(kind: Any, rows: Label, y: list[list[Any]], sample_weight: Any = None) -> tuple[Any, ...]:
    """A shard's targets and weights, and the outlines of both."""
    with in_partition(rows.number, "the training rows"):
        targets = kind.read(_joined(y), rows.size)
        given = _joined(sample_weight) if isinstance(sample_weight, list) else sample_weight
        weights = checked_sample_weight(given, rows.size)
    counts = np.ones(rows.size) if weights is None else weights
    return targets, weights, kind.outline(targets, counts), Weights.of_rows(counts)


def _build(estimator: Any, block: Block, label: Label, first_row: int, targets: Any, own: Any) -> Shard:
    rows = block.checked(label)
    with in_partition(label.number, "X"):
        index = with_threads(estimator, estimator.n_jobs)._new_index(rows, rows)
    if targets is None:
        return Shard(index, first_row, None, None)
    own_targets, weights = own[:2]
    ledger = targets.ledger(own_targets, np.ones(label.size) if weights is None else weights)
    return Shard(index, first_row, weights, ledger)


def _extremes(block: Block) -> np.ndarray:
    return np.stack([np.fmin.reduce(block.values), np.fmax.reduce(block.values)])


def fit_shards(client: Client, estimator: Any, X: Any, kind: Kind, y: Any, sample_weight: Any) -> Fitted:
    """Index each partition of X that has rows, and wait for them all. `estimator` brings the metric."""
    client.register_plugin(ShardKeeper())
    fitted = _submit_shards(client, estimator, X, kind, y, sample_weight)  # each block is freed once it is indexed
    wait(fitted.shards)
    for shard in fitted.shards:
        if shard.status == "error":
            raise shard.exception().with_traceback(shard.traceback())
    return fitted


def _submit_shards(client: Client, estimator: Any, X: Any, kind: Kind, y: Any, sample_weight: Any) -> Fitted:
    most_rows = None if is_lazy(X) else -(-X.shape[0] // max(1, len(client.nthreads())))
    sources = {"X": X} if kind is None else {"X": X, "y": y}
    if is_lazy(sample_weight) or np.ndim(sample_weight):
        sources["sample_weight"] = sample_weight
    reading = [
        _start_reading(client, name, source, partial(rows_of, estimator) if name == "X" else _array_of, most_rows)
        for name, source in sources.items()
    ]
    rows, *others = (Column(client, blocks) for blocks in reading)
    if not rows.starts[-1]:
        raise ValueError("X has no rows; give at least one.")
    for name, column in zip(list(sources)[1:], others, strict=True):
        if column.starts[-1] != rows.starts[-1]:
            raise ValueError(
                f"X has {rows.starts[-1]:,} rows, but {name} has {column.starts[-1]:,}; give one for each."
            )
    labels = [label for label in rows.labels if label.size]
    blocks, sizes = [rows.blocks[label.number] for label in labels], [label.size for label in labels]

    targets, weights = None, None
    owns: list[Any] = [None] * len(labels)
    if kind is not None:
        owns, name = [], task_name("targets")
        for label in labels:
            y_pieces, *more = (column.pieces(*rows.starts[label.number : label.number + 2]) for column in others)
            given = more[0] if more else sample_weight
            owns.append(client.submit(_read_targets, kind, label, y_pieces, given, key=(name, label.number)))
        outlines, weighed = zip(*_gather(client, itemgetter(2, 3), owns), strict=True)
        weights = None if sample_weight is None else Weights.joined(weighed)
        if weights is not None and not weights.top:
            raise ValueError("Sample weights must contain at least one non-zero number.")
        targets = kind(outlines, estimator)
    if estimator.metric == "gower":  # its ranges are those of all rows
        estimator, extremes = copy(estimator), np.vstack(_gather(client, _extremes, blocks))
        estimator.metric_params = with_learned("gower", extremes, estimator.metric_params or {})

    holders, name = client.who_has(blocks), task_name("shard")
    homes = choose_homes(sizes, [holders.get(block.key, ()) for block in blocks], client.nthreads())
    shards = [
        client.submit(
            _build,
            *(estimator, block, label, int(rows.starts[label.number]), targets, own),
            key=(name, label.number),
            workers=[home],
            allow_other_workers=True,
        )
        for block, label, own, home in zip(blocks, labels, owns, homes, strict=True)
    ]
    return Fitted(shards, sizes, targets, weights)
