"""Times exported kernels beside the same ones called from Python: `python -m benchmarks.exported`.

The C is compiled with nothing but `-O2`. Both write into an array that exists already, but for a
model that is called from Python.
"""

from __future__ import annotations

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import cinnlite as cl
from benchmarks import networks
from benchmarks.processes import apart
from benchmarks.report import table
from benchmarks.suites import WORKLOADS
from cinnlite.onnx import load
from cinnlite.onnx.values import lasting

NAMES = ["softmax", "blur", "matmul", "resnet18"]
FOLDER = Path("out/models")
COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)]


def exported(kernel: Any, compiler: str, arrays: list[Any], out: Any) -> Callable[[], Any]:
    with tempfile.TemporaryDirectory() as folder:
        source, _, *files = kernel.export(folder)
        arrays = [*arrays, *(lasting(np.fromfile(file, np.uint8)) for file in files)]
        library = source.with_suffix(".so")
        flags = ["-O2", "-shared", "-fPIC", "-pthread"]
        subprocess.run([compiler, *flags, source, "-lm", "-o", library], check=True)
        function = getattr(ctypes.CDLL(str(library)), source.stem)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (*arrays, out)]

    def call(arrays: Any = arrays) -> Any:  # which keeps them alive
        if code := function(*pointers):
            raise RuntimeError(f"{source.stem} returned {code}")
        return out

    return call


def measure(name: str, scale: float = 1, seconds: float = 2) -> list[str]:
    if name in networks.HUB:
        arrays = [*networks.inputs(name, 1).values()]
        kernel = load(apart(networks.exported, name, FOLDER)).kernel(*arrays)
    else:
        arrays = (workload := WORKLOADS[name]).arrays(scale)
        kernel = cl.jit(lambda *inputs: workload.function(np, *inputs)).kernel(*arrays)
    expected = kernel(*arrays)
    out = np.zeros_like(expected)  # one for all, as its alignment changes the time
    calls = {compiler: exported(kernel, compiler, arrays, out) for compiler in COMPILERS}
    for call in calls.values():
        out.fill(0)
        np.testing.assert_array_equal(call(), expected)
    from_python = partial(kernel, *arrays, **{} if name in networks.HUB else {"out": out})
    times = cl.benchmark(from_python, against=calls, seconds=seconds).seconds
    python = times["cinnlite"]
    cells = (f"{times[c] * 1e3:.3f} ({python / times[c]:.2f}x)" for c in COMPILERS)
    return [name, f"{python * 1e3:.3f}", *cells]


if __name__ == "__main__":
    print(table(["ms", "from Python", *(f"exported, {c}" for c in COMPILERS)], map(measure, NAMES)))
