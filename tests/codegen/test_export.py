import ctypes
import shutil
from pathlib import Path

import numpy as np
import pytest

import cinnlite as cl
from benchmarks.operators import softmax
from cinnlite import pe
from cinnlite.codegen import _ffi, loader
from tests.codegen.standalone import STRICT, each_compiler, needs, on_x86, succeeds
from tests.support import DTYPES, EMITTERS, assert_same, like, random_array


@each_compiler
def test_the_exported_c_compiles_alone_and_gives_the_same_bits(cc, tmp_path, rng):
    x, scale = (
        cl.placeholder((cl.var("n"), cl.var("m")), name="x"),
        cl.placeholder((), name="scale"),
    )
    kernel = cl.build([x, scale], softmax(EMITTERS, x * scale), name="softmax")
    source, header = kernel.export(tmp_path / "new" / "folder")
    assert (
        "int softmax(int64_t n, int64_t m, const float *x, float scale, float *out);"
        in header.read_text()
    )
    succeeds(
        cc, *STRICT, "-shared", "-fPIC", "-include", header, source, "-o", tmp_path / "softmax.so"
    )
    values, out = random_array(rng, (300, 1001)), np.zeros((300, 1001), "float32")

    def call(n, m):
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (values, out)]
        return ctypes.CDLL(tmp_path / "softmax.so").softmax(
            ctypes.c_int64(n), ctypes.c_int64(m), pointers[0], ctypes.c_float(0.5), pointers[1]
        )

    assert call(-1, 5) == -1
    assert f"({call(300, 0)}) /* it needs 0 < m */" in header.read_text()
    assert not out.any()
    assert call(300, 1001) == 0
    assert_same(out, kernel(values, 0.5))


@pytest.mark.long
@on_x86
@each_compiler
@pytest.mark.parametrize("name", ["avx512", "avx2", "portable"])
def test_every_builtin_compiles_for_every_target(name, cc, tmp_path):
    inputs = [cl.placeholder(cl.var("n"), dtype) for dtype in DTYPES]
    outputs = [
        y
        for x in inputs
        for y in (pe.maximum(x, x[::-1]), x.astype("float32"), x.astype("float64") > 0)
    ]
    outputs += [y for x in inputs[-2:] for y in (pe.sqrt(pe.tanh(x)), x // 3, x @ x)]
    source, _ = cl.build(inputs, outputs, target=name).export(tmp_path)
    succeeds(cc, *STRICT, "-S", source, "-o", tmp_path / "kernel.s")
    assert {"avx512": "%zmm", "avx2": "%ymm", "portable": "%xmm"}[name] in (
        tmp_path / "kernel.s"
    ).read_text()


@needs("clang")
def test_clang_builds_kernels_too(monkeypatch, rng):
    values = random_array(rng, (33, 77))
    (x,) = like(values)
    outputs = [softmax(EMITTERS, x), x.T + 1, x @ x.T]
    expected = cl.build([x], outputs)(values)
    monkeypatch.setenv("CC", "clang")
    for got, wanted in zip(cl.build([x], outputs)(values), expected, strict=True):
        assert_same(got, wanted)


NAMES = [
    "int",
    "exp",
    "a.b",
    "a_b",
    "é",
    "*/ x",
    "x",
    "x",
    "数",
    "1",
    "__x",
    "\n#error",
    "i",
    "jv",
    "t1",
    "a",
    "args",
    "begin",
    "threads",
    "worker",
    "scratch",
    "heap",
    "imin",
    "checked_index",
    "f32x8",
    "load_f32x8",
    "INT64_MIN",
    "int64_t",
    "linux",
    "new",
    "parallel_for",
    "cinnlite_entry",
    "INLINE",
    "free",
    "POOL",
    "I",
    "\\",
    "\0",
]


@pytest.mark.parametrize("kernel_name", ["int", "../*/ x", "clone", "x"])
def test_a_name_is_never_code(kernel_name, tmp_path):
    n, m = cl.var("for"), cl.var("x")
    inputs = [cl.placeholder((n, m), name=name) for name in NAMES]
    total = inputs[0]
    for x, name in zip(inputs[1:], NAMES, strict=False):
        total = pe.add(total, x, name=name)
    k = cl.reduce_axis(m, name="while")
    s = cl.Schedule(
        inputs, cl.compute(n, lambda double: cl.sum(total[double, k], axis=k), name="*/")
    )
    for stage in s.stages:
        stage.parallel(stage.loops[0])
        stage.vectorize(stage.loops[1])
    kernel = cl.build(s, name=kernel_name)
    assert (
        kernel(*(np.full((2, 11), n, "float32") for n in range(len(NAMES)))).tolist()
        == [11 * sum(range(len(NAMES)))] * 2
    )
    source, header = kernel.export(tmp_path)
    assert source.parent == header.parent == tmp_path
    succeeds("cc", "-Werror", "-fsyntax-only", "-include", header, source)
    if shutil.which("g++"):
        succeeds("g++", "-Werror", "-fsyntax-only", "-x", "c++", header)


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(cl.Error, match="cannot be exported"):
        cl.build([], 1).export(tmp_path / "file")


def test_the_parsed_declarations_are_current(tmp_path):
    loader.write_declarations(tmp_path / "_ffi.py")
    assert (tmp_path / "_ffi.py").read_text() == Path(_ffi.__file__).read_text()


def test_the_header_says_how_each_dtype_is_stored(tmp_path):
    x = cl.placeholder(3, "bfloat16", name="x")
    header = cl.build([x], x.astype("complex64")).export(tmp_path)[1].read_text()
    assert "x: in, bfloat16 as its bits, shape (3,)" in header
    assert "out: out, complex64 as real and imaginary parts in turn, shape (3,)" in header


def test_the_header_warns_of_partial_writes_only_with_indices(tmp_path):
    @cl.jit
    def put(u, where):
        u[0] = 1
        u[where] = 2

    for where, warns in [(3, False), (np.arange(2), True)]:
        header = put.kernel(np.ones(9), where).export(tmp_path)[1].read_text()
        assert ("unless a later step" in header) == warns


@needs("gcc")
def test_captured_arrays_go_into_a_file(tmp_path, rng):
    first, second = rng.normal(size=(20, 9)).T, rng.normal(size=(20, 7)).astype(">f8")
    counts = np.zeros(70)

    @cl.jit
    def layers(weights):
        counts[:] += 1
        return np.tanh(weights @ first) @ second + rng.normal(size=7)

    source, header, data = layers.export(tmp_path, x := rng.normal(size=9))
    assert "const void *weights_2, double *out" in " ".join(header.read_text().split())
    succeeds("gcc", "-O2", "-shared", "-fPIC", source, "-lm", "-o", tmp_path / "a.so")
    noise, y, memory = np.arange(7.0), np.empty(7), np.fromfile(data, np.uint8)
    pointers = (ctypes.c_void_p(a.ctypes.data) for a in (x, counts, noise, memory, y))
    assert ctypes.CDLL(str(tmp_path / "a.so")).layers(*pointers) == 0
    np.testing.assert_allclose(y, np.tanh(x @ first) @ second + noise)
    assert (counts == 1).all()


def test_a_function_that_assigns_to_its_state_has_no_such_file(tmp_path):
    state = {"w": np.ones(99)}

    @cl.jit
    def step(x):
        state["w"] = state["w"] - x

    with pytest.raises(cl.TraceError, match="assigns"):
        step.export(tmp_path, np.ones(99))


def test_weights_of_another_layout_have_another_stamp(tmp_path):
    def head(table):
        function = cl.jit(lambda x: x * table[:100])
        return function.export(tmp_path, np.ones(100))[2].read_bytes()[:36]

    assert head(np.arange(200.0)) == head(-np.arange(200.0)) != head(np.arange(400.0))
