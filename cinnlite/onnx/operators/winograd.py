"""Winograd's F(4x4, 3x3): each tile of 4x4 results comes from 6x6 products.

Those are of polynomials at six points. That is a quarter as many, by four times the weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import mul
from typing import Any

import numpy as np

from cinnlite.ir.expr import Expr, muladd, select
from cinnlite.lang.compute import compute
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.onnx.layouts import Panels, Rows
from cinnlite.onnx.operators.products import by_panels
from cinnlite.onnx.operators.windows import Window, patches
from cinnlite.onnx.values import emitted, to_last
from cinnlite.tracing.operands import array
from cinnlite.tracing.trace import current

#: The points are 0, these with either sign, and infinity. Pairs share most of their arithmetic.
A, B = 0.625, 1.5
POINTS = np.array([0, A, -A, B, -B])
#: What takes a filter to its values at the points, over the denominators of their interpolation.
TO_POINTS = np.vstack(
    [
        np.vander(POINTS, 3, increasing=True)
        / (POINTS[:, None] - POINTS + np.eye(5)).prod(1)[:, None],
        [0, 0, 1],
    ]
)
#: The values of so many filters are kept. Those of more are found in each call, a panel at a time.
MOST_KEPT = 2**16
LEAST_TILES = 8


def pays(x: Rows, weights: Panels, own: Sequence[Window]) -> bool:
    """A batch of any size is taken to be a few."""
    batch, *image = x.lead
    if [w[:3] for w in own] != [(3, 1, 1)] * 2 or min(weights.shape[:2]) < 32:
        return False
    tiles = math.prod(-(-n // 4) if type(n) is int else LEAST_TILES for n in image)
    is_large = all(type(n) is not int or n >= 7 for n in image)
    return is_large and tiles * (batch if type(batch) is int else 2) >= LEAST_TILES


def _inward(d: Sequence[Expr]) -> list[Expr]:
    """For each point, `d` by the coefficients of the polynomial whose roots are the others."""

    def at_an_end(d: Sequence[Expr]) -> Expr:
        return muladd(d[0], (A * B) ** 2, muladd(d[2], -(A**2) - B**2, d[4]))

    def at_a_pair(own: float, other: float) -> list[Expr]:
        odd, even = (muladd(d[n], -(other**2), d[n + 2]) for n in (1, 2))
        return [muladd(odd, point, even) for point in (own, -own)]

    return [at_an_end(d), *at_a_pair(A, B), *at_a_pair(B, A), at_an_end(d[1:])]


def _outward(m: Sequence[Expr]) -> list[Expr]:
    """The sums of `m` by each power of the points."""
    (a, b), (c, d) = (m[1] + m[2], m[3] + m[4]), (m[1] - m[2], m[3] - m[4])
    last = muladd(c, A**3, muladd(d, B**3, m[5]))
    return [m[0] + a + b, muladd(c, A, d * B), muladd(a, A**2, b * B**2), last]


def _along(x: Tensor, axis: int, count: int, transform: Callable[[Any], list[Expr]]) -> Tensor:
    def element(*at: Any) -> Any:
        return _chosen(
            at[axis], transform([x[*at[:axis], n, *at[axis + 1 :]]._expr for n in range(6)])
        )

    return compute((*x.shape[:axis], count, *x.shape[axis + 1 :]), element)


def _at_points(panels: Any) -> Tensor:
    table, weights = array(TO_POINTS.astype(panels.dtype)), current().capture(panels, True)

    def element(a: Any, b: Any, panel: Any, *at: Any) -> Any:
        def column(s: int) -> Expr:
            terms = [(weights[panel, r, s, *at]._expr, table[a, r]._expr) for r in range(3)]
            return muladd(*terms[2], muladd(*terms[1], mul(*terms[0])))

        g = [*map(column, range(3))]
        pairs = [muladd(g[1], v, muladd(g[2], w, g[0] * u)) for u, v, w in TO_POINTS[1:5].tolist()]
        return _chosen(b, [g[0] * TO_POINTS[0, 0].item(), *pairs, g[2]])

    return compute((6, 6, len(panels), *panels.shape[3:]), element)


def _chosen(index: Any, values: Sequence[Expr]) -> Scalar:
    value = values[-1]
    for n in reversed(range(len(values) - 1)):
        value = select((index <= n)._expr, values[n], value)
    return Scalar(value)


def _filters(weights: Panels) -> Any:
    if math.prod(weights.shape[:2]) > MOST_KEPT:
        return emitted(_at_points, weights.array)
    if "winograd" not in weights.forms:
        both, (count, _, _, *panel) = np.kron(TO_POINTS, TO_POINTS), weights.array.shape
        with to_last((6, 6, count, *panel), weights.array.dtype) as filters:
            for n, each in enumerate(weights.array):
                filters[:, :, n] = (both @ each.reshape(9, -1)).reshape(6, 6, *panel)
        weights.forms["winograd"] = filters
    return weights.forms["winograd"]


def convolved(x: Any, weights: Panels, own: Sequence[Window]) -> Rows:
    lengths = [n + w.before + w.after - 2 for n, w in zip(x.shape[1:3], own, strict=True)]
    tiles = [
        w._replace(length=6, stride=4, overhang=-n % 4 if type(n) is int else 3)
        for n, w in zip(lengths, own, strict=True)
    ]
    seen, count = np.moveaxis(patches(x, tiles), 3, -1), weights.shape[0]
    n, down, across = seen.shape[:3]
    y = seen.reshape(n * down * across, *seen.shape[3:])
    y = emitted(_along, emitted(_along, y, 1, 6, _inward), 2, 6, _inward)
    y = by_panels(y, _filters(weights), count, 2)
    y = emitted(_along, emitted(_along, y, 2, 4, _outward), 1, 4, _outward)
    y = y.reshape(n, down, across, 4, 4, count).swapaxes(2, 3)
    y = y.reshape(n, 4 * down, 4 * across, count)[:, : lengths[0], : lengths[1]]
    return Rows(y, y.shape[:-1], 1)
