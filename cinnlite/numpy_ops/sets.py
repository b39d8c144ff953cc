"""Shapes from data: positions, distinct values and sets."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cinnlite import pe
from cinnlite.ir.index import greatest, product, total
from cinnlite.lang.convert import as_expr, weak
from cinnlite.lang.tensor import Tensor
from cinnlite.numpy_ops import ordering, sampled, scans, shapes
from cinnlite.tracing import compaction
from cinnlite.tracing.checks import assume, may_assume
from cinnlite.tracing.compaction import gathered, positions, scattered
from cinnlite.tracing.indexing import subscript
from cinnlite.tracing.measuring import measured
from cinnlite.tracing.operands import array, cast, holds_tensors, size
from cinnlite.tracing.registry import Gives, decline, implements

#: `np.isin` compares each element with up to so many.
FEW = 32

_CLOSE = "the integers of a set lie close together"


@implements("nonzero")
def nonzero(a: Any) -> tuple[Tensor, ...]:
    return tuple(compaction.nonzero(cast(a, bool))) if array(a).ndim else decline()


@implements("flatnonzero")
def flatnonzero(a: Any) -> Tensor:
    return positions(cast(a, bool))


@implements("argwhere")
def argwhere(a: Any) -> Tensor:
    return shapes.stack(nonzero(a), -1)


@implements("compress")
def compress(condition: Any, a: Any, axis: Any = None) -> Tensor:
    x, mask = _flat(a) if axis is None else array(a), cast(condition, bool)
    if not x.ndim or mask._stage.shape != (x._stage.shape[axis or 0],):
        decline()
    return subscript(x, [*[slice(None)] * ((axis or 0) % x.ndim), mask])


@implements("extract")
def extract(condition: Any, arr: Any) -> Tensor:
    return compress(_flat(condition), arr)


class Distinct(NamedTuple):
    """The results of `np.unique`. Those that nothing reads cost nothing."""

    values: Tensor
    indices: Any
    inverse: Any
    counts: Tensor


@implements("unique")
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
) -> Any:
    if holds_tensors([return_index, return_inverse, return_counts, equal_nan]):
        decline()
    x = _flat(ordering.real(ar))
    found = _counted(x) if _may_count(x) else _sorted(x, return_index or return_inverse, equal_nan)
    results = [found.values, *[found.indices] * bool(return_index)]
    if return_inverse:
        results.append(pe.reshape(found.inverse, array(ar).shape))
    results += [found.counts] * bool(return_counts)
    return tuple(results) if results[1:] else results[0]


@implements("isin", Gives.ARRAY)
def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    x, members = ordering.real(element), _flat(ordering.real(_flat(test_elements)))
    dtype = np.result_type(x.dtype, members.dtype)
    if holds_tensors(invert) or (
        dtype.kind == "f" and "f" not in x.dtype.kind + members.dtype.kind
    ):
        decline()
    x, members = cast(x, dtype), cast(members, dtype)
    if ordering.is_short(members, FEW):
        found: Any = x == members[0]
        for n in range(1, members.shape[0]):
            found |= x == members[n]
    elif _may_count(members):
        low, places, counts = _table(members, beside=x)
        found = gathered(pe.pad(counts > 0, (0, 1)), _within(x, low, counts.shape[0]))
    else:
        ordered = ordering.sorted_rows(members)
        places = sampled.searchsorted(ordered, x)
        found = (gathered(pe.pad(ordered, (0, 1)), places) == x) & (places < members.shape[0])
    return ~found if invert else found


@implements("union1d")
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(shapes.concatenate([array(ar1), array(ar2)], None))


@implements("intersect1d")
def intersect1d(ar1: Any, ar2: Any) -> Tensor:
    values = unique(cast(ar1, np.result_type(array(ar1).dtype, array(ar2).dtype)))
    return compaction.compressed(values, isin(values, ar2))


@implements("setdiff1d")
def setdiff1d(ar1: Any, ar2: Any) -> Tensor:
    values = unique(ar1)
    return compaction.compressed(values, isin(values, ar2, invert=True))


def _counted(x: Tensor) -> Distinct:
    low, places, counts = _table(x)
    ids, n = positions(is_met := counts > 0), x.shape[0]
    firsts = scattered(pe.full(counts.shape, n), [places], pe.arange(n), pe.minimum)
    inverse = gathered(scans.accumulate(np.add, is_met) - 1, places)
    return Distinct(cast(ids, x.dtype) + low, gathered(firsts, ids), inverse, gathered(counts, ids))


def _sorted(x: Tensor, needs_order: bool, equal_nan: bool) -> Distinct:
    order = ordering.stable_order(x)[0] if needs_order else None
    ordered: Any = ordering.sorted_rows(x) if order is None else gathered(x, order)
    before, n = pe.pad(ordered, (1, 0))[:-1], x.shape[0]
    is_new = (pe.arange(n) == 0) | (ordered != before) & ((before == before) | (not equal_nan))
    starts = positions(is_new)
    counts = pe.pad(starts, (0, 1), constant_values=n)[1:] - starts
    if order is None:
        return Distinct(gathered(ordered, starts), None, None, counts)
    inverse = scattered(pe.full(x.shape, 0), [order], scans.accumulate(np.add, is_new) - 1)
    return Distinct(gathered(ordered, starts), gathered(order, starts), inverse, counts)


def _may_count(x: Tensor) -> bool:
    return x.dtype.kind in "iu" and may_assume(_CLOSE)


def _table(x: Tensor, beside: Tensor | None = None) -> tuple[Any, Tensor, Tensor]:
    """The least of some integers, how far each is from that, and how many are at each distance."""
    low, high = ordering.extremes(x)
    tensors = [x] if beside is None else [x, beside]
    limit = total(greatest(product(y._stage.shape)) for y in tensors) + 256
    span = _within(high, low, weak(limit))
    assume(array(span < weak(limit)), _CLOSE)
    last = weak(measured(as_expr(pe.minimum(span, weak(limit - 1))), limit, "span"))
    places = _within(x, low, last)
    return low, places, scattered(pe.full((last + 1,), 0), [places], 1, pe.add)


def _within(x: Any, low: Any, most: Any) -> Tensor:
    """`x - low`, or `most` if that is less or `x` is below `low`."""
    rise = cast(cast(x, int) - cast(low, int), np.uint64)
    return cast(pe.minimum(rise, cast(most, np.uint64)), int)


def _flat(a: Any) -> Tensor:
    return x if (x := array(a)).ndim == 1 else pe.reshape(x, size(x))
