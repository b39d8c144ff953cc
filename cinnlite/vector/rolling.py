"""Python's loops leave only their steps in a trace. This finds the loops again.

adds(x[0:], ...)             for tile in range(3):
adds(x[64:], ...)      ->        adds(x[64 * tile:], ...)
adds(x[128:], ...)
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from operator import sub
from typing import NamedTuple

import numpy as np

from cinnlite.ir.index import Poly, Var, poly
from cinnlite.ir.stmt import For, Stmt

MAX_PERIOD = 256  # steps and inner loops in one trip


class Item(NamedTuple):
    """A step or a loop. Items of one kind differ only in where their operands start."""

    kind: Hashable
    starts: tuple[int, ...]


class Loop(NamedTuple):
    """A kind of item. Its starts are those of its body's first trip, end to end."""

    trips: int
    body: tuple[tuple[Hashable, int], ...]  # the kind of each item, and how many starts it has
    steps: tuple[int, ...]  # of each start, from one trip to the next


def rolled(items: list[Item], most: int) -> list[Item]:
    """`items` with loops in place of their trips. It gives up once over `most` are sure to remain.

    Short periods come first, so that an inner loop is one item when the outer one is sought.
    """
    while _tightest(items[: most + 3 * MAX_PERIOD]):
        shorter, done = list[Item](), 0
        for begin, period, trips in _tightest(items):
            first, second = (items[at : at + period] for at in (begin, begin + period))
            starts, later = ([n for item in trip for n in item.starts] for trip in (first, second))
            body = tuple((item.kind, len(item.starts)) for item in first)
            loop = Loop(trips, body, tuple(map(sub, later, starts)))
            shorter += [*items[done:begin], Item(loop, tuple(starts))]
            done = begin + period * trips
        items = shorter + items[done:]
    return items


def as_statement(
    item: Item, counter: str, step: Callable[[Hashable, Sequence[Poly]], Stmt]
) -> Stmt:
    """A rolled `item` as loops, where `step` makes the statement of a kind that is no loop."""

    def nest(kind: Hashable, starts: Sequence[Poly], depth: int) -> Stmt:
        if not isinstance(kind, Loop):
            return step(kind, starts)
        trip = Var(f"{counter}_{depth}" if depth > 1 else counter)
        moved = (at + poly(trip) * by for at, by in zip(starts, kind.steps, strict=True))
        body = tuple(nest(inner, [*islice(moved, count)], depth + 1) for inner, count in kind.body)
        return For(trip, poly(kind.trips), body)

    return nest(item.kind, [*map(poly, item.starts)], 1)


def _tightest(items: Sequence[Item]) -> list[tuple[int, int, int]]:
    """The first item, the period and the trips of each loop, of those with the shortest period."""
    numbers: dict[Hashable, int] = {}
    kinds = np.array([numbers.setdefault(item.kind, len(numbers)) for item in items])
    # An item's starts as the digits of one number, which grows evenly just if they all do.
    places = np.array([sum(at << 64 * n for n, at in enumerate(i.starts)) for i in items], object)
    for period in range(1, min(MAX_PERIOD, len(items) // 3) + 1):
        # A loop has three trips at least, as any two items of a kind would pass for one.
        same = kinds[period:] == kinds[:-period]
        steady = same[period:] & same[:-period]
        at = np.flatnonzero(steady)
        steady[at] = places[at] + places[at + 2 * period] == 2 * places[at + period]
        runs = np.flatnonzero(np.diff(steady, prepend=False, append=False)).reshape(-1, 2)
        found, done = [], 0
        for first, last in runs[runs[:, 1] - runs[:, 0] >= period].tolist():
            begin = max(first, done)
            if (trips := (last - begin) // period + 2) >= 3:
                found.append((begin, period, trips))
                done = begin + period * trips
        if found:
            return found
    return []
