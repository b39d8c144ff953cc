"""Sums of exponentials, from `scipy.special`."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.numpy_ops import ordering
from cinnlite.numpy_ops.reductions import inexact, reduce
from cinnlite.tracing.operands import array, axes_of, cast
from cinnlite.tracing.registry import decline, implements
from cinnlite.tracing.trace import current


@implements("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The greatest terms stay out of the sum, so that the others are not lost beside them."""
    x: Any = inexact(ordering.real(a))
    top = reduce(np.maximum, x, axis, keepdims=True, initial=-np.inf)
    if current().differentiating:  # which must see each term, and need not see their shift
        shift = pe.where(pe.isfinite(top), pe.floor(top), 0)
        result = pe.log(reduce(np.add, pe.exp(x - shift), axis, keepdims=True)) + shift
        return result if keepdims else pe.squeeze(result, axes_of(x, axis))
    ties = reduce(np.add, cast(x == top, x.dtype), axis, keepdims=True)
    rest = reduce(np.add, pe.where(x == top, 0, pe.exp(x - top)), axis, keepdims=True)
    result = array(pe.where(pe.isfinite(top), pe.log1p(rest + (ties - 1)) + top, top))
    return result if keepdims else pe.squeeze(result, axes_of(x, axis))


@implements("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    terms = pe.exp(_floats(x) - reduce(np.maximum, x, axis, keepdims=True))
    return terms / reduce(np.add, terms, axis, keepdims=True)


@implements("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    top = reduce(np.maximum, _floats(x), axis, keepdims=True)
    shifted = _floats(x) - pe.where(pe.isfinite(top), top, 0)
    return shifted - pe.log(reduce(np.add, pe.exp(shifted), axis, keepdims=True))


def _floats(a: Any) -> Any:
    return x if (x := ordering.real(a)).dtype.kind == "f" else decline()
