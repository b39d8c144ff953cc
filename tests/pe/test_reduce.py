import math

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from tests.support import DTYPES, FLOATS, assert_same, long_except, random_array, run

NAMES = ["sum", "prod", "mean", "max", "min", "all", "any"]


@pytest.mark.parametrize("dtype", long_except(["bool", "uint8", "int64", "float32"], DTYPES))
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()])
def test_reductions_agree_with_numpy(dtype, axis, rng):
    x, keepdims = random_array(rng, (19, 3, 37), dtype), axis == 0
    x = (1 + x / 64).astype(dtype) if dtype in FLOATS else x
    results = run(lambda x: [getattr(pe, f"reduce_{name}")(x, axis, keepdims) for name in NAMES], x)
    for name, got in zip(NAMES, results, strict=True):
        expected = getattr(np, name)(x, axis=axis, keepdims=keepdims)
        if name in ("sum", "prod", "mean") and expected.dtype.kind == "f":
            np.testing.assert_allclose(
                got, expected, rtol=64 * np.finfo(expected.dtype).eps, strict=True
            )
        else:
            assert_same(got, expected)


def test_idle_lanes_hold_the_identity(target):
    x = cl.placeholder(cl.var("n"), "int8")
    greatest = cl.build([x], pe.reduce_max(x), target=target)
    assert greatest(np.int8([-9, -4, -7] * 11)) == -4
    values = np.int8([-9, -4, -7] * 44)
    assert [greatest(values[:n]) for n in range(1, 131)] == [-9] + [-4] * 129


def test_a_nan_wins_wherever_it_is(target):
    n = cl.var("n")
    x, k = cl.placeholder(n), cl.reduce_axis(n)
    outputs = [
        pe.reduce_max(x),
        pe.reduce_min(x),
        cl.argmax(x[k], k),
        cl.argmin(x[k], k),
        pe.maximum(x, 0),
    ]
    kernel = cl.build([x], outputs, target=target)
    for at in (0, 1, 40, 64, 66):
        values = np.linspace(-1, 1, 68, dtype="float32")
        values[[at, 67]] = np.nan
        most, least, *places, relu = kernel(values)
        assert np.isnan([most, least]).all()
        assert places == [at, at]
        assert_same(relu, np.maximum(values, 0))


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint64", "bool"])
def test_the_first_of_equal_extremes_is_found(dtype, rng):
    x = rng.integers(0, 2, (5, 9, 70)).astype(dtype)
    x[0] = 0

    def places(t):
        j, k = cl.reduce_axis(9), cl.reduce_axis(70)
        return [
            cl.compute(5, lambda i, f=f: f(t[i, j, k], axis=[j, k])) for f in (cl.argmax, cl.argmin)
        ]

    for got, name in zip(run(places, x), ("argmax", "argmin"), strict=True):
        assert_same(got, getattr(x.reshape(5, -1), name)(axis=1))


def test_reductions_over_nothing():
    assert_same(
        run(pe.matmul, np.ones((2, 0), "float32"), np.ones((0, 2), "float32")),
        np.zeros((2, 2), "float32"),
    )
    results = run(
        lambda x: [pe.reduce_sum(x), pe.reduce_prod(x), pe.reduce_all(x), pe.reduce_any(x)],
        np.ones(0),
    )
    assert results == (0, 1, True, False)
    assert run(pe.reduce_sum, np.float32(2.5)) == 2.5
    with pytest.raises(cl.ShapeError, match="max of nothing"):
        pe.reduce_max(cl.placeholder((3, 0)), axis=1)
    x = cl.placeholder((cl.var("n"), cl.var("m")))
    greatest = cl.build([x], pe.reduce_max(x, axis=1))
    assert greatest(np.ones((0, 3), "float32")).shape == (0,)
    with pytest.raises(cl.ShapeError, match=r"max of nothing.*m = 0"):
        greatest(np.ones((3, 0), "float32"))


def test_axes_of_extent_one_survive():
    x = np.float32([1, 2, 5]).reshape(3, 1, 1)
    assert_same(
        run(lambda x: x / pe.reduce_sum(x, 0, keepdims=True), x), x / x.sum(0, keepdims=True)
    )


@pytest.mark.parametrize("shape", [(10**8,), (10**8, 1), (5 * 10**7, 2), (10**6, 100)])
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_long_float32_sums_stay_accurate(shape, is_symbolic):
    x = cl.placeholder([cl.var(f"n{d}") for d in range(len(shape))] if is_symbolic else shape)
    total, values = cl.build([x], pe.reduce_sum(x, axis=0)), np.ones(shape, "float32")
    np.testing.assert_allclose(total(values), shape[0], rtol=1e-6)
    values *= np.float32(0.1)
    np.testing.assert_allclose(total(values), shape[0] * float(np.float32(0.1)), rtol=1e-6)


def test_long_float64_sums_stay_accurate():
    values = np.full(10**7, 0.1)
    assert run(pe.reduce_sum, values) == pytest.approx(math.fsum(values), rel=3e-15)


def test_variance_in_two_passes():
    def variance(x):
        return pe.reduce_mean((x - pe.reduce_mean(x)) ** 2)

    assert run(variance, np.float32([60000, 60002, 60004])) == np.float32(8 / 3)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5,), (5,)),
        ((7, 33), (33,)),
        ((33,), (33, 9)),
        ((2, 1, 13, 9), (3, 9, 35)),
        ((70, 130), (130, 530)),
        ((7, 2100), (2100, 9)),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int8", "bool"])
def test_matmul(a, b, dtype, rng):
    x, y = (rng.integers(-3 * (dtype != "bool"), 2, shape).astype(dtype) for shape in (a, b))
    assert_same(run(lambda x, y: x @ y, x, y) + 0, x @ y + 0)


@pytest.mark.parametrize("axis", [2, -3, (0, 0), 1.0, "0"])
def test_a_bad_axis_is_refused(axis):
    with pytest.raises(cl.ShapeError, match="reduce_sum got axis"):
        pe.reduce_sum(cl.placeholder((2, 3)), axis)


@pytest.mark.parametrize("dtype", ["float16", "complex64"])
def test_products_and_means_of_narrow_and_complex_numbers(dtype, rng):
    """These sums are exact in float32, and too long for float16."""
    x = rng.integers(0, 32, (5, 4096)) / 8
    x = (x + x[::-1] * 1j if dtype == "complex64" else x).astype(dtype)
    product, mean = run(lambda x: [x @ x.T, pe.reduce_mean(x * 32, 1)], x)
    assert_same(product, x @ x.T)
    assert_same(mean, np.mean(x * 32, 1))
