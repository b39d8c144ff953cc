"""Loops that are traced once. Each is far too long to unroll under the limit that is set here."""

import math
import textwrap
from dataclasses import dataclass

import numpy as np
import pytest

import cinnlite as cl
from cinnlite.tracing import trace
from tests.inspection import loops
from tests.support import define, python
from tests.tracing.compare import assert_agrees, check, check_calls, outcome, snapshot
from tests.tracing.test_writes import check_writes

N = 300
IN_ORDER, AT_ONCE = {}, {}


@pytest.fixture(autouse=True)
def few_operations(monkeypatch):
    monkeypatch.setattr(trace, "MAX_OPERATIONS", N - 1)


def arrays():
    """Small ints, whose sums are exact in any order."""
    rng = np.random.default_rng(0)
    return [rng.integers(-3, 4, shape).astype(float) for shape in ((N, N), (N, 6), (N,))]


def run_both(function, **options):
    theirs, ours = arrays(), arrays()
    jitted = cl.jit(function, **options)
    assert_agrees((jitted(*ours), ours), (function(*theirs), theirs))
    return jitted


def in_order(function):
    return IN_ORDER.setdefault(function.__name__, function)


def at_once(function):
    return AT_ONCE.setdefault(function.__name__, function)


@in_order
def stencil(a, b, x):
    for _ in range(N):
        x[1:-1] = 0.5 * (x[2:] + x[:-2])


@in_order
def steps_of_any_sign(a, b, x):
    for i in range(N - 2, 0, -3):
        x[i] = x[i + 1] - x[i - 1] + x[(i + 3) % N]
    for i in reversed(range(1, N, 2)):
        b[i - 1] += b[i] + b[-i]


@in_order
def an_index_that_starts_negative(a, b, x):
    for i in range(N):
        x[i] = np.maximum(x[i - 1], x[i]) - 1


@in_order
def back_substitution(a, b, x):
    u = a / N + np.eye(N)
    for i in reversed(range(N)):
        x[i] = (x[i] - u[i, i + 1 :] @ x[i + 1 :]) / u[i, i]


@in_order
def elimination_by_rows(a, b, x):
    a += 4 * N * np.eye(N)
    for k in range(len(a) - 1):
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]


@in_order
def cholesky(a, b, x):
    a, low = a + a.T + 8 * N * np.eye(N), np.zeros((N, N))
    for i in range(N):
        for j in range(i):
            s = 0
            for k in range(j):
                s += low[i, k] * low[j, k]
            low[i, j] = (a[i, j] - s) / low[j, j]
        low[i, i] = math.sqrt(a[i, i] - (low[i, :i] ** 2).sum())
    return low


@in_order
def windows_that_the_ends_cut(a, b, x):
    out = np.empty(N)
    for i in range(N):
        out[i] = x[max(0, i - 4) : min(N, i + 5)].sum() + x[i - 2 : i + 1].sum() + len(x[i:])
    return out


@in_order
def swapped_arguments(a, b, x):
    u, v = b[:, 0], x
    for t in range(N + 1):
        v[1:-1] = np.maximum(u[2:], u[:-2]) - t % 2
        u, v = v, u
    u[0] = 9
    return u is x


@in_order
def three_buffers(a, b, x):
    old, now, new = np.zeros(N), x.copy(), np.zeros(N)
    for _ in range(N + 2):
        new[1:-1] = 0.5 * (now[2:] + now[:-2]) - old[1:-1] * 0.25
        old, now, new = now, new, old
    return old, now, new


@in_order
def a_chain_of_new_arrays(a, b, x):
    old = now = x
    for _ in range(N):
        old, now = now, 0.5 * np.roll(now, 1) - 0.25 * old
    now[0] = 1
    return old, now


@in_order
def a_new_array_that_is_written_next_time(a, b, x):
    first = x
    for _ in range(N):
        x[0] += 1
        x = np.roll(x, 1)
    return x, first


@in_order
def numbers_of_every_kind(a, b, x):
    t, count, at, sign, seen = 0.0, 0, 5, 1, False
    for row in b:
        t, at, sign = t + 0.125, at + 2, -sign
        count += row[0] > 0
        seen = seen | (row[1] > 2)
        x[1:] = x[:-1] + sign * t + at % 7 + count * seen
    return t, count, at, sign, seen


@in_order
def values_of_the_last_trip(a, b, x):
    for i, row in enumerate(b, 1):  # noqa: B007
        best = (row * x[:6]).argmax()
        x[:6] = np.roll(x[:6], 1)
    row[:] = 7
    return i, best, row


@in_order
def a_first_trip_that_differs(a, b, x):
    last, total = None, 0
    for row in b:
        if last is not None:
            total = total + row * last
        last = row * 2
    return total


@in_order
def constants_that_are_read_before_they_are_written(a, b, x):
    state, counts = np.ones(6), np.zeros(2)
    for row in b:
        row += state * 2 + counts[0]
        state[1:] = row[:-1] % 5
        counts += 1
    return counts


@dataclass
class State:
    u: np.ndarray
    t: float


@in_order
def containers(a, b, x):
    def step(state):
        return State(np.roll(state.u, 1) * 0.5 + state.t, state.t + 0.25)

    state, pair, named, many = State(x, 0.0), (b[0], 1.0), {"w": x}, [x[:4], b[1]]
    for _ in range(N):
        state, pair = step(state), (pair[0] + state.u[0], -pair[1])
        named["w"] = named["w"][::-1] + 1
        many = [np.roll(item, 1) for item in many]
    return state.u, state.t, pair, named, many


@in_order
def a_closure_that_counts(a, b, x):
    total = np.float64(0)

    def add(value):
        nonlocal total
        total = total * 0.5 + value

    for i in range(N):
        add(x[i])
        x[i] = total
    return total


@in_order
def a_trajectory(a, b, x):
    u, path, sizes = b[0], [b[0]], []
    for row in b:
        u = np.roll(u, 1) * 0.5 + row
        path.append(u)
        sizes.append(float(abs(u).max()))
    return np.stack(path, 1), sizes, len(path), path[-1] + sizes[3]


@in_order
def a_list_that_holds_a_result(a, b, x):
    u, path = b[0] * 1, []
    for row in b:
        u = np.roll(u, 1) + row
        path.append(u)
    return path, u


@in_order
def indices_from_data(a, b, x):
    ids, counts = (x + 3).astype(int), np.zeros(7)
    for i in range(N):
        counts[ids[i]] += b[ids[i], 0]
    return counts


@in_order
def a_counter_that_runs_through_two_loops(a, b, x):
    at, out = 0, np.zeros(N * 6)
    for i in range(N):
        for j in range(6):
            out[at] = out[at - 1] * 0.5 + b[i, j]
            at += 1
    return out, at


@at_once
def rows(a, b, x):
    out = np.empty_like(a)
    for i in range(len(a)):
        shifted = np.exp(a[i] - a[i].max())
        out[i] = shifted / shifted.sum()
    return out


@at_once
def rows_in_place(a, b, x):
    for i, (row, scale) in enumerate(zip(a, x, strict=True)):
        row *= scale + i
        row[0] = row.cumsum()[5]


@at_once
def columns_backwards(a, b, x):
    for j, column in enumerate(reversed(a.T)):
        column += x * math.cos(j)


@at_once
def pooling(a, b, x):
    out = np.zeros((N // 2, N // 3))
    for i in range(0, N, 2):
        for j in range(N // 3):
            out[i // 2, j] = a[i : i + 2, 3 * j : 3 * j + 3].max()
    return out


@at_once
def a_product_by_elements(a, b, x):
    out = np.zeros((N, 6))
    for i in range(N):
        for j in range(6):
            for k in range(N):
                out[i, j] += a[i, k] * b[k, j]
    return out


@at_once
def reductions(a, b, x):
    total, top, weighted = 0, -np.inf, np.zeros(6)
    for value, row in zip(x, b, strict=False):
        total -= value * value
        top = np.maximum(top, value)
        weighted += value * row
    return total, top, weighted, sum(x[i] * i for i in range(N))


@at_once
def recurrences_element_by_element(a, b, x):
    z, low, high = x * 0.1j, b, b * 0
    for k in range(N):
        z = z * 0.5j + x[k]
        low, high = high * 0.5, low + x[k]
    return z, low, high


@at_once
def comprehensions(a, b, x):
    table = np.array([[p @ q for q in b] for p in b])
    pairs = np.array([(row.min(), row.max()) for row in b])
    joined = np.concatenate([row[::2] * k for row in b for k in range(70)])
    return table, pairs, joined, np.mean([v * v for v in x]), np.vstack([r + 1 for r in b])


@at_once
def a_small_array_on_each_trip(a, b, x):
    for i in range(N):
        pair = np.zeros(2)
        pair[0] = x[i]
        pair[1] = pair[0] * b[i, 0]
        b[i, 1:3] = pair


@pytest.mark.parametrize("name", IN_ORDER)
def test_trips_that_depend_on_each_other(name):
    run_both(IN_ORDER[name])


@pytest.mark.parametrize("name", AT_ONCE)
def test_independent_trips_become_whole_stages(name):
    kernel = run_both(AT_ONCE[name]).kernel(*arrays())
    assert not loops(kernel)


def test_the_c_is_the_same_for_any_number_of_trips(tmp_path):
    def f(steps, u):
        for _ in range(steps):
            u[1:] += 0.5 * u[:-1]

    def exported(steps):
        cl.jit(f).kernel(steps, np.ones(99)).export(tmp_path)
        return (tmp_path / "f.c").read_text()

    few, many = exported(123), exported(1234567)
    assert few.replace("< 123;", "< 1234567;") == many != few


def test_a_dynamic_axis_gives_the_trips():
    @cl.jit(dynamic={"b": 0})
    def f(b):
        u, out = np.zeros(6), np.zeros_like(b)
        for i in range(1, len(b)):
            u = np.roll(u, 1) + b[i - 1]
            out[i] = u + b[:i].sum(0)
        return out, np.array([row.sum() for row in b])

    for n in (N, 1, 2, 7):
        assert_agrees(f(arrays()[1][:n]), f.__wrapped__(arrays()[1][:n]))
    assert len(f._variants) == 1


class Optimizer:
    def __init__(self):
        self.t, self.w, self.losses = 0, np.zeros(3), []

    def step(self, g):
        self.t += 1
        self.w = np.roll(self.w, 1) - g * (self.t % 4)
        self.losses.append(self.w.sum())


def test_state_is_carried_and_a_count_costs_no_build():
    def train(optimizer, x):
        for _ in range(N):
            optimizer.step(x)

    check_calls(train, Optimizer)
    jitted, optimizer = cl.jit(train), Optimizer()
    for _ in range(5):
        jitted(optimizer, np.ones(3))
    assert len(jitted._variants) <= 2 and optimizer.t == 5 * N


def test_a_bad_index_leaves_the_writes_of_the_trips_before_it():
    def f(out, ids):
        for i in range(N):
            out[i] = out[ids[i]] + 1

    ids = np.arange(N) // 2
    ids[200] = N
    for function in (f, cl.jit(f)):
        with pytest.raises(IndexError):
            function(out := np.zeros(N), ids)
        assert out[:200].all() and not out[200:].any()


@pytest.mark.parametrize(
    "body",
    [
        "x = x[::-1]; x[:-1].reshape(-1)[...] += 1",
        "x = x[::-1][::-1]",
        "x, y = y, x + 1",
        "x = y = x + 1",
        "x = x + 1; y += x",
        "y = x; x = x + 1; y[0] = i",
        "x = y[::-1]; y = x * 2 % 7",
        "items.append(x); x += 1",
        "items.append(x); x = x + 1",
        "items.append(y[i % 3]); y = y + 1",
    ],
)
def test_a_carried_array_shares_memory_as_in_numpy(body, monkeypatch):
    monkeypatch.undo()
    source = f"""
def f(x, y):
    items = []
    for i in range(71):
        {body}
    x[0] -= 5
    return x, y, items
"""
    function = define(source, "f")
    given = [(np.arange(12.0).reshape(3, 4), np.ones((3, 4))) for _ in range(2)]
    ours, theirs = cl.jit(function)(*given[0]), function(*given[1])
    assert snapshot((ours, given[0])) == snapshot((theirs, given[1]))


@pytest.mark.parametrize(
    "body",
    [
        "t = np.empty(6)\nreturn sum(np.multiply(b[i], 2, out=t) for i in range(100))",
        "for i in range(100):\n for j in range(i, 50): t = 5\n x[i] *= t; t = 2",
        "o, row = [], [0.0]\nfor i in range(99): row[0] = x[i]; o.append(row); x[i] = 0\nreturn o",
        "d = dict(p=1, q=2)\nfor i in range(100): k = [*d][0]; d[k] = d.pop(k); x[i] *= d[k]",
        "def f(*, c=[0]): c[0] += 1; return c[0]\nfor i in range(100): x[i] *= f()",
        "d = {'__n__': 0}\nfor i in range(100): d['__n__'] += 1; x[i] *= d['__n__']",
        "k = 0\nfor i in range(100): x[i] += locals()['k']; k = 3",
        "y = x.astype('int8')\nfor i in range(300): y[i] = i\nreturn y",
        "t, y = 0, np.zeros(99, int)\nfor i in range(99): y[i] = ~t; t = x[i] > 0\nreturn y",
        "t = True\nfor i in range(300): u = x[i] > 0; x[i] = t + t; t = u",
        "o = []\nfor r in b: t = r * 2; o.append(t); o.append(t)\nreturn o[0] is o[1]",
        "f = 1\nfor i in range(1, 100): f *= i; x[i] += 1 / f",
        "for i in range(70): x[i] /= 2**i",
        "p, q = 0, 1\nfor i in range(200): p, q = q, p + q; x[i] = q / p",
        "f = i = 1\nwhile i < 99: f *= i; x[i] += 1 / f; i += 1",
        "o = None\nfor i in range(100):\n x[i] += 1\n if i == 50: o = 'half'; break\nreturn o",
        "c = b[:2]\nfor i in range(37, 0, -3):\n"
        " c[i % 2 :] = np.concatenate([c[i % 2 :][1:], c[i % 2 :][:1]])",
        "for i in range(45):\n for j in range(6): a, b = np.zeros(6), a; x[0] += b[1].sum()\n"
        " a[:] = a + x[0]\nreturn a",
    ],
)
def test_what_one_trip_does_not_show(body, monkeypatch):
    monkeypatch.setattr(trace, "MAX_OPERATIONS", 20_000)
    function = define(f"def f(a, b, x):\n{textwrap.indent(body, ' ')}", "f", np=np)
    theirs, ours = arrays(), arrays()
    got = outcome(cl.jit(function), *ours)
    np.testing.assert_equal((got, ours), (outcome(function, *theirs), theirs))


def test_one_draw_never_serves_every_trip(monkeypatch):
    def f(rng, x):
        for i in range(N):
            for _ in range(4):
                x[i % 3] += rng.integers(9)

    monkeypatch.undo()
    check_calls(f, lambda: np.random.default_rng(0), calls=2)


@pytest.mark.parametrize(
    "body",
    [
        "x[i % 3] += [1, 2][i % 2]",
        "x += 1 if i % 3 else 2",
        "x += len(str(i))",
        "x += state.get(f'k{i}', 0)",
        "x += next(numbers)",
        "x += 1; n = n * 3 % 11 + 1; x[0] = n",
        "x[1:] += x[:-1] % 3\n        if i == 50: break",
        "table[i % 4] += 1; x[: int(table[0]) % 3] += 1",
    ],
)
def test_a_loop_that_needs_python_is_unrolled(body, monkeypatch):
    source = f"""
def f(state, x):
    numbers, n, table = iter(range(99)), 1, np.zeros(4)
    for i in range(70):
        {body}
"""
    monkeypatch.undo()
    check_calls(define(source, "f", np=np), lambda: {"k7": 2}, calls=1)


def test_a_loop_of_constants_gives_constants():
    def f(x):
        total = 0.0
        for i in range(5000):
            total += i * 0.5
        return x[: int(total) % 7] if total > 9 else x

    assert_agrees(cl.jit(f)(np.arange(9)), f(np.arange(9)))


@pytest.mark.parametrize(
    ("loop", "words"),
    [
        ("for _ in range(10**6): x = np.append(x, 1)", ":3: .* x changes its shape"),
        ("while True: x = x[::-1] + 1", ":3: .* nothing ends it"),
        ("x = np.split(x, 50_000)", ":3: "),
    ],
)
def test_too_much_to_unroll_is_refused_with_the_cause(loop, words, monkeypatch):
    monkeypatch.undo()
    x = np.ones(10**6)
    with pytest.raises(cl.TraceError, match=words):
        cl.jit(define(f"\ndef f(x):\n    {loop}\n    return x", "f", np=np))(x)
    assert x.all()


def test_a_long_trace_that_fits_is_made_in_earnest(monkeypatch):
    def f(x):
        k = 0
        while k < 30:
            x[k % 5] += x[k % 3] * k % 7
            k += 1

    monkeypatch.setattr(trace, "MANY_OPERATIONS", 20)
    check_writes(f, np.arange(5))


def test_many_of_one_operation(rng):
    p, x = rng.standard_normal(30_000), rng.uniform(-1, 1, (40, 3))
    check(lambda p, x: np.polyval(p, x), p, x, exact=True)
    check(lambda x: sum(x.astype("u1") + 200), abs(x), exact=True)
    check(lambda *rows: (np.stack(rows, 1), np.array(rows), np.hstack(rows)), *x, exact=True)
    check(lambda x: [f(x) for f in (np.stack, np.concatenate, np.column_stack)], x, exact=True)


def test_the_text_of_a_computed_value_cannot_be_read():
    for read in (lambda text: len(text), lambda text: text == "3.0", lambda text: text.split(".")):
        with pytest.raises(cl.TraceError, match="format it outside"):
            cl.jit(lambda x, read=read: read(str(x.sum())))(np.ones(3))


def test_a_command_line_has_its_source():
    code = """
        @cl.jit
        def f(x):
            for _ in range(10**6):
                x[1:] += x[:-1] * 0
            return x[1]
        print(f(np.ones(3)))
    """
    assert python(code) == "1.0"
