"""Linear algebra. Small matrices are factored in the kernel, and large ones by LAPACK."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.errors import DomainError, user_line
from cinnlite.ir.expr import FALSE
from cinnlite.ir.graph import Requirement
from cinnlite.ir.index import ZERO, poly
from cinnlite.ir.routine import Batch, Routine
from cinnlite.lang.compute import compute
from cinnlite.lang.convert import as_size
from cinnlite.lang.tensor import Tensor
from cinnlite.numpy_ops import products, shapes
from cinnlite.tracing.checks import may_assume, wariness
from cinnlite.tracing.externs import as_callback, extern
from cinnlite.tracing.indexing import common_shape
from cinnlite.tracing.operands import array, cast
from cinnlite.tracing.registry import Gives, NotCompiled, decline, implements
from cinnlite.tracing.trace import current

#: LAPACK is faster above this order, and above this many products for each matrix.
SMALL, FEW_PRODUCTS = 16, 2**13

_REGULAR = "a matrix is far from singular"
_FAILURES = {"solve": "Singular matrix", "cholesky": "Matrix is not positive definite"}
_SLOGDET = type(np.linalg.slogdet(np.ones((0, 0))))


@implements("linalg.solve")
def solve(a: Any, b: Any) -> Tensor:
    x, y = _square(a), array(b)
    sides = y[:, None] if y.ndim == 1 else y
    if sides.ndim < 2 or sides._stage.shape[-2] is not x._stage.shape[-1]:
        decline()
    (found,) = _factored("solve", "solve", [x, sides], [sides.shape[-2:]])
    return array(found[..., 0]) if y.ndim == 1 else found


@implements("linalg.inv")
def inv(a: Any) -> Tensor:
    x = _square(a)
    return _factored("inv", "solve", [x, _identity(x)], [x.shape[-2:]])[0]


@implements("linalg.det")
def det(a: Any) -> Tensor:
    return _factored("det", "det", [_square(a)], [()])[0]


@implements("linalg.slogdet")
def slogdet(a: Any) -> Any:
    return _SLOGDET(*_factored("slogdet", "slogdet", [_square(a)], [(), ()]))


@implements("linalg.cholesky")
def cholesky(a: Any, /, *, upper: bool = False) -> Tensor:
    x = _square(a)
    (lower,) = _factored("cholesky", "cholesky", [_turned(x) if upper else x], [x.shape[-2:]])
    return _turned(lower) if upper else lower


@implements("linalg.matrix_power", Gives.VIEW)
def matrix_power(a: Any, n: Any) -> Tensor:
    x = _square(a)
    if not isinstance(n, int | np.integer) or isinstance(n, bool):
        raise NotCompiled(["n"])
    square, result = inv(x) if n < 0 else x, None
    for bit in reversed(f"{abs(n):b}"):
        if bit == "1":
            result = square if result is None else products.matmul(result, square)
        square = products.matmul(square, square)
    return pe.broadcast_to(_identity(x), x.shape) + x.dtype.type(0) if result is None else result


def _factored(
    name: str, native: str, operands: Sequence[Tensor], results: Sequence[Sequence[Any]]
) -> list[Tensor]:
    """A native routine on each matrix, in float64 as NumPy has it. `results` are for one matrix."""
    n, m = operands[0].shape[-1], operands[-1].shape[-1]
    is_real = all(x.dtype.kind in "biu" or x.dtype.char in "fd" for x in operands)
    if not (is_real and isinstance(m, int) and m and may_assume(_REGULAR)):
        decline()
    dtype = np.float32 if all(x.dtype == np.float32 for x in operands) else np.float64
    batch = common_shape([pe.full(x.shape[:-2], 0) for x in operands])
    count, is_small = math.prod(batch), n <= SMALL and n * n * m <= FEW_PRODUCTS
    if not is_small and not (isinstance(count, int) and current().assumptions.is_standalone):
        decline()

    def stacked(x: Tensor) -> Tensor:
        return x if x.ndim == 2 else pe.broadcast_to(x, (*batch, *x.shape[-2:]))

    inputs = [stacked(cast(x, np.float64)) for x in operands]
    likes = [((*batch, *shape), np.float64) for shape in results]
    spans = [poly(math.prod(shape)) for shape in [*(x.shape[-2:] for x in inputs), *results]]
    steps = [
        ZERO if k < len(inputs) and inputs[k].ndim == 2 else span for k, span in enumerate(spans)
    ]
    scratch = ZERO if native == "cholesky" else poly(n * n)
    routine = Routine(
        f"np.linalg.{name}", None, native, Batch(as_size(count), (*spans,), (*steps,), scratch)
    )
    sizes = [poly(n), *[poly(m)] * (native == "solve")]
    if message := _FAILURES.get(native):
        error = Requirement(
            FALSE, DomainError, f"{user_line()}: {message}", np.linalg.LinAlgError(message)
        )
        is_wary, failure = wariness(_REGULAR, error)
        routine, sizes = replace(routine, failure=failure), [*sizes, is_wary]
    if not is_small:  # so that only exported C has the native form
        routine = replace(
            routine, callback=as_callback(routine.title, partial(_by_lapack, native), inputs, likes)
        )
    return [cast(y, dtype) for y in extern(routine, sizes, inputs, likes)]


def _by_lapack(name: str, *operands: Any) -> Any:
    result = getattr(np.linalg, name)(*operands)
    return tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)


def _square(a: Any) -> Tensor:
    shape = (x := array(a)).shape
    if (
        x.ndim < 2
        or not all(isinstance(n, int) for n in shape[-2:])
        or shape[-2] != shape[-1]
        or ZERO in x._stage.shape
    ):
        decline()
    return x


def _identity(x: Tensor) -> Tensor:
    return cast(compute(x.shape[-2:], lambda i, j: i == j), x.dtype)


def _turned(x: Tensor) -> Tensor:
    return shapes.swapaxes(x, -1, -2)
