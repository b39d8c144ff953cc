import array
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from cinnlite.target import TARGETS, Target
from tests.support import assert_same, long, python, random_array, run

N, M = cl.var("n"), cl.var("m")


@pytest.fixture(scope="module")
def doubled():
    x = cl.placeholder((N, M), name="x")
    return cl.build([x], pe.multiply(x, 2, name="y"), name="doubled")


def unaligned(x):
    copy = np.zeros(x.nbytes + 1, "uint8")[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def in_records(x):
    records = np.zeros(len(x), [("flag", "uint8"), ("row", x.dtype, x.shape[1:])])
    records["row"] = x
    return records["row"]


def read_only(x):
    x.flags.writeable = False
    return x


LAYOUTS = {
    "reversed rows": lambda x: x[::-1],
    "reversed columns": lambda x: x[:, ::-1],
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[::2, ::3],
    "cropped": lambda x: x[3:-2, 5:-1],
    "a column": lambda x: x[:, 4:5],
    "Fortran": np.asfortranarray,
    "unaligned": unaligned,
    "in records": in_records,
    "big-endian": lambda x: x.astype(">f4"),
}
READ_ONLY_LAYOUTS = {
    "repeated rows": lambda x: np.broadcast_to(x[0], x.shape),
    "repeated columns": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "read-only": read_only,
    "a buffer": memoryview,
    "lists": lambda x: x.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS | READ_ONLY_LAYOUTS)
def test_any_input_layout_gives_the_same_values(layout, doubled, rng):
    x = (LAYOUTS | READ_ONLY_LAYOUTS)[layout](random_array(rng, (21, 37)))
    result = doubled(x)
    assert_same(result, np.array(x, "float32") * 2)
    assert result.flags.c_contiguous and result.flags.owndata


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_out_layout_gets_the_same_values(layout, doubled, rng):
    out = LAYOUTS[layout](np.zeros((21, 37), "float32"))
    x = random_array(rng, out.shape)
    assert doubled(x, out=out) is out
    assert out.tolist() == (x * 2).tolist()


def test_short_rows_in_any_layout(rng):
    rgba = random_array(rng, (9, 40, 4))
    for pixels in (rgba[..., :3], rgba[1:, 2:, 1:].copy()[::-1, 3:], rgba[:, ::2, ::-1]):
        assert_same(run(lambda x: x[..., 0] - x[..., 2], pixels), pixels[..., 0] - pixels[..., 2])


def test_memory_mapped_arrays(doubled, tmp_path, rng):
    np.save(tmp_path / "x.npy", x := random_array(rng, (5, 9)))
    out = np.memmap(tmp_path / "y", "float32", "w+", shape=x.shape)
    doubled(np.load(tmp_path / "x.npy", mmap_mode="r"), out=out)
    assert_same(out, x * 2)


class OnlyDLPack:
    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


def as_torch(source):
    import torch

    return torch.from_numpy(source)


@pytest.mark.parametrize("wrap", [long(as_torch), OnlyDLPack, memoryview])
def test_dlpack_and_buffer_objects_are_not_copied(wrap, doubled, rng):
    x, y = random_array(rng, (500, 600))[:, :500], np.zeros((500, 500), "float32")
    source, out = wrap(x), wrap(y)
    tracemalloc.start()
    assert doubled(source, out=out) is out
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < y.nbytes / 4
    assert_same(y, x * 2)


def test_a_buffer_is_taken_like_an_array():
    x = cl.placeholder(2, "int16")
    assert cl.build([x], x + 1)(array.array("h", [1, 2])).tolist() == [2, 3]


@pytest.mark.long
def test_tensors_are_checked_like_arrays(doubled):
    import torch

    with pytest.raises(cl.DTypeError, match="'x' takes float32, and got float64"):
        doubled(torch.ones(2, 3, dtype=torch.float64))
    for tensor in (torch.ones(2, 3, requires_grad=True), torch.ones(2, 3, device="meta")):
        with pytest.raises(cl.ArgumentError, match="'x' is a Tensor whose memory cannot be used"):
            doubled(tensor)


@pytest.mark.long
@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_arrays_tensors_and_numbers(name):
    import torch

    x, scale = cl.placeholder(N, name), cl.placeholder((), name)
    kernel, values = cl.build([x, scale], x * scale), np.float32([1, -2, 0.5]).astype(x.dtype)
    tensor = torch.tensor([1, -2, 0.5]).to(getattr(torch, name))
    for given in (values, values, values[::-1].copy()[::-1], tensor, [1, -2, 0.5]):
        for two in (2, 2.0, x.dtype.type(2)):
            result = kernel(given, two)
            assert result.dtype == x.dtype and result.tolist() == [2, -4, 1]
    assert kernel(values, 2, out=tensor).tolist() == [2, -4, 1]
    step = float(ml_dtypes.finfo(x.dtype).eps)
    assert kernel(values, 1 + step / 2 + 2**-40).tolist()[0] == 1 + step
    with pytest.raises(cl.DTypeError, match=f"takes float32, and got {name}"):
        cl.build([y := cl.placeholder(N)], y)(values)


def test_out_may_overlap_an_input(rng):
    x, a = cl.placeholder((40, 40)), random_array(rng, (40, 40))
    expected = a - a.T
    cl.build([x], x - x.T)(a, out=a)
    assert_same(a, expected)


def test_several_outs():
    x = cl.placeholder(3)
    kernel, values = cl.build([x], [x + 1, pe.reduce_sum(x)]), np.float32([1, 2, 3])
    total = np.zeros((), "float32")
    assert kernel(values, out=(values, total))[0] is values
    assert (values.tolist(), total) == ([2, 3, 4], 6)
    with pytest.raises(cl.ArgumentError, match="overlaps an earlier one"):
        kernel(values, out=(values, values[:1].reshape(())))


ONES = np.ones((2, 3), "float32")


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((ONES,), cl.ArgumentError, r"f\(x, y\) takes 2 arguments, and got 1. It lacks y"),
        ((ONES, ONES, ONES), cl.ArgumentError, "out="),
        (
            (ONES, np.ones((3, 3), "float32")),
            cl.ShapeError,
            r"'y' has shape \(3, 3\), and must have \(n, 3\), which is \(2, 3\)",
        ),
        ((ONES, ONES[:, :2]), cl.ShapeError, r"'y' has shape \(2, 2\)"),
        ((ONES[0], ONES), cl.ShapeError, r"'x' has shape \(3,\)"),
        ((ONES, np.ones((2, 3))), cl.DTypeError, "'y' takes float32, and got float64"),
        ((ONES, None), cl.DTypeError, "got None"),
        ((ONES, "text"), cl.DTypeError, "got 'text'"),
        ((ONES, [[1], [1, 2]]), cl.DTypeError, "'y' takes float32"),
        ((ONES, np.ma.array(ONES)), cl.DTypeError, "masked"),
    ],
)
def test_a_wrong_argument_leaves_out_untouched(arguments, error, words):
    x, y = (cl.placeholder((N, 3), name=name) for name in "xy")
    out = np.zeros((2, 3), "float32")
    with pytest.raises(error, match=words):
        cl.build([x, y], x + y, name="f")(*arguments, out=out)
    assert not out.any()


@pytest.mark.parametrize(
    ("out", "words"),
    [
        (np.zeros((2, 4), "float32"), r"has shape \(2, 4\), and must have \(2, 3\)"),
        (np.zeros((2, 3)), "is float64, and must be float32"),
        (read_only(np.zeros((2, 3), "float32")), "read-only"),
        (0.0, "not float"),
    ],
)
def test_a_wrong_out_is_untouched(out, words, doubled):
    with pytest.raises(cl.Error, match=f"doubled: out for 'y'.*{words}"):
        doubled(ONES, out=out)
    assert not np.any(out)


def test_scalar_arguments():
    count, scale = cl.placeholder((), "uint8", name="count"), cl.placeholder((), "float32")
    kernel = cl.build([count, scale], count * scale)
    assert (
        kernel(3, 2) == kernel(np.int64(3), np.float64(2)) == kernel(np.array(3, "uint8"), 2.0) == 6
    )
    for bad in (2.5, 256, -1):
        with pytest.raises(cl.DTypeError, match="'count' takes uint8"):
            kernel(bad, 1)


def test_indices_are_64_bit():
    big = np.zeros((3, 2**30 + 8), "uint8")  # pages that are never touched take no memory
    big[:, -1] = 1, 2, 3
    assert run(lambda x: x[:, -1], big).tolist() == [1, 2, 3]
    assert run(lambda x: x[:, -40:] + 1, big)[:, -1].tolist() == [2, 3, 4]


def test_sizes_beyond_memory_are_errors():
    square = cl.compute((N, N), lambda i, j: i + j)
    for kernel in (cl.build([N], square), cl.build(cl.Schedule([N], pe.reduce_sum(square)))):
        with pytest.raises(cl.OutOfMemoryError):
            kernel(2**24)
        with pytest.raises(cl.ShapeError, match=r"over 2\*\*48 elements"):
            kernel(2**40)


def with_temporary():
    x = cl.placeholder((N, M))
    s = cl.Schedule([x], pe.add(pe.multiply(x, 2, name="twice"), 1, name="y"))
    for stage in s.stages:
        stage.parallel("i")
    return cl.build(s)


def test_a_large_temporary_on_a_small_stack(rng):
    x = cl.placeholder((2048, 2048))
    kernel, values = cl.build(cl.Schedule([x], x * 2 + 1)), random_array(rng, (2048, 2048))
    previous = threading.stack_size(256 * 1024)
    try:
        with ThreadPoolExecutor(1) as thread:
            assert_same(thread.submit(kernel, values).result(), values * 2 + 1)
    finally:
        threading.stack_size(previous)


def test_one_kernel_from_four_threads(rng):
    kernel, arrays = with_temporary(), [random_array(rng, (300 + n, 400)) for n in range(4)] * 25
    with ThreadPoolExecutor(4) as threads:
        for x, got in zip(arrays, threads.map(kernel, arrays), strict=True):
            assert_same(got, x * 2 + 1)


def test_builds_from_four_threads():
    def shifted(n):
        return run(lambda x: x[n:] + x[:-n], np.arange(9)).tolist()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(shifted, range(1, 9))) == [
            list(range(n, 18 - n, 2)) for n in range(1, 9)
        ]


def test_numpy_keeps_its_subnormals():
    assert (
        python("""
        x = cl.placeholder(10**6)
        tiny = np.full(10**6, 1e-39, "float32")
        print(cl.build([x], x / 2)(tiny).min() > 0, (tiny / 2).min() > 0)
    """)
        == "True True"
    )


def test_a_target_that_cannot_run_here_is_an_error_and_still_exports(monkeypatch, tmp_path):
    monkeypatch.setitem(TARGETS, "future", Target("future", 32, 16, ("avx9000",)))
    x = cl.placeholder(3)
    kernel = cl.build([x], x + 1, target="Future")
    assert len(kernel.export(tmp_path)) == 2
    with pytest.raises(cl.CompileError, match="lacks avx9000"):
        kernel(np.ones(3, "float32"))
