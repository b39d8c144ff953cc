"""Scatters, scans and ranges under random schedules: `python -m tests.fuzz.irregular 0 1000`.

Each program is a definition and the same in NumPy. Sums are of small whole numbers, and so exact.
"""

import sys
from itertools import pairwise
from random import Random

import numpy as np

import cinnlite as cl
from cinnlite import pe
from cinnlite.pe.scattering import scatter
from tests.fuzz.schedules import RandomSchedule
from tests.support import RUNNABLE, assert_same, fenced

SIZES = [1, 2, 3, 5, 8, 9, 17, 33, 70]


def scatter_rows(x, y, ids, ptr):
    if isinstance(x, cl.Tensor):
        return pe.scatter_add(x * 3, ids[:, 0] * 1, y * 0.1) + 1
    result = x * 3
    np.add.at(result, ids[:, 0], y * np.float32(0.1))
    return result + 1


def assign_columns(x, y, ids, ptr):
    if isinstance(x, cl.Tensor):
        return scatter(x.T, {1: ids[:, 0]}, y.T + 1, 1).T * 2
    result = x.copy()
    result[ids[:, 0]] = y + 1
    return result * 2


def count(x, y, ids, ptr):
    if isinstance(x, cl.Tensor):
        return pe.scatter_add(x.astype("int32"), ids, y.astype("int8")[:, None]) * 2
    result = x.astype("int32")
    np.add.at(result, ids, y.astype("int8")[:, None])
    return result * 2


def scan_down(x, y, ids, ptr):
    def step(state, x):
        return 0.9 * state + 0.1 * x

    if isinstance(x, cl.Tensor):
        return cl.scan(step, y[0] * 2, x + 1) * 3
    state = y[0] * 2
    return np.array([state := step(state, row) for row in x + 1]) * 3


def scan_along(x, y, ids, ptr):
    if isinstance(x, cl.Tensor):
        total, top = cl.scan(lambda s, x: (s[0] + x, pe.maximum(s[0] + x, s[1])), (0, 0), x / 7, 1)
    else:
        total = np.cumsum(x / 7, 1)
        top = np.maximum.accumulate(np.maximum(total, 0), 1)
    return top - total


def triangle(x, y, ids, ptr):
    if not isinstance(x, cl.Tensor):
        return np.cumsum((x + 1)[::-1], 0)[::-1] * 2
    more = x + 1
    return 2 * cl.compute(
        x.shape, lambda i, j: cl.sum(more[k := cl.reduce_axis((i, x.shape[0])), j], k)
    )


def sparse_rows(x, y, ids, ptr):
    if not isinstance(x, cl.Tensor):
        terms = (y + 1) * x[ids[:, 0]]
        return np.array([terms[lo:hi].sum(0) for lo, hi in pairwise(ptr)]) * 2
    more, ends = y + 1, ptr * 1

    def row(i, j):
        k = cl.reduce_axis((ends[i], ends[i + 1]))
        return cl.sum(more[k, j] * x[ids[k, 0], j], k)

    return cl.compute(x.shape, row) * 2


def nested_rows(x, y, ids, ptr):
    if not isinstance(x, cl.Tensor):
        terms = (y * x[ids[:, 1]]).max(1) * y[:, 0]
        return np.array([terms[lo:hi].sum() for lo, hi in pairwise(ptr)])

    def row(i):
        k, j = cl.reduce_axis((ptr[i], ptr[i + 1])), cl.reduce_axis(x.shape[1])
        return cl.sum(cl.max(y[k, j] * x[ids[k, 1], j], j) * y[k, 0], k)

    return cl.compute(x.shape[:1], row)


def whole_segments(x, y, ids, ptr):
    if not isinstance(x, cl.Tensor):
        return np.array([y[lo:hi].sum() for lo, hi in pairwise(ptr)])

    def row(i):
        j, k = cl.reduce_axis(x.shape[1]), cl.reduce_axis((ptr[i], ptr[i + 1]))
        return cl.sum(y[k, j], [j, k])

    return cl.compute(x.shape[:1], row)


def skipped_rows(x, y, ids, ptr):
    if not isinstance(x, cl.Tensor):
        rows = [y[lo + 1 : hi + 1, 0] if hi < len(y) else [] for lo, hi in pairwise(ptr)]
        return np.float32([max(row, default=-1) for row in rows])

    def row(i):
        k = cl.reduce_axis((ptr[i], ptr[i + 1]))
        return cl.select(
            (ptr[i] < ptr[i + 1]) & (ptr[i + 1] < y.shape[0]), cl.max(y[k + 1, 0], k), -1
        )

    return cl.compute(x.shape[:1], row)


def causal(x, y, ids, ptr):
    if not isinstance(x, cl.Tensor):
        return np.tril(x @ x.T) @ x

    def element(i, j):
        k, d = cl.reduce_axis((0, i + 1)), cl.reduce_axis(x.shape[1])
        return cl.sum(cl.sum(x[i, d] * x[k, d], d) * x[k, j], k)

    return cl.compute(x.shape, element)


PROGRAMS = [scatter_rows, assign_columns, count, scan_down, scan_along]
PROGRAMS += [triangle, sparse_rows, nested_rows, whole_segments, skipped_rows, causal]


def arrays(rng, n, m, z):
    x, y = (rng.integers(1, 9, shape).astype("float32") for shape in ((n, m), (z, m)))
    ptr = rng.integers(0, z + 1, n + 1, "int32")
    return x, y, rng.integers(-n, n, (z, 2), "int8"), np.sort(ptr) if rng.random() < 0.7 else ptr


def trial(seed):
    random, rng = Random(seed), np.random.default_rng(seed)
    program = PROGRAMS[seed % len(PROGRAMS)]
    n, m, z = sizes = [random.choice([cl.var(name), random.choice(SIZES)]) for name in "nmz"]
    shapes = {"float32": [(n, m), (z, m)], "int8": [(z, 2)], "int32": [(n + 1,)]}
    inputs = [cl.placeholder(shape, dtype) for dtype in shapes for shape in shapes[dtype]]
    output = program(*inputs)
    start = (cl.auto_schedule if random.random() < 0.3 else cl.Schedule)(inputs, output)
    steps = RandomSchedule(random, inputs, output, start)
    for _ in range(random.randint(0, 25)):
        steps.step()
    try:
        kernel = cl.build(steps.schedule, target=random.choice(RUNNABLE))
        for _ in range(4):
            given = arrays(rng, *(s if isinstance(s, int) else random.choice(SIZES) for s in sizes))
            at_end = random.random() < 0.5
            assert_same(kernel(*(fenced(a, at_end) for a in given)), program(*given))
        assert kernel.explain()
    except Exception as error:
        error.add_note(f"seed {seed}, {program.__name__}, {sizes}\n{steps.schedule.as_python()}")
        raise


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        trial(seed)
