"""Exported kernels in programs of their own."""

import os
import re
import subprocess

import numpy as np
import pytest

import cinnlite as cl
from benchmarks import exported, operators
from cinnlite import pe
from cinnlite.target import TARGETS
from tests.codegen.standalone import (
    STRICT,
    Standalone,
    each_compiler,
    needs,
    on_x86,
    succeeds,
    with_each_compiler,
)
from tests.support import ROOT, assert_same, like, random_array


def softmax(**options):
    x = cl.placeholder((cl.var("n"), 1000), name="x")
    e = pe.exp(x - pe.reduce_max(x, axis=-1, keepdims=True))
    return cl.build([x], e / pe.reduce_sum(e, axis=-1, keepdims=True), name="softmax", **options)


@each_compiler
@pytest.mark.parametrize(
    ("name", "shapes"),
    [("softmax", [(150, 1001)]), ("blur", [(301, 403)]), ("matmul", [(67, 45), (45, 39)])],
)
def test_clean_under_sanitizers(name, shapes, cc, tmp_path, rng):
    arrays = [random_array(rng, shape) for shape in shapes]
    kernel = cl.jit(lambda *inputs: getattr(operators, name)(np, *inputs)).kernel(*arrays)
    program = Standalone(kernel, tmp_path, cc, *STRICT, "-O0", "-fsanitize=address,undefined")
    assert_same(program(*arrays)[0], kernel(*arrays))


@each_compiler
@pytest.mark.parametrize(
    ("name", "flags"),
    [("portable", "-O3 -march=native"), ("host", "-O1 -std=c11 -DCINNLITE_NO_THREADS")],
)
def test_flags_do_not_change_the_bits(name, flags, cc, tmp_path, rng):
    values = random_array(rng, (600, 100))
    arrays = values, values.view("complex64")
    x, z = like(*arrays)
    s = cl.Schedule([x, z], [y := pe.tanh(x * x + x), z * z[::-1]])  # C compilers vectorize z
    s[y].parallel(s[y].loops[0])
    s[y].vectorize(s[y].loops[1], 1)
    kernel = cl.build(s, target=name)
    program = Standalone(kernel, tmp_path, cc, *STRICT, *flags.split())
    for got, expected in zip(program(*arrays), kernel(*arrays), strict=True):
        assert_same(got, expected)
    assert (b"pthread" in succeeds("nm", tmp_path / "main")) == ("NO_THREADS" not in flags)


@pytest.mark.parametrize(
    ("cc", "flag"),
    [
        *with_each_compiler("-Ofast"),
        *with_each_compiler("-ffinite-math-only"),
        pytest.param("gcc", "-funsafe-math-optimizations", marks=needs("gcc")),
    ],
)
def test_unsafe_flags_are_refused(cc, flag, tmp_path):
    source, _ = cl.build([], 1).export(tmp_path)
    with pytest.raises(AssertionError, match="needs IEEE arithmetic"):
        succeeds(cc, flag, "-fsyntax-only", source)


@on_x86
@needs("gcc", "qemu-x86_64")
@pytest.mark.parametrize(("name", "processor"), [("avx2", "Nehalem"), ("avx512", "max,-avx512f")])
def test_a_processor_without_the_features_gets_a_code(name, processor, tmp_path):
    x = cl.placeholder(64)
    kernel = cl.build([x], x + 1, name="more", target=name)
    emulator = ["qemu-x86_64", "-cpu", processor]
    program = Standalone(kernel, tmp_path, "gcc", *STRICT, emulator=emulator)
    code, (_, out) = program.call(*np.zeros((2, 64), "float32"))
    assert f"CINNLITE_MORE_UNSUPPORTED ({code})" in (tmp_path / "more.h").read_text()
    assert not out.any()


@needs("gcc", "g++")
def test_kernels_link_into_one_cpp_program_with_one_pool(tmp_path, monkeypatch):
    x = cl.placeholder(cl.var("n"))
    for name, y, target in (("exp", pe.exp(x), "host"), ("total", pe.reduce_sum(x), "portable")):
        source, _ = cl.build([x], y, name=name, target=target).export(tmp_path)
        succeeds("gcc", *STRICT, "-c", source, "-o", source.with_suffix(".o"))
    (tmp_path / "main.cpp").write_text("""
        #include <math.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include "exp_.h"
        #include "total.h"
        static float x[1000000], y[1000000], sum;
        int main() {
            if (exp_(1000000, x, y) || total(1000000, y, &sum) || sum != 1e6f) return 1;
            FILE *status = fopen("/proc/self/status", "r");
            for (int c; (c = getc(status)) != EOF;) putchar(c);
        }
    """)
    main = tmp_path / "main"
    succeeds("g++", *STRICT, tmp_path / "main.cpp", *tmp_path.glob("*.o"), "-pthread", "-o", main)
    monkeypatch.setenv("CINNLITE_NUM_THREADS", "3")
    assert b"Threads:\t3\n" in succeeds(main)
    monkeypatch.delenv("CINNLITE_NUM_THREADS")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert b"Threads:\t1\n" in succeeds("taskset", "-c", str(min(os.sched_getaffinity(0))), main)


@needs("gcc")
def test_each_failure_has_a_code_of_its_own(tmp_path):
    x, ends = cl.placeholder(cl.var("n"), name="x"), cl.placeholder(3, "int64", name="ends")
    k = [cl.reduce_axis((0, ends[n])) for n in range(2)]
    most = cl.compute((), lambda: cl.max(x[k[0]], axis=k[0]) + cl.min(x[k[1]], axis=k[1]))
    program = Standalone(cl.build([x, ends], most, name="most"), tmp_path, "gcc", *STRICT)
    codes = re.findall(r"#define CINNLITE_MOST_(\w+) \((.*?)\)", (tmp_path / "most.h").read_text())
    meanings = {int(code): macro.rstrip("_0123456789") for macro, code in codes}
    values, out = np.ones(5, "float32"), np.float32(0)
    for n, given, meaning in [
        (-1, [1, 1, 0], "BAD_SIZE"),
        (5, [0, 1, 0], "EMPTY"),
        (5, [1, 0, 0], "EMPTY"),
        (5, [1, 9, 0], "BOUNDS"),
    ]:
        assert meanings[program.call(n, values, given, out)[0]] == meaning


@pytest.mark.parametrize("name", ["avx512", "avx2", "neon", "portable"])
def test_softmax_is_short(name, tmp_path):
    source, _ = softmax(target=name).export(tmp_path)
    assert source.read_text().count("\n") < 400
    assert TARGETS[name].is_arm == ("arm_neon.h" in source.read_text())


def test_a_step_is_printed_once_for_interleaved_vectors(rng):
    values = random_array(rng, 256)
    (x,) = like(values)
    kernels = []
    for vectors in (1, 4):
        s = cl.Schedule([x], u := pe.sin(x[::-1] * x, name="u"))
        s[u].vectorize(s[u].loops[0], vectors)
        kernels.append(cl.build(s))
    one, four = kernels
    assert four.source.count("\n") < one.source.count("\n") + 15
    assert_same(four(values), one(values))


@needs("gcc", "aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_the_manuals_commands_build_and_run_the_example(tmp_path, monkeypatch):
    manual = (ROOT / "docs/export.md").read_text()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    assert re.findall(r"```c\n(.*)", manual)[0] in (tmp_path / "out/softmax.h").read_text()
    native, emulated = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
    assert succeeds("sh", "-ec", native + emulated).split() == [b"0.0900", b"0.2447", b"0.6652"] * 2
    for arguments, words in ([], b"softmax returned"), (["1x"], b"not a number"):
        run = subprocess.run(["out/probabilities", *arguments], capture_output=True, check=False)
        assert run.returncode and words in run.stderr


@needs("gcc")
def test_the_benchmark_runs():
    name, *times = exported.measure("blur", scale=0.05, seconds=0.01)
    assert name == "blur" and len(times) == 1 + len(exported.COMPILERS) > 1
