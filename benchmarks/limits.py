"""What the machine can do at best: the least time in which a workload could run."""

from __future__ import annotations

from functools import cache

import numpy as np

import cinnlite as cl
from benchmarks.suites import WORKLOADS
from cinnlite.target import find_target

DEPTH, REPEATS = 192, 2048


def least_seconds(name: str, scale: float) -> float:
    """At the peak rate of multiply-adds, or else that of adding 1 to as many bytes."""
    workload = WORKLOADS[name]
    if workload.flops:
        return workload.flops * scale / peak_flops()
    arrays = workload.arrays(scale)
    results = workload.function(np, *arrays)
    results = results if isinstance(results, tuple) else [results]
    moved = sum(array.nbytes for array in (*arrays, *results))
    x, out = np.ones((2, moved // 8), "float32")
    kernel = cl.jit(lambda x: x + 1).kernel(x)
    return cl.benchmark(lambda: kernel(x, out=out), seconds=0.2).seconds["cinnlite"]


@cache
def peak_flops() -> float:
    """One register tile of a matrix product, over and over, on operands that stay in L1."""
    width = find_target("host").vector_bytes // 2
    a, b, k = cl.placeholder((2, DEPTH, 6)), cl.placeholder((DEPTH, width)), cl.reduce_axis(DEPTH)
    c = cl.compute((REPEATS, 6, width), lambda n, i, j: cl.sum(a[n % 2, k, i] * b[k, j], axis=k))
    s = cl.Schedule([a, b], c)
    n, i, j, k = s[c].loops
    s[c].reorder(n, k, i, j)
    s[c].parallel(n)
    s[c].unroll(i)
    s[c].vectorize(j)
    arrays = (np.ones(x.shape, "float32") for x in (a, b))
    return 2 * REPEATS * 6 * width * DEPTH / cl.benchmark(cl.build(s), *arrays).seconds["cinnlite"]
