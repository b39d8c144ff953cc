"""The emitters that repeat a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cinnlite.errors import ShapeError, user_line
from cinnlite.ir.expr import equal, nonnegative
from cinnlite.ir.index import ONE, ZERO, Poly, maximum, poly
from cinnlite.ir.text import show, show_shape
from cinnlite.lang.compute import as_tensor, define, new_axes, required
from cinnlite.lang.convert import as_shape, as_size
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.pe.broadcast import is_thin
from cinnlite.pe.listing import Axes, as_axes, listed

__all__ = ["broadcast_to", "tile"]


def broadcast_to(
    x: Tensor, shape: Any, broadcast_axes: Axes | None = None, *, name: str | None = None
) -> Tensor:
    """`x` stretched to `shape`. Its axes become `broadcast_axes`, by default the last ones."""
    x, extents = as_tensor(x), as_shape(shape)
    if broadcast_axes is None:
        return spread("broadcast_to", name, x, extents)
    places = as_axes(broadcast_axes, len(extents), "broadcast_to")
    if len(places) != x.ndim or places != sorted(places):
        raise ShapeError(
            f"{user_line()}: broadcast_to got the broadcast_axes {broadcast_axes} for {x!r}. "
            f"It takes {x.ndim}, in ascending order."
        )
    return spread("broadcast_to", name, x, extents, places)


def spread(
    what: str, name: str | None, x: Tensor, shape: Sequence[Poly], places: Sequence[int] = ()
) -> Tensor:
    """`x` stretched to `shape`, with its axes at `places`, or last."""
    got = f"{what} got the shape {show_shape(shape)} for {x!r}"
    if len(shape) < x.ndim:
        raise ShapeError(f"{user_line()}: {got}. It takes one of {x.ndim} axes or more.")
    own, indices, requires = new_axes(shape), [], []
    for extent, d in zip(x._stage.shape, places or range(-x.ndim, 0), strict=True):
        fits = equal(extent, shape[d])
        if stretches := extent is ONE or (is_thin(extent) and extent is not shape[d]):
            fits = equal(extent, ONE) | fits & equal(extent, ZERO)
        indices.append(ZERO if stretches else poly(own[d]))
        message = f"{got}. It stretches an extent of 1, not {show(extent)} to {show(shape[d])}"
        requires += required(fits, message)
    return define(what, name, own, Scalar(x._stage.read(indices)), requires)


def tile(x: Tensor, repeats: Any, *, name: str | None = None) -> Tensor:
    """`x` repeated along each axis, as often as `repeats` says. Extra repeats add leading axes."""
    x, counts = as_tensor(x), [as_size(count) for count in listed(repeats)]
    got = f"tile got the repeats {show_shape(counts)} for {x!r}"
    if len(counts) < x.ndim:
        raise ShapeError(f"{user_line()}: {got}. It takes one for each of the {x.ndim} axes.")
    requires = [
        r for n in counts for r in required(nonnegative(n), f"{got}. It takes none below 0")
    ]
    extra = len(counts) - x.ndim
    shape = (ONE,) * extra + x._stage.shape
    own = new_axes([maximum(count, 0) * n for count, n in zip(counts, shape, strict=True)])
    indices = [poly(a) if a.extent is n else poly(a) % n for a, n in zip(own, shape, strict=True)]
    return define("tile", name, own, Scalar(x._stage.read(indices[extra:])), requires)
