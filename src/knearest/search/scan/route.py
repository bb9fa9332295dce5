"""Runs a batch of queries past the blocks. A query that a block's box does not rule out is its *visitor*."""

from functools import cache
from typing import NamedTuple

import numpy as np

from knearest.compiled.jit import Compiled, fixed_kernel, specialized, step
from knearest.compiled.memory import pointer
from knearest.compiled.vector import splat
from knearest.metrics.geometry import Space
from knearest.search.collector import Collector, begin, candidate, finish, spend, state_of
from knearest.search.ordering import LOW_HALF, arrange
from knearest.search.partition import box_cost
from knearest.search.scan import gating, visits
from knearest.search.scan.blocks import Layout, frame_of
from knearest.search.scan.visitors import (
    GAIN,
    Visitors,
    gate_reach,
    line_of,
)
from knearest.search.screens.screen import LANES, Frame, Screen


class Queries(NamedTuple):
    """A sorted batch."""

    points: np.ndarray  # the screen's coordinates
    guides: np.ndarray  # the coordinates of the boxes and the gate
    slack: np.ndarray  # of the latter
    homes: np.ndarray


@step
def _plan_route(layout: Layout, queries: Queries, route: np.ndarray) -> int:
    """List the blocks to visit, and return their number.

    The queries' own blocks come first, as ~node, so that their bounds are tight for the rest, which come nearest first.
    """
    nodes, width, homes, own, count = len(layout.guide.units), layout.guide.boxes.shape[2], queries.homes, 0, 0
    for query in range(len(homes)):
        if query == 0 or homes[query] != homes[query - 1]:
            route[own] = ~homes[query]
            own += 1
    tags, middle = pointer(route, own), line_of(queries.guides, len(homes) // 2)
    for node in range(nodes):
        if layout.starts[node] < layout.starts[node + 1]:
            centre = pointer(layout.guide.boxes, (3 * node + 2) * width)
            tags[count] = candidate(box_cost(layout.space, middle, centre, centre, width, splat(0.0, LANES)), node)
            count += 1
    arrange(tags, count, 0, count, pointer(tags, nodes))
    for at in range(count):
        tags[at] &= LOW_HALF
    return own + count


@step
def _admit(
    layout: Layout, collector: Collector, queries: Queries, query: int, guide: Frame, visitors: Visitors, at: int
) -> int:
    """Make a query the visitor numbered `at`, unless the block's box rules it out. Returns 1 or 0."""
    point, bound, reach = line_of(queries.guides, query), state_of(collector, query).bound, 0.0
    if layout.gated:
        reach = gate_reach(layout, bound)
        bound = (reach + queries.slack[query]) ** 2
    high, zeros = pointer(guide.box, guide.width), splat(0.0, LANES)
    if layout.space <= Space.MAX and box_cost(layout.space, point, guide.box, high, guide.width, zeros) > bound:
        return 0
    visitors.queries[at], visitors.numbers[at, GAIN] = query, 0.0
    if layout.gated:
        gating.encode(layout, guide, point, queries.slack[query], reach, visitors, at)
    return 1


@cache
def searcher(screen: Screen) -> Compiled:
    visit = visits.visit_step(screen)

    def search(layout: Layout, collector: Collector, queries: Queries, route: np.ndarray, visitors: Visitors) -> None:
        count, account = len(queries.homes), gating.Account(0.0, 0, False)
        for query in range(count):
            begin(collector, query)
        for stop in route[: _plan_route(layout, queries, route)]:
            node = ~stop if stop < 0 else stop
            guide, present = frame_of(layout.guide, node, pointer(visitors.lower, 0)), 0
            for query in range(count):
                if (queries.homes[query] == node) == (stop < 0):
                    present += _admit(layout, collector, queries, query, guide, visitors, present)
            spend(collector, count * guide.width)
            if present:
                account = visit(layout, collector, queries.points, node, visitors, present, account)
        for query in range(count):
            finish(collector, query, query)

    return fixed_kernel(specialized(search, screen.rows.name))
