"""The sizes of a contraction's blocks: the tile in registers, and the columns in the cache."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from cinnlite.schedules.auto.choices import Choices

if TYPE_CHECKING:
    from cinnlite.schedules.auto.cost import Accesses

# Of most processors: multiply-adds and loads that start in a cycle, and the cycles that one takes.
PER_CYCLE, LATENCY = 2, 4
LOOP_CYCLES = 0.3
#: How much longer a tile takes at the edges, where there are edges along both axes.
RAGGED = 1.6
MAX_ROWS, MAX_VECTORS = 8, 4
MAX_GROUP_BYTES = 4096  # of a row


def tile_shape(accesses: Accesses, choices: Choices, divides: bool = False) -> tuple[int, int]:
    """The rows and vectors of the tile that covers the region soonest.

    If it `divides` the region's columns, the tiles of every such region meet the same panels.
    """
    assert accesses.axis and accesses.partner
    rows = accesses.extents[accesses.partner]
    vectors = -(-accesses.extents[accesses.axis] // accesses.lanes)
    widths = [n for n in range(1, min(MAX_VECTORS, vectors) + 1) if not (divides and vectors % n)]
    widths = [choices.tile_vectors] if choices.tile_vectors in widths else widths
    return min(_shapes(accesses, rows, widths), key=lambda shape: _cycles(rows, vectors, *shape))


def idleness(accesses: Accesses, rows: int, vectors: int) -> float:
    """How long the best tiles of such a region wait, for each cycle that they multiply."""
    shapes = _shapes(accesses, rows, range(1, min(MAX_VECTORS, vectors) + 1))
    return min(_cycles(rows, vectors, *shape) for shape in shapes) * PER_CYCLE / rows / vectors - 1


def column_group(accesses: Accesses, width: int) -> int:
    """How many columns, in whole tiles, have an operand that leaves half of L2 free."""
    size = max(read.dtype.bytes for read in accesses.reads)
    row_bytes = min(accesses.target.caches.l2 // 2 // accesses.depth, MAX_GROUP_BYTES)
    return width * max(2, row_bytes // size // width)


def _shapes(accesses: Accesses, rows: int, widths: Iterable[int]) -> list[tuple[int, int]]:
    spare = min(max(accesses.operations - 1, 2), 6)
    return [
        (height, width)
        for width in widths
        for height in range(1, min(MAX_ROWS, rows) + 1)
        if (height + 1) * width + spare <= accesses.target.registers
    ]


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
