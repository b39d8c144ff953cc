"""The emitters that move data: slices and transposes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cinnlite.errors import BoundsError, ShapeError, user_line
from cinnlite.ir.expr import FALSE, within
from cinnlite.ir.graph import open_axes
from cinnlite.ir.index import MAX_ELEMENTS, ONE, ZERO, Poly, maximum, minimum, poly
from cinnlite.ir.text import show, show_shape
from cinnlite.lang.compute import as_tensor, define, new_axes
from cinnlite.lang.convert import as_index, as_size
from cinnlite.lang.tensor import OPERATORS, Scalar, Tensor
from cinnlite.pe.listing import Axes, as_axes

__all__ = ["transpose"]


class FromStart(NamedTuple):
    """A slice's bound that does not count from the end, even where it is negative."""

    at: Poly


def transpose(x: Tensor, axes: Axes | None = None, *, name: str | None = None) -> Tensor:
    """`x` with its axes in the order `axes`, or reversed."""
    x = as_tensor(x)
    order = as_axes(range(x.ndim)[::-1] if axes is None else axes, x.ndim, "transpose")
    if len(order) < x.ndim:
        raise ShapeError(
            f"{user_line()}: transpose got the axes {axes}. It takes each of the {x.ndim} once."
        )
    own = new_axes([x._stage.shape[d] for d in order])
    element = x._stage.read([own[order.index(d)] for d in range(x.ndim)])
    return define("transpose", name, own, Scalar(element))


def subscript(x: Tensor, key: Any) -> Tensor | Scalar:
    """`x[key]`."""
    if isinstance(key, Tensor) and key.ndim:
        taken: Tensor = OPERATORS["take"](x, key, 0)
        return taken
    items = _one_per_axis(x, key if isinstance(key, tuple) else (key,))
    extents = iter(x._stage.shape)
    # For each axis of `x`: a start, and the step and number of the axis that runs from it.
    shape, runs = [], []
    for item in items:
        if item is None:
            shape.append(ONE)
        elif isinstance(item, slice):
            start, step, length = _slice(item, next(extents))
            runs.append((start, 1 if length is ONE else step, len(shape)))
            shape.append(length)
        else:
            runs.append((index_into(x, item, next(extents)), 0, 0))
    axes = new_axes(shape)
    element = x._stage.read(
        [start + poly(axes[d]) * step if step else start for start, step, d in runs]
    )
    if not axes:
        return Scalar(element)
    if open_axes(element).difference(axes):
        raise ShapeError(
            f"{user_line()}: inside cl.compute, {x.name!r} needs an index for each of its {x.ndim} "
            "axes. Slice it outside the compute, or run over the rest with a cl.reduce_axis."
        )
    return define("slice", None, axes, Scalar(element))


def _one_per_axis(x: Tensor, items: tuple[Any, ...]) -> list[Any]:
    """`items` with whole slices for `...` and for the axes left out."""
    dots = [d for d, item in enumerate(items) if item is Ellipsis]
    missing = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    if missing < 0 or len(dots) > 1:
        raise BoundsError(
            f"{user_line()}: {x.name!r} has shape {show_shape(x._stage.shape)}, "
            "so it takes at most "
            f"{x.ndim} indices and one `...`."
        )
    at = dots[0] if dots else len(items)
    return [*items[:at], *[slice(None)] * missing, *items[at + 1 :]]


def index_into(x: Tensor, item: Any, extent: Poly) -> Poly:
    """A negative constant or datum counts from the end. A computed index never does."""
    index = as_index(item, extent)
    if index.constant is None or isinstance(item, Scalar):
        return index
    counted = index + extent if index.constant < 0 else index
    if extent.constant and within(counted, extent) is FALSE:
        raise BoundsError(
            f"{user_line()}: the index {show(index)} is outside {x.name!r}, "
            f"whose shape is {show_shape(x._stage.shape)}."
        )
    return counted


def _size(value: Any) -> Poly:
    """Beyond the longest axis, one int in a slice is as good as another."""
    if isinstance(value, int | np.integer):
        return poly(max(-2 * MAX_ELEMENTS, min(int(value), 2 * MAX_ELEMENTS)))
    return as_size(value)


def _slice(item: slice, n: Poly) -> tuple[Poly, int, Poly]:
    """The start, step and length of a slice of `range(n)`."""
    step = 1 if item.step is None else _size(item.step).constant
    if not step:
        raise ShapeError(
            f"{user_line()}: a slice's step must be an int other than 0, not {item.step!r}."
        )

    def bound(value: Any, default: Poly, least: Poly | None, most: Poly | None) -> Poly:
        if value is None:
            return default
        if isinstance(value, FromStart):
            at = value.at
        elif (-(at := _size(value))).is_nonnegative:  # -3 or -m counts from the end, unless it is 0
            at += n * minimum(-at, 1)
        at = at if least is None else maximum(at, least)
        return at if most is None else minimum(at, most)

    # Each bound is clipped on one side alone: past the other, the slice is empty anyway.
    if step > 0:
        start = bound(item.start, ZERO, ZERO, None)
        span = bound(item.stop, n, None, n) - start
    else:
        start = bound(item.start, n - 1, None, n - 1)
        span = start - bound(item.stop, -ONE, -ONE, None)
    return start, step, maximum(span.ceildiv(abs(step)), 0)
