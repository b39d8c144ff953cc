"""Derives `coefficients.py` with mpmath: `python -m cinnlite.maths.derive` prints that file."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

Real = Any
RealFunction = Callable[[Real], Real]
GRID = 600


def minimax(f: RealFunction, weight: RealFunction, low: Real, high: Real, terms: int) -> list[Real]:
    """The polynomial with the least greatest `weight * error` from `f`, by Remez exchange."""
    grid = [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / (2 * GRID)) ** 2 for i in range(GRID)]
    values, weights = [f(x) for x in grid], [abs(weight(x)) for x in grid]
    reference, before = [round((GRID - 1) * k / terms) for k in range(terms + 1)], list[int]()
    while reference != before:
        rows = [
            [grid[i] ** power for power in range(terms)] + [(-1) ** k / weights[i]]
            for k, i in enumerate(reference)
        ]
        *coefficients, _ = mp.lu_solve(mp.matrix(rows), mp.matrix([values[i] for i in reference]))
        errors = [
            (mp.polyval(coefficients[::-1], x) - value) * w
            for x, value, w in zip(grid, values, weights, strict=True)
        ]
        peaks = [0]  # the worst point of each run of errors of one sign
        for i, error in enumerate(errors):
            if error * errors[peaks[-1]] < 0:
                peaks.append(i)
            elif abs(error) > abs(errors[peaks[-1]]):
                peaks[-1] = i
        while len(peaks) > terms + 1:
            peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
        before, reference = reference, peaks
    return list(coefficients)


def tail(f: RealFunction, head: RealFunction, power: int, reach: Real, terms: int) -> list[Real]:
    """`P` with the least relative error in `f(x) = head(x) + x**power * P(x**2)` to `reach`."""
    return minimax(
        lambda z: (f(mp.sqrt(z)) - head(mp.sqrt(z))) / mp.sqrt(z) ** power,
        lambda z: mp.sqrt(z) ** power / f(mp.sqrt(z)),
        0,
        mp.mpf(reach) ** 2,
        terms,
    )


def in_two(value: Real, leading: int) -> list[Real]:
    """Its `leading` bits, which a short factor multiplies exactly, and the rest."""
    with mp.workprec(leading):
        high = +value
    return [high, value - high]


def tables(bits: int) -> dict[str, list[Real]]:
    def by_width(narrow: int, wide: int) -> int:
        return narrow if bits == 32 else wide

    def log_ratio(s: Real) -> Real:
        return 2 * mp.atanh(s)

    def same(x: Real) -> Real:
        return x

    precision, ln2 = by_width(24, 53), mp.log(2)
    half_ln2, log_reach, angle = ln2 / 2 * 1.001, (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1) * 1.001, 0.8
    return {
        # By the relative error of exp(r) - 1, which tanh needs as well as exp.
        "EXP_TAIL": minimax(
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / mp.expm1(r),
            -half_ln2,
            half_ln2,
            by_width(5, 11),
        ),
        "EXP2_TAIL": minimax(
            lambda r: (2**r - 1) / r, lambda r: r / 2**r, -0.5, 0.501, by_width(6, 11)
        ),
        "ERF_NEAR": tail(mp.erf, same, 1, 1, by_width(7, 12)),
        "ERF_FAR": minimax(
            lambda t: mp.log(mp.erfc(t + 1)),
            lambda t: mp.erfc(t + 1),
            0,
            by_width(3, 5),
            by_width(7, 18),
        ),
        "LOG_TAIL": tail(log_ratio, lambda s: 2 * s, 3, log_reach, by_width(3, 7)),
        "POW_TAIL": tail(log_ratio, lambda s: 2 * s + 2 * s**3 / 3, 5, log_reach, by_width(3, 7)),
        "SIN_TAIL": tail(mp.sin, same, 3, angle, by_width(3, 6)),
        "COS_TAIL": tail(mp.cos, lambda r: 1 - r * r / 2, 4, angle, by_width(3, 6)),
        "ASIN_TAIL": tail(mp.asin, same, 3, 0.5, by_width(5, 12)),
        "ATAN_TAIL": tail(mp.atan, same, 3, 0.551, by_width(5, 13)),
        "CBRT_GUESS": minimax(mp.cbrt, lambda m: 1 / mp.cbrt(m), 0.5, 4, by_width(5, 8)),
        "LN2": in_two(ln2, by_width(15, 41)),
        "LOG10_2": in_two(mp.log10(2), by_width(15, 41)),
        "INVERSE_LN2": in_two(1 / ln2, precision // 2),
        "INVERSE_LN10": in_two(1 / mp.log(10), precision // 2),
        "TWO_THIRDS": in_two(mp.mpf(2) / 3, precision),
        "HALF_PI": in_two(mp.pi / 2, precision),
        "QUARTER_PI": in_two(mp.pi / 4, precision - 2),
    }


def module_text() -> str:
    lines = ['"""Constants by the width of the float. Written by `derive.py`: do not edit."""', ""]
    lines.append("# fmt: off")
    with mp.workdps(60):
        by_width = {bits: tables(bits) for bits in (32, 64)}
    for name in by_width[32]:
        lines.append(f"{name} = {{")
        for bits, table in by_width.items():
            values = ", ".join(str(np.dtype(f"f{bits // 8}").type(float(v))) for v in table[name])
            row = f"{bits}: ({values}),"
            lines += textwrap.wrap(
                row, 100, initial_indent=" " * 4, subsequent_indent=" " * 9, break_on_hyphens=False
            )
        lines.append("}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(module_text(), end="")
