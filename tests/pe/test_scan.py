"""Scans, against Python's loops over NumPy's arrays, and against NumPy's running totals."""

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from tests.inspection import is_all_vectors, parallel_loops
from tests.support import RUNNABLE, assert_same, corners, fenced, like, random_array, run
from tests.tracing.compare import check, evaluator


def looped(step, state, xs, axis):
    return np.stack([state := step(state, x) for x in np.moveaxis(xs, axis, 0)], axis)


def average(state, x):
    return 0.9 * state + 0.1 * x


@pytest.mark.parametrize("target", RUNNABLE)
def test_each_axis_is_vectorized_and_threaded_at_every_size(target):
    x = cl.placeholder((cl.var("n"), cl.var("m")), name="x")
    scans = [cl.scan(average, 0.0, x, axis, name=name) for axis, name in enumerate("ab")]
    f = cl.build([x], scans, target=target)
    assert f.paths == {"a": "vector", "b": "vector"}
    assert parallel_loops(f) == 2
    rng = np.random.default_rng(0)
    for shape in [(1, 1), (1, 40), (16, 16), (35, 67), (300, 530)]:
        xs = random_array(rng, shape)
        for axis, got in enumerate(f(fenced(xs))):
            assert_same(got, looped(average, 0.0, xs, axis))
    assert [a.shape for a in f(xs[:0]) + f(xs[:, :0])] == [(0, 530)] * 2 + [(300, 0)] * 2


def test_rows_move_as_transposed_tiles():
    x = cl.placeholder((64, 128))
    assert is_all_vectors(cl.build([x], cl.scan(average, 0.0, x, 1)))


def test_tuples_a_start_and_a_run_time_scalar():
    def filtered(x, gate, start, rate):
        def step(state, item):
            (level, count), (value, is_open) = state, item
            return cl.select(is_open, level + rate * (value - level), level), count + is_open

        return cl.scan(step, (start, 0), (x, gate), axis=1)

    rng = np.random.default_rng(1)
    x, gate = random_array(rng, (3, 20, 9)), random_array(rng, (20, 1), "bool")
    start, rate = random_array(rng, 9), np.float32(0.3)
    levels, counts = run(filtered, x, gate, start, rate)
    level = start
    for t in range(20):
        level = np.where(gate[t], level + rate * (x[:, t] - level), level)
        assert_same(levels[:, t], np.broadcast_to(level, (3, 9)))
    assert_same(counts, np.broadcast_to(gate.cumsum(0), x.shape))


def test_the_state_has_the_dtype_that_a_loop_would_reach():
    x = cl.placeholder((4,), "uint8")
    assert cl.scan(lambda s, x: s + x, 0, x).dtype == "uint8"
    assert cl.scan(lambda s, x: s + x, np.int32(0), x).dtype == "int32"
    assert cl.scan(average, 0, x).dtype == "float64"
    assert cl.scan(average, 0, x.astype("float16")).dtype == "float16"
    assert [s.dtype for s in cl.scan(lambda s, x: (s[1], x / 2), (0, 0), x)] == ["float64"] * 2


def test_costly_items_are_computed_in_vectors():
    x = np.random.default_rng(2).random(3000, "float32")
    (given,) = like(x)
    f = cl.build([given], cl.scan(lambda s, x: s + x, 0, pe.sqrt(given) / 3, name="total"))
    assert list(f.paths.values()) == ["vector", "scalar"]
    assert_same(f(x), np.cumsum(np.sqrt(x) / 3))


def test_steps_that_would_change_a_result_are_refused():
    x = cl.placeholder((5, 8))
    s = cl.Schedule([x], cl.scan(average, 0.0, x, name="y"))
    outer, inner = s["y"].split("k", 2)
    for primitive, *loops in [
        ("vectorize", inner),
        ("parallel", outer),
        ("rfactor", outer),
        ("reorder", inner, outer),
    ]:
        with pytest.raises(cl.ScheduleError, match=r"scan takes its steps in order.*\['j'\]"):
            getattr(s["y"], primitive)(*loops)


X = cl.placeholder((5, 8), name="x")


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: cl.scan(0.0, average, X), cl.ArgumentError, "a function first"),
        (lambda: cl.scan(average, 0.0, X, 2), cl.ShapeError, "axis 2"),
        (lambda: cl.scan(average, X, X), cl.ShapeError, "the shape of one step"),
        (lambda: cl.scan(average, X[:, 0], X), cl.ShapeError, "8 to equal 5"),
        (lambda: cl.scan(average, (), X), cl.ArgumentError, "empty tuple"),
        (lambda: cl.scan(lambda s, x: (s, x), 0, X), cl.ArgumentError, "returns 2"),
        (lambda: cl.scan(lambda s, x: s + X, 0, X), cl.ShapeError, "one value"),
        (lambda: cl.scan(lambda s, x: X[s, 0] > 0, 0, X), cl.ArgumentError, "cannot be an index"),
    ],
)
def test_mistakes_name_their_cause(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


TOTALS = """
    np.cumsum(x)
    x.cumsum(0)
    x.T.cumsum(-1, dtype=np.result_type(x, np.float32))
    np.cumulative_sum(x, axis=1, include_initial=True)
    np.nancumsum(x, 0)
    np.cumsum(x[0, 0])
    np.cumsum(x[:0], 0)
    np.logical_xor.accumulate(x != 0)
"""
OF_REALS = """
    np.cumprod(x, 1)
    np.maximum.accumulate(x, 1)
    np.divide.accumulate(x[:, 1:], 1, np.float64)
"""


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32", "complex128"])
def test_running_totals_are_numpys(dtype):
    rng = np.random.default_rng(3)
    x = (random_array(rng, (9, 11), "float64") * 3).astype("int8" if "int" in dtype else dtype)
    x = x.astype(dtype)
    if dtype.startswith("float"):
        x[0], x[-1] = -0.0, rng.choice(corners(dtype), 11)
    check(evaluator(TOTALS + OF_REALS.lstrip("\n") * (x.dtype.kind != "c"), "x"), x, exact=True)


def test_running_totals_along_dynamic_axes():
    def integral(x):
        return np.subtract.accumulate(x.cumsum(0), 1)

    rng = np.random.default_rng(4)
    jitted = check(integral, random_array(rng, (20, 30)), exact=True, dynamic={"x": [0, 1]})
    for shape in [(0, 3), (3, 0), (9, 1), (41, 17)]:
        assert_same(jitted(x := random_array(rng, shape)), integral(x))
    with pytest.raises(cl.ShapeError, match="out of bounds"):
        cl.jit(lambda x: np.cumsum(x, 2))(x)
