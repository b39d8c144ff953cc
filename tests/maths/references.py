"""The maths functions as NumPy, SciPy and mpmath have them, and inputs that reach their corners."""

import mpmath
import numpy as np
from scipy import special

from cinnlite.pe import functions
from tests.support import corners

UNARY = sorted(functions.__all__)
BINARY = ["atan2", "hypot", "pow"]
#: float64 is within 1 step, but for these.
WITHIN_2 = ["cbrt", "erf", "rsqrt", "sigmoid", "tanh", *BINARY]

_OWN = {"erf": special.erf, "rsqrt": lambda x: 1 / np.sqrt(x)}
_OWN["sigmoid"] = lambda x: np.where(x < 0, np.exp(x), 1) / (1 + np.exp(-np.abs(x)))
_EXACT = {
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "pow": mpmath.power,
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
}


def numpy_name(name):
    return f"arc{name[1:]}" if name.startswith("a") else name


def by_numpy(name, *operands, within="float64"):
    """Computed in a wider dtype, and rounded to that of the operands."""
    function = _OWN.get(name) or getattr(np, numpy_name(name))
    with np.errstate(all="ignore"):
        wide = function(*(x.astype(within) for x in operands))
        return wide.astype(operands[0].dtype)


def by_mpmath(name, *operands):
    """The correctly rounded float64. Zeros, infinities and NaNs, in or out, are NumPy's."""
    function, result = _EXACT.get(name) or getattr(mpmath, name), by_numpy(name, *operands)
    ordinary = np.all([np.isfinite(x) & (x != 0) for x in (result, *operands)], axis=0)
    with mpmath.workprec(160):
        for at in np.flatnonzero(ordinary):
            value = function(*(mpmath.mpf(float(x[at])) for x in operands))
            result[at] = float(mpmath.nstr(value, 45))
    return result


def samples(rng, dtype, count):
    """Any bits, each scale near 1, the ends of exp's range, and the neighbours of round numbers."""
    info = np.finfo(dtype)
    bits = rng.integers(0, 256, count * info.dtype.itemsize, "uint8").view(dtype)
    spans = [rng.uniform(-reach, reach, count) for reach in (1, 1, 2, 7, 40, 1.1 * info.maxexp)]
    scales = rng.choice([-1, 1], count) * 2 ** rng.uniform(-60, 60, count)
    near_one = rng.choice([-1, 1], count) * (
        1 + rng.normal(size=count) * 2 ** rng.uniform(-50, 0, count)
    )
    right_angles = np.pi / 2 * np.round(2 ** rng.uniform(0, info.nmant, count))
    edges = np.log(2) * np.array([info.maxexp, info.maxexp + 1, info.minexp - info.nmant])
    ends = rng.choice(edges, count // 4) + rng.uniform(-1, 1, count // 4)
    subnormal = bits[: count // 8].view(f"u{info.dtype.itemsize}") >> 12
    parts = [bits, *spans, scales, near_one, right_angles, ends, subnormal.view(dtype)]
    with np.errstate(all="ignore"):
        return np.concatenate([corners(dtype), *(part.astype(dtype) for part in parts)])


def pairs(rng, dtype, count):
    """Every pair of corners, pairs of samples, and powers that span the whole range."""
    x, grid = samples(rng, dtype, count), np.meshgrid(corners(dtype), corners(dtype))
    with np.errstate(all="ignore"):
        spanning = (
            rng.uniform(-1.1, 1.1, len(x)) * np.finfo(dtype).maxexp / np.log2(abs(x))
        ).astype(dtype)
        alike = (x * rng.uniform(-3, 3, len(x))).astype(dtype)
    seconds = [grid[1].ravel(), rng.permutation(x), spanning, np.round(spanning), alike]
    return np.concatenate([grid[0].ravel(), x, abs(x), x, x]), np.concatenate(seconds)


def operands(name, rng, dtype, count):
    return pairs(rng, dtype, count) if name in BINARY else (samples(rng, dtype, count),)
