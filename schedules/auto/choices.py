"""What the automatic scheduler settles by estimates, and the tuner by measuring."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


def _choice(default: Any, *others: Any) -> Any:
    return field(default=default, metadata={"options": (default, *others)})


@dataclass(frozen=True)
class Choices:
    #: Which of the cost model's candidates to take, where 0 is the one that it thinks best.
    tile: int = _choice(0, 1, 2, 3, 5)
    blocking: int = _choice(0, 1, 3, 7, 15, 31)
    #: What storing an element and loading it again is worth, in operations.
    store_and_load: int = _choice(6, 0, 3, 12, 40)
    #: The operations in one pass over a strip, past which a maths function gets a pass of its own.
    longest_chain: int = _choice(56, 30, 100, 200)
    block: int = _choice(4096, 1024, 16384)  # elements of a row: a few stages of them stay in L1
    strip_rows: int = _choice(64, 16, 32, 128)  # of a stencil
    strip_columns: int = _choice(0, 256, 512, 1024, 4096)  # 0: as many as L1 has room for
    rows_at_once: int = _choice(8, 2, 4, 16)  # that a reduction down columns reads
    transpose_rows: int = _choice(16, 1, 2, 4, 8)  # in vectors
    transpose_columns: int = _choice(256, 64, 1024, 4096)
    block_rows: int = _choice(48, 24, 96, 192)  # that a contraction makes for its readers
    #: The fraction of the last cache that an output must pass, to be written past the caches.
    streams_past: float = _choice(0.75, 0.2, 1000.0)
    prefetches: bool = _choice(True, False)
