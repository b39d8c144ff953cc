"""Measures the error of the maths functions: `make sweep`, or with names, of those alone.

A unary function gets every float32, against NumPy in float64. Pairs of float32 are sampled.
float64 is sampled against mpmath, and a hundred times as often against NumPy's long double. The
worst errors go to `measured.json`.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np

import cinnlite as cl
from cinnlite import pe
from cinnlite.target import find_target
from tests.maths.references import BINARY, UNARY, WITHIN_2, by_mpmath, by_numpy, operands
from tests.support import steps_apart

MEASURED = Path(__file__).with_name("measured.json")
CHUNK = 2**15


def every_float32():
    first = np.arange(CHUNK, dtype="uint32")
    for start in range(0, 2**32, CHUNK):
        yield ((first + np.uint32(start)).view("float32"),)


def by_numpy_in_runs(name, *arrays):
    """Between neighbours that give the same result, a function with no period gives it too."""
    if name not in ["sin", "cos", "tan", *BINARY]:
        first, last = by_numpy(name, arrays[0][[0, -1]])
        if first == last or (np.isnan(first) and np.isnan(last)):
            return np.full_like(arrays[0], first)
    return by_numpy(name, *arrays)


def worst_steps(got, expected):
    """Subtracting bits is quick, and will do unless a sign differs or there is a NaN."""
    if np.isnan(got).any():
        all_nan = np.isnan(got).all() and np.isnan(expected).all()
        return 0 if all_nan else int(steps_apart(got, expected).max())
    if got.tobytes() == expected.tobytes():
        return 0
    steps = got.view(f"i{got.itemsize}") - expected.view(f"i{got.itemsize}")
    worst = max(int(steps.max()), -int(steps.min()))
    return worst if worst <= 2 else int(steps_apart(got, expected).max())


def worst_error(name, dtype, batches, reference):
    """With fma and without."""
    inputs = [cl.placeholder(cl.var("n"), dtype) for _ in range(1 + (name in BINARY))]
    targets = [find_target("host").name, "portable"]
    kernels = [cl.build(inputs, getattr(pe, name)(*inputs), target=target) for target in targets]
    worst = 0
    for arrays in batches:
        expected = reference(name, *arrays)
        worst = max(worst, *(worst_steps(kernel(*arrays), expected) for kernel in kernels))
    return worst


def main(names):
    cl.set_num_threads(1)
    rng, holds = np.random.default_rng(0), True
    for name in names:
        narrow = (
            every_float32()
            if name in UNARY
            else (operands(name, rng, "float32", 10**4) for _ in range(100))
        )
        count = 2500 if name in BINARY else 10**4
        batches = 0 if name in ("erf", "sqrt") else 100  # no long double, and double rounding
        many = (operands(name, rng, "float64", count) for _ in range(batches))
        errors = [
            worst_error(name, "float32", narrow, by_numpy_in_runs),
            max(
                worst_error(name, "float64", [operands(name, rng, "float64", count)], by_mpmath),
                worst_error(name, "float64", many, partial(by_numpy, within="longdouble")),
            ),
        ]
        print(f"{name}: {errors[0]} in float32, {errors[1]} in float64", flush=True)
        holds &= errors[0] <= 2 and errors[1] <= 1 + (name in WITHIN_2)
        MEASURED.write_text(
            json.dumps({**json.loads(MEASURED.read_text()), name: errors}, sort_keys=True).replace(
                "], ", "],\n "
            )
            + "\n"
        )
    return holds


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:] or UNARY + BINARY))
