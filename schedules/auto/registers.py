"""The sizes of a contraction's blocks: the tile in registers, and the columns in the cache."""

from __future__ import annotations

from cinnlite.schedules.auto.choices import Choices
from cinnlite.schedules.auto.cost import Accesses
from cinnlite.schedules.auto.cycles import MAX_VECTORS, best_cover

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
    cover = best_cover(rows, vectors, accesses.operations, accesses.target.registers, widths)
    return cover.height, cover.width


def column_group(accesses: Accesses, width: int) -> int:
    """How many columns, in whole tiles, have an operand that leaves half of L2 free."""
    size = max(read.dtype.bytes for read in accesses.reads)
    row_bytes = min(accesses.target.caches.l2 // 2 // accesses.depth, MAX_GROUP_BYTES)
    return width * max(2, row_bytes // size // width)
