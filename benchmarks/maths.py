"""Times each maths function beside NumPy, PyTorch and MKL: `python -m benchmarks.maths`.

Each engine has one thread and a process of its own, and writes into an array that stays in the
cache. NumPy's erf and sigmoid are SciPy's. A figure is the best of three rounds' medians.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from statistics import geometric_mean
from typing import Any

import numpy as np
from scipy import special

import cinnlite as cl
from benchmarks.processes import apart
from benchmarks.report import table
from cinnlite import pe
from cinnlite.pe import functions
from cinnlite.tuning.timing import check_agreement

COUNT = 16384
BINARY = ["atan2", "pow"]
NAMES, DTYPES = sorted(functions.__all__) + BINARY, ["float32", "float64"]
ENGINES = ["cinnlite", "numpy", "torch", "mkl"]
FROM_1 = ["acosh", "log", "log10", "log1p", "log2", "pow", "rsqrt", "sqrt"]
NOT_IN_NUMPY = {
    "erf": special.erf,
    "sigmoid": special.expit,
    "rsqrt": lambda x, out: np.divide(1, np.sqrt(x, out=out), out=out),
}


def prepared(engine: str, name: str, arrays: list[Any], out: Any) -> Callable[[], Any] | None:
    if engine == "numpy":
        return partial(NOT_IN_NUMPY.get(name) or getattr(np, name), *arrays, out=out)
    if engine == "torch":
        torch = import_module("torch")
        torch.set_num_threads(1)
        *tensors, into = map(torch.from_numpy, [*arrays, out])
        return partial(getattr(torch, name), *tensors, out=into) if hasattr(torch, name) else None
    if engine == "mkl" and name in [*BINARY, "sigmoid"]:
        return None
    inputs = [cl.placeholder(COUNT, out.dtype) for _ in arrays]
    value = getattr(pe, name)(*inputs, **{"library": "mkl"} if engine == "mkl" else {})
    return partial(cl.build(inputs, value), *arrays, out=out)


def measure(engine: str) -> dict[tuple[str, str], float]:
    """Nanoseconds for each element."""
    cl.set_num_threads(1)
    rng, times = np.random.default_rng(7), {}
    for name in NAMES:
        span = (-1, 1) if name in ("acos", "asin", "atanh") else (1 if name in FROM_1 else -10, 10)
        for dtype in DTYPES:
            arrays = list(rng.uniform(*span, (1 + (name in BINARY), COUNT)).astype(dtype))
            if call := prepared(engine, name, arrays, np.empty_like(arrays[0])):
                expected = prepared("numpy", name, arrays, np.empty_like(arrays[0]))()
                check_agreement(call(), expected, engine, tolerance=1e-6)
                times[name, dtype] = (
                    cl.benchmark(call, seconds=0.03).seconds["cinnlite"] / COUNT * 1e9
                )
    return times


def main() -> None:
    best: dict[str, dict[tuple[str, str], float]] = {engine: {} for engine in ENGINES}
    for engine in ENGINES * 3:
        for key, time in apart(measure, engine).items():
            best[engine][key] = min(time, best[engine].get(key, time))
    columns = [(engine, dtype) for dtype in DTYPES for engine in ENGINES]
    rows = [
        [n, *(f"{best[e][n, t]:.2f}" if (n, t) in best[e] else "" for e, t in columns)]
        for n in NAMES
    ]
    for title, summary in (("geometric mean", geometric_mean), ("least", min)):
        ratios = (
            [x / best["cinnlite"][key] for key, x in best[e].items() if key[1] == t]
            for e, t in columns
        )
        rows.append([f"peer over cinnlite, {title}", *(f"{summary(r):.2f}x" for r in ratios)])
    print(table(["ns", *(f"{e} {t[-2:]}" for e, t in columns)], rows))


if __name__ == "__main__":
    main()
