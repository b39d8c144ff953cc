"""The ufuncs of `scipy.special`, by name: only the user imports it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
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
#: The same for `t erfinv(x) / x` in `8 t - 2`, where `1 / t^2 = 8 - log(1 - x^2)`.
_ERFINV = {
    4: [
        0.14843525, -0.543088422, 0.544519616, 0.143255039, -0.356192486, -0.124660939, 0.100748695,
        0.142022327, 0.074435039, -0.0160286187, -0.14717222, -0.372750023, 0.665359595,
    ],
    8: [
        -0.021347832120331547, -0.0024165336364517886, 0.14535843808030913, 0.03128063202861872,
        -0.45897611177506603, -0.15569926529899594, 0.8817849669964128, 0.4408512913412836,
        -1.1202309307548828, -0.8226912774211361, 0.9151345308383861, 1.0765167250770773,
        -0.3242858788275019, -0.987932354868239, -0.3011796428929961, 0.5610188501674656,
        0.6089258056517558, -0.03205888613704407, -0.49787161306696853, -0.31580043326596496,
        0.13608479786705382, 0.3492805811006226, 0.205451725844804, -0.14062764253629662,
        -0.3395197710906377, -0.12091799924798396, 0.24826611167551635, 0.26620402001523463,
        -0.04737461384466196, -0.23583802812627244, -0.11429226572567891, 0.08460202971462255,
        0.14262767929583178, 0.07533116908071115, -0.016083827450679475, -0.14719063189588122,
        -0.372749294018811, 0.665359660395278,
    ],
}  # fmt: skip
#: And for `gammaln(2 + t) / t`, from -1/2 to 1/2.
_GAMMALN = {
    4: [
        -0.000250562021, 0.00057025125, -0.00118748481, 0.00287886868, -0.00738592088, 0.0205816254,
        -0.0673522941, 0.322467018, 0.422784335,
    ],
    8: [
        -1.3219945666117874e-07, 2.78740805211359e-07, -4.3252393445604814e-07,
        9.200527894968101e-07, -2.0439048107029907e-06, 4.38470440459836e-06,
        -9.438715099211532e-06, 2.0505590755833454e-05, -4.49263133791557e-05,
        9.945767355819498e-05, -0.00022315475400520507, 0.0005096695154115458,
        -0.0011927539118428156, 0.002890510331034267, -0.0073855510286719986, 0.02058080842778038,
        -0.0673523010531981, 0.32246703342411326, 0.42278433509846713,
    ],
}  # fmt: skip
#: Stirling's series, which is taken from 12 on: B(2 k) / (2 k (2 k - 1)).
_STIRLING = 1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12


def _horner(coefficients: Sequence[float], t: Any) -> Any:
    return reduce(lambda total, c: total * t + c, coefficients)


def _erfinv(x: Any) -> Any:
    root = pe.sqrt(8 - pe.log((1 - x) * (1 + x)))
    inside = x * root * _horner(_ERFINV[x.dtype.itemsize], 8 / root - 2)
    return pe.where(abs(x) == 1, x * math.inf, inside)


def _gammaln(x: Any) -> Any:
    """Small numbers step to within a half of 2, and negative ones are reflected."""
    y = abs(x)
    whole = pe.round(y)
    t, is_large = y - whole, y >= 12
    steps = reduce(pe.multiply, (pe.where(whole > k, t + k, 1) for k in range(2, 12)))
    near = pe.where(whole == 0, y * (1 + y), pe.where(whole == 1, y, steps))
    logarithm = pe.log(pe.where(is_large, y, near))
    small = t * _horner(_GAMMALN[x.dtype.itemsize], t) + pe.where(whole < 2, -logarithm, logarithm)
    series = _horner(_STIRLING, 1 / (y * y)) / y + (math.log(2 * math.pi) - 1) / 2
    result = pe.where(is_large, (y - 0.5) * (logarithm - 1) + series, small)
    reflected = math.log(math.pi) - pe.log(abs(pe.sin(math.pi * t))) - pe.log(y) - result
    return pe.where(pe.isinf(x), x, pe.where(x < 0, reflected, result))


def _erfc(x: Any, square: float = 1.0) -> Any:
    """`erfc(x * sqrt(square))` for a power of two, accurate far into the tail."""
    limit, coefficients = _ERFC[x.dtype.itemsize]
    size = pe.minimum(abs(x), limit / math.sqrt(square))
    z = size * math.sqrt(square)
    t = (z - 4) / (z + 4)
    scaled = _horner(coefficients, t) / (1 + 2 * z)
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
    "erfinv": _erfinv,
    "gammaln": _gammaln,
    "ndtr": lambda x: _erfc(-x, 0.5) / 2,
    "expit": pe.sigmoid,
    "log_expit": lambda x: pe.minimum(x, 0) - pe.log1p(pe.exp(-abs(x))),
    "logit": _logit,
    "entr": lambda x: pe.where(x < 0, -math.inf, _times(x, x, -pe.log(x))),
    "xlogy": lambda x, y: _times(x, y, pe.log(y)),
    "xlog1py": lambda x, y: _times(x, y, pe.log1p(y)),
}
