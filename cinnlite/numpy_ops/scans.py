"""Running totals."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.lang.compute import compute
from cinnlite.lang.tensor import Tensor
from cinnlite.numpy_ops import ufuncs
from cinnlite.pe.choice import select
from cinnlite.pe.scans import scan
from cinnlite.tracing.operands import array as as_array
from cinnlite.tracing.operands import axes_of, cast, replaced
from cinnlite.tracing.registry import (
    EMITTERS,
    UFUNC_METHODS,
    Implementation,
    decline,
    formula_of,
    implements,
)


def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None) -> Tensor:
    if ufunc not in EMITTERS and ufunc not in (*ufuncs.IN_SCALARS, np.fmax, np.fmin):
        decline()
    x = as_array(array)
    # One element shows NumPy's dtype for the result, and whatever it has against the call.
    dtype = ufunc.accumulate(np.ones((1,) * x.ndim, x.dtype), axis, dtype).dtype
    (d,), x = axes_of(x, axis), cast(x, dtype)
    function: Any = EMITTERS.get(ufunc) or formula_of(ufunc)

    def step(state: Any, item: Any) -> Any:
        return pe.cast(function(state, item), dtype)

    if ufunc is np.add or (ufunc is np.multiply and dtype.kind != "c"):
        zero = complex(-0.0, -0.0) if dtype.kind == "c" else -0.0  # which keeps the sign of a zero
        return as_array(scan(step, np.asarray(zero if ufunc is np.add else 1).astype(dtype), x, d))

    def from_the_first(state: Any, item: Any) -> Any:
        return select(item[1], item[0], step(state, item[0]))

    is_first = compute(x.shape, lambda *at: at[d] < 1)
    return as_array(scan(from_the_first, np.zeros((), dtype), (x, is_first), d))


def _reductions(ufunc: np.ufunc, name: str) -> None:
    """The rows of a ufunc's running totals."""

    @implements(f"cum{name}")
    def plain(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
        x = as_array(a)
        x = pe.reshape(x, -1) if (axis is None and x.ndim != 1) or not x.ndim else x
        return accumulate(ufunc, x, axis or 0, dtype)

    @implements(f"nancum{name}")
    def without_nans(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
        x = as_array(a)
        return plain(pe.where(x == x, x, x.dtype.type(ufunc.identity)), axis, dtype)

    @implements(f"cumulative_{name}")
    def standard(
        x: Any, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
    ) -> Tensor:
        if axis is None and as_array(x).ndim > 1:
            raise ValueError("it needs an axis, as the array has several")
        totals = plain(x, axis, dtype)
        (d,) = axes_of(totals, axis)
        first = pe.full(replaced(totals.shape, d, 1), ufunc.identity, totals.dtype)
        return pe.concatenate([first, totals], d) if include_initial else totals


_reductions(np.add, "sum")
_reductions(np.multiply, "prod")


UFUNC_METHODS["accumulate"] = Implementation.of(accumulate)
