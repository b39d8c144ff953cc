"""Medians and quantiles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.lang.compute import compute
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.numpy_ops import ordering, reductions, shapes
from cinnlite.pe.ordering import at_ranks
from cinnlite.runtime import threaded
from cinnlite.tracing.externs import library
from cinnlite.tracing.operands import array, axes_of, cast, holds_tensors, size
from cinnlite.tracing.registry import decline, implements, rely_on
from cinnlite.tracing.trace import current

#: One quantile of a row of up to this length is found by a network, most of which it does not need.
SHORT = 64
#: More quantiles than these are sooner read from a sorted row.
FEW = 16

_USUAL = "a quantile is from 0 to 1, and of an element or more"

#: From the elements on either side of a rank, and how far that is from the first.
Between = Callable[[Any, Any, Any], Any]


def _medians(name: str, skips_nans: bool) -> None:
    @implements(name)
    def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        def between(low: Any, high: Any, part: Any) -> Any:
            low, high = reductions.inexact(low), reductions.inexact(high)
            return pe.where(part == 0, low, (low + high) / 2)

        return _quantiles(
            name, ordering.real(a), np.array(0.5), axis, keepdims, skips_nans, between
        )


def _interpolated(name: str, whole: int, skips_nans: bool) -> None:
    @implements(name)
    def quantile(
        a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: bool = False
    ) -> Tensor:
        x, given = ordering.real(a), array(q) if holds_tensors(q) else np.asarray(q)
        kinds = "f" if whole == 1 else "fiu"
        if method != "linear" or x.dtype == bool or given.dtype.kind not in kinds or given.ndim > 1:
            decline()
        is_weak = type(q) in (int, float) or (isinstance(q, Scalar) and q._weak)
        example = np.zeros((1,) * given.ndim, given.dtype)
        dtype = getattr(np, name)(np.ones(2, x.dtype), example.item() if is_weak else example).dtype

        def between(low: Any, high: Any, part: Any) -> Any:
            rise, part, rest = (cast(y, dtype) for y in (high - low, part, 1 - part))
            return pe.where(
                part >= 0.5, cast(high, dtype) - rise * rest, cast(low, dtype) + rise * part
            )

        return _quantiles(name, x, given / whole, axis, keepdims, skips_nans, between)


for _prefix in "", "nan":
    _medians(f"{_prefix}median", bool(_prefix))
    _interpolated(f"{_prefix}quantile", 1, bool(_prefix))
    _interpolated(f"{_prefix}percentile", 100, bool(_prefix))


def _quantiles(
    name: str, x: Tensor, q: Any, axis: Any, keepdims: bool, skips_nans: bool, between: Between
) -> Tensor:
    axes = sorted(axes_of(x, axis))
    kept = [d for d in range(x.ndim) if d not in axes]
    n, is_float = size(x, axes), x.dtype.kind == "f"
    rows: Any = pe.reshape(pe.transpose(x, kept + axes), [*(x.shape[d] for d in kept), n])
    _check(q, n)
    q = q[(..., *[None] * len(kept))] if q.ndim else q
    if skips_nans and is_float:
        n = reductions.count_nonzero(rows == rows, -1)
    if isinstance(n, int) and not isinstance(q, Tensor) and not q.ndim:
        place = (n - 1) * q
        first, part = int(place), array(place % 1)
        low, high = _neighbours(name, rows, first, min(first + 1, n - 1))
    else:
        last = pe.maximum(array(n) - 1, 0)
        place = cast(last, q.dtype) * array(q)
        below, part = pe.clip(cast(place, int), 0, last), place - pe.floor(place)
        low, high = _neighbours(name, rows, below, pe.minimum(below + 1, last))
    result = between(low, high, part)
    if is_float and not skips_nans:
        result = pe.where(pe.reduce_any(rows != rows, -1), np.nan, result)
    return pe.expand_dims(array(result), [d - x.ndim for d in axes] * bool(keepdims))


def _check(q: Any, n: Any) -> None:
    """NumPy has errors and results of its own for the rest."""
    is_valid = (q >= 0) & (q <= 1)
    if not isinstance(q, Tensor) and not (q.size and is_valid.all()):
        decline()
    if isinstance(q, Tensor) or not isinstance(n, int):
        rely_on(pe.reduce_all(array(is_valid)) & (array(n) > 0), _USUAL)


def _neighbours(name: str, rows: Tensor, *ranks: Any) -> list[Any]:
    """What a sort would leave at each of `ranks`, whose last axes broadcast against the rows."""
    if current().differentiating:
        ordered = ordering.sorted_rows(rows)
        return [_picked(ordered, array(at)) for at in ranks]
    if isinstance(ranks[0], int) and ordering.is_short(rows, SHORT):
        return at_ranks(cast(rows, np.uint8) if rows.dtype == bool else rows, ranks)
    both = shapes.stack([array(rank) for rank in ranks])
    count, rank = size(both), rows.ndim - 1
    is_shared = both.ndim == 1 or all(
        isinstance(n, int) and n == 1 for n in both.shape[both.ndim - rank :]
    )
    if ordering.is_short(rows) or not is_shared or not isinstance(count, int) or count > 2 * FEW:
        ordered = ordering.sorted_rows(rows)
        return [_picked(ordered, array(at)) for at in ranks]
    wide = cast(rows, np.int32) if rows.dtype.itemsize < 4 else rows  # as NumPy's vectors need
    like = (*rows.shape[:-1], count), wide.dtype
    (found,) = library(f"np.{name}", threaded.at_ranks, [wide, pe.reshape(both, -1)], [like])
    lead = both.shape[: max(both.ndim - rank, 1)]
    found = pe.reshape(shapes.moveaxis(cast(found, rows.dtype), -1, 0), (*lead, *rows.shape[:-1]))
    return [found[0], found[1]]


def _picked(rows: Tensor, ranks: Tensor) -> Tensor:
    shape = *ranks.shape[: max(ranks.ndim - rows.ndim + 1, 0)], *rows.shape[:-1]
    ranks = pe.broadcast_to(ranks, shape)
    return compute(shape, lambda *at: rows[(*at[len(at) - rows.ndim + 1 :], ranks[at])])
