"""Shapes, and moving data."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from cinnlite import pe
from cinnlite.lang.compute import compute
from cinnlite.lang.tensor import Tensor
from cinnlite.numpy_ops import gathering
from cinnlite.pe.listing import listed
from cinnlite.tracing import indexing
from cinnlite.tracing.operands import (
    along,
    array,
    axes_of,
    cast,
    operand,
    replaced,
    requiring,
    result_type,
)
from cinnlite.tracing.operands import size as count
from cinnlite.tracing.registry import Gives, decline, implements
from cinnlite.tracing.repeating import joined
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import spend

VIEW = Gives.VIEW


@implements("broadcast_to", VIEW)
def broadcast_to(array: Any, shape: Any) -> Tensor:
    return pe.broadcast_to(cast(array, None), shape)


@implements("broadcast_arrays", VIEW)
def broadcast_arrays(*args: Any) -> tuple[Tensor, ...]:
    arrays = list(map(array, args))
    shape = indexing.common_shape(arrays)
    return tuple(pe.broadcast_to(x, shape) for x in arrays)


@implements("reshape", VIEW)
def reshape(a: Any, /, shape: Any, order: Any = "C") -> Tensor:
    if order not in (None, "C", "F"):
        refuse(f"order={order!r} depends on the layout in memory. Use order='C' or order='F'.")
    if order == "F":
        return pe.reshape(array(a).T, listed(shape)[::-1]).T
    return pe.reshape(array(a), shape)


@implements("squeeze", VIEW)
def squeeze(a: Any, axis: Any = None) -> Tensor:
    if axis is None and not all(isinstance(n, int) for n in a.shape):
        decline()
    return pe.squeeze(array(a), axis)


@implements("swapaxes", VIEW)
def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    x = array(a)
    first, second = normalize_axis_tuple((axis1, axis2), x.ndim, allow_duplicate=True)
    return pe.transpose(x, [{first: second, second: first}.get(d, d) for d in range(x.ndim)])


@implements("moveaxis", VIEW)
def moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    x = array(a)
    ends = (normalize_axis_tuple(axes, x.ndim) for axes in (destination, source))
    moved = dict(zip(*ends, strict=True))
    others = (d for d in range(x.ndim) if d not in moved.values())
    return pe.transpose(x, [moved[d] if d in moved else next(others) for d in range(x.ndim)])


@implements("flip", VIEW)
def flip(m: Any, axis: Any = None) -> Any:
    x = array(m)
    return x[tuple(slice(None, None, -1 if d in axes_of(x, axis) else 1) for d in range(x.ndim))]


@implements("rot90", VIEW)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = axes_of(x := array(m), axes)
    turns = operator.index(k) % 4
    x = flip(x, [(), second, (first, second), first][turns])
    return swapaxes(x, first, second) if turns % 2 else x


@implements("roll", Gives.ARRAY)
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    x = array(a)
    if axis is None:
        return pe.reshape(roll(pe.reshape(x, -1), shift, 0), x.shape)
    shifts, axes = listed(shift), listed(axis)
    for by, d in zip(
        shifts * (len(axes) if len(shifts) == 1 else 1),
        axes * (len(shifts) if len(axes) == 1 else 1),
        strict=True,
    ):
        d = normalize_axis_index(d, x.ndim)
        n = x.shape[d]
        if isinstance(n, int) and isinstance(by, int | np.integer):
            cut = -int(by) % (n or 1)
            x = pe.concatenate([along(x, d, slice(cut, None)), along(x, d, slice(cut))], d)
        else:
            by = _wide(by)
            x = _remapped(x, d, n, lambda i, by=by, n=n: (i - by) % n)
    return x


@implements("tile", Gives.ARRAY)
def tile(A: Any, reps: Any) -> Tensor:
    x, counts = array(A), listed(reps)
    return pe.tile(x, [1] * (x.ndim - len(counts)) + list(counts))


@implements("repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Tensor:
    x = pe.reshape(array(a), -1) if axis is None else at_least(a, 1)
    d = normalize_axis_index(axis or 0, x.ndim)
    if isinstance(repeats, list | tuple | np.ndarray):
        return gathering.take(x, np.repeat(np.arange(x.shape[d]), repeats), d)
    repeats = _wide(repeats)
    x = requiring(x, repeats >= 0, "np.repeat takes no count below 0")
    return _remapped(x, d, x.shape[d] * repeats, lambda i: i // repeats)


@implements("pad")
def pad(
    array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None
) -> Tensor:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        decline()
    return pe.pad(cast(array, None), pad_width, mode, constant_values=constant_values)


@implements("diff", VIEW)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    x = array(a)
    d = normalize_axis_index(axis, x.ndim)
    if n < 0:
        raise ValueError(f"the order must be 0 or more, not {n}")
    if n and (prepend is not None or append is not None):
        ends = [array(end) for end in (prepend, x, append) if end is not None]
        edge = replaced(x.shape, d, 1)
        x = pe.concatenate([end if end.ndim else pe.broadcast_to(end, edge) for end in ends], d)
    spend(n)
    for _ in range(n):
        later, earlier = along(x, d, slice(1, None)), along(x, d, slice(-1))
        x = later != earlier if x.dtype == bool else later - earlier
    return x


@implements("concatenate")
def concatenate(arrays: Any, /, axis: Any = 0, *, dtype: Any = None) -> Tensor:
    if isinstance(arrays, Tensor) and arrays.ndim > 1 and axis is not None:
        along = normalize_axis_index(axis, arrays.ndim - 1)
        x = _stacked(arrays, along)
        arrays = [
            reshape(x, (*x.shape[:along], count(x, (along, along + 1)), *x.shape[along + 2 :]))
        ]
    elif isinstance(arrays, Tensor) and axis is None:
        arrays = [arrays]
    parts = _parts(arrays)
    if dtype is None and axis is None:
        dtype = result_type(*map(operand, arrays))  # Python's numbers are weak here
    if dtype is not None and not all(np.can_cast(x.dtype, dtype, "same_kind") for x in parts):
        raise TypeError(f"an array cannot become {np.dtype(dtype)}. Convert it with .astype")
    return joined([cast(x, dtype) for x in parts], axis)


@implements("stack")
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tensor:
    if isinstance(arrays, Tensor):
        return concatenate([_stacked(arrays, normalize_axis_index(axis, arrays.ndim))], dtype=dtype)
    return concatenate([pe.expand_dims(x, axis) for x in _parts(arrays)], axis, dtype=dtype)


@implements("vstack")
def vstack(tup: Any) -> Tensor:
    if isinstance(tup, Tensor):
        return concatenate(tup[(slice(None), *[None] * (3 - tup.ndim))])
    return concatenate([at_least(x, 2) for x in _parts(tup)])


@implements("hstack")
def hstack(tup: Any) -> Tensor:
    if isinstance(tup, Tensor):
        return concatenate(tup, int(tup.ndim > 2)) if tup.ndim > 1 else stack(tup)
    parts = [at_least(x, 1) for x in _parts(tup)]
    return concatenate(parts, int(parts[0].ndim > 1))


@implements("column_stack")
def column_stack(tup: Any) -> Tensor:
    if isinstance(tup, Tensor):
        return concatenate(tup[(..., *[None] * (3 - tup.ndim))], 1)
    return concatenate([at_least(x, 2).T if x.ndim < 2 else x for x in _parts(tup)], 1)


@implements("dstack")
def dstack(tup: Any) -> Tensor:
    return concatenate([at_least(x, 2)[..., None] if x.ndim < 3 else x for x in _parts(tup)], 2)


@implements("split", VIEW)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    x = array(ary)
    if isinstance(indices_or_sections, int | np.integer) and indices_or_sections > 0:
        is_even = x.shape[axis] % int(indices_or_sections) == 0
        x = requiring(x, is_even, "np.split needs equal parts. Use np.array_split")
    return array_split(x, indices_or_sections, axis)


@implements("hsplit", VIEW)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, int(array(ary).ndim > 1))


@implements("array_split", VIEW)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    x, cuts = array(ary), indices_or_sections
    d = normalize_axis_index(axis, x.ndim)
    if not np.iterable(cuts):
        if cuts < 1:
            raise ValueError(f"there must be a section or more, not {cuts}")
        spend(int(cuts))
        each, extra = divmod(x.shape[d], int(cuts))
        cuts = [k * each + pe.minimum(k, extra) for k in range(1, cuts)]
    ends = zip([None, *cuts], [*cuts, None], strict=True)
    return [indexing.subscript(x, (slice(None),) * d + (slice(*pair),)) for pair in ends]


@implements("meshgrid")
def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Tensor, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    rank, lines = len(xi), [pe.reshape(array(x), -1) for x in xi]
    places = [1, 0, *range(2, rank)] if indexing == "xy" and rank > 1 else list(range(rank))
    shape = [lines[place].shape[0] for place in places]
    grids = [
        pe.expand_dims(x, [d for d in range(rank) if d != place])
        for x, place in zip(lines, places, strict=True)
    ]
    return tuple(grids if sparse else (pe.broadcast_to(grid, shape) for grid in grids))


@implements("lib.stride_tricks.sliding_window_view", VIEW)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Tensor:
    x = array(x)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim, None, True)
    widths, shape = list(map(_wide, listed(window_shape))), list(x.shape)
    for d, width in zip(axes, widths, strict=True):
        x = requiring(x, shape[d] >= width, "a window cannot be longer than its axis")
        shape[d] -= width - 1

    def element(*own: Any) -> Any:
        at = list(own[: x.ndim])
        for d, offset in zip(axes, own[x.ndim :], strict=True):
            at[d] += offset
        return x[tuple(at)]

    return compute([*shape, *widths], element)


@implements("diagonal", VIEW)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    offset = _wide(offset)
    x = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    length = pe.minimum(*x.shape[-2:])
    return compute([*x.shape[:-2], length], lambda *at: x[(*at, at[-1])])


@implements("trace")
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return pe.reduce_sum(diagonal(a, offset, axis1, axis2), -1)


@implements("diag", VIEW)
def diag(v: Any, k: int = 0) -> Tensor:
    x = array(v)
    if x.ndim not in (1, 2):
        raise ValueError(f"the array must have 1 or 2 axes, not {x.ndim}")
    if x.ndim == 2:
        return diagonal(x, k)
    k = _wide(k)
    x = pe.pad(x, (max(-k, 0), max(k, 0)))
    return triangle(pe.broadcast_to(x[:, None], x.shape * 2), lambda i, j: j - i == k)


implements("shape")(lambda a: array(a).shape)
implements("ndim")(lambda a: array(a).ndim)
implements("size")(lambda a, axis=None: count(array(a), axis))
implements("transpose", VIEW)(lambda a, axes=None: pe.transpose(array(a), axes))
implements("matrix_transpose", VIEW)(lambda x: swapaxes(x, -1, -2))
implements("expand_dims", VIEW)(lambda a, axis: pe.expand_dims(array(a), axis))
implements("ravel", VIEW)(lambda a, order="C": reshape(a, -1, order))
implements("fliplr", VIEW)(lambda m: flip(m, 1))
implements("flipud", VIEW)(lambda m: flip(m, 0))
implements("atleast_1d", VIEW)(lambda a: at_least(a, 1))
implements("atleast_2d", VIEW)(lambda a: at_least(a, 2))
implements("vsplit", VIEW)(lambda ary, indices_or_sections: split(ary, indices_or_sections))
implements("tril")(lambda m, k=0: triangle(array(m), lambda i, j: j - i <= k))
implements("triu")(lambda m, k=0: triangle(array(m), lambda i, j: j - i >= k))
implements("append")(lambda arr, values, axis=None: concatenate([array(arr), array(values)], axis))
implements("unstack", VIEW)(lambda x, *, axis=0: tuple(_parts(moveaxis(x, axis, 0))))


def _wide(count: Any) -> Any:
    """An integer in a type where arithmetic with indices does not wrap."""
    if isinstance(count, np.integer):
        return int(count)
    return pe.cast(count, int) if isinstance(count, Tensor) else count


def triangle(x: Tensor, keeps: Any) -> Tensor:
    mask = compute(x.shape[-2:] if x.ndim > 1 else x.shape * 2, keeps)
    return array(pe.where(mask, x, x.dtype.type(0)))


def _remapped(x: Tensor, axis: int, length: Any, source: Any) -> Tensor:
    """The tensor whose element `i` along `axis` is element `source(i)` of `x`."""
    shape = replaced(x.shape, axis, length)
    return compute(shape, lambda *at: x[replaced(at, axis, source(at[axis]))])


def at_least(a: Any, rank: int) -> Tensor:
    x = array(a)
    return pe.expand_dims(x, list(range(rank - x.ndim))) if x.ndim < rank else x


def _stacked(x: Tensor, axis: int) -> Tensor:
    """The rows of `x` along another axis."""
    x = requiring(x, x.shape[0] > 0, "there must be at least one array to join")
    return pe.transpose(x, [*range(1, axis + 1), 0, *range(axis + 1, x.ndim)])


def _parts(arrays: Tensor | Sequence[Any]) -> list[Tensor]:
    if isinstance(arrays, Tensor):
        spend(arrays.shape[0])
        return [array(arrays[n]) for n in range(arrays.shape[0])]
    return list(map(array, arrays))
