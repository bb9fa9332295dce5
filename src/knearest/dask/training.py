"""Turns partitions of training rows into shards. The client sees only their sizes and an outline of their targets."""

from collections.abc import Callable
from copy import copy
from functools import partial
from operator import attrgetter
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


class Receipt(NamedTuple):
    """What the client knows of a partition that a worker has read."""

    name: str
    number: int
    size: int
    fingerprint: str


class Block(NamedTuple):
    values: Any
    receipt: Receipt

    def checked(self, expected: Receipt) -> Any:
        """The values. After a worker is lost Dask reads them again, and other rows would make answers wrong."""
        if self.receipt != expected:
            raise RuntimeError(
                f"Partition {expected.number} of {expected.name} was lost with its worker, and its source now gives "
                "other rows. Fit again, from a source that does not change."
            )
        return self.values


class ShardTargets(NamedTuple):
    """One shard's targets and sample weights, which stay on its worker, and the outlines of both."""

    targets: Any
    weights: np.ndarray | None
    outline: Any
    weights_outline: Weights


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
    return Block(values, Receipt(name, number, values.shape[0], tokenize(values)))


def _start_reading(client: Client, name: str, source: Any, convert: Any, most_rows: int | None) -> list[Future]:
    read = delayed(partial(_read_block, name, convert), name=task_name("reader"), traverse=False)
    key = task_name(f"read-{name.lower().replace('_', '')}")
    blocks = partitions_of(source, None if is_lazy(source) else most_rows).blocks
    return client.compute([read(number, block, dask_key_name=(key, number)) for number, block in enumerate(blocks)])


class Blocks:
    """The blocks of X, y or the weights, held by the workers while the shards are built."""

    def __init__(self, client: Client, futures: list[Future]) -> None:
        self.futures = futures
        self.receipts: list[Receipt] = _gather(client, attrgetter("receipt"), futures)
        self.starts = starts_of(np.array([receipt.size for receipt in self.receipts]))

    def pieces(self, start: int, stop: int) -> list[list[Any]]:
        """The arguments of `_joined` for a span of rows, which the blocks may cut anywhere."""
        numbers = range(np.searchsorted(self.starts, start, "right") - 1, np.searchsorted(self.starts, stop))
        return [
            [self.futures[at], self.receipts[at], slice(max(0, start - self.starts[at]), stop - self.starts[at])]
            for at in numbers
            if self.receipts[at].size
        ]


def _gather(client: Client, function: Callable[[Any], Any], futures: list[Future]) -> list[Any]:
    return client.gather(client.map(function, futures, key=task_name("outline"), pure=False))


def _joined(pieces: list[list[Any]]) -> np.ndarray:
    return np.concatenate([block.checked(receipt)[span] for block, receipt, span in pieces])


def _read_targets(kind: Any, rows: Receipt, y: list[list[Any]], sample_weight: Any) -> ShardTargets:
    with in_partition(rows.number, "the training rows"):
        targets = kind.read(_joined(y), rows.size)
        given = _joined(sample_weight) if isinstance(sample_weight, list) else sample_weight
        weights = checked_sample_weight(given, rows.size)
    counts = np.ones(rows.size) if weights is None else weights
    return ShardTargets(targets, weights, kind.outline(targets, counts), Weights.of_rows(counts))


def _build(
    estimator: Any, block: Block, receipt: Receipt, first_row: int, targets: Any, own: ShardTargets | None
) -> Shard:
    rows = block.checked(receipt)
    with in_partition(receipt.number, "X"):
        index = with_threads(estimator, estimator.n_jobs)._new_index(rows, rows)
    if own is None:
        return Shard(index, first_row, None, None)
    ledger = targets.ledger(own.targets, np.ones(receipt.size) if own.weights is None else own.weights)
    return Shard(index, first_row, own.weights, ledger)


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
    sources = {"X": X} if kind is None else {"X": X, "y": y}
    if is_lazy(sample_weight) or np.ndim(sample_weight):
        sources["sample_weight"] = sample_weight
    read = _read_sources(client, estimator, sources)
    rows = read["X"]
    receipts = [receipt for receipt in rows.receipts if receipt.size]
    blocks, sizes = [rows.futures[receipt.number] for receipt in receipts], [receipt.size for receipt in receipts]

    targets = weights = None
    owns: list[Any] = [None] * len(receipts)
    if kind is not None:
        owns = _submit_targets(client, kind, receipts, read, sample_weight)
        outlines, weighed = zip(*_gather(client, attrgetter("outline", "weights_outline"), owns), strict=True)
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
            *(estimator, block, receipt, int(rows.starts[receipt.number]), targets, own),
            key=(name, receipt.number),
            workers=[home],
            allow_other_workers=True,
        )
        for block, receipt, own, home in zip(blocks, receipts, owns, homes, strict=True)
    ]
    return Fitted(shards, sizes, targets, weights)


def _read_sources(client: Client, estimator: Any, sources: dict[str, Any]) -> dict[str, Blocks]:
    """Have the workers read X and what goes with it, all at once. Rows in memory make a block for each worker."""
    X = sources["X"]
    most_rows = None if is_lazy(X) else -(-X.shape[0] // max(1, len(client.nthreads())))
    reading = {
        name: _start_reading(client, name, source, partial(rows_of, estimator) if name == "X" else _array_of, most_rows)
        for name, source in sources.items()
    }
    read = {name: Blocks(client, futures) for name, futures in reading.items()}
    if not (n_rows := read["X"].starts[-1]):
        raise ValueError("X has no rows; give at least one.")
    for name, blocks in read.items():
        if blocks.starts[-1] != n_rows:
            raise ValueError(f"X has {n_rows:,} rows, but {name} has {blocks.starts[-1]:,}; give one for each.")
    return read


def _submit_targets(
    client: Client, kind: Kind, receipts: list[Receipt], read: dict[str, Blocks], sample_weight: Any
) -> list[Future]:
    """The `ShardTargets` of these blocks of X. A `sample_weight` that was not read is one number, or None."""
    futures, name = [], task_name("targets")
    for receipt in receipts:
        span = read["X"].starts[receipt.number : receipt.number + 2]
        weights = read["sample_weight"].pieces(*span) if "sample_weight" in read else sample_weight
        futures.append(
            client.submit(_read_targets, kind, receipt, read["y"].pieces(*span), weights, key=(name, receipt.number))
        )
    return futures
