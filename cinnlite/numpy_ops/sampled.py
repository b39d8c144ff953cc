"""Sampled functions: filters, derivatives, integrals and interpolation."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cinnlite import pe
from cinnlite.ir.index import MAX_ELEMENTS, greatest, likely
from cinnlite.lang.compute import compute
from cinnlite.lang.tensor import Tensor
from cinnlite.numpy_ops import elementwise, gathering, reductions, scans, shapes
from cinnlite.pe.choice import select
from cinnlite.tracing import prelude
from cinnlite.tracing.operands import (
    along,
    array,
    axes_of,
    cast,
    operand,
    requiring,
    result_type,
    widened,
)
from cinnlite.tracing.registry import IN_LOOPS, decline, implements
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced

MANY_POINTS = 4096


@implements("convolve")
def convolve(a: Any, v: Any, mode: str = "full") -> Tensor:
    x, y = _line(a), _line(v)
    n, m = x.shape[0], y.shape[0]
    return _convolved(x, y, mode, (pe.minimum(n, m) - 1) // 2)


@implements("correlate")
def correlate(a: Any, v: Any, mode: str = "valid") -> Tensor:
    x, y = _line(a), _line(v)
    n, m = x.shape[0], y.shape[0]
    return _convolved(x, elementwise.conjugate(y)[::-1], mode, pe.minimum((m - 1) // 2, n // 2))


def _convolved(x: Tensor, y: Tensor, mode: str, middle: Any) -> Tensor:
    """A part of the full convolution. That of the mode "same" starts at `middle`."""
    if likely(x._stage.shape[0], MAX_ELEMENTS) < likely(y._stage.shape[0], MAX_ELEMENTS):
        x, y = y, x  # the sum runs over `y`
    n, m, dtype = x.shape[0], y.shape[0], np.result_type(x.dtype, y.dtype)
    short, long = pe.minimum(n, m), pe.maximum(n, m)
    parts = {"full": (0, n + m - 1), "same": (middle, long), "valid": (short - 1, long - short + 1)}
    if mode not in parts:
        raise ValueError(f"the mode is 'full', 'same' or 'valid', not {mode!r}")
    start, length = parts[mode]
    x, y = widened(cast(x, dtype)), widened(cast(y, dtype))

    def term(i: Any, k: Any) -> Any:
        j = i + start - k
        return select((j >= 0) & (j < n), x[j] * y[k], x.dtype.type(0))

    return cast(reductions.reduce(np.add, compute((length, m), term), 1, x.dtype), dtype)


@implements("gradient")
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    if array(f).dtype == bool:
        raise TypeError("bools have no differences")
    y = reductions.inexact(f)
    axes = axes_of(y, axis)
    steps = [operand(step) for step in varargs] or [1.0]
    if len(steps) == 1 and not getattr(steps[0], "ndim", 0):
        steps *= len(axes)
    if len(steps) != len(axes):
        raise TypeError(f"there must be one spacing for all {len(axes)} axes, or one for each")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order is 1 or 2, not {edge_order!r}")
    results = [_derivative(y, d, step, edge_order) for d, step in zip(axes, steps, strict=True)]
    return results[0] if len(results) == 1 else tuple(results)


def _derivative(y: Tensor, axis: int, spacing: Any, order: int) -> Tensor:
    y = requiring(y, y.shape[axis] > order, f"np.gradient needs {order + 1} elements on each axis")

    def at(start: int, stop: int | None) -> Tensor:
        return along(y, axis, slice(start, stop))

    if getattr(spacing, "ndim", 0):
        gaps = _along(shapes.diff(_line(reductions.inexact(spacing), y.shape[axis])), y, axis)
        h0, h1 = along(gaps, axis, slice(-1)), along(gaps, axis, slice(1, None))
        behind, ahead = (at(1, -1) - at(0, -2)) / h0, (at(2, None) - at(1, -1)) / h1
        inner = (behind * h1 + ahead * h0) / (h0 + h1)
        first, last = along(gaps, axis, slice(1)), along(gaps, axis, slice(-1, None))
    else:
        inner, first, last = (at(2, None) - at(0, -2)) / (2.0 * spacing), spacing, spacing
    head, tail = (at(1, 2) - at(0, 1)) / first, (at(-1, None) - at(-2, -1)) / last
    if order == 2:  # a parabola's slope at the middle of a chord is the mean of those at its ends
        head = 2 * head - along(inner, axis, slice(1))
        tail = 2 * tail - along(inner, axis, slice(-1, None))
    return pe.concatenate([cast(part, y.dtype) for part in (head, inner, tail)], axis)


@implements("trapezoid trapz")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    y, gaps = array(y), operand(dx)
    d = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = array(x)
        gaps = _along(shapes.diff(x), y, d) if x.ndim == 1 else shapes.diff(x, axis=axis)
    areas = gaps * (along(y, d, slice(1, None)) + along(y, d, slice(-1))) / 2.0
    return reductions.reduce(np.add, areas, axis)


@implements("linspace")
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    wide = result_type(operand(start), operand(stop), 1.0)
    first, last, count = cast(start, wide), cast(stop, wide), operator.index(num)
    if count < 0:
        raise ValueError(f"the number of samples must be 0 or more, not {count}")
    if retstep and count <= endpoint:
        decline()
    step = (last - first) / max(count - bool(endpoint), 1)
    n = pe.arange(count)[(..., *[None] * step.ndim)]
    points = cast(n, wide) * step + first
    points = array(pe.where(n == count - 1, last, points) if endpoint and count > 1 else points)
    is_whole = dtype is not None and np.dtype(dtype).kind in "iu"
    points = cast(shapes.moveaxis(pe.floor(points) if is_whole else points, 0, axis), dtype)
    return (points, step) if retstep else points


@implements("unwrap")
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Tensor:
    x, period = array(p), operand(period)
    if x.dtype.kind != "f" or result_type(x, period) != x.dtype or not x.ndim:
        decline()
    d, half, steps = normalize_axis_index(axis, x.ndim), period / 2, shapes.diff(x, axis=axis)
    nearest = (steps + half) % period - half
    nearest = pe.where((nearest == -half) & (steps > 0), half, nearest)
    jumps = pe.where(
        abs(steps) < (half if discont is None else operand(discont)), 0, nearest - steps
    )
    rest = along(x, d, slice(1, None)) + scans.accumulate(np.add, jumps, d)
    return pe.concatenate([along(x, d, slice(1)), rest], d)


@implements("searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left") -> Tensor:
    if side not in ("left", "right"):
        raise ValueError(f"the side is 'left' or 'right', not {side!r}")
    table, x = array(a), array(v)
    if table.ndim != 1:
        raise ValueError(f"the sorted array must have 1 axis, not {table.ndim}")
    dtype = np.result_type(table.dtype, x.dtype)  # they meet in it, even where that rounds
    table, x = cast(table, dtype), cast(x, dtype)
    if side == "left":
        return _bisect(table, x, _precedes)
    return _bisect(table, x, lambda item, value: ~_precedes(value, item))


def _precedes(x: Any, y: Any) -> Any:
    """`x < y` in the order of a sort, where NaN is last."""
    return (x < y) | (y != y) & (x == x)


def _bisect(table: Tensor, x: Tensor, is_passed: Any) -> Tensor:
    """For each of `x`, how many items at the start of `table` satisfy `is_passed(item, x)`."""
    n, count = table.shape[0], pe.full(x.shape, 0)
    padded = pe.pad(table, (1, 0))  # so that even an empty table has an item to read
    for bit in reversed(range(_longest(table).bit_length())):
        trial = pe.minimum(count + (1 << bit), n)
        count = array(pe.where(is_passed(gathering.take(padded, trial), x), trial, count))
    return count


@implements("interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Tensor:
    if array(x).dtype.kind == "c" or array(xp).dtype.kind == "c":
        raise TypeError("the coordinates must be real")
    x, xs = cast(x, float), _line(cast(xp, float))
    ys = _line(cast(fp, np.result_type(array(fp).dtype, float)), xs.shape[0])
    j = pe.maximum(_bisect(xs, x, operator.le) - 1, 0)
    after = pe.minimum(j + 1, xs.shape[0] - 1)
    x0, x1, y0, y1 = (gathering.take(table, at) for table in (xs, ys) for at in (j, after))
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    y = pe.where(y == y, y, slope * (x - x1) + y1)  # an infinity at one end
    y = pe.where((x == x0) | (y != y) & (y0 == y1) & (x == x) | (xs.shape[0] == 1), y0, y)
    y = pe.where(x < xs[0], ys[0] if left is None else cast(left, ys.dtype), y)
    return array(pe.where(x > xs[-1], ys[-1] if right is None else cast(right, ys.dtype), y))


def _interp_in_a_loop(
    usual: Any, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, **others: Any
) -> Any:
    """Many points are most often in order, and each is then found where the last one was."""
    if type(x) is not Traced or usual.dtype != float or others:
        return usual
    if not all(type(n) is int for n in usual.shape) or usual.size < MANY_POINTS:
        return usual

    def line(values: Any) -> Any:
        return np.append(points[:0], values).astype(float)

    points = x.astype(float).ravel()
    xs, ys = line(xp), line(fp)
    ends = line(ys[0] if left is None else left), line(ys[-1] if right is None else right)
    if type(xs.size) is not int or xs.size < 2 or any(end.size != 1 for end in ends):
        return usual
    found = current().followed(prelude.interpolate)(points, xs, ys, *(end[0] for end in ends))
    return found if x.ndim == 1 else found.reshape(x.shape)


IN_LOOPS[np.interp] = _interp_in_a_loop


def _line(a: Any, length: Any = None) -> Tensor:
    """An array of one axis that is not empty, and has `length` if that is given."""
    x = shapes.at_least(a, 1)
    if x.ndim != 1:
        raise ValueError(f"the samples must have 1 axis, not {x.ndim}")
    if length is not None:
        x = requiring(x, x.shape[0] == length, "there must be as many coordinates as samples")
    return requiring(x, x.shape[0] > 0, "there must be a sample or more")


def _longest(line: Tensor) -> int:
    return n if (n := greatest(line._stage.shape[0]).constant) is not None else MAX_ELEMENTS


def _along(line: Tensor, like: Tensor, axis: int) -> Tensor:
    return pe.expand_dims(line, [d for d in range(like.ndim) if d != axis])
