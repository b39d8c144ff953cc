"""The shape of a contraction's tile of results, which it keeps in registers."""

from __future__ import annotations

from cinnlite.target import Target

# Of most processors: multiply-adds and loads that start in a cycle, and the cycles that one takes.
PER_CYCLE, LATENCY = 2, 4
LOOP_CYCLES = 0.3
#: How much longer a tile takes at the edges, where there are edges along both axes.
RAGGED = 1.6
MAX_ROWS = 8


def tile_shape(rows: int, vectors: int, target: Target, fixed: int) -> tuple[int, int]:
    """The rows and vectors that cover `rows` by `vectors` soonest. `fixed` vectors, unless 0."""

    def cycles(shape: tuple[int, int]) -> float:
        (down, last_rows), (across, last_vectors) = (
            divmod(rows, shape[0]),
            divmod(vectors, shape[1]),
        )
        edge_rows, edge_vectors = (last_rows > 0) * across, (last_vectors > 0) * down
        if last_rows and last_vectors:
            edges = (edge_rows + edge_vectors + 1) * _step(*shape) * RAGGED
        else:
            edges = edge_rows * _step(last_rows, shape[1]) + edge_vectors * _step(
                shape[0], last_vectors
            )
        return down * across * _step(*shape) + edges

    shapes = [
        (height, width)
        for width in ([min(fixed, vectors)] if fixed else range(1, min(4, vectors) + 1))
        for height in range(1, min(MAX_ROWS, rows) + 1)
        if (height + 1) * width + 2 <= target.registers
    ]
    return min(shapes, key=cycles)


def _step(height: int, width: int) -> float:
    """A tile that only just hides the latency stalls at every delay."""
    return (
        max(height * width / PER_CYCLE, (height + width) / PER_CYCLE * 1.1, LATENCY * 1.2)
        + LOOP_CYCLES
    )
