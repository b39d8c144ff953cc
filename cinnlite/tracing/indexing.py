"""What `a[key]` reads, by NumPy's rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.errors import BoundsError, user_line
from cinnlite.ir.expr import TRUE, index_value, within
from cinnlite.ir.graph import Requirement
from cinnlite.ir.index import Measured, Poly, counters, maximum, minimum, poly
from cinnlite.ir.text import show
from cinnlite.lang.compute import define, new_axes
from cinnlite.lang.convert import as_expr, as_shape, as_size, weak
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.pe.slicing import FromStart
from cinnlite.tracing.compaction import compressed, nonzero
from cinnlite.tracing.measuring import clipped, position
from cinnlite.tracing.operands import array, holds_tensors, is_fixed, requiring
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import current


def subscript(a: Any, key: Sequence[Any]) -> Tensor:
    """`a[key]`, by NumPy's rules for slices, ints and arrays of ints together."""
    if len(key) == 1 and holds_tensors(key[0]) and is_mask(key[0]) and _rank(key[0]):
        x, rank = array(a), _rank(key[0])
        return compressed(x, _fitted(array(key[0]), x.shape[:rank]))
    x, ids, start = located(array(a), key)
    return _gather(x, ids, start) if ids else x


def located(x: Tensor, key: Sequence[Any]) -> tuple[Tensor, dict[int, Tensor], int]:
    """The slice that `key` takes, the arrays that index its axes, and where their shape goes."""
    if any(not is_slicing(item) and is_mask(item) and not _rank(item) for item in key):
        refuse("cl.jit does not take a bool with no axes as an index. Use `if`, or np.where.")
    key = list(key)
    if not any(item is Ellipsis for item in key):
        key.append(Ellipsis)
    ranks = [_rank(item) for item in key]
    if sum(ranks) > x.ndim or sum(item is Ellipsis for item in key) > 1:
        _outside(f"an array of shape {x.shape} takes at most {x.ndim} indices and one `...`")
    places = [n for n, item in enumerate(key) if not is_slicing(item)]
    loops = current().loops
    is_measured = bool(loops.open or loops.guarded_since)  # then an int from data is a position
    if all(is_position(key[n]) or (is_measured and _is_int(key[n])) for n in places):
        places = []
    basic: list[Any] = []
    ids: dict[int, Tensor] = {}  # by the axis of `x[basic]` that each indexes
    d = 0
    for n, item in enumerate(key):
        if item is Ellipsis:
            ranks[n] = x.ndim - sum(ranks)
            basic += [slice(None)] * ranks[n]
        elif n in places:
            for index in _indices(item, x.shape[d : d + ranks[n]]):
                ids[len(basic)] = index
                basic.append(slice(None))
        else:
            if isinstance(item, slice):
                x, item = _unambiguous(x, item, x.shape[d])
            elif item is not None:
                x, item = _counted(x, item, x._stage.shape[d])
            basic.append(item)
        d += ranks[n]
    if not ids:
        return array(x[tuple(basic)]), ids, 0
    if not all(isinstance(item, slice) and item == slice(None) for item in basic):
        x = array(x[tuple(basic)])  # else it keeps its name, for the error of an index
    return x, ids, min(ids) if places[-1] - places[0] < len(places) else 0


def common_shape(arrays: Sequence[Tensor]) -> tuple[Any, ...]:
    return array(reduce(pe.logical_or, arrays)).shape


def _gather(x: Tensor, ids: dict[int, Tensor], start: int) -> Tensor:
    """`x` indexed by `ids` along their axes. Their common shape goes in at axis `start`."""
    shape = common_shape(list(ids.values()))
    spread = {d: pe.broadcast_to(index, shape) for d, index in ids.items()}
    rest = [n for d, n in enumerate(x.shape) if d not in ids]
    end = start + len(shape)

    def element(*at: Any) -> Any:
        others = iter(at[:start] + at[end:])
        return x[
            tuple(spread[d][at[start:end]] if d in ids else next(others) for d in range(x.ndim))
        ]

    return taken([*rest[:start], *shape, *rest[start:]], element)


def taken(shape: Sequence[Any], element: Callable[..., Any]) -> Tensor:
    """`compute`, but called "take" in the error of an index."""
    axes = new_axes(as_shape(shape))
    return define("take", None, axes, element(*(weak(poly(axis)) for axis in axes)))


def _indices(item: Any, extents: tuple[Any, ...]) -> list[Tensor]:
    """An array of ints for each axis that `item` indexes."""
    if is_mask(item):
        if holds_tensors(item):
            return nonzero(_fitted(array(item), extents))
        if np.shape(item) != extents:
            _outside(f"a mask of shape {np.shape(item)} does not fit axes of shape {extents}")
        return list(map(array, np.nonzero(item)))
    index = integers(item)
    if not holds_tensors(item) and isinstance(n := extents[0], int):
        values = np.asarray(item)
        if (wrong := values[(values < -n) | (values >= n)]).size:
            _outside(f"the index {wrong[0]} is outside an axis of length {n}")
    return [index]


def _fitted(mask: Tensor, extents: tuple[Any, ...]) -> Tensor:
    message = f"a mask of shape {mask.shape} does not fit axes of shape {extents}"
    if mask.ndim != len(extents):
        _outside(message)
    for own, n in zip(mask.shape, extents, strict=True):
        if type(own) is type(n) is int and own != n:
            _outside(message)
        mask = requiring(mask, own == n, message, BoundsError)
    return mask


def integers(item: Any) -> Tensor:
    index = array(np.zeros(0, int) if isinstance(item, list) and not item else item)
    if index.dtype.kind not in "iu":
        _outside(f"an index must be an integer, not {index.dtype}")
    return index


def is_position(item: Any) -> bool:
    """Whether it is an int that is a constant, or depends on a loop's counter and on no data."""
    if isinstance(item, Scalar):
        return is_fixed(item) and bool(counters(as_size(item)))
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def _is_int(item: Any) -> bool:
    return isinstance(item, Scalar | Tensor) and not item.ndim and item.dtype.kind in "iu"


def _counted(x: Tensor, item: Any, n: Poly) -> tuple[Tensor, Any]:
    """A position from the start, where it or the axis's length `n` varies from trip to trip."""
    if not is_fixed(item):
        return x, weak(position(as_expr(item), n))
    index, loops = as_size(item), current().loops
    if not isinstance(item, Scalar) and not counters(n) and not loops.guarded_since:
        return x, item
    message = f"{user_line()}: the index {show(index)} is outside an axis of length {show(n)}"
    if (fits := within(index + n, n * 2)) is not TRUE:
        if (
            loops.checks_indices
            or not loops.open
            or any(isinstance(x, Measured) for x in fits.free)
        ):
            return x, weak(position(index_value(index), n))
        axes = new_axes(x._stage.shape)
        requires = [Requirement(fits, BoundsError, message)]
        x = define("checked", None, axes, Scalar(x._stage.read(axes)), requires)
    is_negative = (-1 - index).is_nonnegative
    return x, weak(index if index.is_nonnegative else index + n if is_negative else index % n)


def _unambiguous(x: Tensor, item: slice, n: Any) -> tuple[Tensor, slice]:
    """A bound such as `n - 3` is taken from the start. Below 0, NumPy takes it from the end."""
    is_reversed = int(isinstance(item.step, int | np.integer) and item.step < 0)
    if not is_fixed(item.step):
        refuse("a slice's step cannot depend on data. Loop over a range with that step.")
    bounds = [item.start, item.stop]
    for at, bound in enumerate(bounds):
        if not is_fixed(bound):
            if not _is_int(bound):
                raise TypeError("slice indices must be integers or None")
            bounds[at] = FromStart(clipped(as_expr(bound), as_size(n), bool(is_reversed)))
            continue
        if not isinstance(bound, Scalar) or (-(p := as_size(bound))).is_nonnegative:
            continue
        if not counters(p) and not current().loops.guarded_since:
            message = f"the slice's bound {bound} is negative. Write it as a negative int"
            x = requiring(x, (bound >= 0) | (bound + n + is_reversed <= 0), message)
        elif not p.is_nonnegative:
            bounds[at] = FromStart(p + as_size(n) * minimum(maximum(-p, 0), 1))
    return x, slice(bounds[0], bounds[1], item.step)


def is_slicing(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)


def is_mask(item: Any) -> bool:
    return bool((array(item) if holds_tensors(item) else np.asarray(item)).dtype == bool)


def _rank(item: Any) -> int:
    """How many axes `item` indexes, with none for `...`."""
    if is_slicing(item):
        return int(isinstance(item, slice))
    return array(item).ndim if is_mask(item) else 1


def _outside(message: str) -> None:
    raise BoundsError(f"{user_line()}: {message}.")
