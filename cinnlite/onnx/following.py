"""Loops and branches that the trace follows as it does a user's, so they may be on data."""

from typing import Any

IS_FOLLOWED = True


def either(test: Any, first: Any, second: Any) -> Any:
    if test:
        return first()
    return second()


def scanned(step: Any, trips: Any, states: Any, rooms: Any) -> Any:
    """`step(t, states)` gives the next states, and a row for each of `rooms`."""
    for t in range(trips):
        states, rows = step(t, states)
        for room, row in zip(rooms, rows, strict=True):
            room[t] = row
    return states


def repeated(step: Any, trips: Any, states: Any, rooms: Any) -> Any:
    """The same while the first state is true. It also gives how many trips it has made."""
    t = 0
    while t < trips and states[0]:
        states, rows = step(t, states)
        for room, row in zip(rooms, rows, strict=True):
            room[t] = row
        t += 1
    return states, t
