"""The automatic schedule at sizes where it makes blocks. Whole numbers keep every sum exact."""

import json
import random

import numpy as np
import pytest

import cinnlite as cl
from tests.inspection import parallel_loops, scratch_bytes, steps_of
from tests.support import assert_same, fenced, long, long_except

EXTENTS = [1, 3, 10, 13, 37, 64, 100, 257, 401, 515, 1100]

#: Each takes arrays with the extents that its letters name.
PROGRAMS = [
    ("mk kn", lambda a, b: a @ b),
    ("km kn n", lambda a, b, c: np.maximum(a.T @ b + c, 0)),
    ("mk nk", lambda a, b: (a @ b.T)[:, 1:] * 2),
    ("bmk kn kn", lambda x, a, b: np.maximum(x @ a, 0) * np.sign(x @ b)),
    ("bmk bkn bnk", lambda q, k, v: (lambda s: np.sign(s - s.max(-1, keepdims=True)) @ v)(q @ k)),
    ("mk nk", lambda a, b: ((a[:, None] - b) ** 2).sum(-1).argmin(1)),
    ("mk kn", lambda a, b: ((c := a @ b).max(1), c + 1, c.sum(0))),
    ("bmn", lambda x: x - x.max(1, keepdims=True)),
    ("mnb", lambda x: (x.sum((0, 1)), x.transpose(1, 0, 2) + 1)),
    ("mn n", lambda x, y: ((d := x - y) - d.min(1, keepdims=True), d * d, d.sum(1), x.argmax(1))),
    ("mn", lambda x: (lambda h: (h[2:] * h[:-2])[:, 1:] + h[1:-1, :-1])(abs(np.diff(x, 2)) ** 2)),
]


def check_exactly(function, letters, extents, dtype, rng):
    arrays = [
        fenced(rng.integers(-3, 4, [extents[a] for a in word]).astype(dtype))
        for word in letters.split()
    ]
    got, expected = cl.jit(function)(*arrays), function(*arrays)
    for a, b in zip(*(r if isinstance(r, tuple) else [r] for r in (got, expected)), strict=True):
        assert_same(a + 0, b + 0)


def check_random_sizes(seed):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    letters, function = PROGRAMS[seed % len(PROGRAMS)]
    extents = dict.fromkeys("bmnk", 2**10)
    while np.prod(list(extents.values())) > 2**25:
        extents = {"b": choose.choice([1, 3, 9]), **{a: choose.choice(EXTENTS) for a in "mnk"}}
    dtype = choose.choice(["float32", "float32", "float64", "int32"])
    check_exactly(function, letters, extents, dtype, rng)


@pytest.mark.parametrize("seed", long_except(range(len(PROGRAMS)), range(2 * len(PROGRAMS))))
def test_random_sizes(seed):
    check_random_sizes(seed)


@pytest.mark.parametrize("n", [96, long(149), long(401)])
def test_a_product_with_its_own_transpose(n, rng):
    def grams(x):
        y = x.copy()
        y[0] += 1
        return x.T @ x, np.dot(x[1:].T, x[:-1]), y.T @ x

    x = rng.integers(-3, 4, (600, n)).astype("float32")
    for got, expected in zip(cl.jit(grams)(x), grams(x), strict=True):
        assert_same(got + 0, expected + 0)


@pytest.mark.parametrize(
    ("shapes", "most"),
    [
        ([(128, 768), (768, 3072), (3072,)], 2**19),
        ([(20000, 64), (64, 64), (64,)], 2**16),
        ([(4096, 1024), (1024, 4096), (4096,)], 2**22),
        ([(4096, 8192), (8192, 4096), (4096,)], 2**22),
    ],
)
def test_an_epilogue_keeps_only_a_block_of_the_product(shapes, most):
    x, w, b = map(cl.placeholder, shapes)
    assert scratch_bytes(cl.build([x, w, b], cl.pe.maximum(x @ w + b, 0), target="avx2")) <= most


def test_a_chain_of_contractions_keeps_only_a_block_of_rows():
    q, k, v = (cl.placeholder(shape) for shape in [(4, 2000, 16), (4, 16, 2000), (4, 2000, 16)])
    assert scratch_bytes(cl.build([q, k, v], cl.pe.softmax(q @ k) @ v)) < 2**22
    points, centres = cl.placeholder((20000, 16)), cl.placeholder((256, 16))
    d = points[:, None] - centres
    nearest = cl.pe.reduce_min(cl.pe.reduce_sum(d * d, -1), -1)
    assert scratch_bytes(cl.build([points, centres], nearest)) < 2**17


@pytest.mark.parametrize("dynamic", [None, {"a": [0, 1], "b": [0, 1]}])
def test_the_blocks_of_a_deep_product_are_added_one_by_one(dynamic, rng):
    a, b = (rng.integers(-3, 4, shape).astype("float32") for shape in [(1100, 2100), (2100, 1090)])
    product = cl.jit(lambda a, b: a @ b, dynamic=dynamic)
    assert_same(product(a, b) + 0, a @ b + 0)
    assert steps_of(product.kernel(a, b).schedule, "subtotal")


def test_outputs_share_one_pass_and_their_producer():
    x = cl.placeholder((3000, 500))
    e = cl.pe.exp(x)
    kernel = cl.build([x], [e + 1, cl.pe.reduce_max(e, 1), e * x])
    assert parallel_loops(kernel) == 1
    assert scratch_bytes(kernel) < 2**17


def test_only_an_output_too_large_for_the_cache_is_streamed():
    for length, is_streamed in [(2**20, False), (2**28, True)]:
        x = cl.placeholder(length)
        assert bool(steps_of(cl.auto_schedule([x], x + 1, target="avx2"), "stream")) == is_streamed


@pytest.mark.parametrize("count", [2**16 - 1, 2**16 + 1])
def test_a_sum_of_narrow_integers_never_wraps(count):
    for value in -(2**15), 2**15 - 1:
        x = np.full(count, value, "int16")
        assert_same(cl.jit(np.sum)(x), x.sum())


@pytest.mark.parametrize("target", ["avx2", "avx512"])
@pytest.mark.parametrize("side", [2**13, 2**16, cl.var("n")])
@pytest.mark.parametrize("turn", [long(0), 1, long(2)])
def test_packing_takes_no_more_memory_for_larger_operands(turn, side, target):
    a, b = (cl.placeholder((side, side)) for _ in "ab")
    kernel = cl.build([a, b], (a.T if turn == 1 else a) @ (b.T if turn == 2 else b), target=target)
    assert scratch_bytes(kernel, n=2**16) <= 2**23


@pytest.mark.parametrize(("depth", "dtype"), [(1024, "float32"), (800, "float64")])
def test_a_register_tile_prefetches_none_of_its_scalars(depth, dtype):
    a, b = cl.placeholder((1200, depth), dtype, "a"), cl.placeholder((depth, 1024), dtype, "b")
    steps = json.loads(cl.auto_schedule([a, b], a @ b, target="avx2").to_json())["steps"]
    prefetched = {step[2] for step in steps if step[1] == "prefetch"}
    assert prefetched
    assert "a" not in prefetched


@pytest.mark.parametrize("lengths", [(5000, 5000), (100_000, 301)])
def test_a_window_over_an_end_has_its_lanes_across_the_results(lengths):
    kernel = cl.jit(lambda a, v: np.convolve(a, v)).kernel(*map(np.ones, lengths))
    loops = [line for line in str(kernel.schedule).splitlines() if "vector" in line]
    assert loops
    assert not any(" for k" in line for line in loops)


@pytest.mark.parametrize("dynamic", [None, {"a": [0, 1]}])
def test_a_very_deep_product_stays_accurate(dynamic):
    a = np.full((3, 5_000_000), 0.1, "float32")
    exact = a.shape[1] * float(a[0, 0]) ** 2
    kernel = cl.jit(lambda a: a @ a[::-1].T, dynamic=dynamic).kernel(a)
    np.testing.assert_allclose(kernel(a), exact, rtol=3e-5)


@pytest.mark.parametrize(
    ("letters", "function", "extents"),
    [
        ("mk kn", lambda a, b: np.maximum(a @ b, 0), (7, 9001, 530)),
        ("mk kn", lambda a, b: a @ b, (40, 70_001, 33)),
        pytest.param("km kn", lambda a, b: a.T @ b, (1501, 2503, 1302), marks=pytest.mark.long),
        pytest.param(
            "mk kn nk",
            lambda a, b, c: np.sign(a @ b) @ c,
            (1700, 2100, 1030),
            marks=pytest.mark.long,
        ),
    ],
)
def test_shapes_that_need_other_blocks(letters, function, extents, rng):
    check_exactly(function, letters, dict(zip("mkn", extents, strict=True)), "float32", rng)


@pytest.mark.parametrize("order", [1, -1])
def test_two_products_of_one_matrix_share_a_pass(order, rng):
    def both(a, x, y):
        return (a @ x, y @ a)[::order]

    check_exactly(both, "mn n m", {"m": 4130, "n": 1001}, "float64", rng)
    kernel = cl.jit(both).kernel(*(np.ones(n) for n in [(4130, 1001), 1001, 4130]))
    assert steps_of(kernel.schedule, "compute_with")
