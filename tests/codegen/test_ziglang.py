"""The compiler that the extra brings, which is a recent clang."""

import re
import sys

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from tests.codegen.standalone import STRICT, Standalone, on_x86, succeeds
from tests.support import assert_same, like, python, random_array

pytestmark = pytest.mark.long


def test_a_machine_with_no_compiler(tmp_path):
    code = """
        x = cl.placeholder(cl.var("n"))
        print(cl.build([x], pe.reduce_sum(pe.sqrt(x)), target="portable")(np.full(99999, 4, "f4")))
    """
    assert python(code, PATH="", CC=None, CINNLITE_CACHE_DIR=tmp_path) == "199998.0"


@on_x86
def test_exported_c_keeps_its_vectors_without_flags(tmp_path, rng):
    values = abs(random_array(rng, 1003)) * 9
    (x,) = like(values)
    kernel = cl.build([x], pe.floor(pe.sqrt(x) * 9))
    source, _ = kernel.export(tmp_path)
    zig = [sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline"]
    succeeds(*zig, *STRICT, "-fPIC", "-c", source, "-o", tmp_path / "kernel.o")
    assert b"sqrtss" not in succeeds("objdump", "-d", tmp_path / "kernel.o")
    program = Standalone(kernel, tmp_path, "cc", compiled=tmp_path / "kernel.o")
    assert_same(program(values)[0], np.floor(np.sqrt(values) * 9))


@on_x86
@pytest.mark.parametrize("target", ["avx2", "avx512"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exported_products_keep_their_vectors_without_flags(target, dtype, tmp_path):
    x = cl.placeholder((128, 128), dtype)
    source, _ = cl.build([x], [x @ x, pe.exp(x)], target=target).export(tmp_path)
    zig = [sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline"]
    succeeds(*zig, *STRICT, "-c", source, "-o", tmp_path / "kernel.o")
    code = succeeds("objdump", "-d", tmp_path / "kernel.o")
    assert set(re.findall(rb"vfn?m(?:add|sub)\d+([ps])[sd]", code)) == {b"p"}
