"""Times published ONNX models beside ONNX Runtime, with the same threads.

Each model and engine has a new process. Results are checked first, and a figure is the best of the
rounds' medians. The first call includes the build, or with a warm cache the start.
"""

from __future__ import annotations

import argparse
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


@cache
def prepared(path: Path, batch: int, is_ours: bool) -> Any:
    if is_ours:
        model = import_module("cinnlite.onnx").load(path)
    else:
        runtime = import_module("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = cl.get_num_threads()
        model = runtime.InferenceSession(path, options)
    return partial(model.run, None, networks.inputs(path.stem, batch))


def first_call(*which: Any) -> tuple[Any, float, float]:
    """Its result, its seconds, and the process's peak memory in MiB."""
    start = time.perf_counter()
    (result,) = prepared(*which)()
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return result, time.perf_counter() - start, int(peak) / 1024


def measure(seconds: float, *which: Any) -> float:
    median = cl.benchmark(prepared(*which), seconds=seconds).seconds["cinnlite"]
    time.sleep(BLAS_SPINS)
    return median


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.time_models", description=__doc__)
    parser.add_argument("names", nargs="*", choices=[[], *networks.HUB], metavar="model")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--folder", type=Path, default=Path("out/models"), help="for the files")
    options, rows, leads = parser.parse_args(), [], []
    for name in options.names or networks.HUB:
        path = apart(networks.exported, name, options.folder)
        for batch in options.batches:
            with new_process() as ours, new_process() as theirs:
                sides = [(side, (path, batch, side is ours)) for side in (ours, theirs)]
                got, expected = (side.submit(first_call, *its).result() for side, its in sides)
                np.testing.assert_allclose(got[0], expected[0], 0, 1e-4 * abs(expected[0]).max())
                times = [x.submit(measure, 0.3, *its).result() for x, its in sides * options.rounds]
            own, other = min(times[::2]), min(times[1::2])
            leads.append(other / own)
            figures = f"{own * 1e3:.1f}", f"{other * 1e3:.1f}", f"{leads[-1]:.2f}x", f"{got[1]:.1f}"
            rows.append([f"{name}, {batch}", *figures, f"{got[2]:.0f} and {expected[2]:.0f}"])
    rows.append(["geometric mean", "", "", f"{geometric_mean(leads):.2f}x", "", ""])
    head = (
        "model, batch",
        "cinnlite, ms",
        "ONNX Runtime, ms",
        "as fast",
        "first call, s",
        "peak MiB",
    )
    print(report.table(head, rows))


if __name__ == "__main__":
    main()
