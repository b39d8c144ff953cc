import numpy as np
import pytest

import cinnlite as cl
from cinnlite import vector
from cinnlite.ir.expr import TRUE
from cinnlite.ir.stmt import For, If, Load
from cinnlite.lang.convert import as_dtype
from cinnlite.vector import UnaryRepeatParams as Params
from tests.inspection import nodes_in, statements_in
from tests.support import assert_same, corners, fenced


def copied(issue, dtype="float32", size=256, **options):
    """For each element of dst that `issue(dst, src)` writes, the one of src that it came from."""
    dst, src = np.full(size, -1, dtype), np.arange(size).astype(dtype)
    vector.jit(issue, **options)(dst, src)
    return {int(n): int(dst[n]) for n in np.flatnonzero(dst != -1)}


def moved(*rows):
    return {dst + n: src + n for dst, src, length in rows for n in range(length)}


def in_place(*elements):
    return {n: n for n in elements}


@pytest.mark.parametrize(
    ("dtype", "mask", "repeats", "strides", "expected"),
    [
        ("float32", 10, 2, (1, 1, 8, 8), moved((0, 0, 10), (64, 64, 10))),
        ("float16", [8, 2], 2, (1, 1, 8, 8), in_place(3, 65, 131, 193)),
        ("int32", 20, 1, (1, 2, 8, 8), moved((0, 0, 8), (8, 16, 8), (16, 32, 4))),
        ("float32", 12, 2, (2, 1, 16, 0), moved((0, 0, 8), (128, 0, 8), (16, 8, 4), (144, 8, 4))),
    ],
)
def test_the_worked_rows(dtype, mask, repeats, strides, expected, target):
    def issue(dst, src):
        vector.adds(dst, src, 0, mask, repeats, Params(*strides))

    assert copied(issue, dtype, target=target) == expected


def test_forms_by_position_and_by_keyword():
    def issue(dst, src):
        vector.adds(dst, src, 0, 2, True)
        vector.adds(dst=dst[8:], src=src[8:], scalar=0, count=np.int64(2), is_set_mask=True)
        vector.adds(dst[16:], src[16:], 0, 2, 1, repeat_params=Params())
        vector.adds(dst[24:], src[24:], 0, [0b101], repeat_times=1)
        vector.adds(dst[32:], src[32:], 0, None, 1, Params(), False)
        vector.adds(dst[40:], src[40:], 0, mask=np.uint64([2**63, 0]), repeat_times=1)
        vector.adds(dst[999:], src, 0, 0)
        vector.adds(dst[999:], src, 0, 64, 0)

    assert copied(issue) == in_place(0, 1, 8, 9, 16, 17, 24, 26, 32, 34, 103)


def test_the_mask_state():
    def issue(dst, src):
        def use(at, *form):
            vector.adds(dst[at:], src[at:], 0, *(form or (1, 1)), is_set_mask=False)

        use(0)  # every lane at first
        vector.set_vector_mask(1, 2)  # high, low
        use(200)
        vector.set_mask_count()
        vector.set_vector_mask(length=130)
        use(300, 1, 99, Params(1, 1, 9, 9))
        use(500, 7)  # the count form ignores its count, and keeps the counter
        use(700, 1, 0)
        vector.adds(dst[900:], src[900:], 0, 1)  # resets the mask and the mode
        use(1000)

    counted = [(300, 128), (444, 2), (500, 130), (700, 130)]
    rows = [(0, 128), (201, 1), (264, 1), *counted, (900, 1), (1000, 128)]
    assert copied(issue, "int16", 1200) == moved(*((at, at, n) for at, n in rows))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float32", "float64"])
def test_arithmetic_at_the_corners(dtype):
    x = fenced(corners(dtype))
    rows = [
        (vector.adds, 100, x + 100),
        (vector.muls, 77, x * 77),
        (vector.maxs, 2, np.maximum(x, 2)),
        (vector.mins, 2, np.minimum(x, 2)),
        (vector.leaky_relu, 3, np.where(x >= 0, x, 3 * x)),
    ]
    for count in (0, 3, 8 * x.itemsize - 1, 8 * x.itemsize) * (x.dtype.kind != "f"):
        rows += [(vector.shift_left, count, x << count), (vector.shift_right, count, x >> count)]

    @vector.jit
    def each(dst, src):
        for n, (instruction, scalar, _) in enumerate(rows):
            instruction(dst[n * len(src) :], src, scalar, len(src))

    each(got := fenced(np.zeros((len(rows), len(x)), dtype)), x)
    assert_same(got, np.stack([expected for _, _, expected in rows]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_narrow_value_and_a_scalar_that_rounds_once(dtype, target):
    x = np.arange(2**16, dtype="uint16").view(dtype := as_dtype(dtype).numpy)
    step = 2.0 ** -(10 if dtype == "float16" else 7)
    past_a_tie, rounded = 1 + step / 2 + 2**-40, dtype.type(1 + step)

    @vector.jit(target=target)
    def each(dst, x, weak, typed):
        for n, scalar in enumerate((weak, typed, past_a_tie)):
            vector.muls(dst[n * len(x) :], x, scalar, len(x))

    each(got := np.zeros((3, len(x)), dtype), x, past_a_tie, rounded)
    assert_same(got.astype(float), np.tile(x * rounded, (3, 1)).astype(float))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_numbers(dtype, target):
    @vector.jit(target=target)
    def turn(dst, src, by):
        scratch = vector.local(40, dst.dtype)
        vector.muls(scratch, src, by, 37)
        vector.adds(dst, scratch, 1 - 2j, [0b1101], 10, Params(1, 1, four, four))

    four = np.dtype(dtype).itemsize // 8  # the blocks that four elements take
    x = fenced((np.arange(37) * (1 + 3j)).astype(dtype))
    turn(got := fenced(np.zeros(40, dtype)), x, 2j)
    assert_same(got, np.where(np.arange(40) % 4 != 1, np.pad(x * 2j, (0, 3)) + (1 - 2j), 0))
    with pytest.raises(cl.DTypeError, match=f"maxs got {dtype}"):
        vector.jit(lambda x: vector.maxs(x, x, 1, 1))(x)


def test_bools():
    x = np.uint8([0, 1, 2, 255] * 10).view(bool)
    vector.jit(lambda dst, src: vector.muls(dst, src, True, 40))(got := np.zeros(40, bool), x)
    assert got.view("uint8").tolist() == [0, 1, 1, 1] * 10


def test_repeats_run_in_order(target):
    def issue(x):
        vector.adds(x[64:], x, 1, 64, 4)
        vector.adds(x[64:], x, 1, count=300)
        vector.muls(x[500:], x[500:], 2, 8, 3, Params(1, 1, 0, 0))

    vector.jit(issue, target=target)(x := np.ones(508, "float32"))
    assert x.tolist() == [1 + n // 64 for n in range(364)] + [1] * 136 + [8] * 8


def test_of_trips_that_overlap_the_last_wins(target):
    def issue(dst, src):
        for trip in range(4):
            vector.maxs(dst[3 * trip :], src[16 * trip :], 0, 32)

    expected = moved(*((3 * trip, 16 * trip, 32) for trip in range(4)))
    assert copied(issue, "int64", target=target) == expected


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_a_full_repeat_is_straight_vector_code(dtype):
    def issue(dst, src):
        vector.adds(dst, src, 1, len(src), 1)

    kernel = vector.jit(issue).kernel(*np.zeros((2, 256), "uint8").view(dtype))
    accesses = nodes_in(kernel, Load)
    assert accesses and all(load.dtype.lanes > 1 and load.predicate is TRUE for load in accesses)
    assert not statements_in(kernel, For | If)


def after(*calls):
    def issue(dst, src):
        for name, *arguments in calls:
            getattr(vector, name)(*arguments)
        vector.adds(dst, src, 1, 1, 1, is_set_mask=False)

    return issue


REFUSED = [
    (lambda d, s: vector.adds(d, s, 1, 0, 1), "mask = 0. It takes an int from 1 to 64"),
    (lambda d, s: vector.adds(d, s, 1, 65, 0), "mask = 65. It takes an int from 1 to 64"),
    (lambda d, s: vector.adds(d, s, 1, 2.0, 1), "mask = 2.0"),
    (lambda d, s: vector.adds(d, s, 1, [0, 0], 1), "at least one bit, of those from 0 to 63"),
    (lambda d, s: vector.adds(d, s, 1, [1, 1], 1), "high = 0x1.*from 0 to 63"),
    (lambda d, s: vector.adds(d, s, 1, [-1, 0], 1), r"low word = -1.*0 to 2\*\*64 - 1"),
    (lambda d, s: vector.adds(d, s, 1, [1, 0, 0], 1), r"\[low, high\] or \[low\]"),
    (lambda d, s: vector.adds(*[vector.local(128, "int16")] * 2, 1, [1], 1), r"high\]\.$"),
    (lambda d, s: vector.adds(d, s, 1, 1, 256), "repeat_times = 256.*from 0 to 255"),
    (lambda d, s: vector.adds(d, s, 1, 1, -1), "repeat_times = -1"),
    (lambda d, s: vector.adds(d, s, 1, 1, 1, Params(0)), "dst_blk_stride = 0.*from 1"),
    (lambda d, s: vector.adds(d, s, 1, 1, 1, Params(1, 1, 8, -8)), "src_rep_stride = -8"),
    (lambda d, s: vector.adds(d, s, 1, 1, 1, (1, 1, 8, 8)), "takes a vector.UnaryRepeatParams"),
    (lambda d, s: vector.adds(d, s, 1, -1), "count = -1"),
    (lambda d, s: vector.adds(d, s, 1, 257), "element 256 of dst.*elements 0 to 255"),
    (lambda d, s: vector.adds(d, s[:9], 1, 10), "element 9 of src.*elements 0 to 8"),
    (lambda d, s: vector.adds(d, s[300:], 1, 1), "of src.*no elements"),
    (lambda d, s: vector.adds(d[1:], s, 1, [2**63], 4), "element 255 of dst"),
    (lambda d, s: vector.adds(d, s, 1, 9, 1, Params(1, 32)), "element 256 of src"),
    (lambda d, s: vector.adds(d[63:], d, 1, 64), "partial overlap"),
    (lambda d, s: vector.adds(d, d[63:], 1, 130), "partial overlap"),
    (lambda d, s: vector.adds(d, d, 1, 9, 1, Params(1, 0)), "partial overlap"),
    (lambda d, s: vector.adds(d, d[64:], 1, 9, 2, Params(1, 1, 8, 1)), "partial overlap"),
    (
        lambda d, s: vector.adds(d, vector.local(1, "int32"), 1, 1),
        "dst of float32 and src of int32",
    ),
    (lambda d, s: vector.adds(*[vector.local(8, "int8")] * 2, 1, 1, 1), "takes only count"),
    (lambda d, s: vector.shift_left(d, s, 1, 1), "got float32. It takes integers"),
    (lambda d, s: vector.shift_right(*[vector.local(1, "int16")] * 2, 17, 1), "= 17.*0 to 16"),
    (lambda d, s: vector.shift_left(*[vector.local(1, "int16")] * 2, -1, 1), "scalar = -1"),
    (lambda d, s: vector.adds(*[vector.local(1, "uint8")] * 2, 256, 1), "256 does not fit"),
    (lambda d, s: vector.adds(d, s, s, 1), "scalar = .*takes a number"),
    (lambda d, s: vector.adds(d, s, cl.var("n"), 1), "no value in this call"),
    (lambda d, s: vector.adds(d, np.ones(3, "float32"), 1, 1), "got ndarray as src"),
    (lambda d, s: vector.adds(d, s, 1), "After scalar come count"),
    (lambda d, s: vector.adds(d, s, 1, mask=1), "After scalar come count"),
    (lambda d, s: vector.adds(d, s, 1, 1, count=1), "After scalar come count"),
    (lambda d, s: vector.adds(d, s, 1, count=1, mask=1, repeat_times=1), "After scalar"),
    (lambda d, s: vector.adds(d, s, 1, 1, is_set_mask="no"), "True or False"),
    (lambda d, s: vector.adds(d, s, 1, 1, is_set_mask=False), r"set_mask_count\(\)"),
    (after(["set_vector_mask", 65]), "the current mask = 65.*1 to 64"),
    (after(["set_vector_mask", 129]), "mask = 129.*1 to 128"),
    (after(["set_vector_mask", 0, 0]), "at least one bit"),
    (after(["set_vector_mask"]), r"\(length\) or as \(high, low\)"),
    (after(["set_mask_count"]), "none is set"),
    (after(["set_mask_count"], ["set_vector_mask", 257]), "element 256 of dst"),
    (lambda d, s: d[::2], "no step"),
    (lambda d, s: d[3], r"such as \[64:\]"),
    (lambda d, s: d.__setitem__(0, 1), "no values until the kernel runs"),
    (lambda d, s: vector.local(-1), "size = -1"),
    (lambda d, s: vector.local(1, "text"), "not a dtype"),
]


@pytest.mark.parametrize(("issue", "words"), REFUSED)
def test_bad_input_is_refused_before_anything_is_written(issue, words):
    @vector.jit
    def function(dst, src):
        vector.adds(dst, src, 1, 256)
        issue(dst, src)

    dst = np.zeros(256, "float32")
    with pytest.raises(cl.Error, match=rf"^test_instructions.py:\d+: .*{words}"):
        function(dst, dst.copy())
    assert not dst.any()


def test_calls_outside_jit_are_refused():
    x = np.zeros(8, "float32")
    for call in (lambda: vector.adds(x, x, 1, 8), vector.reset_mask, lambda: vector.local(8)):
        with pytest.raises(cl.TraceError, match=r"only inside a function under @vector.jit"):
            call()
