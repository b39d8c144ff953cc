"""Times scalar loops beside Numba on the same source, with cinnlite's bounds checks on.

"numba" is the better of `njit` and `njit(parallel=True)`. "prange" has the parallel loops that are
marked by hand. Each result is checked against Numba's, and a figure is the median of the calls.
"""

from __future__ import annotations

import argparse
import os
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from tqdm import tqdm

import cinnlite as cl
from benchmarks import report, scalar_programs
from benchmarks.processes import apart
from benchmarks.time_programs import measure, outcome
from cinnlite.tuning.timing import check_agreement

Size = Callable[[int], int]


def _rows(rng: Any, n: int, each: int) -> tuple[Any, Any]:
    starts = np.concatenate([[0], np.cumsum(rng.integers(1, 2 * each, n))])
    return starts, rng.integers(0, n, starts[-1])


def _sparse(rng: Any, n: int) -> list[Any]:
    starts, columns = _rows(rng, n, 16)
    return [starts, columns, rng.random(len(columns)), rng.random(n)]


#: The arguments of each program, from a generator and a function that scales a size.
ARGUMENTS: dict[str, Callable[[Any, Size], list[Any]]] = {
    "edit_distance": lambda r, n: [*r.integers(0, 4, (2, n(1500)))],
    "knapsack": lambda r, n: [*r.integers(1, 60, (2, n(400))), n(8000)],
    "time_warping": lambda r, n: [*r.random((2, n(1200)))],
    "longest_increasing": lambda r, n: [r.random(n(100_000))],
    "breadth_first": lambda r, n: [*_rows(r, n(100_000), 8)],
    "components": lambda r, n: [n(200_000), r.integers(0, n(200_000), (n(200_000), 2))],
    "all_paths": lambda r, n: [r.random((n(200), n(200)))],
    "sparse_product": lambda r, n: _sparse(r, n(100_000)),
    "histogram": lambda r, n: [r.random(n(2_000_000)) * 1.1, 64],
    "moving_average": lambda r, n: [r.random(n(1_000_000)), 0.1],
    "rolling_deviation": lambda r, n: [r.random(n(100_000) + 40), 40],
    "drawdown": lambda r, n: [1 + r.random(n(2_000_000))],
    "escape_times": lambda r, n: [n(400), n(300), 100],
    "kepler": lambda r, n: [r.random(n(50_000)) * 6, 0.5],
    "collatz": lambda r, n: [n(30_000)],
    "sieve": lambda r, n: [n(3_000_000)],
    "insertion_sort": lambda r, n: [r.random(n(4000))],
    "binary_search": lambda r, n: [np.sort(r.random(n(10_000))), r.random(n(100_000))],
    "nearest_centres": lambda r, n: [r.random((n(20_000), 8)), r.random((32, 8))],
    "pair_energy": lambda r, n: [r.random((n(1500), 3))],
    "inside_circle": lambda r, n: [*r.random((2, n(2_000_000)))],
    "spins": lambda r, n: [r.choice([-1, 1], (n(200),) * 2), r.random((10, n(200), n(200))), 0.4],
    "life_step": lambda r, n: [r.integers(0, 2, (n(1000), n(1000)), "int32")],
    "edges": lambda r, n: [r.random((n(1200), n(1200))), 0.6],
    "dither": lambda r, n: [r.random((n(800), n(800)))],
    "options": lambda r, n: [*(1 + r.random((3, n(200_000))))],
}


def arguments(name: str, size: Size = int) -> list[Any]:
    return ARGUMENTS[name](np.random.default_rng(7), size)


def timed(engine: str, name: str, seconds: float, cache: str) -> tuple[float, float, list[Any]]:
    """The seconds of a call and of the first, and the outcome."""
    os.environ["CINNLITE_CACHE_DIR"] = cache
    function, given = getattr(scalar_programs, name), arguments(name)
    if engine == "cinnlite":
        call = cl.jit(function)
    else:
        numba = import_module("numba")
        warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
        vars(scalar_programs)["prange"] = numba.prange if engine == "prange" else range
        call = numba.njit(function, parallel=engine != "njit")
    start = time.perf_counter()
    result = outcome(call, given)
    first = time.perf_counter() - start
    return measure(call, given, seconds), first, result


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.time_scalar", description=__doc__)
    parser.add_argument("names", nargs="*", choices=[[], *ARGUMENTS])
    parser.add_argument("--seconds", type=float, default=0.5, help="of timing, for each engine")
    options = parser.parse_args()
    rows, leads, firsts = [], [], []
    for name in tqdm(options.names or ARGUMENTS, disable=None):
        with TemporaryDirectory() as cache:
            engines = "cinnlite", "njit", "parallel", "prange"
            ours, plain, *others = (apart(timed, e, name, options.seconds, cache) for e in engines)
        check_agreement(ours[2], plain[2], name, tolerance=1e-9)
        best = min(plain[0], others[0][0])
        leads.append(best / ours[0])
        firsts.append((ours[1], plain[1]))
        times = [f"{seconds * 1e3:.2f}" for seconds in (ours[0], best, others[1][0])]
        rows.append([name, *times, f"{leads[-1]:.2f}x", *(f"{x:.2f}" for x in firsts[-1])])
    middle = (f"{median(column):.2f}" for column in zip(*firsts, strict=True))
    rows.append(["geometric mean; median", "", "", "", f"{geometric_mean(leads):.2f}x", *middle])
    titles = "ms", "cinnlite", "numba", "prange", "vs numba", "first call, s", "Numba's, s"
    print(report.table(titles, rows))


if __name__ == "__main__":
    main()
