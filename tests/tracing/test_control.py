"""Branches, exits and loops that data decides, against plain Python."""

import copy
import math
import textwrap
import warnings

import numpy as np
import pytest

import cinnlite as cl
from benchmarks import scalar_programs, time_programs, time_scalar
from cinnlite.tuning.timing import check_agreement
from tests.inspection import loops
from tests.support import define
from tests.tracing.branching import check_program
from tests.tracing.compare import assert_agrees, check_calls, outcome

NAN = math.nan


def function_of(body):
    source = f"def f(x, y=None):\n{textwrap.indent(textwrap.dedent(body), '    ')}"
    return define(source, "f", np=np, math=math)


def check(body, *inputs):
    """Each of `inputs` is an argument or a tuple of them. Numbers may differ in their class."""
    function = function_of(body)
    jitted = cl.jit(function)
    for given in inputs:
        given = [np.array(x) for x in (given if type(given) is tuple else [given])]
        own = copy.deepcopy(given)
        with warnings.catch_warnings(action="ignore"):
            expected = outcome(function, *given)
        np.testing.assert_equal((outcome(jitted, *own), own), (expected, given))
    return jitted


@pytest.mark.parametrize("name", time_scalar.ARGUMENTS)
def test_the_programs_of_numbas_users(name):
    function = getattr(scalar_programs, name)
    given = time_scalar.arguments(name, lambda n: 9 + int(n**0.4))
    ours, theirs = (time_programs.outcome(f, given) for f in (cl.jit(function), function))
    check_agreement(ours, theirs, name, 1e-12)


def test_random_programs():
    verdicts = [check_program(seed) for seed in range(15)]
    assert verdicts.count("agreed") >= 12, verdicts


CASES = {
    "one of NumPy's numbers becomes Python's, in trips that data counts": (
        "v = x[0] * 0.5\nfor i in range(x[1]):\n    v = float(i) % 3\nreturn v",
        [3, 0],
        [3, 6],
    ),
    "an error from data before one from shapes": (
        "if x[0] > 0:\n    raise KeyError(3)\nreturn x[9]",
        [1],
        [0],
    ),
    "a loop that fills an array, and may not run": (
        """
        t, u = x + 1, x + 2
        if x[0] > 0:
            for i in range(6):
                t[i] = x[1]
        for k in range(int(x[0]) + 5):
            if k == x[2]:
                break
            for i in range(6):
                u[i] = x[i] * k
        return t, u
        """,
        [0, 1, 0, 3, 4, 5],
        [1, 2, 3, 4, 5, 6],
    ),
    "an overflow in an arm that is not taken": (
        """
        n = int(x[0])
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        return n * 4 if x[1] else n
        """,
        [2**62, 0],
        [5, 1],
    ),
    "a store that the next trip loads": (
        """
        for i in range(1, int(y[0])):
            x[i] = (x[i - 1] * 3 + x[i]) % 11
        for i in range(1, 7):
            x[i - 1] += 1
            x[i + 1] = (x[i] * x[i - 1] + x[i + 1]) % 13
            x[3] = x[i] + 2
        for i in range(6, -1, -1):
            x[2] += 1
            x[i] = (x[i + 1] * 2 + x[i]) % 7
        """,
        (range(8), [8]),
        (range(8), [0]),
    ),
    "an unset variable raises where it is read": (
        """
        if x[0] > 0:
            z = 1
        other = z
        x[1] = 7
        """,
        [1, 0],
        [0, 0],
    ),
    "a while in a while, and one that always leaves": (
        """
        while x[0] > 0:
            x[0], n = x[0] - 1, 0
            while n < x[0]:
                n += 1
                x[1] += n
        while x[1] > 3:
            x[1] = -1
            break
        else:
            x[0] = 9
        """,
        [4, 0],
        [1, 0],
    ),
    "a type that changes in a loop": (
        """
        h = 0
        for v in x:
            h = h * 31 + v
        return h
        """,
        np.array([2**60 + 1, 3], "u8"),
        np.arange(2**60, 2**60 + 90, dtype="u8"),
    ),
    "the loop's variable after it": (
        """
        i = -1
        for i in range(2, x[0], 3):
            pass
        return i
        """,
        [10],
        [2],
    ),
    "the loop's variable and limit, changed in it": (
        """
        trips = 0
        for i in range(x[0]):
            i += 10
            x[0] = 0
            trips += 1
        return i, trips
        """,
        [3],
        [0],
    ),
    "a step from data": (
        """
        s = 0
        for i in range(y[0], y[1], y[2]):
            s = s * 10 + x[i]
        return s
        """,
        *[
            (np.arange(1, 7), p)
            for p in ([5, -1, -2], [1, 4, -1], [1, 4, 0], [0, 9, 2], [-6, 3, 4])
        ],
    ),
    "the else of a loop": (
        """
        k = 0
        for row in x:
            for v in row:
                if v < 0:
                    break
            else:
                k += 1
                continue
            k += 100
        return k
        """,
        [[1, 2], [3, -4], [5, 6]],
        np.arange(-7, 93).reshape(20, 5),
    ),
    "and and or stop early": (
        """
        i = 0
        while i < len(x) and x[i] > 0:
            i += 1
        return i, x[0] - 4 or x[1], x[2] and x[1], not x[0], 1 < x[0] <= x[1] != 3
        """,
        [4, 7, 1],
        [0, 7, 0],
        [2, 3, -1],
    ),
    "a swap": (
        """
        a, b = x[0], x[1]
        while b:
            a, b = b, a % b
        return a
        """,
        [84, 36],
        [5, 0],
    ),
    "a variable that one path sets": (
        """
        if x[0] > 0:
            z = x[0]
        for v in x:
            if v > 5:
                last = v
        if x[1] > 0:
            return last
        return z
        """,
        [-1, 0, 0, 0, 0],
        [2, 0, 0, 0, 0],
        [2, 1, 7, 8, 0],
        [2, 1, 0, 0, 0],
    ),
    "a negative index": (
        """
        o = np.zeros(4, int)
        for i in range(4):
            o[i] = x[i - y[0]]
            y[1] += 1
        return o
        """,
        ([10, 20, 30, 40], [3, 0]),
        ([10, 20, 30, 40], [5, 0]),
        ([10, 20, 30, 40], [-2, 0]),
    ),
    "min and max are Python's": (
        """
        m, n, k = 9.0, x[0], 9.0
        for v in x:
            m, n = min(m, v), min(n, v)
            if v < k:
                k = v
        return m, n, k, max(x), min(x), max(x[0], x[1], 3), math.copysign(1, min(0.0, -x[4]))
        """,
        [4, NAN, 2, 3, 0],
        [NAN, 1, 2, 3, 0],
    ),
    "int of an unsigned element": (
        "return sum(abs(int(x[i]) - int(y[i])) for i in range(2))",
        (np.array([3, 250], "u1"), np.array([200, 10], "u1")),
    ),
    "conversions": (
        "return int(x[0]), round(x[0]), math.floor(x[0]), math.ceil(x[0]), bool(x[0]), x[0].item()",
        *([v] for v in (2.5, -2.5, 3.5, -0.0, NAN, math.inf, 1e18)),
    ),
    "arithmetic of ints": (
        """
        a, b = int(x[0]), int(x[1])
        return a + b, a - b, a * b, divmod(a, b), a / b, -a, a**2, a << 2, a >> abs(b), a & b, ~a
        """,
        *([a, b] for a in (7, -7, 2**30) for b in (2, -2, 0)),
    ),
    "an int must fit": (
        "x[1] = int(y[0]); return x[0] + int(y[1])",
        *[(np.ones(2, "u1"), y) for y in ([3, 4], [256, 1], [1, -1])],
    ),
    "slices from data": (
        """
        a, b = y[0], y[1]
        x[a:b] += 1
        return x[a:b].sum(), x[b:a:-2].sum(), len(x[:a]), x[a:]
        """,
        *[(np.arange(7), [a, b]) for a in (-9, -2, 0, 3, 9) for b in (-9, -1, 4, 9)],
    ),
    "an early return, from a helper": (
        """
        def find(items, wanted):
            for i, item in enumerate(items):
                if item == wanted:
                    return i, True
            return -1, False

        at, is_there = find(x, 5)
        if not is_there:
            return 0.5
        x[at] = 0
        return at
        """,
        np.arange(9),
        np.arange(9) * 2,
    ),
    "raise and assert": (
        """
        for i in range(len(x)):
            assert x[i] != 3, "three"
            if x[i] < 0:
                raise KeyError("negative")
            x[i] = 0
        """,
        [1, 2, 4, 5, 6],
        [1, 2, 3, -5, 6],
        [1, -2, 3, 5, 6],
    ),
    "a solver": (
        """
        u, error, steps = np.zeros(len(x)), np.inf, 0
        while error > 1e-6:
            new = (np.roll(u, 1) + x) / 4
            error, u = abs(new - u).max(), new
            steps += 1
            if steps == 9:
                u *= 0.5
        u[0] = 1
        return u, steps
        """,
        np.arange(40.0),
        np.zeros(40),
    ),
    "arrays in branches": (
        """
        z = x * 2
        if z.sum() > 0:
            z = z - 1
        elif z[0] < -4:
            x[1:] = z[:-1]
        else:
            z[0] = 9
        z += 1
        return z
        """,
        [1, 2, 3],
        [-3, 0, 1],
        [-1, 0, 0],
    ),
    "a long while on constants": (
        """
        i = 0
        while i < 50_000:
            x[i % 3] += i
            i += 1
        return i
        """,
        [1, 2, 3],
    ),
    "a minus one beside a uint8": (
        "return x[0] if x[1] else -1",
        np.array([200, 1], "u1"),
        np.array([200, 0], "u1"),
    ),
    "an index past the end, after writes": (
        """
        for i in range(len(x)):
            x[i] += 1
            x[i + 1] += x[i]
        """,
        np.zeros(5000, int),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_does_as_python(name):
    check(*CASES[name])


def test_one_kernel_takes_every_path():
    jitted = check("return x[0] if x[0] > x[1] else x[1] * 2", [1, 2], [2, 1], [0, 0])
    assert len(jitted._variants) == 1


@pytest.mark.parametrize(
    "line", ["a + a", "a * 3", "a * a", "-a - a - 1", "a << 1", "a ** 2", "2 ** (a >> 56)"]
)
def test_an_int_never_wraps(line):
    with pytest.raises(OverflowError, match=":2: "):
        cl.jit(function_of(f"a = int(x[0]); return {line}"))(np.array([2**62]))


def test_the_users_own_error_comes_as_it_was_raised():
    class Diverged(Exception):
        pass

    def f(x):
        if x[0] > 0:
            raise Diverged("too large", 3)

    with pytest.raises(Diverged) as caught:
        cl.jit(f)(np.ones(1))
    assert type(caught.value) is Diverged and caught.value.args == ("too large", 3)


def test_short_branches_leave_no_loop():
    for name in ("edges", "inside_circle", "life_step", "pair_energy"):
        given = time_scalar.arguments(name, lambda n: 90)
        assert not loops(cl.jit(getattr(scalar_programs, name)).kernel(*given))


class Tally:
    def __init__(self):
        self.hits, self.best = 0, 0.0


def test_state_changes_only_on_the_path_taken():
    def f(tally, x):
        if x[1] > 0:
            tally.hits += 1
            return x[0]
        tally.best = x[2]
        return x[1]

    check_calls(f, Tally)


REFUSED = {
    "z = None\nif x[0] > 0:\n    z = 1.0\nreturn z": "z is something else",
    "z = x[:2] if x[0] > 0 else x\nreturn z.sum()": "another shape",
    "z = x if x[0] > 0 else x + 1\nz[0] = 1": r"\.copy\(\)",
    "return x if x[0] > 0 else x + 1": r"\.copy\(\)",
    "if x[0] > 0:\n    x[0] = __import__('random').random()": "before the branch",
    "if x[0] > 0:\n    raise ValueError(f'{x[0]}')": "message",
    "if x[0] > 0:\n    return f(x - 1)\nreturn 0": "recursion",
    "items = {}\nif x[0] > 0:\n    items[1] = 1\nreturn items": "items has other items",
}


@pytest.mark.parametrize("body", REFUSED)
def test_what_is_refused(body):
    x = np.ones(3)
    with pytest.raises(cl.TraceError, match=REFUSED[body]):
        cl.jit(function_of(body))(x)
    assert_agrees(x, np.ones(3))
