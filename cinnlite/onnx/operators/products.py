"""Products of matrices. One by weights that are known reads them in panels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cinnlite.lang import reducers
from cinnlite.lang.compute import compute
from cinnlite.lang.reducers import reduce_axis
from cinnlite.lang.tensor import Tensor
from cinnlite.onnx.layouts import Panels, Rows, panel_width, plain
from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.values import bounded, emitted, is_known, lifted
from cinnlite.tracing.trace import current


def by_panels(x: Any, panels: Any, count: int, batch: int = 0) -> Any:
    """`count` columns of a product, for each row and each place along the `batch` axes of both.

    `x` has the axes of the rows, which become one, and then those of the batch and of the sum.
    """
    width, inner = panels.shape[-1], panels.shape[batch + 1 : -1]

    def product(x: Tensor, given: Any) -> Tensor:
        weights = given if type(given) is Tensor else current().capture(given, True)
        lead = x.shape[: x.ndim - batch - len(inner)]

        def element(row: Any, *others: Any) -> Any:
            (*items, column), steps = others, [*map(reduce_axis, inner)]
            weight = weights[*items, column // width, *steps, column % width]
            return reducers.sum(x[*unravelled(row, lead), *items, *steps] * weight, steps)

        return compute((math.prod(lead), *panels.shape[:batch], count), element)

    return emitted(product, x, panels)


def unravelled(row: Any, lead: Sequence[Any]) -> list[Any]:
    place = list[Any]()
    for extent in lead[:0:-1]:
        row, place = row // extent, [row % extent, *place]
    return [row, *place] if lead else []


def axis_to_pack(weights: Any, axis: int) -> int | None:
    """That axis, if they are floats, and a panel along it is not mostly zeros."""
    is_wide = weights.size and weights.shape[axis] >= panel_width(weights) // 2
    return axis if is_wide and "float" in weights.dtype.name else None


def packed(weights: Any, axis_of: Any, x: Rows, **attributes: Any) -> Any:
    """In panels, if that serves a product with `x`. Most have been packed as the model loaded."""
    if is_known(x.array):
        return plain(weights)
    if type(weights) is np.ndarray and (axis := axis_of(weights, attributes)) is not None:
        return Panels.shared(weights, axis)
    return weights


def _matrix_axis(b: Any, attributes: Any) -> int | None:
    return axis_to_pack(b, 1 - bool(attributes.get("transB"))) if b.ndim == 2 else None


def matrix_product(a: Rows, b: Any, transB: int = 0) -> Any:
    if type(b := packed(b, _matrix_axis, a, transB=transB)) is Panels:
        if a.shape[-1] != b.array.shape[1]:
            raise ValueError(f"rows of {a.shape[-1]} do not fit weights of shape {b.shape}")
        y = by_panels(a.array, b.array, b.shape[b.axis])
        return Rows(y, a.lead, -1) if a.ndim > 2 else y if a.lead else y[0]
    b = b.T if transB else b
    bounded([*a.lead, *b.shape[:-2], *b.shape[-1:]], a.array, b)
    bounded([*a.shape, *b.shape[:-2], b.shape[-1] // 512], a.array, b)  # its work
    return a.whole @ b


def product(a: Any, b: Any) -> Any:
    return plain(matrix_product(Rows.of(a, -1), b))


@operator("MatMul", Trait.WIDE | Trait.ROWS, _matrix_axis)
def matmul(a: Rows, b: Any) -> Any:
    return matrix_product(a, b)


@operator("Gemm", Trait.WIDE | Trait.ROWS, _matrix_axis)
def gemm(
    a: Rows, b: Any, c: Any = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Any:
    a = Rows.of(a.whole.swapaxes(-1, -2), -1) if transA and a.ndim > 1 else a
    y = plain(matrix_product(a, b, transB))
    y = y if alpha == 1 else alpha * y
    y = y if c is None or beta == 0 else y + _bias(c if beta == 1 else beta * c, y)
    return y if y.dtype == a.dtype else y.astype(a.dtype)


def _bias(c: Any, y: Any) -> Any:
    """It may stretch to `y`, and not the other way."""
    return np.broadcast_to(lifted(c, *y.shape), y.shape)


@operator("Einsum", Trait.WIDE)
def einsum(*xs: Any, equation: str) -> Any:
    bounded([x.size for x in xs] * (len(xs) > 1), *xs)
    return np.einsum(equation.replace(" ", ""), *xs).astype(xs[0].dtype)


@operator("Det", Trait.WIDE)
def determinant(x: Any) -> Any:
    return np.linalg.det(x)
