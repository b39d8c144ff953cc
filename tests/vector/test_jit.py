import array
import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import cinnlite as cl
from cinnlite import vector
from cinnlite.codegen.toolchain import Compiler
from tests.support import assert_same, fenced, random_array
from tests.test_kernel import LAYOUTS, OnlyDLPack, read_only

STEP = 1


@vector.jit
def bump(dst, src, amount, spare=3):
    """Add `amount` to all but the last few."""
    vector.adds(dst, src, amount, count=max(0, src.size - spare))


def bumped(dst, src, amount):
    expected = np.array(dst, dst.dtype.newbyteorder("="), order="C")
    expected.reshape(-1)[: src.size - 3] = src.ravel()[:-3] + np.float32(amount)
    return expected


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_taken_in_c_order(layout, rng):
    dst, src = (LAYOUTS[layout](random_array(rng, (21, 37))) for _ in range(2))
    for source in (read_only(src), src, dst, dst):
        expected = bumped(dst, source, 0.1)
        assert bump(dst, source, 0.1) is None
        assert dst.tolist() == expected.tolist()


def test_empty_and_0d_arrays():
    bump(np.zeros((0, 3), "float32"), np.zeros(0, "float32"), 1.0)
    bump(x := np.array(2, "float32"), x, 1.0, spare=0)
    assert x == 3


@pytest.mark.parametrize("wrap", [torch.from_numpy, OnlyDLPack, memoryview])
def test_dlpack_and_buffer_objects_are_written_in_place(wrap):
    bump(wrap(dst := np.zeros(5, "float32")), array.array("f", range(5)), 1.0)
    assert dst.tolist() == [1, 2, 0, 0, 0]


def test_arrays_that_overlap_share_their_memory():
    x = fenced(np.zeros(259, "float32"))
    bump(np.zeros(195, "float32"), x[:-64], 1.0)  # so that a plan for such arrays exists
    bump(x[64:], read_only(x[:-64]), 1.0)
    assert x.tolist() == [n // 64 for n in range(256)] + [0] * 3
    bump(x[:-64], x[64:], 10.0)
    assert x.tolist() == [11 + n // 64 for n in range(192)] + [3] * 64 + [0] * 3
    bump(x[:10:2], x[1:10:2], 1.0)
    assert x[:6].tolist() == [12, 11, 12, 11, 11, 11]


def test_a_replay_never_mistakes_how_arrays_overlap():
    @vector.jit
    def chain(a, b, c):
        vector.adds(a, b, 1, 64)
        vector.muls(c, a, 2, 64)

    x, expected = np.zeros((2, 400), "int32")
    ways = [(0, 100, 200), (0, 0, 200), (70, 0, 300), (0, 70, 300), (0, 70, 140), (70, 0, 70)]
    for starts in ways * 3:
        chain(*(x[at : at + 100] for at in starts))
        a, b, c = (expected[at : at + 64] for at in starts)
        a[:] = b + 1
        c[:] = a * 2
        assert_same(x, expected)
    with pytest.raises(cl.ArgumentError, match="partial overlap"):
        chain(x[1:101], x[:100], x[200:300])


def unwritable(x):
    return read_only(x[:])


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        (lambda x: (unwritable(x), x.copy()), r"test_jit.py:\d+: adds writes 'dst'.*read-only"),
        (lambda x: (x[1:], x[:-1]), "partial overlap"),
        (lambda x: (x[::-1], x), "overlaps 'src'"),
        (lambda x: (x, x.view(">f4")), "overlaps 'src'"),
        (lambda x: (np.lib.stride_tricks.as_strided(x, (20,), (0,)), x.copy()), "share memory"),
        (lambda x: (x, np.ma.array(x)), "(?i)masked"),
        (lambda x: (x, np.zeros(20, "U1")), "dtype|U1"),
    ],
)
def test_arrays_that_cannot_be_written_are_refused(arrays, words):
    x = np.zeros(20, "float32")
    bump(x.copy(), x, 1.0)
    with pytest.raises(cl.Error, match=words):
        bump(*arrays(x), 1.0)
    assert not x.any()


def test_floats_are_run_time_scalars_and_ints_are_constants():
    @vector.jit
    def scale(x, by, count):
        vector.muls(x, x, 1 / by, count)

    x = np.ones(4, "float32")
    for by, count in [(2.0, 4), (0.1, 4), (np.float32(4), np.int64(1))]:
        scale(x, by, count)
    assert x.tolist() == [1.25, 5, 5, 5]
    assert scale.kernel(x, 1.0, 4) is scale.kernel(x, 2.0, 4) is not scale.kernel(x, 2.0, 3)
    with pytest.raises(cl.ArgumentError, match="count = <float64 expression>"):
        scale(x, 1.0, 4.0)


def test_keywords_containers_statics_and_globals(monkeypatch):
    @vector.jit(static=["sign"])
    def each(pairs, *, sign, params):
        for pair in pairs:
            vector.adds(pair["to"], pair["of"], STEP if sign > 0 else -STEP, 1, 2, params)

    x = np.zeros((4, 9), "int32")
    pairs = [{"to": x[0], "of": x[1]}, {"to": x[2], "of": x[0]}]
    each(pairs, sign=1.0, params=vector.UnaryRepeatParams(1, 1, 1, 0))
    assert x[:, ::8].tolist() == [[1, 1], [0, 0], [2, 2], [0, 0]]
    monkeypatch.setitem(globals(), "STEP", 5)
    each(pairs, sign=1.0, params=vector.UnaryRepeatParams(1, 1, 1, 0))
    each(pairs[:1], sign=-1.0, params=vector.UnaryRepeatParams(1, 1, 0, 0))
    assert x[:, ::8].tolist() == [[-5, 5], [0, 0], [10, 10], [0, 0]]


def test_one_function_calls_another():
    @vector.jit
    def twice(x, amount):
        bump(x, x, amount)
        bump(x[1:], x[1:], amount)

    twice(x := np.zeros(6, "float32"), 1.0)
    assert x.tolist() == [1, 2, 2, 0, 0, 0]
    assert (bump.__name__, bump.__doc__) == ("bump", "Add `amount` to all but the last few.")


def test_scratch_starts_as_zeros_in_every_call_and_thread():
    @vector.jit
    def fill(x, value):
        for size in (10, len(x)):
            scratch = vector.local(size, x.dtype)
            vector.adds(scratch, scratch, value, size)
            vector.adds(x, scratch, 0, size)

    rows = np.zeros((8, 200_003), "float32")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(fill, rows, map(float, range(8))))
    assert (rows == np.arange(8)[:, None]).all()


def test_what_a_trace_cannot_do():
    x, kept = np.zeros(8, "float32"), []
    for function, words in [
        (lambda x, a: kept.append(x), "cannot return <LocalTensor"),
        (lambda x, a: x, "returns nothing"),
        (lambda x, a: a > 0 and None, "no value until the kernel runs"),
        (lambda x, a: np.sum(x), "no values until the kernel runs"),
        (lambda x, a: vector.adds(x, vector.local(2**48), a, 1), "no room"),
    ]:
        with pytest.raises(cl.Error, match=words):
            vector.jit(function)(x, 1.0)


def test_the_kernel_can_be_called_and_checks_its_arguments():
    x, y = np.zeros((2, 8), "float32")
    kernel = bump.kernel(x, y, 1.0)
    assert repr(kernel) == "<kernel bump(dst, src, amount)>"
    for arguments, words in [
        ((x, y), "takes 3 arguments"),
        ((x[:7], y, 1.0), "'dst' has 7 elements, and must have 8"),
        ((x, np.zeros(8), 1.0), "'src' takes float32"),
        ((x.tolist(), y, 1.0), "not list"),
        ((x, y, [1.0, 2.0]), "'amount' has 2 elements"),
        ((x, x, 1.0), "overlap in another way"),
    ]:
        with pytest.raises(cl.Error, match=words):
            kernel(*arguments)
    with pytest.raises(cl.ArgumentError, match="overlap in another way"):
        bump.kernel(x, x, 1.0)(x, y, 1.0)
    kernel(x, y, 2)
    assert x.tolist() == [2] * 5 + [0] * 3


def test_the_exported_c_compiles_alone(tmp_path, rng):
    dst, src = random_array(rng, (2, 10**6 + 5))
    source, header = bump.kernel(dst, src, 1.0).export(tmp_path)
    assert "int bump(float *dst, const float *src, double amount);" in header.read_text()
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", tmp_path / "bump.so"]
    subprocess.run([*Compiler.find().command, *flags, source], check=True)
    expected, pointers = bumped(dst, src, 0.1), [ctypes.c_void_p(a.ctypes.data) for a in (dst, src)]
    assert ctypes.CDLL(tmp_path / "bump.so").bump(*pointers, ctypes.c_double(0.1)) == 0
    assert_same(dst, expected)
