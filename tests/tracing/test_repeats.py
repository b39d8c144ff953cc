"""What a function computes twice is computed once, and what only looks alike is kept apart."""

import numpy as np
import pytest

import cinnlite as cl
from tests.tracing.compare import check

X = np.random.default_rng(0).integers(-9, 9, (32, 32)).astype("float64")
IDS = np.arange(32)[::-1].copy()


@pytest.mark.parametrize(
    ("function", "folds"),
    [
        (lambda x: (x - x.mean(0)) / x.std(0), 2),
        (lambda x: np.exp(x - x.max(1, keepdims=True)).sum(1) + x.max(1), 2),
        (lambda x: (x.sum(0), x.sum(0)), 1),
        (lambda x: x.sum(0)[:, None] - x.sum(0, keepdims=True), 1),
        (lambda x: x.sum(0) + x.sum(1), 2),
        (lambda x: x.max(0) + x.min(0), 2),
        (lambda x: x[:5].sum(0) + x[:6].sum(0), 2),
        (lambda x: x @ x.T + x.T @ x + x @ x.T, 2),
    ],
)
@pytest.mark.parametrize("dynamic", [None, {"x": [1]}])
def test_each_reduction_is_done_once(function, folds, dynamic):
    check(function, X, dynamic=dynamic)
    saved = cl.jit(function).kernel(X).schedule.to_json()
    assert saved.count(" over ") == folds


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.sum(0), x.sum(0, keepdims=True), x.sum(0)[:, None]),
        lambda x: (x * 0.0, x * -0.0, (x + 1).T, x.T + 1),
        lambda x: (np.zeros_like(x[:2]), np.zeros_like(x[:, :2]), np.zeros_like(x[0, :2])),
        lambda x: (x.cumsum(0), x.cumsum(1), x.cumsum(0)),
        lambda x: (x[x.argmax(0)], x[x.argmax(0)] + 1, x[:, x.argmax(0)], x[IDS]),
    ],
)
def test_results_keep_their_own_shapes_and_values(function):
    check(function, X, exact=True)
