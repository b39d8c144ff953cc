"""Counting and histograms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.errors import BoundsError, DomainError
from cinnlite.ir.index import ZERO, poly
from cinnlite.lang.convert import as_expr, weak
from cinnlite.lang.tensor import Tensor
from cinnlite.numpy_ops import ordering, sampled, shapes
from cinnlite.tracing.checks import assume, may_assume, require
from cinnlite.tracing.compaction import gathered, scattered
from cinnlite.tracing.externs import library
from cinnlite.tracing.measuring import extent
from cinnlite.tracing.operands import array, cast, holds_tensors, is_fixed, requiring, size
from cinnlite.tracing.registry import decline, implements, rely_on

_FITS = "np.bincount meets no value below 0, and none at or past minlength"
_FINITE = "the weights of a histogram are finite"
_SOME = "there is something to count"
_RISE = "the edges of bins rise"


@implements("bincount")
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Tensor:
    ids = array(x)
    if ids.dtype.kind not in "biu":
        raise TypeError(f"it counts integers, not {ids.dtype}")
    terms = array(1 if weights is None else weights)
    if ids.ndim != 1 or (weights is not None and terms.ndim != 1):
        raise ValueError("it takes arrays of one axis")
    if weights is not None:
        if not np.can_cast(terms.dtype, np.float64):
            raise TypeError(f"it takes real weights, not {terms.dtype}")
        same = terms.shape[0] == ids.shape[0]
        terms = requiring(
            cast(terms, np.float64), same, "np.bincount needs a weight for each value"
        )
    if ZERO in ids._stage.shape:
        decline()
    if array(minlength).dtype.kind not in "iu" or (not holds_tensors(minlength) and minlength < 0):
        decline()
    if weights is not None and not isinstance(ids.shape[0], int):  # or NumPy gives integers
        rely_on(ids.shape[0] > 0, _SOME)
    ids = cast(ids, np.uint8) if ids.dtype == bool else ids
    length = _length(ids, minlength if holds_tensors(minlength) else int(minlength))
    return scattered(pe.full((length,), 0, terms.dtype), [ids], terms, pe.add)


def _length(ids: Tensor, least: Any) -> Any:
    """That of a count. It is fixed as long as `least` turns out to be enough."""
    if isinstance(least, int) and ids.dtype.kind == "u" and least > np.iinfo(ids.dtype).max:
        return least
    if is_fixed(least) and (holds_tensors(least) or least) and may_assume(_FITS):
        assume(pe.reduce_all(cast(ids, np.uint64) < cast(least, np.uint64)), _FITS, BoundsError)
        return least
    low, high = ordering.extremes(cast(ids, int))
    require(
        array((low >= 0) & (array(least) >= 0)), DomainError, "np.bincount takes no negative number"
    )
    needed = pe.minimum(high, 2**62) + 1
    return weak(extent(as_expr(pe.maximum(needed, cast(least, int))), 1))


@implements("digitize")
def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    values, edges = ordering.real(x), ordering.real(bins)
    if edges.ndim != 1 or holds_tensors(right):
        decline()
    _check_edges(bins)
    return sampled.searchsorted(edges, values, "left" if right else "right")


@implements("histogram")
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Tensor]:
    x = ordering.real(a)
    terms = _terms(weights, x, density)
    edges, is_even = _edges(x, bins, range, False)
    if weights is not None and not isinstance(bins, int | np.integer):  # NumPy takes running sums
        rely_on(pe.reduce_all(pe.isfinite(terms)), _FINITE)
    counts = _counts([_bins(x, edges, is_even)], [edges], terms)
    if density:
        return counts / cast(shapes.diff(edges), float) / pe.reduce_sum(counts), edges
    return counts, edges


@implements("histogram2d")
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Tensor, Tensor]:
    first, second = ordering.real(x), ordering.real(y)
    if first.ndim != 1 or first._stage.shape != second._stage.shape or isinstance(range, Tensor):
        decline()
    dtype, terms = np.result_type(first.dtype, second.dtype), _terms(weights, first, density)
    if isinstance(bins, Tensor) and bins._stage.shape[:1] in ((), (poly(1),), (poly(2),)):
        decline()
    is_pair = isinstance(bins, list | tuple | np.ndarray) and len(bins) <= 2
    each = bins if is_pair else [bins] * 2, [None] * 2 if range is None else range
    if len(each[0]) != 2 or len(each[1]) != 2:
        decline()
    points = cast(first, dtype), cast(second, dtype)
    found = [_edges(*given, True) for given in zip(points, *each, strict=True)]
    edges = [own for own, _ in found]
    places = [_bins(own, *its) for own, its in zip(points, found, strict=True)]
    counts: Any = cast(
        _counts(places, edges, cast(terms, None if weights is None else float)), float
    )
    if density:
        counts = (
            counts / shapes.diff(edges[0])[:, None] / shapes.diff(edges[1]) / pe.reduce_sum(counts)
        )
    return counts, edges[0], edges[1]


def _terms(weights: Any, x: Tensor, density: Any) -> Tensor:
    if holds_tensors(density) or x.dtype == bool:
        decline()
    terms = array(1 if weights is None else weights)
    if weights is not None and (
        terms._stage.shape != x._stage.shape or terms.dtype.char not in "fd"
    ):
        decline()
    return terms


def _counts(places: Sequence[Tensor], edges: Sequence[Tensor], terms: Tensor) -> Any:
    """Each axis has a bin more meanwhile, for what is outside."""
    wide = cast(terms, float) if terms.dtype.kind == "f" else terms
    zeros = pe.full([own.shape[0] for own in edges], 0, wide.dtype)
    counts = scattered(zeros, places, wide, pe.add)
    return cast(counts[(slice(-1),) * len(edges)], terms.dtype)


def _bins(x: Tensor, edges: Any, is_even: bool) -> Tensor:
    """The bin of each element. Among even ones, a quotient misses it by one at most."""
    dtype = np.result_type(x.dtype, edges.dtype)
    values, edges, n = cast(x, dtype), cast(edges, dtype), edges.shape[0] - 1
    low, high = edges[0], edges[-1]
    if is_even:
        wide = dtype if dtype.kind == "f" and n < 2**16 else float
        ratio = (cast(values, wide) - cast(low, wide)) / (cast(high, wide) - cast(low, wide)) * n
        nearest = pe.clip(cast(ratio + 0.5, np.int32), 0, n)
        found = nearest - (values < gathered(edges, nearest))
    else:
        found = sampled.searchsorted(edges, values, "right") - 1
    return array(pe.where((values >= low) & (values <= high), pe.clip(found, 0, n - 1), n))


def _edges(x: Tensor, bins: Any, limits: Any, is_2d: bool) -> tuple[Tensor, bool]:
    """NumPy's own, and whether they are even."""
    if type(bins) is bool or isinstance(bins, str):
        decline()
    if not isinstance(bins, int | np.integer):
        edges = ordering.real(bins)
        if (
            edges.ndim != 1
            or edges.dtype == bool
            or not isinstance(edges.shape[0], int)
            or edges.shape[0] < 2
        ):
            decline()
        _check_edges(bins)
        return edges, not holds_tensors(bins) and _are_even(np.asarray(bins, float))
    bins = int(bins)
    if limits is not None and not holds_tensors(limits):
        known = _spaced(np.zeros(1, x.dtype), *limits, bins=bins, is_2d=is_2d)
        return array(known), _are_even(known.astype(float))
    if not 0 < bins < 2**30 or isinstance(limits, Tensor):
        decline()
    ends = shapes.stack(ordering.extremes(x)) if limits is None else array(np.zeros(2, x.dtype))
    given = [array(end) for end in limits or ()]
    are_weak = [type(end) in (int, float) or getattr(end, "_weak", False) for end in limits or ()]
    constants: Any = {"bins": bins, "is_2d": is_2d, "are_weak": are_weak}
    examples = (np.array(n, end.dtype) for n, end in enumerate(given))
    like = _spaced(np.zeros(1, x.dtype), *examples, **constants | {"bins": 1})
    if limits is None and not isinstance(size(x), int):
        rely_on(size(x) > 0, _SOME)
    (edges,) = library(
        "np.histogram_bin_edges", _spaced, [ends, *given], [((bins + 1,), like.dtype)], **constants
    )
    if is_2d:
        rely_on(pe.reduce_all(edges[1:] > edges[:-1]), _RISE)
    return edges, True


def _spaced(ends: Any, *limits: Any, bins: Any, is_2d: bool, are_weak: Sequence[bool] = ()) -> Any:
    """The edges for data that has those `ends`."""
    if are_weak:
        limits = tuple(
            x.item() if weak else x[()] for x, weak in zip(limits, are_weak, strict=True)
        )
    given: Any = limits or None
    if is_2d:
        return np.histogramdd(ends[:, None], bins, [given])[1][0]
    return np.histogram_bin_edges(ends, bins, given)


def _are_even(edges: Any) -> bool:
    with np.errstate(all="ignore"):
        places = (edges - edges[0]) * ((len(edges) - 1) / (edges[-1] - edges[0]))
    return bool(np.all(abs(places - np.arange(len(edges))) < 0.25))


def _check_edges(bins: Any) -> None:
    """NumPy has its own ways with edges that fall."""
    if not holds_tensors(bins):
        if not np.all((known := np.asarray(bins))[1:] >= known[:-1]):
            decline()
    else:
        rely_on(pe.reduce_all((edges := array(bins))[1:] >= edges[:-1]), _RISE)
