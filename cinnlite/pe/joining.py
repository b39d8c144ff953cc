"""The emitters that lay one thing beside another: tensors, or a tensor and its borders."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from cinnlite.errors import ArgumentError, ShapeError, user_line
from cinnlite.ir.expr import Expr, equal, nonnegative, select, within
from cinnlite.ir.index import ZERO, Poly, maximum, minimum, poly, total
from cinnlite.ir.text import show
from cinnlite.lang.compute import as_tensor, define, new_axes, required
from cinnlite.lang.convert import as_axis, as_size
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.pe.choice import cast
from cinnlite.pe.listing import as_operands, is_several, listed
from cinnlite.pe.making import stored_as
from cinnlite.pe.promotion import common_dtype
from cinnlite.pe.reshaping import reshape

__all__ = ["concatenate", "pad"]

#: Each part starts at the sum of the extents before it. More sizes than this join in groups,
#: so that those sums do not take space quadratic in their number.
MAX_SIZES = 8

#: For each mode of `pad` that copies, the element of `range(n)` that stands at any `i`.
_BORDERS: dict[str, Callable[[Poly, Poly], Poly]] = {
    "edge": lambda i, n: minimum(maximum(i, 0), n - 1),
    "reflect": lambda i, n: _folded(i % maximum(2 * n - 2, 1), 2 * n - 2),
    "symmetric": lambda i, n: _folded(i % (2 * n), 2 * n - 1),
    "wrap": lambda i, n: i % n,
}


def concatenate(
    tensors: Sequence[Tensor], axis: int | None = 0, *, name: str | None = None
) -> Tensor:
    """`tensors` end to end along `axis`, in their common dtype. None flattens them first."""
    parts = [as_tensor(x) for x in as_operands(tensors, "concatenate")]
    if axis is None:
        parts, axis = [reshape(x, -1) for x in parts], 0
    first, requires = parts[0], []
    along = as_axis(axis, first.ndim, "concatenate")
    for x in parts:
        message = f"concatenate got {first!r} and {x!r}. It takes shapes that differ only in axis"
        if x.ndim != first.ndim:
            raise ShapeError(f"{user_line()}: {message} {along}.")
        for d, extents in enumerate(zip(first._stage.shape, x._stage.shape, strict=True)):
            requires += required(equal(*extents), f"{message} {along}") if d != along else []
    dtype = common_dtype([Scalar(x._stage.read(x._stage.axes)) for x in parts]).numpy
    parts = [x for x in parts if x._stage.shape[along] is not ZERO] or [first]
    while len(total(x._stage.shape[along] for x in parts).free) > MAX_SIZES < len(parts):
        groups = [parts[at : at + MAX_SIZES] for at in range(0, len(parts), MAX_SIZES)]
        parts = [concatenate(group, along) if group[1:] else group[0] for group in groups]
    starts = [ZERO, *accumulate(x._stage.shape[along] for x in parts)]
    own = new_axes([starts[-1] if d == along else n for d, n in enumerate(first._stage.shape)])

    def among(low: int, high: int) -> Expr:
        """The element, found by bisection, if it is in `parts[low:high]`."""
        if high - low > 1:
            middle = (low + high) // 2
            is_early = nonnegative(starts[middle] - 1 - own[along])
            return select(is_early, among(low, middle), among(middle, high))
        indices = [poly(a) - starts[low] if d == along else a for d, a in enumerate(own)]
        element: Scalar = cast(Scalar(parts[low]._stage.read(indices)), dtype)
        return element._expr

    return define("concatenate", name, own, Scalar(among(0, len(parts))), requires)


def pad(
    x: Tensor,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = None,
    name: str | None = None,
) -> Tensor:
    """`x` with borders, as in `np.pad`. The modes: constant, edge, reflect, symmetric and wrap.

    `pad_width` and `constant_values` are each one number, a pair `(before, after)`, or a pair for
    each axis. `pad_width` may also be a dict from axes to numbers or pairs.
    """
    x = as_tensor(x)
    if mode not in ("constant", *_BORDERS):
        raise ArgumentError(
            f"{user_line()}: pad got the mode {reprlib.repr(mode)}. "
            f"It takes constant, {', '.join(_BORDERS)}."
        )
    if mode != "constant" and constant_values is not None:
        raise ArgumentError(
            f"{user_line()}: pad got constant_values with the mode {mode!r}. "
            "It takes them with the mode 'constant'."
        )
    if isinstance(pad_width, dict):
        by_axis = {as_axis(d, x.ndim, "pad"): width for d, width in pad_width.items()}
        pad_width = [by_axis.get(d, 0) for d in range(x.ndim)]
        pad_width = [width if is_several(width) else (width, width) for width in pad_width]
    widths = [(as_size(a), as_size(b)) for a, b in _pairs(pad_width, x, "pad_width")]
    shape, requires = x._stage.shape, []
    for d, (n, (before, after)) in enumerate(zip(shape, widths, strict=True)):
        got = f"pad got the widths {show(before)} and {show(after)} for axis {d} of {x!r}"
        requires += required(nonnegative(before) & nonnegative(after), f"{got}. It takes 0 or more")
        if mode != "constant":
            can_copy = nonnegative(n - 1) | nonnegative(-before - after)
            requires += required(can_copy, f"{got}. Only the mode 'constant' extends an empty axis")
    own = new_axes([maximum(a + n + b, 0) for n, (a, b) in zip(shape, widths, strict=True)])
    indices = [poly(axis) - before for axis, (before, _) in zip(own, widths, strict=True)]
    padded = [d for d in range(x.ndim) if widths[d] != (ZERO, ZERO)]
    if mode != "constant":
        for d in padded:
            indices[d] = _BORDERS[mode](indices[d], shape[d])
        return define("pad", name, own, Scalar(x._stage.read(indices)), requires)
    element: Expr = x._stage.read(indices)
    fills = _pairs(0 if constant_values is None else constant_values, x, "constant_values")
    for d in padded:  # in a corner the last axis wins
        low, high = (stored_as(value, x.dtype)._expr for value in fills[d])
        border = select(nonnegative(indices[d]), high, low)
        element = select(within(indices[d], shape[d]), element, border)
    return define("pad", name, own, Scalar(element), requires)


def _pairs(given: Any, x: Tensor, what: str) -> list[tuple[Any, Any]]:
    """`given` broadcast to a pair for each axis of `x`."""
    rows = listed(given)
    rows = [listed(row) for row in rows] if any(map(is_several, rows)) else [rows]
    if len(rows) not in (1, x.ndim) or any(
        len(row) not in (1, 2) or any(map(is_several, row)) for row in rows
    ):
        raise ShapeError(
            f"{user_line()}: pad got the {what} {reprlib.repr(given)} for {x!r}. "
            "It takes a number, a pair (before, after), or a pair for each axis."
        )
    return [(row[0], row[-1]) for row in (rows * x.ndim)[: x.ndim]]


def _folded(i: Poly, last: Poly) -> Poly:
    """How far `i` is from the nearer of 0 and `last`."""
    return minimum(i, last - i)
