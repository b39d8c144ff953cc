"""Branches and loops. A subgraph comes as a function from its inputs to a list of its outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cinnlite.onnx import following
from cinnlite.onnx.registry import operator
from cinnlite.onnx.values import followed, is_known, known, number, own_array
from cinnlite.tracing.flow.variables import Sealed

#: A loop of up to so many trips is written out, as is one whose shapes change.
UNROLLED = 8
#: The trips of a loop that has no limit, and the least that are taken to mean that.
ENDLESS, UNBOUNDED = 2**62, 2**31

Step = Callable[[Any, Sequence[Any]], tuple[Sequence[Any], Sequence[Any]]]


@operator("If")
def branch(condition: Any, then_branch: Any, else_branch: Any) -> Any:
    if is_known(condition):
        return then_branch() if number(condition) else else_branch()
    arms = (Sealed(lambda arm: _own(arm()), arm) for arm in (then_branch, else_branch))
    return followed(following.either)(np.reshape(condition, ())[()], *arms)


def _own(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(own_array, values))


def _rooms(step: Step, trips: Any, states: Sequence[Any]) -> list[Any]:
    """For the rows of each result, whose shapes a first trip shows."""
    rows = step(0, states)[1]
    return [own_array(np.broadcast_to(np.zeros_like(row), (trips, *row.shape))) for row in rows]


def _traced(step: Step) -> Step:
    def own(t: Any, states: Sequence[Any]) -> Any:
        states, rows = step(t, states)
        return _own(states), (*rows,)

    return Sealed(own)


def scan(step: Step, trips: Any, states: Sequence[Any]) -> list[Any]:
    """The last states, and then all the rows of each result."""
    if type(trips) is int and 0 < trips <= UNROLLED:
        found = []
        for t in range(trips):
            states, rows = step(t, states)
            found.append(rows)
        return [*states, *map(np.stack, zip(*found, strict=True))]
    rooms = _rooms(step, trips, states)
    return [*followed(following.scanned)(_traced(step), trips, _own(states), (*rooms,)), *rooms]


@operator("Scan")
def scan_inputs(
    *inputs: Any,
    body: Any,
    num_scan_inputs: int,
    scan_input_axes: Any = (),
    scan_input_directions: Any = (),
    scan_output_axes: Any = (),
    scan_output_directions: Any = (),
) -> Any:
    def at(given: Sequence[int], n: int) -> int:
        return given[n] if given else 0

    def step(t: Any, states: Sequence[Any]) -> Any:
        results = body(*states, *(x[t, ...] for x in xs))
        return results[:count], results[count:]

    count, xs = len(inputs) - num_scan_inputs, []
    for n, x in enumerate(inputs[count:]):
        xs.append(
            own_array(
                np.moveaxis(x, at(scan_input_axes, n), 0)[:: 1 - 2 * at(scan_input_directions, n)]
            )
        )
    if any(x.shape[0] != xs[0].shape[0] for x in xs[1:]):
        raise ValueError("its inputs have different lengths")
    results = scan(step, xs[0].shape[0], inputs[:count])
    ys = (y[:: 1 - 2 * at(scan_output_directions, n)] for n, y in enumerate(results[count:]))
    return *results[:count], *(np.moveaxis(y, 0, at(scan_output_axes, n)) for n, y in enumerate(ys))


@operator("Loop")
def loop(trips: Any = None, condition: Any = None, *states: Any, body: Any, outputs: int) -> Any:
    def step(t: Any, states: Sequence[Any]) -> Any:
        going, *results = body(np.int64(0) + t, *states)
        going = np.True_ if condition is None else np.reshape(going, ())
        return (going, *results[:count]), results[count:]

    def changes_shape() -> bool:
        return any(
            np.shape(a) != np.shape(b) for a, b in zip(first, step(0, first)[0], strict=True)
        )

    count, most = len(states), ENDLESS if trips is None else number(trips)
    first = (np.True_ if condition is None else np.reshape(condition, ()), *states)
    now, found = first, list[Any]()
    is_unrolled = most <= UNROLLED or (most < UNBOUNDED and changes_shape())
    while is_known(now[0]) and (is_unrolled or all(map(is_known, now))):
        if len(found) >= most or not known(now[0]):
            if not found and outputs > count:
                break
            return *now[1:], *map(np.stack, zip(*found, strict=True))
        now, rows = step(len(found), now)
        found.append(rows)
    if outputs > count and most >= UNBOUNDED:
        raise ValueError("it gives a value for each trip, so it needs a limit on its trips")
    rooms = _rooms(step, max(most, 0), first) if outputs > count else []
    now, made = followed(following.repeated)(_traced(step), most, _own(first), (*rooms,))
    return *now[1:], *(room[:made] for room in rooms)
