"""Times stencil loops on grids far larger than the caches: `python -m benchmarks.time_tiles`.

The peer is the same kernel with one step to a pass, and the two must give the same bits.
"""

from __future__ import annotations

import copy
from unittest.mock import patch

import numpy as np

import cinnlite as cl
from benchmarks import programs, report
from benchmarks.time_programs import measure, outcome
from cinnlite.programs import assembly

STEPS, ROUNDS = 16, 3
GRIDS = [
    (programs.jacobi_2d, 1, (4000, 4000), "float64"),
    (programs.fdtd_2d, 3, (2500, 2500), "float64"),
    (programs.heat_3d, 2, (300, 300, 300), "float32"),
    (programs.heat_3d, 2, (250, 250, 250), "float64"),
    (programs.heat_3d, 2, (256, 256, 256), "float64"),
]


def main() -> None:
    rng, rows = np.random.default_rng(7), []
    for function, count, shape, dtype in GRIDS:
        given = [STEPS, *(rng.random(shape, dtype) for _ in range(count))]
        tiled, plain = cl.jit(function), cl.jit(function)
        with patch.object(assembly, "skew", copy.copy):
            expected = outcome(plain, given)
        assert all(map(np.array_equal, outcome(tiled, given), expected))
        rounds = [[measure(f, given, 0) for f in (tiled, plain)] for _ in range(ROUNDS)]
        ours, theirs = np.min(rounds, axis=0)
        title = f"{function.__name__}, {dtype} {'x'.join(map(str, shape))}"
        rows.append([title, f"{ours * 1e3:.0f}", f"{theirs * 1e3:.0f}", f"{theirs / ours:.2f}x"])
    print(report.table([f"{STEPS} steps, ms", "in tiles", "a step to a pass", "as fast"], rows))


if __name__ == "__main__":
    main()
