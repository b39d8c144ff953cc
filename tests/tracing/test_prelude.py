"""Python's own functions on data: those of `math` and `cmath`, searches and generators."""

import cmath
import math
import sys
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cinnlite as cl
from tests.support import define
from tests.tracing.compare import outcome
from tests.tracing.test_control import check

quick = settings(max_examples=150, deadline=None, derandomize=True)
INTS = st.integers(-40, 70) | st.integers(-(2**63) + 1, 2**63 - 1)


def jitted(expression):
    source = (
        f"def f(x):\n    a, b, c = x[0].item(), x[1].item(), x[2].item()\n    return {expression}"
    )
    return cl.jit(define(source, "f", math=math, cmath=cmath))


@pytest.mark.long
@pytest.mark.parametrize(
    "expression",
    [
        "math.gcd(a, b, c)",
        "math.lcm(a, b)",
        "math.isqrt(a)",
        "math.factorial(a % 30 - 2)",
        "math.comb(a % 70 - 1, b % 70)",
        "pow(a, b, c)",
    ],
)
def test_functions_of_ints(expression):
    function = jitted(expression)

    @quick
    @given(st.tuples(INTS, INTS, INTS))
    def agrees(numbers):
        expected = outcome(function.__wrapped__, x := np.array(numbers))
        is_large = type(expected) is int and abs(expected) >= 2**63
        assert outcome(function, x) == ("OverflowError" if is_large else expected)

    agrees()


@pytest.mark.parametrize("expression", ["round(a, 2), round(b, 0), round(c, 11)", "math.modf(a)"])
def test_exact_functions_of_floats(expression):
    function = jitted(expression)
    floats = st.floats() | st.integers(-99999, 99999).map(lambda n: n / 1000)

    @quick
    @given(st.tuples(floats, floats, floats))
    def agrees(numbers):
        np.testing.assert_equal(function(x := np.array(numbers)), function.__wrapped__(x))

    agrees()


@pytest.mark.long
@pytest.mark.parametrize(
    "expression",
    [
        "math.hypot(a, b, c), math.isclose(a, a + b * 1e-9), math.isclose(a, b, abs_tol=3)",
        "math.gamma(abs(a) + 0.1), math.lgamma(abs(b) + 3), math.erfc(c)",
        "cmath.sqrt(complex(a, b)), cmath.sqrt(c), cmath.log(complex(a + 30.5, b) / 30)",
        "*cmath.polar(complex(a, b)), cmath.rect(a, c), cmath.sin(a + b * 1j), cmath.cos(a + 1j)",
    ],
)
def test_other_functions_of_floats(expression):
    function = jitted(expression)

    @quick
    @given(st.tuples(*[st.floats(-20, 20)] * 3))
    def agrees(numbers):
        ours, theirs = function(x := np.array(numbers)), function.__wrapped__(x)
        assert list(map(type, ours)) == list(map(type, theirs))
        np.testing.assert_allclose(ours, theirs, 1e-14, 1e-320)

    agrees()


@pytest.mark.parametrize(
    "body",
    [
        "return x[0] in (1, 3), x[1] not in [x[3], 7], 5 in x, x[2] in range(2, 5), x[0] in {0, 9}",
        "return (x[0], x[1]) in [(3, 1), (0, 1)], 'a' in 'abc', 2 in {2: x}",
        "return any(v > 8 for v in x), all(x[i] >= x[i + 1] for i in range(len(x) - 1))",
        "return any(x[i] == 9 for i in range(99))",  # which ends before its bad index, or meets it
        "return all(a != b for i, a in enumerate(x) if a > 1 for b in x[:i])",
        "return any(x > 5), all([x[0], x[1]]), any(x[: x[1]])",
        "return max(abs(v - 4) for v in x), min(x[i] * i for i in range(1, 8) if x[i] != 1)",
        "return sum(1 for v in x if v > 2), sum(v > 2 for v in x)",
        "i = 0\nwhile (v := x[i]) % 2:\n    i += 1\nreturn v, i",
        "if (v := x[0] + 1) > 2 and x[v] > 3:\n    return v\nreturn -v",
    ],
)
def test_searches(body):
    check(body, [3, 1, 4, 1, 5, 9, 2, 6], [0] * 8, [7, 6, 5, 4, 3, 2, 1, 0])


def test_numbas_prange_is_a_range(monkeypatch):
    numba = types.ModuleType("numba")
    monkeypatch.setitem(sys.modules, "numba", numba)
    own = {"__module__": "numba.misc.special", "__new__": lambda _, *given: range(*given)}
    numba.prange = type("prange", (), own)
    source = (
        "def f(x):\n    s = 0\n    for i in numba.prange(x[0], 9):\n        s += i\n    return s"
    )
    assert cl.jit(define(source, "f", numba=numba))(np.array([6])) == 21
