"""Times the textbook programs beside NumPy, and beside Numba on the same source.

Each call starts from the same arguments, and what it leaves is checked against NumPy first. A
figure is the median of the calls. Numba's is blank where it cannot compile the source. A start is
what the first call of a process takes beyond that: with an empty cache, or with a warm one.
"""

from __future__ import annotations

import argparse
import copy
import os
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from tqdm import tqdm

import cinnlite as cl
from benchmarks import programs, report
from benchmarks.processes import apart
from benchmarks.suites import Input
from cinnlite.tuning.timing import check_agreement


def _arrays(*shapes: tuple[int, ...], dtype: str = "float64", most: float = 1) -> list[Input]:
    return [Input(shape, dtype, (0, most)) for shape in shapes]


_ENGINES = "cinnlite", "numpy", "numba"
_GRID, _LINE = (-400, -400), (-2000,)

#: The arguments of each program. An int is a number of steps.
ARGUMENTS: dict[str, list[Any]] = {
    "jacobi_1d": [200, *_arrays((-50_000,)) * 2],
    "jacobi_2d": [200, *_arrays(_GRID)],
    "heat_3d": [40, *_arrays((-70, -70, 70)) * 2],
    "fdtd_2d": [100, *_arrays(_GRID) * 3],
    "red_black": [50, *_arrays(_GRID) * 2],
    "cavity_flow": [20, *_arrays((-100, -100), most=0.01) * 3],
    "gray_scott": [50, *_arrays((-256, 256), dtype="float32", most=0.5) * 2],
    "life": [100, *_arrays((-1000, 1000), dtype="uint8", most=2)],
    "n_body": [20, *_arrays((-500, 3), (-500, 3), (-500,))],
    "shortest_paths": _arrays(_GRID, dtype="int32", most=1000),
    "mandelbrot": [60, *_arrays((-400,), (-300,))],
    "k_means": [10, *_arrays((-20_000, 8), (16, 8))],
    "gemm": _arrays((-1000, 1000), (-1000, 1000), (1000, 1000)),
    "gemver": _arrays(_LINE * 2, *[_LINE] * 4),
    "covariance": _arrays((-20_000, 100)),
    "tridiagonal": _arrays((-200, 4000)) * 4,
    "conjugate_gradients": [30, *_arrays((-200_000,))],
    "elimination": _arrays((-200, -200)),
}


def arguments(name: str, scale: float) -> list[Any]:
    rng = np.random.default_rng(7)
    return [
        given.make(rng, scale) if isinstance(given, Input) else max(2, round(given * scale))
        for given in ARGUMENTS[name]
    ]


def outcome(function: Callable[..., Any], given: Sequence[Any]) -> list[Any]:
    """The arguments after a call on copies of them, and its results."""
    own = copy.deepcopy(list(given))
    result = function(*own)
    return own + ([] if result is None else [*result] if isinstance(result, tuple) else [result])


def measure(function: Callable[..., Any], given: Sequence[Any], seconds: float) -> float:
    own, times = copy.deepcopy(given), list[float]()
    while len(times) < 3 or sum(times) < seconds:
        for array, first in zip(own, given, strict=True):
            if isinstance(array, np.ndarray):
                array[...] = first
        start = time.perf_counter()
        function(*own)
        times.append(time.perf_counter() - start)
    return median(times)


def timed(
    engine: str, name: str, scale: float, seconds: float, cache: str
) -> tuple[float, float] | None:
    """The seconds of a call, and of the start. None if Numba cannot compile the source."""
    os.environ["CINNLITE_CACHE_DIR"] = cache
    function, given = getattr(programs, name), arguments(name, scale)
    wrap = import_module("numba").njit if engine == "numba" else cl.jit
    call, own = function if engine == "numpy" else wrap(function), copy.deepcopy(given)
    start = time.perf_counter()
    try:
        call(*own)
    except Exception:  # not all of Numba's refusals are errors of its own
        if engine != "numba":
            raise
        return None
    first = time.perf_counter() - start
    check_agreement(outcome(call, given), outcome(function, given), engine, tolerance=1e-9)
    time.sleep(0.3)  # until the threads of NumPy's BLAS have stopped spinning
    each = measure(call, given, seconds)
    return each, first - each


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.time_programs", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(ARGUMENTS))
    parser.add_argument("--seconds", type=float, default=1, help="of timing, for each engine")
    parser.add_argument("--scale", type=float, default=1, help="multiplies sizes and steps")
    parser.add_argument("--no-numba", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.names) - set(ARGUMENTS):
        parser.error(f"there is no program {min(unknown)}")
    if min(options.scale, options.seconds) <= 0:
        parser.error("--seconds and --scale are above 0")
    engines = _ENGINES if find_spec("numba") and not options.no_numba else _ENGINES[:2]
    rows, leads = [], []
    for name in tqdm(options.names or ARGUMENTS, disable=None):
        with TemporaryDirectory() as cache:
            times = {
                e: apart(timed, e, name, options.scale, options.seconds, cache) for e in engines
            }
            warm = apart(timed, "cinnlite", name, options.scale, 0, cache)
        leads.append(times["numpy"][0] / times["cinnlite"][0])
        cells = [f"{times[e][0] * 1e3:.2f}" if times.get(e) else "" for e in _ENGINES]
        starts = [f"{x[1]:.2f}" if x else "" for x in (times["cinnlite"], warm, times.get("numba"))]
        rows.append([name, *cells, f"{leads[-1]:.2f}x", *starts])
    rows.append(["geometric mean", "", "", "", f"{geometric_mean(leads):.2f}x", "", "", ""])
    titles = "vs NumPy", "cold start, s", "warm, s", "Numba's, s"
    print(report.table(["ms", *_ENGINES, *titles], rows))


if __name__ == "__main__":
    main()
