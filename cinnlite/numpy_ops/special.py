"""The ufuncs of `scipy.special`, by name: only the user imports it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from cinnlite import pe

#: By width in bytes: the `x` beyond which erfc is 0, and the coefficients, highest first, of the
#: Chebyshev fit to `(1 + 2 x) exp(x^2) erfc(x)` in `(x - 4) / (x + 4)` from 0 up to there.
_ERFC = {
    4: (11, [
        0.00470213547, -0.0174682549, 0.0369349199, -0.0658379262, 0.0938627379, -0.101112769,
        0.0680809199, 0.0153838032, -0.139620675, 1.23299508,
    ]),
    8: (28, [
        -8.906208663934622e-09, -9.456271524915692e-09, 1.0181247475149971e-07,
        5.883230632914435e-08, -8.187662562915786e-07, 3.0994402010831546e-07,
        5.706827475068264e-06, -1.1232086023404734e-05, -2.4398609353512906e-05,
        0.00015062567141369432, -0.00019925669640425623, -0.0007577743061693371,
        0.005031969952329153, -0.016197733895959854, 0.03716751554242076, -0.06633036582729279,
        0.09373283499798463, -0.10103906603558063, 0.06809705425470212, 0.015379652102606133,
        -0.13962111684056255, 1.2329951186255526,
    ]),
}  # fmt: skip


def _erfc(x: Any, square: float = 1.0) -> Any:
    """`erfc(x * sqrt(square))` for a power of two, accurate far into the tail."""
    limit, coefficients = _ERFC[x.dtype.itemsize]
    size = pe.minimum(abs(x), limit / math.sqrt(square))
    z = size * math.sqrt(square)
    t = (z - 4) / (z + 4)
    scaled = reduce(lambda total, c: total * t + c, coefficients) / (1 + 2 * z)
    high = pe.round(size * 256) / 256  # so few bits that its square is exact
    tail = scaled * pe.exp((high - size) * (high + size) * square) * pe.exp(high * high * -square)
    return pe.where(x < 0, 2 - tail, tail)


def _logit(p: Any) -> Any:
    near_half = 2 * pe.atanh(2 * p - 1)
    return pe.where(abs(p - 0.5) < 0.25, near_half, pe.log(p / (1 - p)))


def _times(x: Any, y: Any, logarithm: Any) -> Any:
    return pe.where((x == 0) & (y == y), 0, x * logarithm)


FORMULAS: dict[str, Callable[..., Any]] = {
    "erf": pe.erf,
    "erfc": _erfc,
    "ndtr": lambda x: _erfc(-x, 0.5) / 2,
    "expit": pe.sigmoid,
    "log_expit": lambda x: pe.minimum(x, 0) - pe.log1p(pe.exp(-abs(x))),
    "logit": _logit,
    "entr": lambda x: pe.where(x < 0, -math.inf, _times(x, x, -pe.log(x))),
    "xlogy": lambda x, y: _times(x, y, pe.log(y)),
    "xlog1py": lambda x, y: _times(x, y, pe.log1p(y)),
}
