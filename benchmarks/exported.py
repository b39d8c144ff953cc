"""Times exported kernels beside the same ones called from Python: `python -m benchmarks.exported`.

The C is compiled with nothing but `-O2`. Both write into an array that exists already.
"""

from __future__ import annotations

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import cinnlite as cl
from benchmarks.report import table
from benchmarks.suites import WORKLOADS

NAMES = ["softmax", "blur", "matmul"]
COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)]


def exported(kernel: cl.Kernel, compiler: str, arrays: list[Any], out: Any) -> Callable[[], Any]:
    with tempfile.TemporaryDirectory() as folder:
        source, _ = kernel.export(folder)
        library = source.with_suffix(".so")
        flags = ["-O2", "-shared", "-fPIC", "-pthread"]
        subprocess.run([compiler, *flags, source, "-lm", "-o", library], check=True)
        function = getattr(ctypes.CDLL(str(library)), source.stem)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (*arrays, out)]

    def call() -> Any:
        if code := function(*pointers):
            raise RuntimeError(f"{kernel.name} returned {code}")
        return out

    return call


def measure(name: str, scale: float = 1, seconds: float = 2) -> list[str]:
    workload = WORKLOADS[name]
    arrays = workload.arrays(scale)
    kernel = cl.jit(lambda *inputs: workload.function(np, *inputs)).kernel(*arrays)
    expected = kernel(*arrays)
    out = np.zeros_like(expected)  # one for all, as its alignment changes the time
    calls = {compiler: exported(kernel, compiler, arrays, out) for compiler in COMPILERS}
    for call in calls.values():
        out.fill(0)
        np.testing.assert_array_equal(call(), expected)
    from_python = partial(kernel, *arrays, out=out)
    times = cl.benchmark(from_python, against=calls, seconds=seconds).seconds
    python = times["cinnlite"]
    cells = (f"{times[c] * 1e3:.3f} ({python / times[c]:.2f}x)" for c in COMPILERS)
    return [name, f"{python * 1e3:.3f}", *cells]


if __name__ == "__main__":
    print(table(["ms", "from Python", *(f"exported, {c}" for c in COMPILERS)], map(measure, NAMES)))
