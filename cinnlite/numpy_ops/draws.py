"""Random numbers that the kernel draws one at a time, by NumPy's own functions in C.

Whole arrays, and whatever else is not here, are calls of the generator's method.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.errors import DomainError
from cinnlite.ir.routine import Routine
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing.checks import require
from cinnlite.tracing.externs import extern
from cinnlite.tracing.operands import array, cast
from cinnlite.tracing.registry import DRAWS, decline
from cinnlite.tracing.traced import Traced, number_of, value_of

#: The greatest mean that NumPy takes for Poisson's distribution.
_POISSON = np.iinfo(int).max - 10 * np.sqrt(np.iinfo(int).max)


class _Either:
    """The methods of both kinds of generator. Each gives a tensor with no axes."""

    def __init__(self, handle: Tensor, title: str) -> None:
        self._handle, self._title = handle, title

    def random(self) -> Any:
        return self._draw("random_standard_uniform")

    def uniform(self, low: Any = 0.0, high: Any = 1.0) -> Any:
        low, width = _real(low), _real(high) - _real(low)
        self._check_width(width)
        return low + width * self.random()

    def standard_normal(self) -> Any:
        raise NotImplementedError

    def normal(self, loc: Any = 0.0, scale: Any = 1.0) -> Any:
        return _real(loc) + self._unsigned(scale, "scale") * self.standard_normal()

    def poisson(self, lam: Any = 1.0) -> Any:
        self._require(_real(lam) >= 0, "lam < 0 or lam is NaN")
        self._require(_real(lam) <= _POISSON, "lam value too large")
        return self._draw("random_poisson", _real(lam), dtype=int)

    def _draw(self, native: str, *operands: Tensor, dtype: Any = float) -> Any:
        routine = Routine(self._title, native=native, draws=True)
        return extern(routine, [], [self._handle, *operands], [((), dtype)])[0]

    def _require(self, holds: Any, message: str, kind: type[Exception] = ValueError) -> None:
        require(array(holds), DomainError, message, kind(message))

    def _unsigned(self, value: Any, name: str) -> Any:
        x = _real(value)
        if isinstance(value, Tensor | Scalar) or np.signbit(value):
            self._require(~pe.signbit(x) | (x != x), f"{name} < 0")
        return x

    def _check_width(self, width: Any) -> None:
        self._require(pe.isfinite(width), "Range exceeds valid bounds", OverflowError)

    def _span(self, low: Any, high: Any, extra: bool = False) -> tuple[Tensor, Tensor]:
        """The least of some integers, and how far the greatest is from it."""
        ends = [array(end) for end in ((0, low) if high is None else (low, high))]
        if any(x.ndim or not np.can_cast(x.dtype, int) for x in ends) or type(extra) is not bool:
            decline()
        first, last = (cast(x, int) for x in ends)
        self._require(
            first <= last if extra else first < last, "low > high" if extra else "low >= high"
        )
        return first, cast(last - first - (not extra), np.uint64)


class _Generator(_Either):
    def standard_normal(self) -> Any:
        return self._draw("random_standard_normal")

    def standard_exponential(self) -> Any:
        return self._draw("random_standard_exponential")

    def exponential(self, scale: Any = 1.0) -> Any:
        return self._unsigned(scale, "scale") * self.standard_exponential()

    def gamma(self, shape: Any, scale: Any = 1.0) -> Any:
        return self._draw(
            "random_gamma", self._unsigned(shape, "shape"), self._unsigned(scale, "scale")
        )

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0) -> Any:
        return self._draw("random_lognormal", _real(mean), self._unsigned(sigma, "sigma"))

    def beta(self, a: Any, b: Any) -> Any:
        for name, x in ("a", a), ("b", b):
            self._require(~(_real(x) <= 0), f"{name} <= 0")
        return self._draw("random_beta", _real(a), _real(b))

    def integers(self, low: Any, high: Any = None, *, endpoint: bool = False) -> Any:
        first, span = self._span(low, high, endpoint)
        given = cast(first, np.uint64), span, array(np.uint64(0)), array(np.uint8(0))
        return cast(self._draw("random_bounded_uint64", *given, dtype=np.uint64), int)

    def _check_width(self, width: Any) -> None:
        self._require(pe.isfinite(width), "high - low range exceeds valid bounds", OverflowError)
        self._require(~pe.signbit(width), "high - low < 0")


class _RandomState(_Either):
    def standard_normal(self) -> Any:
        return self._draw("polar")

    def randint(self, low: Any, high: Any = None) -> Any:
        first, span = self._span(low, high)
        return first + cast(self._draw("random_interval", span, dtype=np.uint64), int)

    rand = random_sample = _Either.random
    randn = standard_normal


def _real(value: Any) -> Any:
    x = array(value)
    return decline() if x.ndim or x.dtype.kind not in "biuf" else cast(x, float)


def _drawn(name: str, handle: Tensor, generator: Any, title: str, args: Any, kwargs: Any) -> Any:
    kind = _Generator if type(generator) is np.random.Generator else _RandomState
    method: Callable[..., Any] = getattr(kind(handle, title), name, None) or decline()
    given = [*args, *kwargs.values()]
    if not all(type(x) is Traced or np.isscalar(x) or x is None for x in given):
        decline()
    given = [value_of(x) if type(x) is Traced else x for x in given]
    try:
        bound = inspect.signature(method).bind(
            *given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True))
        )
    except TypeError:
        decline()
    if any(array(x).ndim for x in given if x is not None):
        decline()
    result = array(method(*bound.args, **bound.kwargs))
    return Traced(result, np.int64) if name == "integers" else number_of(as_expr(result))


_NAMES = (name for kind in (_Generator, _RandomState) for name in dir(kind) if name[0] != "_")
DRAWS |= {name: partial(_drawn, name) for name in _NAMES}
