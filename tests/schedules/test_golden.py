"""The text that users read, whole. Other tests assert behaviour, and leave the wording to these.

After a change to the wording, `python -m tests.schedules.test_golden` writes the files again.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cinnlite as cl
from cinnlite.target import find_target
from tests.schedules.test_primitives import blur

GOLDEN = Path(__file__).with_name("golden")


def sliding_window():
    s = blur()
    strip, row = s["v"].split("i", 8)
    s["v"].parallel(strip)
    s["h"].compute_at("v", row)
    s["h"].store_at("v", strip)
    s["h"].vectorize("j")
    s["h"].prefetch("x", row, 2)
    s["v"].stream()
    return str(s)


def what_stays_scalar():
    x, k = cl.placeholder((50, 50), name="x"), cl.reduce_axis(50)
    outputs = [
        cl.compute(50, lambda i: x[0, i] + 1, name="dense"),
        cl.compute(50, lambda i: x[i, 0] % 3, name="strided"),
        cl.compute(50, lambda i: x[0, i * i % 50], name="gathered"),
        cl.compute(50, lambda i: x[0, i].astype("int64") // (i + 1), name="divided"),
        cl.compute((), lambda: cl.reduce(lambda a, b: a * 2 + b, 0, x[0, k], k), name="ordered"),
    ]
    s = cl.Schedule([x], outputs)
    for y in outputs[:-1]:
        s[y].vectorize("i", 1)
    return cl.build(s, target="avx2").explain()


def nothing_stays_scalar():
    x = cl.placeholder((cl.var("n"), 64), name="x")
    twice = cl.pe.multiply(x, 2, name="twice")
    s = cl.Schedule([x], cl.pe.reduce_sum(twice, 1, name="sums"))
    s["twice"].vectorize("j")
    s["sums"].vectorize("k")
    return cl.build(s, target="avx2").explain()


def a_jitted_program():
    def descend(x, y, w):
        for _ in range(1000):
            p = 1 / (1 + np.exp(-(x @ w)))
            error = np.maximum(np.abs(p - y), 0.25)
            w[1:] -= 0.1 * (error @ x)[1:] / error.mean()

    kernel = cl.jit(descend).kernel(np.ones((256, 32)), np.ones(256), np.ones(32))
    return cl.Kernel(replace(kernel._compilation, target=find_target("avx2"))).explain()


TEXTS = {
    f.__name__: lambda f=f: re.sub(r"\.py:\d+", ".py:N", f())
    for f in (sliding_window, what_stays_scalar, nothing_stays_scalar, a_jitted_program)
}


@pytest.mark.parametrize("name", TEXTS)
def test_the_text(name):
    assert TEXTS[name]() + "\n" == (GOLDEN / f"{name}.txt").read_text()


if __name__ == "__main__":
    for name, text in TEXTS.items():
        (GOLDEN / f"{name}.txt").write_text(text() + "\n")
