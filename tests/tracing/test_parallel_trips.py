"""Loops with jumps and inner `while`s get threads and lanes, if that changes nothing."""

import numpy as np
import pytest

from tests.tracing.branching import eagerly
from tests.tracing.test_control import check

N = 4000
HALVING = "v = x[i]\n    while v > 1: v = v / 2\n    "


@pytest.fixture(
    autouse=True,
    params=[pytest.param(False, marks=pytest.mark.long), True],
    ids=["threads", "lanes"],
)
def eager(request):
    with eagerly(request.param):
        yield


def has_threads(jitted, *arguments):
    return "\n  # trips run in threads" in jitted.kernel(*arguments).explain()


@pytest.mark.parametrize(
    ("rest", "is_parallel"),
    [
        ("x[i] += v", True),
        ("out[N - i] = v", True),
        ("out[2 * i] = v; out[2 * i + 1] = -v", True),
        ("for j in range(4):\n        if v > j / 4: out[4 * i + j] = v; break", True),
        ("out[i] = x[y[i]] + v", True),
        ("for j in range(4):\n        if v > j / 4: out[N * j + i] = v; continue", True),
        ("last += v", True),
        ("last = max(last, v)", True),
        ("if v < last: last = v", True),
        ("last += v; out[i] = last", False),
        ("last = max(v, last)", False),
        ("x[i + 1] = v * 9", False),
        ("x[i] = x[N // 2] + v", False),
        ("out[2 * i] = v; out[2 * i + 2] = -v", False),
        ("for j in range(5):\n        if v > j / 9: out[4 * i + j] = v; continue", False),
        ("out[y[i]] = v", False),
        ("out[i // 2] = v", False),
        ("out[i] = v\n    if v == 0.75: break", False),
        ("out[i] = last; last = v", False),
        ("x[i] = 9 // int(y[i])", False),
    ],
)
def test_only_independent_trips_get_threads(rest, is_parallel, rng):
    x, y = rng.integers(0, 99, N + 1).astype(float), rng.integers(0, N, N)
    y[N // 2] = 0
    body = f"out, last = np.zeros(5 * N), 0.0\nfor i in range(N):\n    {HALVING}{rest}"
    body += "\nreturn out, last"
    jitted = check(body.replace("N", str(N)), (x, y))
    assert has_threads(jitted, x, y) == is_parallel


def test_the_error_is_that_of_the_first_trip_to_fail():
    def given(zero, outside):
        y = np.ones(N, int)
        y[zero], y[outside] = 0, N
        return np.arange(float(N)), y

    body = f"out = x * 0\nfor i in range({N}):\n    out[i] = x[y[i]] + 9 // int(y[i])\nreturn out"
    jitted = check(body, given(7, N - 5), given(N - 5, 7), given([], []))
    assert has_threads(jitted, *given([], []))


def test_a_trip_after_a_failure_may_not_end():
    body = f"""
        out = x * 0
        for i in range({N}):
            assert (v := x[i]) >= 0
            while v != 1:
                v = v // 2 if v % 2 == 0 else 3 * v + 1
                out[i] += 1
        return out
        """
    check(body, range(-1, N - 1))


@pytest.mark.parametrize(
    "statement",
    [
        "x[j] = min(x[j], x[k] + 1)",
        "x[j] = (x[j] + x[j - k]) % 9",
        "x[199 - j] = max(x[199 - j], x[199 - j - k] + 1)",
        "x[j] = x[j] * 2 % 7; x[j - k] += 1",
        "if x[j - k] > 3: x[j] = x[k] + j",
    ],
)
def test_trips_that_may_meet_are_tested_first(statement, rng):
    body = f"k = int(y)\nfor j in range(30, 150):\n    {statement}"
    steps = -49, -16, -15, -1, 0, 1, 7, 8, 15, 16, 30, 31, 45, 46, 149, 150, 300
    check(body, *((rng.integers(0, 9, 200), k) for k in steps))


def test_a_loop_that_may_depend_on_itself_gets_lanes():
    body = "for j in range(len(x)):\n    x[j] = min(x[j], x[y] + 1)"
    given = np.arange(99.0)[::-1], np.int64(50)
    assert "# trips run in lanes, but" in check(body, given).kernel(*given).explain()


def test_trips_with_array_operations_that_may_fail(rng):
    body = """
        out = np.zeros(len(y), int)
        for i in range(len(y)):
            window = np.exp(x[: y[i]] * 0) + x[: y[i]]
            out[i] = int((window / window.max()).sum() > 9) + int(window.sum()) // int(y[i] - 7)
        return out
        """
    x, y = rng.integers(0, 2, 3000).astype(float), rng.integers(8, 3000, 200)
    faulty = [
        np.where(np.arange(200) == 150, a, np.where(np.arange(200) == 60, b, y))
        for a, b in ((0, 7), (7, 0))
    ]
    jitted = check(body, (x, y), *((x, own) for own in faulty), (x + np.nan, y))
    assert has_threads(jitted, x, y)
