"""Every float32 through each maths function, against NumPy in float64: `make sweep`."""

import sys

import numpy as np

import cinnlite as cl
from cinnlite import pe
from cinnlite.target import find_target
from tests.support import steps_apart

FUNCTIONS = ["exp", "tanh"]
CHUNK = 2**15


def worst_errors(name, targets, stride=1):
    """For each target, the most steps from the rounded value over every `stride`th float32."""
    x = cl.placeholder(cl.var("n"))
    kernels = [cl.build([x], getattr(pe, name)(x), target=target) for target in targets]
    worst = [0] * len(targets)
    for start in range(0, 2**32, CHUNK * stride):
        values = np.arange(start, min(start + CHUNK * stride, 2**32), stride, "uint32").view(
            "float32"
        )
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(values.astype("float64")).astype("float32")
        for n, kernel in enumerate(kernels):
            got = kernel(values)
            differ = (got != expected) & ~(np.isnan(got) & np.isnan(expected))
            worst[n] = max(worst[n], int(steps_apart(got[differ], expected[differ]).max(initial=0)))
    return worst


if __name__ == "__main__":
    targets = [find_target("host").name, "portable"]  # with fma and without
    errors = []
    for name in FUNCTIONS:
        errors += worst_errors(name, targets)
        print(
            name,
            *(f"{target}: {n} ULP" for target, n in zip(targets, errors[-2:], strict=True)),
            flush=True,
        )
    sys.exit(max(errors) > 2)
