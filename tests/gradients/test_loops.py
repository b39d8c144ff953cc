"""Gradients through writes, loops and branches, from a tape and from checkpoints."""

import numpy as np
import pytest

import cinnlite as cl
from cinnlite.gradients import reversal
from tests.gradients.differences import check, normal, weighed
from tests.gradients.programs import check_program
from tests.support import mostly_long


def writes(x, k):
    y, z = np.exp(x), np.zeros(6)
    y[0] = 1
    y[1:] *= y[:-1]
    x[2] = x[2] * y[3]
    z[k] = x[:4]
    np.add.at(z, k, y[:4])
    np.maximum.at(z, k, x[2:])
    return weighed(z * x * y)


def chain(x):
    for i in range(1, len(x)):
        x[i] *= np.sin(x[i - 1]) + 1
    return weighed(x)


def recurrence(w, inputs):
    h = np.zeros(4)
    for t in range(70):
        h = np.tanh(w @ h + inputs[:, t % 6])
    return weighed(h)


def iterated(x, rate):
    for _ in range(100):
        x = np.sin(x * rate) + 0.1
    return weighed(x)


def wave(u, c):
    before, heard = u.copy(), 0.0
    for _ in range(80):
        new = 2 * u - before
        new[1:-1] += c[1:-1] ** 2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        before, u = u, new
        heard += u[2] ** 2
    return heard


def jumps(x):
    s = 1.0
    for i in range(len(x)):
        if x[i] > 0:
            x[i:] *= np.cos(s)
            s += x.sum()
        elif x[i] < -1:
            continue
        else:
            s *= x[i]
        if s > 50:
            break
        s = s + np.sin(s)
    return s


def roots(x):
    out = np.zeros(6)
    for i in range(6):
        r = 1 + x[i] ** 2
        while abs(r * r - 2 - x[i]) > 1e-14:
            r = (r + (2 + x[i]) / r) / 2
        out[i] = r
    return weighed(out)


def grown(x):
    while x.sum() < 40:
        x = x * 1.1 + abs(x[::-1]) * 0.1 + 0.1
    return weighed(x / 10)


def cholesky(a):
    lower = np.zeros((4, 4))
    for i in range(4):
        for j in range(i + 1):
            s = a[i, j] - lower[i, :j] @ lower[j, :j]
            lower[i, j] = np.sqrt(s) if i == j else s / lower[j, j]
    return weighed(lower)


def early(x):
    if x[0] > 0:
        y = np.exp(x)
        y[1] = 0
    else:
        y = x * x
    return weighed(y) if y.sum() > 1 else y.sum()


def noisy(x, rng):
    for _ in range(100):
        x = x + np.sin(x) * 0.1 * rng.standard_normal(6) + rng.random() * 0.01
    return weighed(x)


def warping(x, y):
    d = np.zeros((7, 7))
    for i in range(6):
        for j in range(6):
            d[i + 1, j + 1] = (x[i] - y[j]) ** 2 + min(
                d[i, j], d[i + 1, j] + 0.1, d[i, j + 1] + 0.2
            )
    return d[-1, -1]


def ragged(x, starts):
    s = 0.0
    for i in range(len(starts) - 1):
        t = 1.0
        for j in range(starts[i], starts[i + 1]):
            t = t * x[j] + 1
        s += np.sin(t) + (x[starts[i] : starts[i + 1]] ** 2).sum() * s
    return s


def filtered(a, seen):
    p, total = np.eye(4), 0.0
    for t in range(len(seen)):
        p = np.linalg.inv(np.linalg.inv(a @ p @ a.T + np.eye(4)) + np.eye(4))
        total += seen[t] * np.linalg.slogdet(p)[1]
    return total


X, SQUARE = normal(6), normal(4, 4) / 2
CASES = [
    (writes, X, np.array([1, 1, -2, 0])),
    (chain, normal(40)),
    (recurrence, SQUARE, normal(4, 6)),
    (iterated, X, 0.9),
    (wave, X, normal(6, seed=1) / 4),
    (jumps, X),
    (roots, np.tanh(X)),
    (grown, X),
    (cholesky, SQUARE @ SQUARE.T + np.eye(4)),
    (early, X),
    (early, -X),
    (noisy, X, np.random.default_rng(1)),
    (warping, X, normal(6, seed=1)),
    (ragged, X, np.array([0, 2, 2, 3, 6, 6])),
    (filtered, SQUARE, normal(70)),
]


@pytest.mark.parametrize("budget", [reversal.BUDGET, 200])
@pytest.mark.parametrize("number", mostly_long(range(len(CASES))))
def test_programs(number, budget, monkeypatch):
    monkeypatch.setattr(reversal, "BUDGET", budget)
    check(*CASES[number])


@pytest.mark.parametrize("seed", mostly_long([1709, 1725, 1785, *range(15)]))
def test_random_programs(seed):
    assert check_program(seed) == "agreed"


def test_one_kernel_serves_every_length():
    jitted = cl.grad(chain, dynamic={"x": 0})
    for n in 9, 1, 0, 30:
        x = normal(n)
        expected = cl.grad(lambda x: chain(x))(x)
        np.testing.assert_allclose(jitted(x), expected, 1e-12)


def test_a_replay_repeats_no_draw_and_no_effect(monkeypatch):
    monkeypatch.setattr(reversal, "BUDGET", 200)
    counts = np.zeros(1)

    def loss(x, rng):
        for _ in range(100):
            counts[0] += 1
            x = np.sin(x + counts[0] * rng.random())
        return x.sum()

    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    got = cl.grad(loss)(X, ours)
    x, expected = X, 1
    for count in range(1, 101):
        angle = x + count * theirs.random()
        x, expected = np.sin(angle), expected * np.cos(angle)
    np.testing.assert_allclose(got, expected, 1e-7)
    assert counts[0] == 100 and ours.random() == theirs.random()


def scratch(function, *arguments):
    """In bytes, as the report has it."""
    text = str(cl.grad(function).kernel(*arguments).explain())
    return int(text.partition("Scratch memory: ")[2].split()[0].replace(",", ""))


def test_memory_grows_as_the_root_of_the_trips():
    def smoothed(u, steps):
        for _ in range(steps):
            u[1:-1] += 0.1 * np.sin(u[2:] - u[:-2])
        return u.sum()

    short, long = (scratch(smoothed, np.ones(10_000), n) for n in (10_000, 160_000))
    assert 0 < short < 2**26 and long < 4.5 * short


def test_all_pairs_are_never_stored():
    def energy(x):
        return np.exp(-((x[:, None] - x) ** 2).sum(-1)).sum()

    assert scratch(energy, np.ones((2000, 3))) < 2000**2
