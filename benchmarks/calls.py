"""Times what does not grow with the arrays: `python -m benchmarks.calls`.

A start is the time from launching Python to a first softmax. Each figure is the best of five.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import cinnlite as cl
from benchmarks.report import table
from cinnlite import vector

ROUNDS, MILLION, PAIRS = 5, 1_000_000, 300
_SOFTMAX = """
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)
assert abs(float(jit(softmax)(np.ones((64, 1000), "float32"))[0, 0]) - 0.001) < 1e-9
"""
OURS = f"import numpy as np\nfrom cinnlite import jit\n{_SOFTMAX}"
JAX = f"import jax.numpy as np\nfrom jax import jit\n{_SOFTMAX}"


def call_seconds(function: Callable[[], Any], count: int) -> float:
    return min(timeit.repeat(function, number=count, repeat=ROUNDS)) / count


def start_seconds(program: str, cache: str) -> float:
    start = time.perf_counter()
    environment = {**os.environ, "CINNLITE_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    return time.perf_counter() - start


def descend(parameters: list[Any], gradients: list[Any]) -> None:
    for p, g in zip(parameters, gradients, strict=True):
        p -= 0.1 * g


def many_arrays() -> tuple[str, float, str, float]:
    ours, theirs, gradients = ([np.ones(100, "float32") for _ in range(PAIRS)] for _ in range(3))
    (jitted := cl.jit(descend))(ours, gradients)
    descend(theirs, gradients)
    assert np.array_equal(ours, theirs)
    return (
        f"`p -= 0.1 * g` over {PAIRS} pairs of 100 floats",
        call_seconds(lambda: jitted(ours, gradients), 200),
        "numpy",
        call_seconds(lambda: descend(theirs, gradients), 200),
    )


def calls() -> list[tuple[str, float, str, float]]:
    a, b = np.ones((2, 8), "float32")
    x, y = cl.placeholder(8), cl.placeholder(8)
    kernel, jitted = cl.build([x, y], x + y), cl.jit(lambda a, b: a + b)
    source, target = np.ones((2, MILLION), "float32")
    adds = vector.jit(lambda dst, src: vector.adds(dst, src, 1.5, count=MILLION))
    adds(target, source)
    assert (kernel(a, b) == 2).all() and (jitted(a, b) == 2).all() and (target == 2.5).all()
    add = call_seconds(lambda: np.add(a, b), 20_000)
    return [
        ("adding 8 floats, by a kernel", call_seconds(lambda: kernel(a, b), 20_000), "numpy", add),
        ("the same by `cl.jit`", call_seconds(lambda: jitted(a, b), 20_000), "numpy", add),
        many_arrays(),
        (
            "`vector.adds` on a million floats",
            call_seconds(lambda: adds(target, source), 200),
            "numpy",
            call_seconds(lambda: np.add(source, 1.5, out=target), 200),
        ),
    ]


def starts() -> list[tuple[str, float, str, float]]:
    rounds = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append([start_seconds(program, cache) for program in (OURS, OURS, JAX)])
    cold, warm, jax = np.min(rounds, axis=0)
    return [("a start with an empty cache", cold, "jax", jax), ("a warm start", warm, "jax", jax)]


def main() -> None:
    def shown(seconds: float) -> str:
        return f"{seconds:.2f} s" if seconds > 0.01 else f"{seconds * 1e6:.3g} µs"

    rows = [
        [what, shown(ours), f"{peer} {shown(theirs)}", f"{ours / theirs:.2f}x"]
        for what, ours, peer, theirs in calls() + starts()
    ]
    print(table(["", "cinnlite", "peer", "as long"], rows))


if __name__ == "__main__":
    main()
