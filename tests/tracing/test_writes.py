"""Writes under `cl.jit`: what they leave in the caller's arrays, and in those made inside."""

import copy

import ml_dtypes
import numpy as np
import pytest
from numpy import zeros

import cinnlite as cl
from tests.support import assert_same, random_array
from tests.tracing import writing
from tests.tracing.compare import assert_agrees

TABLE = np.arange(100.0) ** 2


def check_writes(function, *arguments, exact=True, **options):
    """Jit `function`, and check its result and arguments against NumPy's: twice, for the replay."""
    jitted = cl.jit(function, **options)
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    for _ in range(2):
        assert_agrees((jitted(*ours), ours), (function(*theirs), theirs), exact)
    return jitted.kernel(*arguments)


def test_random_programs():
    assert sum(map(writing.check_program, range(24))) >= 16


def test_views_alias(rng):
    def f(a, m):
        v = a[1:]
        v += 1
        a[1:] = a[:-1]
        b, before, first = a, a.copy(), a[0]
        b *= 2
        a[0], a[-1] = a[-1], a[0]
        flat, turned, gapped = m.reshape(-1), m.T, m[:, :3].reshape(-1)
        flat[::6] = -1
        turned[1] -= m[1, ::-1]
        gapped += 100  # a copy
        np.einsum("ii->i", m)[:] *= 3
        m -= m.T
        return v, before, first, flat, gapped

    check_writes(f, random_array(rng, 40), random_array(rng, (5, 5)))


def test_out_and_its_kin(rng):
    def f(a, b, n):
        np.multiply(a, 2, out=b)
        np.negative(a, out=b, where=a > 0)
        np.divmod(n, 3, out=(n[::-1], None))
        np.copyto(a[0], 7, where=b[1] > 0)
        np.clip(a, -1, 1, out=a)
        np.max(a, axis=0, out=b[2])
        b[1].fill(a[2, 2])
        np.fill_diagonal(a, [1, 2, 3])
        n[:3] = a[0, :3] * 100

    check_writes(f, *random_array(rng, (2, 3, 9)), np.arange(9))


def test_masks(rng):
    def f(a, b, rows):
        a[a < 0] = 0
        big = b > 0.5
        a[big] = np.sqrt(b[big]) * a[b > 0.5]
        b[big] -= 1
        b[b < 0] **= 2
        a[rows] += b[0]
        b[:, a[0] > 0] = np.where(b[:, a[0] > 0] > 1, 1, 2)
        a[1, big[2]] = -1
        return (a > 0)[rows].sum(axis=0), big[b > 0].mean()

    check_writes(f, *random_array(rng, (2, 4, 21)), np.array([True, False, False, True]))


def test_scatters(rng):
    def f(a, m, ids, values):
        a[ids] = values  # the last wins
        np.add.at(a, ids, values)
        np.maximum.at(m[1:], (ids % 2, ids), values)
        m[:, ids[:3]] *= 2
        m[ids[0] % 3] += a
        a[TABLE[:9] > 10] = np.arange(5)
        m[2] = np.bincount(ids % 9, minlength=9)

    ids = rng.integers(-9, 9, 50)
    check_writes(f, random_array(rng, 9), random_array(rng, (3, 9)), ids, random_array(rng, 50))


@pytest.mark.parametrize("dtype", [bool, "i1", "f2", ml_dtypes.bfloat16, "c8"])
def test_each_kind_of_element(dtype, rng):
    def f(a, s):
        for k in range(4):
            a[k + 1 :: 4] = a[k:-1:4]
            a[k] = k
        before = s.sum(), s[()], np.real(s)[()], a[:2][np.array(1)]
        s[...] = a[9]
        a[1] = a[2]
        return before

    check_writes(f, random_array(rng, 41).astype(dtype), np.ones((), dtype))


def made(n):
    return zeros(n)


def test_arrays_made_inside(rng):
    weights = np.arange(3.0)

    def f(x, ids):
        y, m, c = made(len(x)), np.eye(4), np.full((2, 3), x[0])
        row, order = m[1], np.array([3, 1, 2, 0])
        order.sort()  # constants are NumPy's work
        y[1:] = x[:-1] * (2 if order[0] == 0 else 3)
        m[:, 1] = x[:4]
        row += np.asarray(x)[order]
        c[1] *= np.array([x[1], 2, x[2]])
        c[0, 1:] = np.array([[x[0], 0], [0, x[1]]]) @ x[2:4]
        grid = np.mgrid[:2, :3][1] * 1.5
        grid[ids[0] % 2] += c[0]
        return y, m, row, c, grid, TABLE[ids], weights[ids % 3], np.linspace(0, 1, 100)[ids]

    check_writes(f, random_array(rng, 6), rng.integers(0, 100, 7))


def test_an_argument_that_is_written_and_returned_is_the_callers_own():
    def f(a):
        a += 1
        return a, a[1:]

    a = np.zeros((3, 2), order="F")
    whole, part = cl.jit(f)(a)
    assert whole is a and np.shares_memory(part, a)
    assert_same([whole[1:], part, a[1:]], [np.ones((2, 2))] * 3)


@cl.jit
def shift(a, b):
    a[1:] = b[:-1]
    b += a


def test_any_layout_is_written_where_it_lies(rng):
    for view in (lambda m: m[1:-1, 2:], lambda m: m.T[::-2], lambda m: m.view(">f4")):
        ours = np.zeros((8, 8), "f4")
        theirs, b = ours.copy(), random_array(rng, view(ours).shape)
        for _ in range(2):
            shift(view(ours), b.copy())
            shift.__wrapped__(view(theirs), b.copy())
        assert ours.tobytes() == theirs.tobytes()


def test_one_array_as_two_arguments(rng):
    ours = random_array(rng, (5, 5))
    theirs = ours.copy()
    for second in (np.copy, lambda a: a, np.transpose, lambda a: a[:]) * 2:
        shift(ours, second(ours))
        shift.__wrapped__(theirs, second(theirs))
        assert_same(ours, theirs)


def test_what_cannot_be_written_is_refused_before_anything_is():
    def flatten(a, b):
        b[0] = 1
        a.reshape(-1)[0] = 1

    a = np.zeros((6, 6))
    shift(a[:5].copy(), a[:5].copy())
    frozen = np.broadcast_to(np.ones((5, 6)), (5, 6))
    repeated = np.lib.stride_tricks.as_strided(np.ones(6), (5, 6), (0, 8))
    for f, arguments, reason in [
        (shift, (a[:5], frozen), "'b', and it is read-only"),
        (shift, (a[:5], repeated), "share memory"),
        (shift, (a[:5], a[1:]), "overlaps 'b'"),
        (cl.jit(flatten), (a[1:, :3], a[0]), "contiguous"),
    ]:
        with pytest.raises(cl.ArgumentError, match=reason):
            f(*arguments)
    assert not a.any()


def test_a_bad_index_stops_at_its_statement():
    @cl.jit
    def f(a, b, ids):
        a += 1
        b[ids] = a[ids]
        late = TABLE[40 * ids]
        a += 10
        return late

    a, b = np.zeros(4), np.zeros(4)
    f(a, b, np.array([0, 1]))
    with pytest.raises(cl.BoundsError, match="out of range"):
        f(a, b, np.array([2, 4]))
    assert_same([a, b], [np.full(4, 12.0), np.array([1.0, 1, 0, 0])])
    with pytest.raises(cl.BoundsError, match="out of range"):
        f(a, b, np.array([2, 3]))
    assert_same([a, b], [np.full(4, 13.0), np.array([1.0, 1, 13, 13])])


def test_dynamic_axes(rng):
    def f(u, v):
        total = np.zeros(u.shape)
        for _ in range(3):
            v[0] = 5
            u[1:-1] = u[2:] - u[:-2] + v[1:-1, None]
            u[-1], u[3] = u[0], 1
            total[::-1] += u
        return total

    jitted, kernels = cl.jit(f, dynamic={"u": [0], "v": [0]}), set()
    for n in (4, 5, 70):
        ours = random_array(rng, (n, 20)), random_array(rng, n)
        theirs = copy.deepcopy(ours)
        assert_agrees((jitted(*ours), ours), (f(*theirs), theirs), exact=True)
        kernels.add(jitted.kernel(*ours))
    assert len(kernels) == 1
    for rows, length, error in [(3, 3, cl.BoundsError), (6, 7, cl.ShapeError)]:
        u, v = np.zeros((rows, 20), "f4"), np.zeros(length, "f4")
        with pytest.raises(error):
            jitted(u, v)
        assert not u.any() and not v.any()


def test_a_view_keeps_the_arguments_that_it_was_taken_with():
    def f(x):
        z, shape, start = np.zeros(6), [2, 3], np.array(2)
        grid, part, halves = z.reshape(shape), z[start : start + 2], np.split(z, [start])
        shape.reverse()
        start += 2
        z[:] = x
        return grid + 0, part + 0, halves[1] + 0

    check_writes(f, np.arange(6.0))


def test_an_array_is_not_reshaped_in_place():
    def f(x):
        z = np.zeros(6)
        z.shape = 2, 3
        return z + x

    with pytest.raises(cl.TraceError, match=r"in place by \.shape.*reshape"):
        cl.jit(f)(1.0)


@pytest.mark.parametrize("is_method", [False, True])
def test_a_conversion_that_may_copy_for_the_byte_order_is_not_written_to(is_method):
    def f(x):
        y = x.astype(np.float64, copy=False) if is_method else np.asarray(x, np.float64)
        y[0] = 7

    check_writes(f, np.ones(3))
    x = np.ones(3, np.dtype(float).newbyteorder())
    with pytest.raises(cl.TraceError, match="byte order"):
        cl.jit(f)(x)
    assert x[0] == 1
