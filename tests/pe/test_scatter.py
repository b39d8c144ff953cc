"""Scatters, against `np.add.at`, NumPy's assignment and `np.bincount`."""

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from cinnlite.pe.scattering import scatter
from tests.inspection import parallel_loops
from tests.support import assert_same, fenced, like, random_array, run
from tests.tracing.compare import check


def added(x, ids, values):
    result = x.copy()
    np.add.at(result, ids, values)
    return result


@pytest.mark.parametrize(
    ("shape", "ids_shape", "values_shape", "dtype", "values_dtype"),
    [
        ((7,), (50,), (50,), "float32", "float64"),
        ((7, 19), (4, 6), (6, 1), "float16", "float16"),
        ((5, 3), (40,), (40, 3), "complex64", "float32"),
        ((4, 2, 300), (), (300,), "int8", "int64"),
        ((1,), (9,), (), "bool", "bool"),
    ],
)
def test_adds_in_numpys_order(shape, ids_shape, values_shape, dtype, values_dtype):
    rng = np.random.default_rng(0)
    x, values = random_array(rng, shape, dtype), random_array(rng, values_shape, values_dtype)
    ids = np.asarray(rng.integers(-shape[0], shape[0], ids_shape), "int16")
    assert_same(run(pe.scatter_add, x, ids, values), added(x, ids, values))


def test_symbolic_sizes_and_bad_indices():
    n, m, count = cl.var("n"), cl.var("m"), cl.var("count")
    x, ids = cl.placeholder((n, m)), cl.placeholder((count,), "int64")
    values = cl.placeholder((count, m))
    f = cl.build([x, ids, values], pe.scatter_add(x * 2, ids, values, name="sums"))
    assert f.paths["sums"] == "vector"
    rng = np.random.default_rng(1)
    for rows, columns, steps in [(0, 3, 0), (1, 1, 5), (4, 0, 2), (3, 9, 0), (6, 700, 30)]:
        a, b = random_array(rng, (rows, columns)), random_array(rng, (steps, columns))
        at = rng.integers(-rows, max(rows, 1), steps)
        assert_same(f(fenced(a), fenced(at), fenced(b)), added(a * 2, at, b))
    for wrong in (6, -7, 2**62):
        at[-1], out = wrong, np.ones_like(a)
        with pytest.raises(cl.BoundsError, match="'sums' indexes its result by data"):
            f(a, at, b, out=out)
        assert (out == 1).all()


def test_the_last_assignment_wins_along_several_axes():
    rng = np.random.default_rng(2)
    x, values = random_array(rng, (4, 11, 5)), random_array(rng, (6, 7, 11), "int32")
    rows, columns = rng.integers(-4, 4, (6, 1)), rng.integers(0, 5, 7)
    expected = x.copy()
    expected[rows, :, columns] = values
    got = run(lambda x, r, c, v: scatter(x, {0: r, 2: c}, v, 0), x, rows, columns, values)
    assert_same(got, expected)


def test_a_histogram_is_the_same_on_any_number_of_threads():
    pixels = cl.placeholder((cl.var("h"), cl.var("w")), "uint8")
    f = cl.build([pixels], pe.scatter_add(pe.full((256,), 3, "int64"), pixels, 1, name="counts"))
    assert parallel_loops(f)
    image, before = (
        np.random.default_rng(3).integers(0, 256, (700, 901), "uint8"),
        cl.get_num_threads(),
    )
    try:
        for threads in (1, 5):
            cl.set_num_threads(threads)
            assert_same(f(image), np.bincount(image.ravel()) + 3)
    finally:
        cl.set_num_threads(before)
    assert_same(f(image[:0]), np.full(256, 3))


def test_a_flattened_picture_is_fetched_in_vectors():
    picture = np.random.default_rng(5).integers(0, 256, (500, 700), "uint8")
    jitted = check(lambda x: np.bincount(x.ravel(), minlength=256), picture)
    assert jitted.kernel(picture).paths["reshape_cache"] == "vector"


def test_steps_that_would_change_a_result_are_refused():
    x, ids, values = like(np.zeros((5, 8), "float32"), np.zeros((3, 4), int), np.float32(1))
    s = cl.Schedule([x, ids, values], pe.scatter_add(x, ids, values, name="y"))
    assert [loop.name for loop in s["y"].loops] == ["j", "k0", "k1"]
    for primitive, *loops in [
        ("vectorize", "k1"),
        ("parallel", "k0"),
        ("rfactor", "k0"),
        ("reorder", "k1", "k0"),
    ]:
        with pytest.raises(cl.ScheduleError, match="takes its steps in order"):
            getattr(s["y"], primitive)(*loops)
    s = cl.Schedule([ids], pe.scatter_add(pe.full((5,), 0, "int32"), ids, 1, name="y"))
    with pytest.raises(cl.ScheduleError, match="two lanes could meet"):
        s["y"].vectorize("k1")


def test_bad_arguments():
    x, ids = like(np.zeros((5, 3)), np.zeros(4, int))
    with pytest.raises(cl.DTypeError, match="indices of float64"):
        pe.scatter_add(x, x, 1)
    with pytest.raises(cl.ShapeError, match="scatter_add got the shape"):
        pe.scatter_add(x, ids, x)
    with pytest.raises(cl.ShapeError, match="with an axis"):
        pe.scatter_add(1.0, ids, 1)


def test_bincount():
    def counts(x, w):
        return np.bincount(x, minlength=9), np.bincount(x, w, 9), np.bincount(x > 3, minlength=2)

    rng = np.random.default_rng(4)
    x, w = rng.integers(0, 9, 500, "int8"), random_array(rng, 500)
    jitted = check(counts, x, w, exact=True, dynamic={"x": [0], "w": [0]})
    assert jitted(np.int8([0, 9]), w[:2])[0].tolist() == [1, *[0] * 8, 1]
    with pytest.raises(ValueError, match="negative"):
        jitted(np.int8([0, -1]), w[:2])
    with pytest.raises(cl.ShapeError):
        jitted(x, w[:1])
    check(lambda x: np.bincount(x + 1, minlength=0), x[:0])
    check(lambda x: np.bincount(x), x)
    with pytest.raises(cl.DTypeError, match="integers"):
        cl.jit(lambda x: np.bincount(x, minlength=3))(w)
