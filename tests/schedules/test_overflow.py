"""Sizes, steps and factors near the limits give the right result or an error, and never hang."""

import numpy as np
import pytest

import cinnlite as cl

N, M = cl.var("n"), cl.var("m")
X, TEN = cl.placeholder(N), np.arange(10, dtype="float32")


def test_an_index_that_would_overflow_is_refused_at_the_call():
    strided = cl.build([X, M], cl.compute(40000, lambda i: cl.select(i * M < N, X[i * M], 0)))
    assert strided(TEN, 4)[:4].tolist() == [0, 4, 8, 0]
    with pytest.raises(cl.ShapeError, match="64 bits"):
        strided(TEN, 2**48)
    with pytest.raises(cl.ShapeError, match="64 bits"):
        cl.build([N, M], cl.compute(N * M % 1000, lambda i: i))(2**33 + 1, 2**33 + 9)


def test_index_values_that_overflow_wrap_as_numpys_do():
    def scrambled(i):
        return (i * 16777213 % (2**47 - 1)) * 16777213 % 1000

    got = cl.build([], cl.compute(100000, scrambled))()
    np.testing.assert_array_equal(got, scrambled(np.arange(100000)))


def test_huge_divisors_and_steps():
    assert cl.build([N], cl.compute(2, lambda i: (i + N) // 2**32 // 2**32))(5).tolist() == [0, 0]
    with pytest.raises(cl.ShapeError, match="64 bits"):
        cl.build([X], X[:: 2**32][:: 2**32])


def test_huge_factors_and_blocks():
    x = cl.placeholder((N, M), name="x")
    s = cl.Schedule([x], x + 1)
    outer, _, *inner = s["out"].tile("i", "j", 2**24, 2**24)
    s["out"].fuse(*inner)
    assert cl.build(s)([[1, 2]]).tolist() == [[2, 3]]
    with pytest.raises(cl.ScheduleError, match=r"2\*\*48 at most"):
        s["out"].split(outer, 2)
    x = cl.placeholder((2, 2, 2), name="x")
    s = cl.Schedule([x], x + 1)
    s["out"].cache_read(x, [0, 1, 2, *((d, 2**21) for d in range(3))])
    with pytest.raises(cl.ShapeError, match="64 bits"):
        cl.build(s)


def test_an_empty_tensor_takes_no_time():
    x = cl.placeholder((N, M))
    assert cl.build([x], x + 1)(np.empty((2**44, 0), "float32")).shape == (2**44, 0)


def test_a_hashed_index_grows_linearly():
    def hashed(i, rounds):
        for _ in range(rounds):
            i = i ^ (i >> 3)
        return i

    def kernel(rounds):
        twice = cl.compute(2 * N, lambda j: X[j // 2])
        return cl.build([X], cl.compute(N, lambda i: twice[hashed(i, rounds) % (2 * N)]))

    assert kernel(30)(TEN).tolist() == [hashed(i, 30) % 20 // 2 for i in range(10)]
    assert len(kernel(30).source) < 10 * len(kernel(3).source)
