"""What `cl.grad`, `cl.value_and_grad` and `cl.vjp` take, give and refuse."""

import pickle
from collections import namedtuple

import numpy as np
import pytest

import cinnlite as cl
from tests.gradients import test_loops
from tests.gradients.differences import check, differences, normal, weighed
from tests.support import long
from tests.tracing.compare import assert_agrees

X, Y = normal(6), normal(6, seed=1)
Pair = namedtuple("Pair", "a b")


def cube(x):
    return np.sum(x**3)


def test_a_gradient_has_its_arguments_structure():
    def loss(p, scale):
        return scale * (p["w"][0] @ p["w"][1] + p["pair"].a * p["pair"].b)

    given = {"w": [X, Y.astype("f4")], "pair": Pair(2.0, np.float32(3)), "idle": (np.ones((0, 2)),)}
    expected = {
        "w": [2 * Y.astype("f4").astype(float), 2 * X.astype("f4")],
        "pair": Pair(6.0, np.float32(4)),
        "idle": (np.zeros((0, 2)),),
    }
    assert_agrees(cl.grad(loss)(given, 2), expected)


def test_several_arguments_keywords_and_more_results():
    def loss(x, power, y):
        return x**power @ y, {"sum": x + y}

    assert_agrees(cl.grad(loss, (2, 0), True)(X, 2, y=Y), ((X**2, 2 * X * Y), {"sum": X + Y}))
    assert_agrees(cl.value_and_grad(loss, -1, True)(X, 1, Y), (loss(X, 1, Y), X))
    assert_agrees(cl.grad(lambda x, y: x @ (2 * y), (0, 1))(X, X), (2 * X, 2 * X))


def test_lists_and_dicts_are_state_and_their_arrays_stay_as_they_were():
    def loss(x, log, batch):
        batch["y"] *= 2
        batch["calls"] += 1
        log.append(x.sum())
        return x @ batch["y"]

    log, batch, slope = [], {"y": Y.copy(), "calls": 0}, cl.grad(loss)
    for _ in range(3):
        assert_agrees(slope(X, log, batch), 2 * Y)
    assert_agrees((log, batch), ([X.sum()] * 3, {"y": Y, "calls": 3}))


def test_vjp():
    pull = cl.vjp(lambda x: {"a": np.sin(x), "b": (x[:2], x.argmax()), "c": x * x})
    results, slope = pull({"c": None, "b": (np.ones(2), None), "a": Y}, X)
    assert_agrees((results["c"], slope), (X * X, Y * np.cos(X) + (np.arange(6) < 2)))
    for wrong in Y[:1], Y[:, None], (Y,):
        with pytest.raises(cl.Error, match="cotangent"):
            cl.vjp(np.sin)(wrong, X)


def test_any_layout_and_new_lengths():
    slope = cl.grad(cube)
    for x in (
        normal(4, 6).T,
        normal(4, 6)[::-1, ::2],
        np.broadcast_to(X, (2, 6)),
        normal(9, 2),
        normal(0, 3),
    ):
        np.testing.assert_allclose(slope(x), 3 * x**2, 1e-14, strict=True)


def test_inside_a_jitted_loop():
    slope = cl.grad(test_loops.chain)

    def descend(x):
        for _ in range(80):
            x -= 0.01 * slope(x)
        return x

    assert_agrees(cl.jit(descend)(X.copy()), descend(X.copy()), roundings=10_000)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: weighed(np.logaddexp(x[1:], x[:-1]) / x.max()) + x[[0, 0, 2]].prod(),
        long(lambda x: np.linalg.slogdet(np.outer(x, x) + np.eye(6))[1] + abs(np.fft.rfft(x))[1]),
        test_loops.chain,
        long(test_loops.jumps),
        long(test_loops.grown),
        long(lambda x: test_loops.wave(x, x / 4)),
    ],
)
def test_hessian_vector_products(function):
    slope = cl.grad(function)
    check(lambda x: slope(x) @ Y, X)


def test_an_inner_gradient_does_not_mix_with_an_outer():
    assert cl.grad(lambda x: x * cl.grad(lambda y: x * y * y)(x))(3.0) == 54


def test_all_pairs():
    def nearest(x):
        return np.sqrt(((x[:, None] - others) ** 2).sum(-1).min(1)).sum()

    x, others = normal(900, 3), normal(1000, 3)
    gaps = x - others[((x[:, None] - others) ** 2).sum(-1).argmin(1)]
    assert_agrees(cl.grad(nearest)(x), gaps / np.linalg.norm(gaps, axis=1, keepdims=True))


def test_pickles():
    assert_agrees(pickle.loads(pickle.dumps(cl.grad(cube)))(X), 3 * X**2)


def test_a_library_call_off_the_way_is_made():
    def loss(x, m):
        return weighed(x * np.linalg.svd(m)[1][0]) + x[np.lexsort([x])[0]]

    m = normal(3, 3)
    np.testing.assert_allclose(cl.grad(loss)(X, m), differences(loss, (X, m), 0), 1e-7)


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (lambda x: x, X, "real scalar"),
        (lambda x: None, X, "real scalar"),
        (lambda x: x.argmax(), X, "real scalar"),
        (lambda x: (x * 1j).sum(), X, "real scalar"),
        (lambda x: (x.sum(), x), X, "has_aux"),
        (cube, np.arange(3), "an array of int64"),
        (cube, 2, "got a"),
        (lambda p: p[0].sum(), (X, "text"), "got a"),
        (lambda x: np.linalg.svd(x.reshape(2, 3))[1].sum(), X, "svd has no rule"),
        (lambda x: (x.view("i8") + 1).view("f8").sum(), X, "no rule"),
    ],
)
def test_refusals_name_the_users_line(function, argument, message):
    with pytest.raises(cl.Error, match=rf"test_functions\.py:\d+: .*{message}"):
        cl.grad(function)(argument)


def test_an_error_of_the_function_is_its_own():
    with pytest.raises(IndexError):
        cl.grad(lambda x, k: x[k].sum())(X, np.array([7]))
    with pytest.raises(ValueError, match="6 to equal 5"):
        cl.grad(lambda x: (x + x[1:]).sum())(X)
