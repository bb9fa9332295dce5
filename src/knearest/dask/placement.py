"""Spreads shards evenly over the workers, and keeps them there.

Dask weighs moving a shard by its bytes, unaware that it is then indexed all over again. So tasks are asked to run
beside their shards. That is a wish and not a rule, which leaves Dask free to recover from a lost or paused worker.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from distributed import Scheduler, SchedulerPlugin, stealing
from distributed.scheduler import TaskState

SHARD = "knearest-shard"
NEVER_STOLEN = {SHARD, "knearest-outline", "knearest-own-rows", "knearest-search"}


def choose_homes(sizes: Sequence[int], holders: Sequence[Sequence[str]], threads: dict[str, int]) -> list[str]:
    """A worker for each shard. Every query waits for the fullest one, so even them out, moving few rows."""
    room = {worker: sum(sizes) * count / sum(threads.values()) for worker, count in threads.items()}
    homes: dict[int, str] = {}
    largest_first = sorted(range(len(sizes)), key=lambda shard: -sizes[shard])
    for may_move in (False, True):
        for shard in (shard for shard in largest_first if shard not in homes):
            near = [worker for worker in holders[shard] if room.get(worker, 0) > sizes[shard] / 2]
            if near or may_move:
                homes[shard] = max(near or room, key=room.__getitem__)
                room[homes[shard]] -= sizes[shard]
    return [homes[shard] for shard in range(len(sizes))]


class ShardKeeper(SchedulerPlugin):
    """Annotations cannot do this: optimizing an array's graph drops them, and they would not follow a rebuilt shard."""

    name, idempotent = "knearest-shard-keeper", True

    async def start(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        stealing.fast_tasks.update(NEVER_STOLEN)

    def update_graph(self, scheduler: Scheduler, *, tasks: Iterable[Any], **_: Any) -> None:
        for task in filter(None, map(scheduler.tasks.get, tasks)):
            if task.prefix.name.startswith("knearest-"):
                _send_to_shard(task)

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "memory" and (task := self.scheduler.tasks[key]).prefix.name == SHARD:
            for waiter in task.waiters or ():
                _send_to_shard(waiter)


def _send_to_shard(task: TaskState) -> None:
    for needed in task.dependencies:
        if needed.prefix.name == SHARD and needed.who_has:
            task.worker_restrictions = {worker.address for worker in needed.who_has}
            task.loose_restrictions = True
