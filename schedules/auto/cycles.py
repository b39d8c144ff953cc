"""How long a contraction's register tiles take to cover a region, in a simple model of a core."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

# Of most processors: multiply-adds and loads that start in a cycle, and the cycles that one takes.
PER_CYCLE, LATENCY = 2, 4
LOOP_CYCLES = 0.3
#: How much longer a tile takes at the edges, where there are edges along both axes.
RAGGED = 1.6
MAX_ROWS, MAX_VECTORS = 8, 4


class Cover(NamedTuple):
    #: The cycles for each one that the multiply-adds need.
    slowness: float
    width: int  # of a tile, in vectors,
    height: int  # and in rows


def best_cover(
    rows: int, vectors: int, operations: int, registers: int, widths: Iterable[int] = ()
) -> Cover:
    """Among tiles of `widths`, or of any, where each step takes `operations`."""
    spare, least = min(max(operations - 1, 2), 6), rows * vectors / PER_CYCLE
    return min(
        Cover(_cycles(rows, vectors, height, width) / least, width, height)
        for width in widths or range(1, min(MAX_VECTORS, vectors) + 1)
        for height in range(1, min(MAX_ROWS, rows) + 1)
        if (height + 1) * width + spare <= registers
    )


def _cycles(rows: int, vectors: int, height: int, width: int) -> float:
    """Of one step through every tile of a region."""
    (down, last_rows), (across, last_vectors) = divmod(rows, height), divmod(vectors, width)
    low, narrow = (last_rows > 0) * across, (last_vectors > 0) * down
    if last_rows and last_vectors:
        edges = (low + narrow + 1) * _step(height, width) * RAGGED
    else:
        edges = low * _step(last_rows, width) + narrow * _step(height, last_vectors)
    return down * across * _step(height, width) + edges


def _step(height: int, width: int) -> float:
    """A tile that only just hides the latency stalls at every delay."""
    products, loads = height * width / PER_CYCLE, (height + width) / PER_CYCLE * 1.1
    return max(products, loads, LATENCY * 1.2) + LOOP_CYCLES
