"""Times published ONNX models beside ONNX Runtime, with the same threads.

Each model and engine has a new process, and the engines take turns. Results are checked first, and
a figure is the best of the rounds' medians. A start is from `load` to the first result: cold with
an empty cache, and then warm in another process.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import cinnlite as cl
from benchmarks import networks, report
from benchmarks.engines import BLAS_SPINS
from benchmarks.processes import apart, new_process

ENGINES = "cinnlite.onnx", "onnxruntime"


@cache
def prepared(path: Path, batch: int, engine: str) -> Any:
    module = import_module(engine)
    if engine == "onnxruntime":
        options = module.SessionOptions()
        options.intra_op_num_threads = cl.get_num_threads()
        model = module.InferenceSession(path, options)
    else:
        model = module.load(path)
    return partial(model.run, None, networks.feed_for(path, batch))


def first_call(path: Path, batch: int, engine: str) -> tuple[Any, float]:
    """Its results, and its seconds."""
    import_module(engine)
    start = time.perf_counter()
    return prepared(path, batch, engine)(), time.perf_counter() - start


def peak() -> float:
    """The most memory that the process has had, in MiB."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def measure(*which: Any) -> float:
    median = cl.benchmark(prepared(*which), seconds=0.3).seconds["cinnlite"]
    time.sleep(BLAS_SPINS)
    return median


def compared(path: Path, batch: int, rounds: int) -> tuple[float, list[str]]:
    with tempfile.TemporaryDirectory() as os.environ["CINNLITE_CACHE_DIR"]:
        with new_process() as ours, new_process() as theirs:
            sides = [
                (side, (path, batch, engine))
                for side, engine in zip((ours, theirs), ENGINES, strict=True)
            ]
            (got, cold), (expected, _) = (x.submit(first_call, *its).result() for x, its in sides)
            for own, other in zip(got, expected, strict=True):
                np.testing.assert_allclose(own, other, 0, 1e-4 * abs(other).max())
            times = [x.submit(measure, *its).result() for x, its in sides * rounds]
            peaks = [f"{x.submit(peak).result():.0f}" for x, _ in sides]
        warm = apart(first_call, path, batch, ENGINES[0])[1]
    own, other = min(times[::2]), min(times[1::2])
    figures = f"{own * 1e3:.4g}", f"{other * 1e3:.4g}", f"{other / own:.2f}x"
    return other / own, [*figures, f"{cold:.1f} and {warm:.1f}", " and ".join(peaks)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.time_models", description=__doc__)
    names = [*networks.HUB, *networks.ARCHITECTURES, "tiny"]
    parser.add_argument("names", nargs="*", choices=[[], *names], metavar="model")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--folder", type=Path, default=Path("out/models"), help="for the files")
    options, rows, leads = parser.parse_args(), [], []
    for name in options.names or networks.HUB:
        path = apart(networks.exported, name, options.folder)
        for batch in [1] if name in networks.ARCHITECTURES else options.batches:
            lead, cells = compared(path, batch, options.rounds)
            leads.append(lead)
            rows.append([f"{name}, {batch}", *cells])
    rows.append(["geometric mean", "", "", f"{geometric_mean(leads):.2f}x", "", ""])
    head = "cinnlite, ms", "ONNX Runtime, ms", "as fast", "cold and warm start, s", "peak MiB"
    print(report.table(["model, batch", *head], rows))


if __name__ == "__main__":
    main()
