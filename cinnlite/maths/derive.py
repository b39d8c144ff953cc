"""Derives `coefficients.py` with mpmath: `python -m cinnlite.maths.derive` prints that file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

Real = Any
GRID = 2000


def minimax(
    f: Callable[[Real], Real], weight: Callable[[Real], Real], low: Real, high: Real, terms: int
) -> list[Real]:
    """The polynomial with the least greatest `weight * error` from `f`, by Remez exchange."""
    grid = [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / (2 * GRID)) ** 2 for i in range(GRID)]
    values, weights = [f(x) for x in grid], [weight(x) for x in grid]
    reference = [round((GRID - 1) * k / terms) for k in range(terms + 1)]
    for _ in range(12):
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
        reference = peaks[: terms + 1]
    return list(coefficients)


def rounded(value: Real, bits: int) -> float:
    return float(str(np.float32(float(value)))) if bits == 32 else float(value)


def exp_tail(bits: int) -> list[Real]:
    """Fitted to the relative error of `exp(r) - 1`, which tanh needs as well as exp."""
    reach = mp.log(2) / 2 * 1.001
    return minimax(
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: abs(r**2 / mp.expm1(r)),
        -reach,
        reach,
        {32: 5, 64: 11}[bits],
    )


def ln2(bits: int) -> list[Real]:
    """In two parts, the first so short that its product with any exponent is exact."""
    scale = 2 ** {32: 15, 64: 41}[bits]
    high = mp.nint(mp.log(2) * scale) / scale
    return [high, mp.log(2) - high]


def module_text() -> str:
    lines = ['"""Constants by the width of the float. Written by `derive.py`: do not edit."""', ""]
    with mp.workdps(50):
        for table in (exp_tail, ln2):
            lines.append(f"{table.__name__.upper()} = {{")
            for bits in (32, 64):
                values = [f"        {rounded(value, bits)!r}," for value in table(bits)]
                lines += [f"    {bits}: (", *values, "    ),"]
            lines.append("}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(module_text(), end="")
