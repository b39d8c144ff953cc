import csv
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from tests.maths.references import UNARY
from tests.support import DTYPES, NARROW, assert_same, corners, like, long_except, python, run

HALF, BRAIN, E4M3, E5M2 = NARROW[:4]
each_type = pytest.mark.parametrize("dtype", NARROW, ids=str)
each_type_at_length = pytest.mark.parametrize("dtype", long_except([BRAIN], NARROW), ids=str)


def every_code(dtype):
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def midpoints(dtype):
    """Those between neighbours, as float64, and the one past which it overflows."""
    values = every_code(dtype).astype("float64")
    sizes = np.unique(abs(values[np.isfinite(values)]))
    step = sizes[-1] / 2 if dtype.name == "hifloat8" else sizes[-1] - sizes[-2]
    return (sizes + np.append(sizes[1:], sizes[-1] + step)) / 2


def beside(x):
    both = np.concatenate([x, -x])
    return np.concatenate([np.nextafter(both, -np.inf), both, np.nextafter(both, np.inf)])


def scalar_run(function, *arrays):
    inputs = like(*arrays)
    return cl.build(cl.Schedule(inputs, function(*inputs)))(*arrays)


def test_every_code_widens_and_every_midpoint_narrows(target):
    codes = [every_code(dtype) for dtype in NARROW]
    floats = [
        np.concatenate(
            [beside(midpoints(t).astype("float32")), c.astype("float32"), corners("float32")]
        )
        for t, c in zip(NARROW, codes, strict=True)
    ]

    def casts(*xs):
        return [x.astype(t) for x, t in zip(xs, ["float32"] * len(NARROW) + NARROW, strict=True)]

    arrays = codes + floats
    for results in (run(casts, *arrays, target=target), scalar_run(casts, *arrays)):
        for got, expected in zip(results, casts(*arrays), strict=True):
            assert_same(got, expected)


def test_hifloat8_has_the_values_of_its_table():
    rows = list(csv.DictReader(Path(__file__).with_name("hifloat8.csv").read_text().splitlines()))
    codes = np.uint8([row["code"] for row in rows])
    got = run(lambda x: pe.reinterpret(x, "hifloat8").astype("float64"), codes)
    assert_same(got, np.float64([row["value"] for row in rows]))


def test_hifloat8_needs_no_package():
    code = """
        import sys
        sys.modules["en_dtypes"] = None
        x = cl.placeholder(3, "uint8")
        y = pe.reinterpret(x, "hifloat8")
        assert (y @ y).dtype == "float32"
        print(cl.build([x], pe.reinterpret(pe.tile(y * y + 1, 1), "uint8"))([8, 16, 128]))
    """
    assert python(code) == "[ 16  34 128]"


@each_type
def test_wider_values_and_constants_round_once(dtype):
    """A float64 beside a midpoint rounds as the float32 on that side of it does."""
    middles = midpoints(dtype)
    wide, expected = beside(middles), beside(middles.astype("float32")).astype(dtype)
    picks = np.linspace(0, len(wide) - 1, 12, dtype=int)
    cast, table, *constants = run(
        lambda x: [
            x.astype(dtype),
            pe.assign_value(wide, dtype),
            *(pe.full((), float(wide[n]), dtype) for n in picks),
        ],
        wide,
    )
    assert_same(cast, expected)
    assert_same(table, expected)
    assert_same(np.array(constants), expected[picks])


def test_integers_round_once():
    def nearest_bfloat16(n):
        step = 2 ** max(abs(n).bit_length() - 8, 0)
        return round(Fraction(n, step)) * step

    for dtype, top in (("int32", 22), ("int64", 54), ("uint64", 55)):
        whole = [(middle << top) + off for middle in (257, 259) for off in (-1, 0, 1)]
        whole += [-n for n in whole] * (dtype != "uint64")
        expected = np.float32([nearest_bfloat16(n) for n in whole]).astype(BRAIN)
        assert_same(run(lambda x: x.astype(BRAIN), np.array(whole, dtype)), expected)


@each_type_at_length
def test_casts_to_and_from_the_other_types(dtype):
    x = np.resize(np.float32([0, -0.0, 1, 2.5, 7, 96, 0.3]), 70).astype(dtype)
    others = [np.dtype(t) for t in (*DTYPES, *NARROW, "complex64")]
    results = run(
        lambda x: [[x.astype(t), x.astype(t).astype(dtype)][n] for t in others for n in (0, 1)], x
    )
    for t, there, back in zip(others, results[::2], results[1::2], strict=True):
        assert_same(there, x.astype("float32").astype(t))
        assert_same(back, there.real.astype("float32").astype(dtype))


@each_type_at_length
def test_a_fused_chain_rounds_at_every_step(dtype, target, rng):
    def chain(a, b, c):
        return [(a * b + c) / (a - c) - b, a + b, a * b, a / b, -a, abs(a), a < b, a == b]

    codes = every_code(dtype)
    ordinary = rng.standard_normal((3, 20_001)).astype("float32").astype(dtype)
    a, b, c = np.concatenate([rng.choice(codes, (3, 200_000)), ordinary], axis=1)
    expected = chain(a, b, c)
    expected[6] = a.astype("float32") < b.astype("float32")  # en-dtypes orders by code
    for got, wanted in zip(run(chain, a, b, c, target=target), expected, strict=True):
        assert_same(got, wanted)


def test_no_step_is_kept_wider():
    assert run(lambda x, y: (x + y) - x, np.float16([2048]), np.float16([1])).tolist() == [0]


@pytest.mark.long
def test_their_maths_is_that_of_float32_rounded():
    unary = [*UNARY, "floor", "ceil", "round", "trunc", "sign", "isnan", "isinf", "isfinite"]
    binary = ["pow", "atan2", "mod", "floor_divide", "maximum", "minimum", "copysign"]
    for n, dtype in enumerate(NARROW):  # the emitters are dealt out among the types
        x = np.random.default_rng(n).permutation(every_code(dtype))
        names = (unary + binary)[n :: len(NARROW)]

        def each(x, y, names=names):
            return [getattr(pe, name)(*[x, y][: 1 + (name in binary)]) for name in names]

        wide = run(each, x.astype("float32"), x[::-1].astype("float32"))
        for got, expected in zip(run(each, x, x[::-1]), wide, strict=True):
            assert_same(got, expected if expected.dtype == bool else expected.astype(dtype))


@each_type
def test_reductions_accumulate_in_float32(dtype, rng):
    x = rng.choice(np.float32([-1, 0, 1, 1.5]) / 16, (5, 3000)).astype(dtype)
    wide, k = x.astype("float32"), cl.reduce_axis(3000)

    def reductions(x):
        position = cl.compute(5, lambda i: cl.argmin(x[i, k], axis=k))
        folds = [pe.reduce_sum, pe.reduce_mean, pe.reduce_max, pe.reduce_min]
        return [*(fold(x, 1) for fold in folds), pe.reduce_prod(x[:, :3] + 1, 1), x @ x.T, position]

    *floats, product, position = run(reductions, x)
    small = (wide[:, :3] + 1).astype(dtype).astype("float32")
    expected = [wide.sum(1), wide.mean(1), wide.max(1), wide.min(1), small.prod(1)]
    for got, wanted in zip(floats, expected, strict=True):
        assert_same(got, wanted.astype(dtype))
    assert_same(product, (wide @ wide.T).astype((x @ x.T).dtype))
    assert_same(position, wide.argmin(1))


def test_a_reducer_of_ones_own_rounds_at_every_step():
    k = cl.reduce_axis(3000)
    assert (
        run(lambda x: cl.reduce(lambda a, b: a + b, 0, x[k], axis=k), np.ones(3000, HALF)) == 2048
    )


@each_type
def test_promotion_is_numpys_and_python_numbers_are_weak(dtype):
    x = cl.placeholder(3, dtype)
    for other in (*DTYPES, *NARROW, "complex64"):
        y, expected = cl.placeholder(3, other), (np.ones(3, dtype) + np.ones(3, other)).dtype
        results = [x + y, pe.where(True, x, y), pe.clip(x, y.real).real, pe.concatenate([x, y])]
        assert [r.dtype for r in results] == [
            expected,
            expected,
            np.ones(1, expected).real.dtype,
            expected,
        ]
    assert {r.dtype for r in (x * 2.5, 3 - x, x / cl.var("n"), pe.leaky_relu(x, 0.1))} == {dtype}


def test_small_integers_have_float16_maths():
    x = np.int8([-3, 0, 5, 90])
    assert_same(run(pe.exp, x), np.exp(x))


def test_a_narrow_scalar_argument():
    x, s = cl.placeholder(2, "BFloat16 "), cl.placeholder((), "bfloat16")
    assert cl.build([x, s], x * s + BRAIN.type(1))([1, 2], 2.5).tolist() == [3.5, 6]


def test_a_type_with_no_infinity_is_close_and_is_clipped():
    x, y = np.array([[1, 2], [1.125, 3]], E4M3)
    close, clipped = run(lambda x, y: [pe.isclose(x, y, rtol=0.25), pe.clip(x, 1.5, np.inf)], x, y)
    assert (close.tolist(), clipped.tolist()) == ([True, False], [1.5, 2])
