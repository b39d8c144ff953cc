"""Python's loops leave only their steps in a trace. This finds the loops again.

adds(x[0:], ...)             for tile in range(3):
adds(x[64:], ...)      ->        adds(x[64 * tile:], ...)
adds(x[128:], ...)
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from operator import sub
from typing import NamedTuple

import numpy as np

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
