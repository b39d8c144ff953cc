"""Reductions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.lang import reducers
from cinnlite.lang.compute import compute
from cinnlite.lang.convert import as_dtype, as_number
from cinnlite.lang.tensor import Tensor
from cinnlite.numpy_ops import elementwise, ufuncs
from cinnlite.tracing.operands import array as as_array
from cinnlite.tracing.operands import axes_of, cast, is_inexact, requiring, size, widened
from cinnlite.tracing.registry import (
    EMITTERS,
    FORMULAS,
    UFUNC_METHODS,
    Implementation,
    decline,
    formula_of,
    implements,
)

_EMITTERS: dict[np.ufunc, Callable[..., Tensor]] = {
    np.add: pe.reduce_sum,
    np.multiply: pe.reduce_prod,
    np.maximum: pe.reduce_max,
    np.minimum: pe.reduce_min,
    np.logical_and: pe.reduce_all,
    np.logical_or: pe.reduce_any,
}
_EXTREMES = np.maximum, np.minimum, np.fmax, np.fmin


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    x = as_array(array)
    axes = () if not x.ndim and axis in (0, -1) else axes_of(x, axis)
    if isinstance(where, Tensor | np.ndarray) and where.dtype != bool:
        raise TypeError(f"where= takes bools, not {where.dtype}")
    # One element shows NumPy's dtype for the result, and whatever it has against the call.
    probe = np.ones((1,) * x.ndim, x.dtype)
    given: Any = {} if initial is None else {"initial": 1}
    dtype = ufunc.reduce(probe, axes, dtype, where=where is True or probe != 0, **given).dtype
    if ufunc not in (np.add, np.multiply) or not np.can_cast(x.dtype, dtype) or is_inexact(dtype):
        x = cast(x, dtype)  # else the emitter widens it, which lets it do so late
    if ufunc not in _EMITTERS and ufunc not in _EXTREMES:
        return _fold(
            ufunc, x, axes, keepdims, ufunc.identity if initial is None else initial, where
        )
    if ufunc in _EXTREMES:
        x = widened(x)  # a narrow float may have no infinity
    idle = _idle(ufunc, x.dtype)
    if where is not True:
        x = pe.where(pe.broadcast_to(as_array(where), x.shape), x, idle)
    if ufunc in _EMITTERS and (initial is None or ufunc not in _EXTREMES):
        total = cast(_EMITTERS[ufunc](x, axes, bool(keepdims)), dtype)
    else:
        x = _filled(ufunc, x, axes) if initial is None else x
        pick = EMITTERS.get(ufunc) or FORMULAS[ufunc]
        fold = partial(reducers.reduce, pick, idle, commutative=True)
        total = cast(_over(x, axes, keepdims, lambda at, ks: fold(x[at], ks)), dtype)
    return total if initial is None else as_array(ufuncs.apply(ufunc, cast(initial, dtype), total))


def _idle(ufunc: np.ufunc, dtype: np.dtype[Any]) -> Any:
    """The element that leaves a reduction as it is."""
    if ufunc not in _EXTREMES:
        return dtype.type(ufunc.identity)
    if ufunc in (np.fmax, np.fmin) and is_inexact(dtype):
        return dtype.type(np.nan)
    return dtype.type(as_dtype(dtype).limits[ufunc in (np.minimum, np.fmin)])


def _filled(ufunc: np.ufunc, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return requiring(x, size(x, axes) > 0, f"the {ufunc.__name__} of nothing has no value")


def _fold(
    ufunc: np.ufunc, x: Tensor, axes: tuple[int, ...], keepdims: bool, start: Any, where: Any
) -> Tensor:
    """A reduction by any ufunc, in order. Beside the value, the state has whether there is one."""
    if ufunc not in EMITTERS and ufunc not in ufuncs.IN_SCALARS:
        decline()
    mask = pe.broadcast_to(as_array(where), x.shape)
    if start is None:
        x = _filled(ufunc, x, axes)
    first = np.asarray(start or 0).astype(x.dtype)[()], start is not None
    function: Any = EMITTERS.get(ufunc) or formula_of(ufunc)

    def combine(state: Any, item: Any) -> Any:
        both = pe.cast(function(state[0], item[0]), x.dtype)
        value = pe.where(item[1], pe.where(state[1], both, item[0]), state[0])
        return value, state[1] | item[1]

    def fold(at: Any, ks: Any) -> Any:
        return reducers.reduce(combine, first, (x[at], mask[at]), ks)[0]

    return _over(x, axes, keepdims, fold)


def _over(x: Tensor, axes: Any, keepdims: bool, fold: Callable[[Any, Any], Any]) -> Tensor:
    """The tensor of `fold(index, reduction axes)`, where the index runs along `axes`."""
    ks = {d: reducers.reduce_axis(x.shape[d]) for d in sorted(axes)}
    kept = [d for d in range(x.ndim) if keepdims or d not in ks]

    def element(*own: Any) -> Any:
        at = dict(zip(kept, own, strict=True)) | ks
        return fold(tuple(at[d] for d in range(x.ndim)), list(ks.values()))

    return compute([1 if d in ks else x.shape[d] for d in kept], element)


def _reductions(ufunc: np.ufunc, names: str, has_dtype: bool = False, nan: Any = None) -> None:
    """NumPy's functions for a ufunc's reduction. `nan` is what stands for each NaN."""

    def typed(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        x = as_array(a)
        if nan is not None and is_inexact(x.dtype):
            x = pe.where(x == x, x, nan)
        return reduce(ufunc, x, axis, dtype, keepdims=keepdims, initial=initial, where=where)

    def plain(
        a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Tensor:
        return typed(a, axis, keepdims=keepdims, initial=initial, where=where)

    implements(names)(typed if has_dtype else plain)


_reductions(np.add, "sum", has_dtype=True)
_reductions(np.add, "nansum", has_dtype=True, nan=0)
_reductions(np.multiply, "prod", has_dtype=True)
_reductions(np.multiply, "nanprod", has_dtype=True, nan=1)
_reductions(np.maximum, "max amax")
_reductions(np.minimum, "min amin")
_reductions(np.fmax, "nanmax")
_reductions(np.fmin, "nanmin")


@implements("all")
def all_(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Tensor:
    return reduce(np.logical_and, a, axis, keepdims=keepdims, where=where)


@implements("any")
def any_(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Tensor:
    return reduce(np.logical_or, a, axis, keepdims=keepdims, where=where)


@implements("argmax")
def argmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return _position(reducers.argmax, as_array(a), axis, keepdims)


@implements("argmin")
def argmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return _position(reducers.argmin, as_array(a), axis, keepdims)


def _position(reducer: Callable[..., Any], x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    if not x.ndim:
        return _position(reducer, x[None], axis, False)
    axes = axes_of(x, axis if axis is None else [axis])
    return _over(x, axes, keepdims, lambda at, ks: reducer(x[at], ks))


@implements("mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Tensor:
    x = inexact(a, dtype)
    is_exact = (
        dtype is None and not is_inexact(as_array(a).dtype) and as_array(a).dtype.itemsize < 4
    )
    return cast(_mean(as_array(a) if is_exact else widened(x), axis, keepdims, where), x.dtype)


@implements("var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
) -> Tensor:
    x = inexact(a, dtype)
    deviations = widened(x) - _mean(widened(x), axis, True, where)
    result = _mean(_squared(deviations), axis, keepdims, where, ddof)
    return cast(result, elementwise.real(x).dtype if dtype is None else dtype)


@implements("std")
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    return pe.sqrt(var(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=where))


@implements("nanmean")
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    return mean(a, axis, dtype, keepdims=keepdims, where=as_array(a) == a)


@implements("nanvar")
def nanvar(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    x = as_array(a)
    if not is_inexact(x.dtype):
        return var(x, axis, dtype, ddof=ddof, keepdims=keepdims)
    result = var(x, axis, dtype, ddof=ddof, keepdims=keepdims, where=x == x)
    return pe.where(count_nonzero(x == x, axis, keepdims=keepdims) > ddof, result, np.nan)


@implements("nanstd")
def nanstd(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    return pe.sqrt(nanvar(a, axis, dtype, ddof=ddof, keepdims=keepdims))


def inexact(a: Any, dtype: Any = None) -> Tensor:
    x = cast(a, dtype)
    if dtype is not None and not is_inexact(x.dtype):
        decline()
    return x if is_inexact(x.dtype) else cast(x, np.float64)


def _mean(x: Tensor, axis: Any, keepdims: bool, where: Any, ddof: Any = 0) -> Any:
    total = reduce(np.add, x, axis, keepdims=keepdims, where=where)
    count = size(x, axis)
    if where is not True:
        count = count_nonzero(pe.broadcast_to(as_array(where), x.shape), axis, keepdims=keepdims)
    return total / pe.cast(pe.maximum(count - ddof, 0), elementwise.real(inexact(x)).dtype)


def _squared(x: Any) -> Any:
    """The square of the magnitude."""
    return pe.real(x) ** 2 + pe.imag(x) ** 2 if x.dtype.kind == "c" else x * x


@implements("average")
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    x, w = as_array(a), as_array(weights)
    dtype = np.result_type(x.dtype, w.dtype, *[np.float64] * (not is_inexact(x.dtype)))
    axes = axes_of(x, None if w.ndim == x.ndim else axis)
    if w.ndim != len(axes):
        raise TypeError("the weights must have the shape of the array, or of the axes in axis=")
    for n, d in zip(w.shape, axes, strict=True):
        w = requiring(w, n == x.shape[d], "np.average takes a weight for each element")
    if w.ndim != x.ndim:
        w = pe.transpose(w, np.argsort(axes).tolist())
        w = pe.expand_dims(w, [d for d in range(x.ndim) if d not in axes])
    w = pe.broadcast_to(cast(w, dtype), x.shape)
    total, scale = (reduce(np.add, y, axis, keepdims=keepdims) for y in (x * w, w))
    return total / scale


@implements("count_nonzero")
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return reduce(np.add, cast(a, bool), axis, keepdims=keepdims)


@implements("ptp")
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    high, low = (reduce(ufunc, a, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum))
    return high - low


@implements("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = inexact(x)
    axes, ord = axes_of(x, axis), ord if ord is None or isinstance(ord, str) else as_number(ord)
    if axis is not None and len(axes) not in (1, 2):
        raise ValueError(f"a norm is over 1 or 2 axes, not {len(axes)}")
    if ord is None or (len(axes), ord) in [(1, 2), (2, "fro"), (2, "f")]:
        return pe.sqrt(pe.reduce_sum(_squared(x), axes, keepdims))
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        inner, outer = axes if abs(ord) == 1 else axes[::-1]
        sums = pe.reduce_sum(abs(x), inner, True)
        extreme = (pe.reduce_max if ord > 0 else pe.reduce_min)(sums, outer, True)
        return extreme if keepdims else pe.squeeze(extreme, axes)
    if len(axes) != 1 or isinstance(ord, str):
        decline()
    if ord == np.inf:
        return reduce(np.maximum, abs(x), axes, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return pe.reduce_min(abs(x), axes, keepdims)
    if ord in (0, 1):
        return pe.reduce_sum(abs(x) if ord else cast(x != 0, abs(x).dtype), axes, keepdims)
    return pe.reduce_sum(abs(x) ** ord, axes, keepdims) ** (1 / ord)


UFUNC_METHODS["reduce"] = Implementation.of(reduce)
