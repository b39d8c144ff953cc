"""Systems of linear equations."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from cinnlite.errors import DomainError, DTypeError, ShapeError, user_line
from cinnlite.ir.graph import Requirement
from cinnlite.lang import reducers
from cinnlite.lang.compute import as_tensor, compute
from cinnlite.lang.tensor import Tensor
from cinnlite.pe.broadcast import broadcast_shape
from cinnlite.pe.choice import cast, where
from cinnlite.pe.joining import concatenate
from cinnlite.pe.lines import fixed_length
from cinnlite.pe.reduce import reduce_any
from cinnlite.pe.repeating import broadcast_to

__all__ = ["solve"]

LARGEST = 64


def solve(a: Tensor, b: Tensor, *, name: str | None = None) -> Tensor:
    """`np.linalg.solve`, for real matrices of a fixed order. A singular one raises at the call."""
    a, b = as_tensor(a), as_tensor(b)
    if "c" in (a.dtype.kind, b.dtype.kind):
        raise DTypeError(f"{user_line()}: solve takes real numbers, not {a.dtype} and {b.dtype}.")
    sides = b[:, None] if b.ndim == 1 else b
    n = fixed_length(a, "solve", LARGEST) if a.ndim else 0
    if min(a.ndim, sides.ndim) < 2 or not all(
        type(x) is int and x == n for x in (a.shape[-2], sides.shape[-2])
    ):
        raise ShapeError(
            f"{user_line()}: solve takes square matrices, and a vector or matrices with as many "
            f"rows, not the shapes {a.shape} and {b.shape}."
        )
    batch = broadcast_shape(a.shape[:-2], sides.shape[:-2])
    both = [broadcast_to(cast(x, np.float64), (*batch, *x.shape[-2:])) for x in (a, sides)]
    rest, is_singular = concatenate(both, -1), as_tensor(False)
    for k in range(n):
        rest, pivots = _eliminated(rest, k)
        is_singular |= reduce_any(pivots == 0)
    dtype = np.float32 if a.dtype == b.dtype == np.float32 else np.float64
    x = as_tensor(cast(rest[..., 0] if b.ndim == 1 else rest, dtype))
    message, error = f"{user_line()}: solve got a singular matrix", np.linalg.LinAlgError()
    regular = Requirement(~as_tensor(is_singular)._stage.read(()), DomainError, message, error)
    made = compute(x.shape, lambda *at: x[at], name)._stage
    return Tensor(replace(made, name=name or "solve", requires=(regular,)))


def _eliminated(rows: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """A step of Gauss and Jordan, which uses up the first column. It gives the pivots too."""
    *batch, n, width = rows.shape

    def largest(*at: Any) -> Any:
        i = reducers.reduce_axis(n - k)
        return reducers.argmax(abs(rows[(*at, k + i, 0)]), i) + k

    def picked(*at: Any) -> Any:
        i = reducers.reduce_axis(n - k)
        return reducers.sum(
            where(k + i == chosen[at[:-1]], rows[(*at[:-1], k + i, at[-1])], 0.0), i
        )

    def element(*point: Any) -> Any:
        *at, i, j = point
        first, own = (
            where(i == chosen[(*at,)], rows[(*at, k, c)], rows[(*at, i, c)]) for c in (0, j + 1)
        )
        pivot, above = row[(*at, 0)], row[(*at, j + 1)]
        return where(i == k, above / pivot, own - first / pivot * above)

    chosen = compute(batch, largest)
    row = compute([*batch, width], picked)
    return compute([*batch, n, width - 1], element), row[..., 0]
