"""The forms that some functions take under a gradient, each with its rule.

A formula has kinks where its function has none, and a call back has no rule unless it is given one.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.errors import DomainError
from cinnlite.gradients.rules import RULES, Rule, absorbing, call
from cinnlite.ir.expr import Call, Expr
from cinnlite.ir.walk import rewrite
from cinnlite.lang.compute import compute
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.numpy_ops import linalg, shapes, ufuncs
from cinnlite.numpy_ops.linalg import onto_lower, square_matrices, turned
from cinnlite.pe.broadcast import elementwise
from cinnlite.tracing.checks import require
from cinnlite.tracing.externs import library
from cinnlite.tracing.operands import array, cast, holds_tensors
from cinnlite.tracing.registry import (
    FORMULAS,
    LOOP_ADJOINTS,
    SMOOTH_FORMULAS,
    SMOOTH_FUNCTIONS,
    Implementation,
    decline,
)


def _smooth(key: Any, slopes: Callable[..., Any]) -> None:
    """The formula of that ufunc becomes one operation. `slopes` takes its operands."""
    function = _Formula(key)
    RULES[function] = Rule(
        lambda y, *xs: [*map(as_expr, slopes(*map(Scalar, xs)))], is_singular=True
    )
    SMOOTH_FORMULAS[key] = lambda *xs: elementwise(
        vars(function)["__name__"], lambda *ns: Scalar(call(function, *map(as_expr, ns))), xs, None
    )


@dataclass(frozen=True)
class _Formula:
    key: Any

    def __post_init__(self) -> None:
        vars(self)["__name__"] = getattr(self.key, "__name__", self.key)

    def __call__(self, *operands: Expr) -> Expr:
        value = as_expr(FORMULAS[self.key](*map(Scalar, operands)))
        return rewrite([value], lambda x: x.function(*x.operands) if isinstance(x, Call) else x)[0]


def _shares(x: Any, y: Any, log_base: float) -> list[Any]:
    gap = pe.where((x == y) & pe.isinf(x), 0, x - y) * log_base
    return [pe.sigmoid(gap), pe.sigmoid(-gap)]


def _ratio(x: Any, y: Any) -> Any:
    return Scalar(call(absorbing, as_expr(x), as_expr(1 / y)))


_smooth(np.logaddexp, partial(_shares, log_base=1.0))
_smooth(np.logaddexp2, partial(_shares, log_base=math.log(2)))
_smooth("log_expit", lambda x: [pe.sigmoid(-x)])
_smooth("erfc", lambda x: [pe.exp(-x * x) * (-2 / math.sqrt(math.pi))])
_smooth("ndtr", lambda x: [pe.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)])
_smooth("xlogy", lambda x, y: [pe.log(y), _ratio(x, y)])
_smooth("xlog1py", lambda x, y: [pe.log1p(y), _ratio(x, 1 + y)])
_smooth("erfinv", lambda x: [pe.exp(SMOOTH_FORMULAS["erfinv"](x) ** 2) * (math.sqrt(math.pi) / 2)])
_smooth("entr", lambda x: [-1 - pe.log(x)])


def _f(name: str, *operands: Any) -> Any:
    ufunc = getattr(np, name, None) or getattr(import_module("scipy.special"), name)
    return ufuncs.apply(ufunc, *operands)


def _bell(x: Any) -> Any:
    return -0.5 * x * x - math.log(2 * math.pi) / 2


#: Of the ufuncs that run in their library's loops: from the result and the operands, the slopes.
_SLOPES: dict[str, Callable[..., Any]] = {
    "sqrt": lambda y, x: [0.5 / y],
    "log": lambda y, x: [1 / x],
    "log2": lambda y, x: [1 / (x * math.log(2))],
    "log10": lambda y, x: [1 / (x * math.log(10))],
    "log1p": lambda y, x: [1 / (1 + x)],
    "sin": lambda y, x: [_f("cos", x)],
    "cos": lambda y, x: [-_f("sin", x)],
    "tan": lambda y, x: [1 + y * y],
    "sinh": lambda y, x: [_f("cosh", x)],
    "cosh": lambda y, x: [_f("sinh", x)],
    "tanh": lambda y, x: [1 - y * y],
    "power": lambda z, x, y: [y * _f("power", x, y - 1), z * _f("log", x)],
    "gamma": lambda y, x: [y * _f("psi", x)],
    "betaln": lambda z, a, b: [_f("psi", x) - _f("psi", a + b) for x in (a, b)],
    "ndtri": lambda y, x: [pe.exp(-_bell(y))],
    "log_ndtr": lambda y, x: [pe.exp(_bell(x) - y)],
    "i0": lambda y, x: [_f("i1", x)],
    "j0": lambda y, x: [-_f("j1", x)],
}


def _of_a_loop(name: str, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
    g, slopes = cotangents[0], _SLOPES[name](*outputs, *inputs)
    found = [pe.where(g == 0, 0, g * pe.conj(slope)) for slope in slopes]
    return [y if x.ndim else pe.reduce_sum(y) for x, y in zip(inputs, found, strict=True)]


LOOP_ADJOINTS |= {name: partial(_of_a_loop, name) for name in _SLOPES}


def _eigh(a: Any, UPLO: str = "L") -> Any:
    x = _doubles(a)
    if UPLO not in ("L", "U"):
        decline()
    x, likes = x if UPLO == "L" else turned(x), [(x.shape[:-1], float), (x.shape, float)]
    results = library("np.linalg.eigh", partial(linalg.by_lapack, "eigh"), [x], likes, _of_eigh)
    return _EIGH(*(cast(y, _dtype(a)) for y in results))


def _of_eigh(inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
    (values, vectors), (of_values, of_vectors), n = outputs, cotangents, outputs[0].shape[-1]
    inner, is_diagonal = pe.full(vectors.shape, 0.0, float), compute((n, n), lambda i, j: i == j)
    if of_vectors is not None:
        turns, gaps = turned(vectors) @ of_vectors, values[..., None, :] - values[..., None]
        inner = pe.where(is_diagonal, 0, elementwise("ratio", _ratio, [turns, gaps], None))
    if of_values is not None:
        inner = pe.where(is_diagonal, of_values[..., None], inner)
    return [onto_lower(vectors @ inner @ turned(vectors))]


def _solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, *, check_finite: bool = True
) -> Any:
    x, y = _doubles(a), array(b)
    is_plain = x.ndim == 2 and y.ndim in (1, 2) and y._stage.shape[0] is x._stage.shape[0]
    if (
        not is_plain
        or y.dtype.kind == "c"
        or holds_tensors([trans, lower])
        or trans not in (0, 1, "N", "T")
    ):
        decline()
    sides = cast(y if y.ndim == 2 else y[:, None], float)
    how: Any = {"trans": trans in (1, "T"), "lower": bool(lower), "check_finite": check_finite}
    function, rule = import_module("scipy.linalg").solve_triangular, partial(_of_triangular, how)
    (found,) = library(
        "scipy.linalg.solve_triangular", function, [x, sides], [(sides.shape, float)], rule, **how
    )
    return cast(found if y.ndim == 2 else found[:, 0], _dtype(a, b))


def _of_triangular(how: Any, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
    sides = _solve_triangular(
        inputs[0], cotangents[0], not how["trans"], how["lower"], check_finite=False
    )
    whole = -(outputs[0] @ sides.T if how["trans"] else sides @ outputs[0].T)
    return [shapes.triangle(whole, lambda i, j: i >= j if how["lower"] else i <= j), sides]


def _cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    factor, lower = c_and_lower
    half = _solve_triangular(factor, b, not lower, lower, check_finite=check_finite)
    return _solve_triangular(factor, half, bool(lower), lower, check_finite=False)


def _cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Tensor:
    _check_finite(check_finite, a)
    return linalg.cholesky(a, upper=not lower)


def _cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    """The other triangle is that of `a`, and means nothing."""
    return _by_triangle(lower, _cholesky(a, lower, check_finite=check_finite), _doubles(a)), lower


def _solve(
    a: Any, b: Any, lower: bool = False, *, check_finite: bool = True, assume_a: Any = None
) -> Tensor:
    _check_finite(check_finite, a, b)
    if assume_a in ("pos", "sym", "positive definite", "symmetric"):
        return linalg.solve(_by_triangle(lower, x := square_matrices(a), turned(x)), b)
    return linalg.solve(a, b) if assume_a in (None, "gen", "general") else decline()


def _check_finite(is_wanted: bool, *arrays: Any) -> None:
    message = "array must not contain infs or NaNs"
    for x in arrays if is_wanted else ():
        require(pe.reduce_all(pe.isfinite(array(x))), DomainError, message)


def _by_triangle(lower: bool, inside: Tensor, outside: Tensor) -> Any:
    is_inside = compute(inside.shape[-2:], lambda i, j: i >= j if lower else i <= j)
    return pe.where(is_inside, inside, cast(outside, inside.dtype))


def _doubles(a: Any) -> Tensor:
    x = square_matrices(a)
    return cast(x, float) if x.dtype.kind in "biu" or x.dtype.char in "fd" else decline()


def _dtype(*arrays: Any) -> Any:
    return np.float32 if all(array(a).dtype == np.float32 for a in arrays) else np.float64


_EIGH: Any = type(np.linalg.eigh(np.ones((0, 0))))
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.linalg.eigh: _eigh,
    np.linalg.eigvalsh: lambda a, UPLO="L": _eigh(a, UPLO)[0],
    "scipy.linalg.solve": _solve,
    "scipy.linalg.cho_factor": _cho_factor,
    "scipy.linalg.cholesky": _cholesky,
    "scipy.linalg.solve_triangular": _solve_triangular,
    "scipy.linalg.cho_solve": _cho_solve,
}
SMOOTH_FUNCTIONS |= {key: Implementation.of(function) for key, function in _FUNCTIONS.items()}
