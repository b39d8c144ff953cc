"""Covariance."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.lang.tensor import Tensor
from cinnlite.numpy_ops import elementwise, products, reductions, shapes
from cinnlite.tracing.operands import array, cast
from cinnlite.tracing.registry import decline, implements


@implements("cov")
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> Tensor:
    return shapes.squeeze(_covariance(m, y, rowvar, int(not bias) if ddof is None else ddof, dtype))


@implements("corrcoef")
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Tensor:
    c = _covariance(x, y, rowvar, 1, dtype)
    spread = pe.sqrt(elementwise.real(shapes.diagonal(c)))
    ratios = shapes.squeeze(c / spread[:, None] / spread)
    return elementwise.by_parts(lambda part: pe.clip(part, -1, 1), ratios)


def _covariance(m: Any, y: Any, rowvar: bool, ddof: Any, dtype: Any) -> Any:
    given = [array(a) for a in (m, y) if a is not None]
    if any(x.ndim > 2 for x in given):
        raise ValueError("an array has more than 2 axes")
    dtype = np.result_type(*(x.dtype for x in given), float) if dtype is None else dtype
    rows = [shapes.at_least(x, 2) if rowvar or x.ndim < 2 else x.T for x in given]
    if y is not None and given[1].ndim == 2 and isinstance(n := given[1].shape[0], int) and n == 1:
        rows[1] = given[1]  # NumPy never transposes a `y` of one row
    x = pe.concatenate([cast(row, dtype) for row in rows], 0)
    if not isinstance(x.shape[0], int):  # the result for one variable has no axes
        decline()
    x = x - reductions.mean(x, 1, dtype, keepdims=True)
    count = pe.cast(pe.maximum(x.shape[1] - ddof, 0), elementwise.real(x).dtype)
    return products.matmul(x, elementwise.conjugate(x).T) / count
