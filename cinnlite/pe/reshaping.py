"""The emitters that keep the elements in their order, and give them another shape."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from cinnlite.errors import ShapeError, user_line
from cinnlite.ir.expr import equal, nonnegative
from cinnlite.ir.graph import Requirement
from cinnlite.ir.index import ONE, ZERO, Axis, Poly, product, total
from cinnlite.ir.text import show, show_shape
from cinnlite.lang.compute import as_tensor, define, new_axes, required
from cinnlite.lang.convert import as_extent, as_size
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.pe.broadcast import is_thin
from cinnlite.pe.listing import Axes, as_axes, listed

__all__ = ["expand_dims", "reshape", "squeeze"]


def squeeze(x: Tensor, axes: Axes | None = None, *, name: str | None = None) -> Tensor:
    """`x` without `axes`, whose extents must be 1. By default, all that are known to be."""
    x = as_tensor(x)
    shape = x._stage.shape
    ones = [d for d, extent in enumerate(shape) if is_thin(extent)]
    gone = as_axes(ones if axes is None else axes, x.ndim, "squeeze")
    requires = []
    for d in gone:
        got = f"squeeze got axis {d} of {x!r}, whose extent is {show(shape[d])}"
        requires += required(equal(shape[d], ONE), f"{got}. It takes axes of extent 1")
    own = new_axes([extent for d, extent in enumerate(shape) if d not in gone])
    kept = iter(own)
    element = x._stage.read([ZERO if d in gone else next(kept) for d in range(x.ndim)])
    return define("squeeze", name, own, Scalar(element), requires)


def expand_dims(x: Tensor, axes: Axes, *, name: str | None = None) -> Tensor:
    """`x` with new axes of extent 1, which are `axes` of the result."""
    x, axes = as_tensor(x), listed(axes)
    rank, extents = x.ndim + len(axes), iter(x._stage.shape)
    added = as_axes(axes, rank, "expand_dims")
    own = new_axes([ONE if d in added else next(extents) for d in range(rank)])
    element = x._stage.read([axis for d, axis in enumerate(own) if d not in added])
    return define("expand_dims", name, own, Scalar(element))


def reshape(x: Tensor, shape: Any, *, name: str | None = None) -> Tensor:
    """The elements of `x`, in C order, in another shape. One extent may be -1, for the rest."""
    x = as_tensor(x)
    extents, requires = _new_shape(x, listed(shape))
    own = new_axes(extents)
    indices: list[Poly] = []
    for old, new in _runs(x._stage.shape, own):
        position = total(product(a.extent for a in new[d + 1 :]) * new[d] for d in range(len(new)))
        indices += _unravel(position, old)
    return define("reshape", name, own, Scalar(x._stage.read(indices)), requires)


def _new_shape(x: Tensor, given: Sequence[Any]) -> tuple[list[Poly], list[Requirement]]:
    sizes, count = [as_size(extent) for extent in given], product(x._stage.shape)
    got = f"reshape got the shape {show_shape(sizes)} for {x!r}"
    if [size.offset for size in sizes if (size.constant or 0) < 0] not in ([], [-1]):
        raise ShapeError(f"{user_line()}: {got}. It takes extents from 0 up, and at most one -1.")
    known = [as_extent(n) for n, size in zip(given, sizes, strict=True) if size is not -ONE]
    requires = []
    if -ONE in sizes:
        whole, rest = count.divided(others := product(known))
        if rest is not ZERO or not whole.is_nonnegative or others is ZERO:
            whole = count // others
            requires += required(nonnegative(others - 1), f"{got}. Beside -1 it takes no 0")
        known.insert(sizes.index(-ONE), whole)
    message = f"{got}. It takes a shape of {show(count)} elements"
    return known, requires + required(equal(product(known), count), message)


def _runs(
    old: Sequence[Poly], new: Sequence[Axis]
) -> Iterator[tuple[Sequence[Poly], Sequence[Axis]]]:
    """The two shapes, cut wherever they hold the same number of elements before or after."""
    for a in range(1, len(old)):
        for b in range(len(new) + 1):
            sides = ((old[:a], new[:b]), (old[a:], new[b:]))
            counts = [(product(p), product(axis.extent for axis in q)) for p, q in sides]
            if any(p is q and p is not ZERO for p, q in counts):
                yield sides[0]
                yield from _runs(*sides[1])
                return
    yield old, new


def _unravel(position: Poly, shape: Sequence[Poly]) -> list[Poly]:
    """The indices of the element at `position`."""
    indices = []
    for extent in shape[:0:-1]:
        position, index = position // extent, position % extent
        indices.append(index)
    return [position, *reversed(indices)] if shape else []
