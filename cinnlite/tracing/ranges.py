"""A stand-in for `range`, which refuses a loop as soon as it is plain that it is too long."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from cinnlite.tracing import trace
from cinnlite.tracing.watch import codes_in

#: The pace of a loop is judged after this many trips and operations.
FEW_TRIPS, FEW_OPERATIONS = 3, 500

_LEAVING = "RETURN_VALUE", "RETURN_CONST", "YIELD_VALUE", "RAISE_VARARGS"


def paced_range(*bounds: Any) -> Iterable[int]:
    frame, trips = sys._getframe(1), range(*bounds)
    is_paced = trace.ACTIVE.get() and _starts_a_whole_loop(frame.f_code, frame.f_lasti)
    return _paced(trips) if is_paced else trips


def _paced(trips: range) -> Iterator[int]:
    """The trips to come are taken to cost as much as the cheapest so far."""
    active, count = trace.current(), -((trips.start - trips.stop) // trips.step)
    first = last = active.operations
    least = trace.MAX_OPERATIONS
    for done, trip in enumerate(trips, 1):
        yield trip
        least, last = min(least, active.operations - last), active.operations
        is_judged = done >= FEW_TRIPS and last - first >= FEW_OPERATIONS
        if is_judged and least * (count - done) > 2 * trace.MAX_OPERATIONS:
            trace.refuse_length()


@lru_cache(maxsize=1024)
def only_calls_range(code: CodeType) -> bool:
    steps = (step for inner in codes_in(code) for step in dis.get_instructions(inner))
    return all(
        "NULL" in s.argrepr for s in steps if (s.opname, s.argval) == ("LOAD_GLOBAL", "range")
    )


@lru_cache(maxsize=1024)
def _starts_a_whole_loop(code: CodeType, offset: int) -> bool:
    """Whether the call at `offset` feeds a `for` that has no `break`, `return` or `raise`."""
    steps = [
        step
        for step in dis.get_instructions(code)
        if step.offset > offset and step.opname not in ("CALL", "EXTENDED_ARG")
    ]
    if [step.opname for step in steps[:2]] != ["GET_ITER", "FOR_ITER"]:
        return False
    end = steps[1].argval
    body = [step for step in steps[2:] if step.offset < end]
    return body[-1].opname == "JUMP_BACKWARD" and not any(
        step.opname in _LEAVING or (step.opcode in dis.hasjrel and not offset < step.argval < end)
        for step in body
    )
