"""The neon target, run under qemu. `make test-neon` runs much more of it."""

from functools import cache

import numpy as np
import pytest

import cinnlite as cl
from benchmarks.operators import softmax
from cinnlite import pe
from tests.codegen.standalone import (
    ARM_COMPILERS,
    ARM_EMULATOR,
    STRICT,
    Standalone,
    needs,
    on_x86,
    succeeds,
)
from tests.inspection import is_all_vectors, scalar_operations
from tests.support import EMITTERS, assert_same, corners, like, random_array

each_compiler = pytest.mark.parametrize(
    "cc",
    [  # clang takes its linker and its libraries from gcc
        pytest.param(cc, id=name, marks=needs(cc[0], "aarch64-linux-gnu-gcc", "qemu-aarch64"))
        for name, cc in ARM_COMPILERS.items()
    ],
)

CASES = [
    ("float32", lambda xp, a, b: xp.maximum(a, b + 1)),
    ("float64", lambda xp, a, b: xp.minimum(a, b + 1)),
    ("float32", lambda xp, a, b: xp.floor(a) - xp.ceil(b)),
    ("float64", lambda xp, a, b: xp.trunc(a) + xp.round(b)),
    ("float32", lambda xp, a, b: xp.sqrt(a) * b.astype("float64")),
    ("float16", lambda xp, a, b: a * b),
    ("float64", lambda xp, a, b: a < b),
    ("uint8", lambda xp, a, b: xp.minimum(a * b, b).astype("float32")),
    ("int8", lambda xp, a, b: (a >> b).astype("float64")),
    ("int16", lambda xp, a, b: xp.maximum(a << b, a // 7)),
    ("uint32", lambda xp, a, b: (a >> b).astype("uint8")),
    ("int64", lambda xp, a, b: xp.maximum(a, b) * b),
    ("uint64", lambda xp, a, b: (a >> b).astype("float64")),
]


@cache
def one_of_each():
    """A kernel of the cases on every pair of corner values, with one vector to a step."""
    arrays = [np.resize(g, 629) for t, _ in CASES for g in np.meshgrid(corners(t), corners(t))]
    inputs = like(*arrays)
    s = cl.Schedule(inputs, [f(pe, *inputs[2 * n : 2 * n + 2]) for n, (_, f) in enumerate(CASES)])
    for stage in s.stages:
        stage.vectorize(stage.loops[0], 1)
    return cl.build(s, target="neon"), arrays


@each_compiler
def test_intrinsics_agree_with_numpy(cc, tmp_path):
    kernel, arrays = one_of_each()
    results = Standalone(kernel, tmp_path, *cc, *STRICT, emulator=ARM_EMULATOR)(*arrays)
    for n, (_, function) in enumerate(CASES):
        expected = function(np, *arrays[2 * n : 2 * n + 2])
        assert_same(results[n], expected)
    assembly = succeeds("aarch64-linux-gnu-objdump", "-d", tmp_path / "main").decode()
    for instruction in ("frintm", "frintp", "frintz", "frintn", "fsqrt", "fcmgt", "fcvtl", "fcvtn"):
        assert f"\t{instruction}\tv" in assembly


@each_compiler
def test_maths_sums_and_threads(cc, tmp_path, rng):
    values = random_array(rng, (61, 203))
    (x,) = like(values)
    kernel = cl.build([x], [softmax(EMITTERS, x), x @ x.T], target="neon")
    assert set(kernel.paths.values()) == {"vector"}
    rows, product = Standalone(kernel, tmp_path, *cc, *STRICT, emulator=ARM_EMULATOR)(values)
    exact = values.astype("float64")
    np.testing.assert_allclose(rows, softmax(np, exact), rtol=1e-6)
    np.testing.assert_allclose(product, exact @ exact.T, rtol=0, atol=1e-6 * product.max())
    assert b"\tfmla\tv" in succeeds("aarch64-linux-gnu-objdump", "-d", tmp_path / "main")


def test_only_what_neon_lacks_goes_a_lane_at_a_time():
    x = cl.placeholder(99, "int64")
    assert scalar_operations(cl.build([x], x * x, target="neon")) == {("mul", "int64")}
    assert is_all_vectors(cl.build([x], x >> x, target="neon"))


@on_x86
def test_another_machine_refuses_it(tmp_path):
    x = cl.placeholder(4)
    kernel = cl.build([x], x + 1, target="neon")
    with pytest.raises(cl.CompileError, match="lacks neon"):
        kernel(np.ones(4, "float32"))
    with pytest.raises(AssertionError, match="this kernel is for aarch64"):
        succeeds("cc", "-fsyntax-only", kernel.export(tmp_path)[0])
