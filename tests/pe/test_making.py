"""The emitters that make tensors, and the elementwise ones that are made of others."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cinnlite as cl
from cinnlite import pe
from tests.support import assert_same, corners, like, random_array


def agree(function, *arrays):
    """Check a list of results of `function(pe, ...)` against those of `function(np, ...)`."""
    inputs = like(*arrays)
    results = cl.build(inputs, function(pe, *inputs))(*arrays)
    for got, expected in zip(results, function(np, *arrays), strict=True):
        assert_same(got, expected)


def test_full(rng):
    agree(
        lambda xp, x, s: [
            xp.full((2, 19), 1.5),
            xp.full(np.int64(3), 7, "uint8"),
            xp.full([], True),
            xp.full((0, 2), -0.0, np.float32),
            xp.full(5, 2, bool),
            xp.full(5, -2.75, "int32"),
            xp.full(4, 2**64 - 1, "uint64"),
            xp.full((2, 3), s),
            xp.full((2, 9), x, "float64"),
            xp.full_like(x, 3.9),
            xp.full_like(x, np.nan, "float32"),
        ],
        random_array(rng, 9, "int16"),
        np.float32(4),
    )


def test_ranges():
    calls = [
        (5,),
        (0,),
        (-3,),
        (2.5,),
        (2, 40, 3),
        (40, -2, -7),
        (np.int32(1), np.uint8(9)),
        (0, 1, 0.1),
        (-0.0, 3),
        (0, 5, 0.5, "int32"),
        (-3, 3, 0.5, "int64"),
        (0, 300, 1, "uint8"),
        (200, 0, -3, "uint8"),
        (2**63 - 4, 2**63 - 1),
        (-(2**63), 2**63 - 1, 2**62),
        (2**63, 2**63 + 5, 2, "uint64"),
        (2**24 - 3, 2**24 + 40, 1, "float32"),
        (0, 50, 3, "float32"),
        (0, 1, 1e300),
    ]
    agree(
        lambda xp: [xp.arange(*c[:3], dtype=(*c[3:], None)[0]) for c in calls if c[0] != -(2**63)]
    )
    assert cl.build([], pe.arange(*calls[14]))().tolist() == list(range(*calls[14]))


@settings(max_examples=3)
@given(st.randoms(use_true_random=False, note_method_calls=False))
def test_ranges_of_floats_have_numpys_bits(random):
    calls = [
        (random.uniform(-9, 9), random.uniform(-9, 9), sign * random.uniform(0.05, 2), dtype)
        for sign, dtype, _ in itertools.product((1, -1), ("float32", "float64"), range(3))
    ]
    agree(lambda xp: [xp.arange(*call[:3], dtype=call[3]) for call in calls])


def test_symbolic_ranges_and_fills():
    def made(xp, n, m):
        ranges = [xp.arange(n), xp.arange(n, m), xp.arange(m, 2, -3), xp.arange(1, n, m)]
        return [*ranges, xp.arange(n, 30, 2, dtype="float32"), xp.full((n, m), n, "int16")]

    sizes = [cl.var("n"), cl.var("m")]
    kernel = cl.build(sizes, made(pe, *sizes))
    for n, m in itertools.product((0, 1, 5, 37), (1, 2, 20)):
        for got, expected in zip(kernel(n, m), made(np, n, m), strict=True):
            assert_same(got, expected)
    with pytest.raises(cl.ShapeError, match="arange got a step of m"):
        kernel(3, 0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint64"])
def test_isclose_on_all_pairs_of_corners(dtype):
    x = corners(dtype)
    near = x * x.dtype.type(1 + 9e-6)
    agree(
        lambda xp, x, y: [
            xp.isclose(x[:, None], y),
            xp.isclose(x[:, None], y, rtol=0.5, atol=1, equal_nan=True),
            xp.isclose(x, 3),
            xp.isclose(0.1, y),
            xp.isclose(x, np.inf),
        ],
        x,
        np.concatenate([x, near]),
    )


def test_clip(rng):
    x = corners("float32")[1:]
    x = x[x != 0]
    agree(
        lambda xp, x, u: [
            xp.clip(x[:, None, None], x[:, None], x),
            xp.clip(x, -1, 2.5),
            xp.clip(x, None, 1),
            xp.clip(x, max=3, min=0.25),
            xp.clip(x, None, None),
            xp.clip(u, -1, 300),
            xp.clip(u, 9, 4),
            xp.clip(u, 0.5, np.float32(100)),
            xp.clip(u, np.int8(-3), 200),
        ],
        x,
        random_array(rng, 70, "uint8"),
    )


def test_elementwise_sum_goes_from_left_to_right(rng):
    arrays = [random_array(rng, s, t) for s, t in [((3, 1), "int8"), (20, "f4"), ((3, 20), "f4")]]
    a, b, c = inputs = like(*arrays)
    got = cl.build(inputs, [pe.elementwise_sum([a, b, 1e4, c]), pe.elementwise_sum((a,))])(*arrays)
    assert_same(got[0], arrays[0] + arrays[1] + 1e4 + arrays[2])
    assert_same(got[1], arrays[0])


def test_broadcast_shape():
    n = cl.var("n")
    assert pe.broadcast_shape((2, 1, 4), [3, 1]) == np.broadcast_shapes((2, 1, 4), (3, 1))
    assert pe.broadcast_shape((3, 4), (2, 3, 4, 5), axis=1) == (2, 3, 4, 5)
    assert pe.broadcast_shape((), ()) == ()
    assert repr(pe.broadcast_shape((n, 1), 7)) == "(n, 7)"


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: pe.arange(0, 5, 0), cl.ShapeError, "arange got a step of 0"),
        (lambda: pe.arange(0, cl.var(), 0), cl.ShapeError, "arange got a step of 0"),
        (lambda: pe.arange(np.inf), cl.ShapeError, "finite numbers"),
        (lambda: pe.arange(np.nan), cl.ShapeError, "finite numbers"),
        (lambda: pe.arange(10**30), cl.ShapeError, r"at most 2\*\*48"),
        (lambda: pe.arange(0, cl.var("n"), 0.5), cl.DTypeError, "arange got 0, n and 0.5"),
        (lambda: pe.arange(2, dtype=bool), cl.DTypeError, "arange got the dtype bool"),
        (lambda: pe.full(3, 300, "int8"), cl.DTypeError, "300 does not fit in int8"),
        (lambda: pe.full(-1, 0), cl.ShapeError, "not -1"),
        (lambda: pe.full(3, cl.placeholder(4)), cl.ShapeError, r"full got the shape \(3,\)"),
        (lambda: pe.elementwise_sum([]), cl.ArgumentError, r"elementwise_sum got \[\]"),
        (lambda: pe.broadcast_shape(2, 3), cl.ShapeError, "broadcast_shape .* 2 to equal 3"),
        (lambda: pe.broadcast_shape(2, (2, 3), 2), cl.ShapeError, "broadcast_shape got axis=2"),
        (lambda: pe.clip(1, 0, min=0), cl.ArgumentError, "clip got a bound twice"),
    ],
)
def test_bad_input(mistake, error, words):
    with pytest.raises(error, match=rf"test_making.py:\d+: .*{words}"):
        mistake()
