"""Scans, scatters and ranges from data. For a sparse product, the `numpy` engine is SciPy."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import cinnlite as cl


def cumsum_down_columns(xp, x):
    return xp.cumsum(x, axis=0)


def cumsum_along_rows(xp, x):
    return xp.cumsum(x, axis=1)


def histogram(xp, pixels):
    return xp.bincount(pixels.ravel(), minlength=256)


def csr_product(xp, starts, columns, values, x):
    return sparse.csr_array((values, columns, starts), (len(starts) - 1, len(x))) @ x


def csr_schedule(starts, columns, values, x):
    """The automatic schedule, as NumPy has no spelling for `cl.jit` to trace."""

    def row(i):
        k = cl.reduce_axis((starts[i], starts[i + 1]))
        return cl.sum(values[k] * x[columns[k]], axis=k)

    return cl.auto_schedule([starts, columns, values, x], cl.compute((starts.shape[0] - 1,), row))


class Starts(NamedTuple):
    """Where each of `rows` rows starts, when they share `entries` at random."""

    rows: int
    entries: int

    def make(self, rng: np.random.Generator, scale: float) -> Any:
        rows, entries = (max(1, round(n * scale)) for n in self)
        return np.sort([0, *rng.integers(0, entries, rows - 1), entries]).astype("int32")
