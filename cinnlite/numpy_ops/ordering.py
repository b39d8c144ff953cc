"""Sorting. Short rows are networks in vector lanes, and long ones NumPy's own sort in threads."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.ir.index import ONE, ZERO, product
from cinnlite.ir.routine import Batch, Routine
from cinnlite.lang.compute import compute
from cinnlite.lang.convert import as_dtype
from cinnlite.lang.tensor import Tensor
from cinnlite.numpy_ops.reductions import reduce
from cinnlite.pe.lines import along_last
from cinnlite.pe.ordering import IN_REGISTERS, sort_keys
from cinnlite.runtime import threaded
from cinnlite.tracing.checks import assume, may_assume
from cinnlite.tracing.compaction import gathered
from cinnlite.tracing.externs import extern, library
from cinnlite.tracing.operands import array, cast, holds_tensors, requiring
from cinnlite.tracing.registry import decline, implements, title
from cinnlite.tracing.trace import current

_NO_TIES = "np.argsort meets no ties, unless it is stable"


@implements("sort")
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return _along(partial(sorted_rows, is_stable=_is_stable(kind, stable)), a, axis)


@implements("argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    """Where the sort is not stable, only NumPy's own knows how it would order ties."""

    def rows(x: Tensor) -> Tensor:
        if not is_stable and (x.dtype.itemsize < 4 or not may_assume(_NO_TIES)):
            return in_threads(np.argsort, x, int, kind=kind)
        order, has_ties = stable_order(x)
        if not is_stable:
            assume(~has_ties, _NO_TIES)
        return order

    is_stable = _is_stable(kind, stable)
    return _along(rows, a, axis)


@implements("lexsort")
def lexsort(keys: Any) -> Tensor:
    count = keys.shape[0] if isinstance(keys, Tensor) and keys.ndim else len(keys)
    if not isinstance(count, int) or not 0 < count <= 8:
        decline()
    first, *others = (real(keys[n]) for n in range(count))
    if first.ndim != 1 or any(x._stage.shape != first._stage.shape for x in others):
        decline()
    order, _ = stable_order(first)
    for key in others:
        order = gathered(order, stable_order(gathered(key, order))[0])
    return order


@implements("partition")
def partition(a: Any, kth: Any, axis: Any = -1) -> Tensor:
    def rows(x: Tensor) -> Tensor:
        if not current().differentiating:
            return in_threads(np.partition, x, x.dtype, kth=_known(kth))
        return _in_order(x, in_threads(np.argpartition, x, int, kth=_known(kth)))

    return _along(rows, a, axis)


@implements("argpartition")
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Tensor:
    return _along(lambda x: in_threads(np.argpartition, x, int, kth=_known(kth)), a, axis)


def sorted_rows(x: Tensor, is_stable: bool = False) -> Tensor:
    """Stability shows only in the signs of zeros, and in a gradient."""
    if x.dtype.kind == "f" and (is_stable or current().differentiating):
        return _in_order(x, stable_order(x)[0])
    if is_short(x):
        return pe.sort(x)
    kind = "stable" if x.dtype.itemsize < 4 else None  # which is NumPy's radix sort
    return library("np.sort", threaded.sort, [x], [(x.shape, x.dtype)], kind=kind)[0]


def stable_order(x: Tensor) -> tuple[Tensor, Any]:
    """That of each row, and whether any has a tie.

    Long rows are sorted as words with a position under a key, which is several times as fast as
    sorting positions by their keys. A key that does not fit loses its last bits meanwhile.
    """
    keys, n = sort_keys(x, "argsort"), x.shape[-1]
    if is_short(x):
        ordered: Any = pe.sort(keys)
        return pe.argsort(keys), pe.reduce_any(ordered[..., 1:] == ordered[..., :-1])
    keys = requiring(keys, n <= 2**32, "cl.jit sorts positions of rows of up to 2**32 elements")
    places = cast(pe.arange(n), np.uint64)
    if keys.dtype.itemsize < 8:
        packed = cast(cast(keys, int) - np.iinfo(keys.dtype).min, np.uint64) << 32 | places
        words: Any = sorted_rows(packed)
        has_ties = pe.reduce_any(words[..., 1:] >> 32 == words[..., :-1] >> 32)
        return cast(words & 2**32 - 1, int), has_ties
    low, high = extremes(keys)
    rises: Any = cast(keys - low, np.uint64)
    bits = 64 - _zeros_above(array(n))
    lost = pe.maximum(bits, spare := _zeros_above(high - low)) - spare
    words = sorted_rows(rises >> lost << bits | places)
    *rows, length = x._stage.shape

    batch = Batch(
        product(rows), (length, length, ONE, length, ONE), (length, length, ZERO, length, ONE)
    )
    order, has_ties = extern(
        Routine("np.argsort", native="untie", batch=batch),
        [length],
        [words, rises, array(bits)],
        [(x.shape, np.uint64), (x.shape[:-1], np.uint8)],
    )
    return cast(order, int), pe.reduce_any(has_ties)


def extremes(x: Tensor) -> tuple[Any, Any]:
    """The least and the greatest. Of nothing, they are the greatest and the least that can be."""
    low, high = map(x.dtype.type, as_dtype(x.dtype).limits)
    return reduce(np.minimum, x, None, initial=high), reduce(np.maximum, x, None, initial=low)


def in_threads(
    function: Callable[..., Any],
    x: Tensor,
    dtype: Any,
    length: Any = None,
    adjoint: Any = None,
    **constants: Any,
) -> Tensor:
    """One of NumPy's functions along the last axis, which then has `length` elements."""
    name, like = title(function), ((*x.shape[:-1], length or x.shape[-1]), dtype)
    if x.ndim == 1:
        return library(name, function, [x], [like], adjoint, **constants)[0]
    return library(name, threaded.by_rows, [x], [like], adjoint, function=function, **constants)[0]


def real(a: Any) -> Tensor:
    """An array that has elements, of a dtype whose order the kernel knows."""
    x = array(a)
    if (
        not x.ndim
        or ZERO in x._stage.shape
        or (x.dtype.kind not in "biu" and x.dtype.char not in "fd")
    ):
        decline()
    return x


def is_short(x: Tensor, most: int = IN_REGISTERS) -> bool:
    return isinstance(n := x.shape[-1], int) and n <= most


def _in_order(x: Tensor, order: Tensor) -> Tensor:
    return compute(x.shape, lambda *at: x[(*at[:-1], order[at])])


def _along(rows: Callable[[Tensor], Tensor], a: Any, axis: Any) -> Tensor:
    x = real(a) if axis is not None else pe.reshape(real(a), -1)
    return along_last(rows, x, -1 if axis is None else axis, "sort", None)


def _is_stable(kind: Any, stable: Any) -> bool:
    if (
        holds_tensors(stable)
        or kind not in (None, "quicksort", "stable", "mergesort")
        or (kind and stable is not None)
    ):
        decline()
    return bool(stable) or kind in ("stable", "mergesort")


def _known(value: Any) -> Any:
    return decline() if holds_tensors(value) else np.array(value)


def _zeros_above(x: Any) -> Any:
    return cast(pe.clz(cast(x, np.uint64)), np.uint64)
