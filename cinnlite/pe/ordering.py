"""Sorting, by networks of compare-exchanges. They have no branches, so rows run in vector lanes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, DTypeError, ShapeError, user_line
from cinnlite.ir.expr import Expr, index_value, op, select
from cinnlite.ir.index import poly
from cinnlite.lang import reducers
from cinnlite.lang.compute import as_tensor, compute, new_axes
from cinnlite.lang.convert import as_axis, as_dtype, as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.pe.choice import cast, where
from cinnlite.pe.joining import concatenate, pad
from cinnlite.pe.lines import along_last, fixed_length, together
from cinnlite.pe.reduce import reduce_sum

__all__ = ["argsort", "sort", "top_k"]

#: A row of up to this length is sorted in registers. A longer one takes a stage for each level.
IN_REGISTERS, LONGEST = 32, 2**16
#: So few of the greatest are found one after another.
FEW = 16

Item = tuple[Expr, ...]  # a key, and perhaps the position that breaks its ties


def sort(x: Tensor, axis: int = -1, *, name: str | None = None) -> Tensor:
    """`x` in ascending order along an axis of fixed length. NaNs come last."""

    def rows(x: Tensor) -> Tensor:
        n, keys = fixed_length(x, "sort", LONGEST), _widened(x, "sort")
        if keys.dtype.kind != "f":
            return as_tensor(cast(_sorted([keys], n)[0], x.dtype))
        (ordered,) = _sorted([where(keys == keys, keys, math.inf)], n)
        count = reduce_sum(cast(keys == keys, np.int32), -1)
        kept = compute(x.shape, lambda *at: where(at[-1] < count[at[:-1]], ordered[at], math.nan))
        return as_tensor(cast(kept, x.dtype))

    return along_last(rows, x, axis, "sort", name)


def argsort(x: Tensor, axis: int = -1, *, name: str | None = None) -> Tensor:
    """The int64 positions that sort `x` along an axis of fixed length. Ties keep their order."""
    return along_last(lambda x: _order(sort_keys(x, "argsort")), x, axis, "argsort", name)


def top_k(
    x: Tensor, k: int, axis: int = -1, *, largest: bool = True, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The `k` greatest along an axis, or the least, in that order, and their int64 positions.

    A NaN is greater than any number, and the first of equals comes first.
    """
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 0:
        raise ArgumentError(f"{user_line()}: top_k takes an int from 0 up as k, not {k!r}.")
    d = as_axis(axis, (x := as_tensor(x)).ndim, "top_k")

    def rows(x: Tensor) -> Tensor:
        n, keys = fixed_length(x, "top_k", 2**31 if k <= FEW else LONGEST), sort_keys(x, "top_k")
        if k > n:
            raise ShapeError(f"{user_line()}: top_k cannot take {k} from an axis of length {n}.")
        keys = ~keys if largest else keys
        return _least(keys, k) if 0 < k <= FEW and n > IN_REGISTERS else _order(keys)[..., :k]

    ids = along_last(rows, x, d, "top_k", name and f"{name}_positions")
    return compute(ids.shape, lambda *at: x[(*at[:d], ids[at], *at[d + 1 :])], name), ids


def at_ranks(x: Tensor, ranks: Sequence[int]) -> list[Tensor]:
    """What a sort of each short row would leave at `ranks`, if it has no NaN."""
    return [parts[0] for parts in _in_registers([x], ranks)]


def _widened(x: Tensor, who: str) -> Tensor:
    if x.dtype.kind == "c":
        raise DTypeError(f"{user_line()}: {who} takes real numbers, not {x.dtype}.")
    is_narrow = as_dtype(x.dtype).is_narrow
    return as_tensor(cast(x, np.float32 if is_narrow else np.uint8 if x.dtype == bool else x.dtype))


def sort_keys(x: Tensor, who: str) -> Tensor:
    """Integers that are in the same order, where both zeros are one and NaN is the greatest."""
    if (x := _widened(x, who)).dtype.kind != "f":
        return x

    def key(*at: Any) -> Scalar:
        value = as_expr(x[at])
        bits = value.bitcast("i")
        size = bits & (most := int(bits.dtype.limits[1]))
        return Scalar(select(value.ne(value), bits.like(most), select(bits < 0, -size, size)))

    return compute(x.shape, key)


def _order(keys: Tensor) -> Tensor:
    n, dtype = (
        fixed_length(keys, "argsort", LONGEST),
        np.int64 if keys.dtype.itemsize > 4 else np.int32,
    )
    positions = compute(keys.shape, lambda *at: cast(at[-1], dtype))
    return as_tensor(cast(_sorted([keys, positions], n)[1], np.int64))


def _least(keys: Tensor, count: int) -> Tensor:
    """Each is the least of those that come after the one before it."""
    *rows, n = keys.shape
    most = keys.dtype.type(as_dtype(keys.dtype).limits[1])
    found: list[tuple[Tensor, Tensor]] = []

    def is_left(at: Any, j: Any) -> Any:
        key, (last, place) = keys[(*at, j)], found[-1] if found else (None, None)
        return (
            True
            if last is None or place is None
            else (key > last[at]) | (key == last[at]) & (j > place[at])
        )

    def least(*at: Any) -> Any:
        j = reducers.reduce_axis(n)
        return reducers.min(where(is_left(at, j), keys[(*at, j)], most), j)

    def first(*at: Any) -> Any:
        j = reducers.reduce_axis(n)
        return reducers.min(
            where(is_left(at, j) & (keys[(*at, j)] == key[at]), cast(j, np.int32), n - 1), j
        )

    for _ in range(count):
        key = compute(rows, least)
        found.append((key, compute(rows, first)))
    return as_tensor(cast(concatenate([place[..., None] for _, place in found], -1), np.int64))


def _exchanged(a: Item, b: Item) -> tuple[Item, Item]:
    """The lesser and the greater. Two zeros of either sign both stay."""
    if len(a) == 1:
        return (op("lesser", a[0], b[0]),), (op("greater", b[0], a[0]),)
    is_first = (a[0] < b[0]) | a[0].eq(b[0]) & (a[1] < b[1])
    pairs = list(zip(a, b, strict=True))
    return tuple(select(is_first, x, y) for x, y in pairs), tuple(
        select(is_first, y, x) for x, y in pairs
    )


def _comparators(n: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort."""
    for half in (2**level for level in range((n - 1).bit_length())):
        for gap in (half >> level for level in range(half.bit_length())):
            for i in range(n - gap):
                is_in_one_merge = i // (2 * half) == (i + gap) // (2 * half)
                if is_in_one_merge and (i - gap % half) // gap % 2 == 0:
                    yield i, i + gap


def _in_registers(parts: Sequence[Tensor], ranks: Sequence[int]) -> list[list[Tensor]]:
    *rows, n = parts[0]._stage.shape
    axes = new_axes(rows)
    items: list[Item] = [
        tuple(x._stage.read([*axes, poly(k)]) for x in parts) for k in range(n.offset)
    ]
    for i, j in _comparators(n.offset):
        items[i], items[j] = _exchanged(items[i], items[j])
    made = iter(together("network", axes, [value for k in ranks for value in items[k]]))
    return [[next(made) for _ in parts] for _ in ranks]


def _sorted(parts: Sequence[Tensor], n: int) -> list[Tensor]:
    """The rows of keys, and of positions if there are any."""
    if n < 2:
        return list(parts)
    if n <= IN_REGISTERS:
        columns = zip(*_in_registers(parts, range(n)), strict=True)
        return [concatenate([x[..., None] for x in column], -1) for column in columns]
    return [x[..., :n] for x in _bitonic([_padded(x, 2 ** (n - 1).bit_length()) for x in parts])]


def _padded(x: Tensor, length: int) -> Tensor:
    widths = [(0, 0)] * (x.ndim - 1) + [(0, length - x.shape[-1])]
    return pad(x, widths, constant_values=x.dtype.type(as_dtype(x.dtype).limits[1]))


def _bitonic(parts: Sequence[Tensor]) -> Sequence[Tensor]:
    """A merge compares each item with its mirror image in the block, then across halving gaps."""
    n = parts[0].shape[-1]
    for half in (2**level for level in range(n.bit_length() - 1)):
        parts = _level(parts, half, lambda i, size=2 * half: i + size - 1 - i % size * 2)  # type: ignore[misc]
        for gap in (half >> level for level in range(1, half.bit_length())):
            parts = _level(parts, gap, lambda i, gap=gap: i + gap - i // gap % 2 * 2 * gap)  # type: ignore[misc]
    return parts


def _level(parts: Sequence[Tensor], gap: int, partner: Callable[[Any], Any]) -> list[Tensor]:
    axes = new_axes(parts[0]._stage.shape)
    i = poly(axes[-1])
    own, other = (tuple(x._stage.read([*axes[:-1], at]) for x in parts) for at in (i, partner(i)))
    low, high = _exchanged(own, other)[0], _exchanged(other, own)[1]
    is_low = index_value(i // gap % 2).eq(0)
    return together("level", axes, [select(is_low, *pair) for pair in zip(low, high, strict=True)])
