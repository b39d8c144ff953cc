"""Linear algebra. Small matrices are factored in the kernel, and large ones by LAPACK."""

from __future__ import annotations

import math
from collections.abc import Sequence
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
from cinnlite.tracing.externs import as_callback, extern, library
from cinnlite.tracing.indexing import common_shape
from cinnlite.tracing.operands import array, cast
from cinnlite.tracing.registry import Gives, NotCompiled, decline, implements
from cinnlite.tracing.trace import current

#: LAPACK is faster above this order, and above this many products for each matrix.
SMALL, FEW_PRODUCTS = 16, 2**13

_REGULAR = "a matrix is far from singular"
_SLOGDET = type(np.linalg.slogdet(np.ones((0, 0))))


@implements("linalg.solve")
def solve(a: Any, b: Any) -> Tensor:
    x, y = square_matrices(a), array(b)
    sides = y[:, None] if y.ndim == 1 else y
    if sides.ndim < 2 or sides._stage.shape[-2] is not x._stage.shape[-1]:
        decline()
    (found,) = _factored("solve", "solve", [x, sides], [sides.shape[-2:]])
    return array(found[..., 0]) if y.ndim == 1 else found


@implements("linalg.inv")
def inv(a: Any) -> Tensor:
    x = square_matrices(a)
    return _factored("inv", "solve", [x, _identity(x)], [x.shape[-2:]])[0]


@implements("linalg.det")
def det(a: Any) -> Tensor:
    return _factored("det", "det", [square_matrices(a)], [()])[0]


@implements("linalg.slogdet")
def slogdet(a: Any) -> Any:
    return _SLOGDET(*_factored("slogdet", "slogdet", [square_matrices(a)], [(), ()]))


@implements("linalg.cholesky")
def cholesky(a: Any, /, *, upper: bool = False) -> Tensor:
    x = square_matrices(a)
    (lower,) = _factored("cholesky", "cholesky", [turned(x) if upper else x], [x.shape[-2:]])
    return turned(lower) if upper else lower


@implements("linalg.matrix_power", Gives.VIEW)
def matrix_power(a: Any, n: Any) -> Tensor:
    x = square_matrices(a)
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
    if not (is_real and isinstance(m, int) and m):
        decline()
    dtype = np.float32 if all(x.dtype == np.float32 for x in operands) else np.float64
    batch = common_shape([pe.full(x.shape[:-2], 0) for x in operands])
    count, is_small = math.prod(batch), n <= SMALL and n * n * m <= FEW_PRODUCTS
    may_be_exported = isinstance(count, int) and current().assumptions.is_standalone
    is_native = may_assume(_REGULAR) and (is_small or may_be_exported)
    if not (is_native or current().differentiating):
        decline()

    def stacked(x: Tensor) -> Tensor:
        return x if x.ndim == 2 else pe.broadcast_to(x, (*batch, *x.shape[-2:]))

    inputs = [stacked(cast(x, np.float64)) for x in operands]
    likes = [((*batch, *shape), np.float64) for shape in results]
    title, function, adjoint = f"np.linalg.{name}", partial(by_lapack, native), _ADJOINTS[native]
    if not is_native:
        return [cast(y, dtype) for y in library(title, function, inputs, likes, adjoint)]
    spans = [poly(math.prod(shape)) for shape in [*(x.shape[-2:] for x in inputs), *results]]
    are_shared = [x.ndim == 2 for x in inputs] + [False] * len(results)
    steps = [ZERO if is_shared else n for n, is_shared in zip(spans, are_shared, strict=True)]
    each = Batch(as_size(count), (*spans,), (*steps,), poly(n * n * (native != "cholesky")))
    message = "Matrix is not positive definite" if native == "cholesky" else "Singular matrix"
    error = np.linalg.LinAlgError(message)
    is_wary, failure = wariness(
        _REGULAR, Requirement(FALSE, DomainError, f"{user_line()}: {message}", error)
    )
    may_fail = is_wary is not ZERO or native in ("solve", "cholesky")
    callback = None if is_small else as_callback(title, function, inputs, likes)
    routine = Routine(title, callback, native, each, failure if may_fail else None, adjoint=adjoint)
    sizes = [poly(n), *[poly(m)] * (native == "solve"), is_wary]
    return [cast(y, dtype) for y in extern(routine, sizes, inputs, likes)]


def by_lapack(name: str, *operands: Any) -> Any:
    result = getattr(np.linalg, name)(*operands)
    return tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)


def square_matrices(a: Any) -> Tensor:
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


def turned(x: Tensor) -> Tensor:
    return shapes.swapaxes(x, -1, -2)


def _of_solve(inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
    (a, b), (x,) = inputs, outputs
    sides: Any = solve(turned(a), cotangents[0])
    return [_summed_like(-(sides @ turned(x)), a), _summed_like(sides, b)]


def _of_det(inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
    return [(cotangents[0] * outputs[0])[..., None, None] * turned(inv(inputs[0]))]


def _of_slogdet(inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
    return (
        [] if cotangents[1] is None else [cotangents[1][..., None, None] * turned(inv(inputs[0]))]
    )


def _of_cholesky(inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
    upper: Any = turned(outputs[0])
    half = solve(upper, _lower_half(upper @ cotangents[0]))
    return [onto_lower(solve(upper, turned(half)))]


def _summed_like(cotangent: Any, x: Tensor) -> Any:
    return (
        pe.reduce_sum(cotangent, tuple(range(cotangent.ndim - x.ndim)))
        if cotangent.ndim > x.ndim
        else cotangent
    )


def _lower_half(x: Any) -> Any:
    """Its lower triangle, with half of the diagonal."""
    weights = compute(x.shape[-2:], lambda i, j: pe.where(i == j, 0.5, 1.0))
    return pe.where(compute(x.shape[-2:], lambda i, j: i >= j), x * weights, 0)


def onto_lower(cotangent: Any) -> Any:
    """That of a symmetric matrix, of which NumPy reads only the lower triangle."""
    return _lower_half(cotangent + turned(cotangent))


_ADJOINTS = {"solve": _of_solve, "det": _of_det, "slogdet": _of_slogdet, "cholesky": _of_cholesky}
