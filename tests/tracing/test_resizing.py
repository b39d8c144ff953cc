"""Lengths and ints that keep changing become run-time values, with the same results."""

import copy
import warnings

import numpy as np
import pytest

import cinnlite as cl
from benchmarks import scalar_programs, time_programs, time_scalar
from cinnlite.runtime.kernel import Kernel
from cinnlite.tuning.timing import check_agreement
from tests.support import mostly_long
from tests.tracing.compare import outcome
from tests.tracing.test_control import function_of


@pytest.fixture
def builds(monkeypatch):
    made, init = [], Kernel.__init__
    monkeypatch.setattr(Kernel, "__init__", lambda *given: (init(*given), made.append(1))[0])
    return made


def check(body, calls):
    function = function_of(body)
    jitted = cl.jit(function)
    for given in calls:
        own = copy.deepcopy(given)
        with warnings.catch_warnings(action="ignore"):
            expected = outcome(function, *given)
        np.testing.assert_equal((outcome(jitted, *own), own), (expected, given), err_msg=str(given))


def ramp(n):
    return np.arange(n) * 7 % 5 - 1.0


OF_LENGTHS = [
    "return x * y + 1",
    "return x[1:] - y[:-1]",
    "s = 0.0\nfor v in x:\n    s += v\nreturn s / len(x)",
    "for i in range(1, len(x)):\n    x[i] += x[i - 1] * (y[i] > 0)",
    "if len(x) == 0:\n    return None\nreturn x.max(), len(x), x.shape",
    "assert x.shape == y.shape\nreturn np.outer(x, y).sum(0)",
    "return x[: int(len(x) ** 0.5) + 2].sum() + math.log2(len(x) + 1) // 1",
    "out = np.zeros((len(x) + 1, 2))\nout[1:, 0] = x\nreturn out, np.arange(len(x))",
    "i = 0\nwhile i < len(x) and x[i] < 9:\n    i += 1\nreturn i",
    "return x[len(x) // 2], x[-1]",
    "return np.full(len(y), 2.0) @ x",
]


@pytest.mark.parametrize("body", mostly_long(OF_LENGTHS))
def test_two_hundred_lengths_take_four_kernels(body, builds, rng):
    check(body, [(ramp(n), ramp(n)[::-1].copy()) for n in rng.permutation(200)])
    assert 3 <= len(builds) <= 4


OF_INTS = [
    "s = 0.0\nfor i in range(y):\n    s += x[i % 9]\nreturn s",
    "out = np.zeros(y + 1)\nfor i in range(y):\n    out[i + 1] = out[i] + x[i % 9]\nreturn out",
    "return np.full((y, 2), x[1]) + np.arange(y)[:, None]",
    "s, i = 0.0, 0\nwhile i < y:\n    s += x[i % 9]\n    i += 1\nreturn s",
    "return np.array([x[i : i + y].sum() for i in range(len(x) - y)])",
    "for _ in range(y):\n    x[1:] = (x[1:] + x[:-1]) % 7",
]


@pytest.mark.long
@pytest.mark.parametrize("body", OF_INTS)
def test_two_hundred_ints_take_few_kernels(body, builds, rng):
    check(body, [(ramp(300), int(n)) for n in rng.permutation(200)])
    assert 3 <= len(builds) <= 5


@pytest.mark.long
@pytest.mark.parametrize(
    "body",
    [
        "return x + y",  # which stretches
        "return np.squeeze(x[:, None] * y)",
        "return x[:len(y) - 4]",
        "return x[5] + y[len(x) - 3]",
        "return [v for v in np.linspace(0, 1, len(x))], f'{len(y)} items'",
        "if len(x) > len(y):\n    raise KeyError(len(x))\nreturn x",
        "return np.convolve(x, y) if len(x) and len(y) else 0",
        "x[:] = y",
        "return x.reshape(2, -1)",
    ],
)
def test_lengths_that_need_constants(body):
    pairs = [
        (6, 6),
        (7, 7),
        (8, 8),
        (9, 1),
        (1, 9),
        (9, 3),
        (3, 9),
        (1, 1),
        (0, 0),
        (2, 2),
        (12, 5),
    ]
    check(body, [(ramp(n), ramp(m)) for n, m in pairs])


@pytest.mark.long
@pytest.mark.parametrize(
    "body",
    [
        "f = 1\nfor i in range(1, y):\n    f *= i\nreturn f, x + 1",
        "f = 1\nwhile y > 1:\n    f *= y\n    y -= 1\nreturn f, x + 1",
        "f = 1\nfor i in range(1, y):\n    f *= i\n    x[0] += 1\nreturn f",
        "return y**20 + len(x[:y]), x + 1",
    ],
)
def test_an_int_that_would_pass_64_bits_is_a_constant_again(body):
    check(body, [(ramp(4), n) for n in (5, 6, 7, 8, 40, 9)])


@pytest.mark.long
@pytest.mark.parametrize(
    "body",
    [
        "return np.array([1.5] * len(x)) + x, len(x) * (1, 2), len(x) == (5,)",
        "return np.zeros(len(x) - 3), x",
        "return np.broadcast_to(x[0], (len(x) - 3, 2)) + 1",
        "o = np.zeros(2, np.int8)\no[0] = len(x)\nreturn o + (x[0] > 0)",
        "return np.array([len(x) - 3], np.uint8) + (x[0] > 0)",
        "return (x.astype('i4') * max(len(x), 0.5)).dtype, x + 1",
    ],
)
def test_a_length_is_still_one_of_pythons_ints(body):
    check(body, [(ramp(n),) for n in (3, 4, 5, 6, 1, 200)])


def test_two_shapes_keep_their_own_kernels(builds):
    jitted = cl.jit(lambda x, flag: x * 2 if flag else x + 1)
    for n, flag in [(5, True), (6, True), (5, False), (6, False)]:
        jitted(ramp(n), flag)
    assert not any(variant.is_resized for variant in jitted._variants)


def test_a_kernel_that_was_asked_for_takes_its_calls():
    jitted = cl.jit(lambda x: x + 1)
    for n in 3, 4, 5, 6:
        jitted(ramp(n))
    kernel = jitted.kernel(ramp(6))
    assert not kernel._plans._plans
    jitted(ramp(6))
    assert kernel._plans._plans


def test_a_draw_is_made_once_when_the_sizes_do_not_fit():
    def noisy(x, y, generator):
        return x + y + generator.random()

    jitted, (ours, theirs) = cl.jit(noisy), map(np.random.default_rng, (1, 1))
    for n, m in [(3, 3), (4, 4), (5, 5), (6, 6), (7, 1), (8, 1), (1, 8)]:
        x, y = ramp(n), ramp(m)
        np.testing.assert_equal(jitted(x, y, ours), noisy(x, y, theirs))


@pytest.mark.long
@pytest.mark.parametrize("name", time_scalar.ARGUMENTS)
def test_the_programs_of_numbas_users(name, builds):
    jitted = cl.jit(function := getattr(scalar_programs, name))
    for extra in range(7):
        given = time_scalar.arguments(name, lambda n, extra=extra: 9 + int(n**0.4) + 3 * extra)
        ours, theirs = (time_programs.outcome(f, given) for f in (jitted, function))
        check_agreement(ours, theirs, name, 1e-12)
    assert len(builds) <= 4
