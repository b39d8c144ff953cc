import math

import numpy as np
import pytest
import sympy

import cinnlite as cl
from cinnlite import pe
from tests.support import assert_same, fenced, random_array, run


def test_reducers_anywhere_in_a_body(rng):
    n, m = cl.var("n"), cl.var("m")
    x, k = cl.placeholder((n, m), "float64"), cl.reduce_axis(m)

    def body(i, j):
        top = cl.max(x[i, k], axis=k)
        return x[i, j] - top - cl.sum(pe.exp(x[i, k] - top), axis=k) / m + cl.prod(x[0, k], axis=k)

    values = random_array(rng, (9, 21), "float64")
    shifted = values - values.max(1, keepdims=True)
    expected = shifted - np.exp(shifted).mean(1, keepdims=True) + values[0].prod()
    np.testing.assert_allclose(
        cl.build([x], cl.compute((n, m), body))(values), expected, rtol=1e-13
    )


def test_a_reduction_under_a_select_reads_only_where_it_is_taken(rng):
    n = cl.var("n")
    x, k = cl.placeholder((n, 20), "int32"), cl.reduce_axis(20)
    above = cl.compute(n, lambda i: cl.select(i > 0, cl.sum(x[i - 1, k], axis=k), -1))
    values = fenced(random_array(rng, (7, 20), "int32"), at_end=False)
    assert cl.build([x], above)(values).tolist() == [-1, *values.sum(1)[:-1]]


def test_a_reducer_of_ones_own_over_a_tuple(rng, target):
    def combine(a, b):
        top = pe.maximum(a[0], b[0])
        return top, a[1] * pe.exp(a[0] - top) + b[1] * pe.exp(b[0] - top)

    x, k = cl.placeholder((5, 300), "float64"), cl.reduce_axis(300)

    def body(i):
        top, total = cl.reduce(combine, (-1e300, 0), (x[i, k], 1.0), k, commutative=True)
        return top + total

    values = random_array(rng, (5, 300), "float64")
    kernel = cl.build([x], cl.compute(5, body, name="r"), target=target)
    np.testing.assert_allclose(
        kernel(values), values.max(1) + np.exp(values - values.max(1)[:, None]).sum(1), rtol=1e-13
    )
    assert kernel.paths == {"r": "vector"}


def test_a_reducer_of_ones_own_folds_in_order(rng):
    x, k = cl.placeholder((40, 50)), cl.reduce_axis(50)
    average = cl.compute(
        40, lambda i: cl.reduce(lambda state, e: 0.9 * state + 0.1 * e, 1, x[i, k], k)
    )
    values, expected = random_array(rng, (40, 50)), np.ones(40, "float32")
    for column in values.T:
        expected = 0.9 * expected + 0.1 * column
    assert_same(cl.build([x], average)(values), expected)


def test_indices_and_extents_are_weak_values():
    n = cl.var("n")
    x = cl.placeholder(n)
    bodies = [
        lambda i: x[i] / n + i,
        lambda i: i * i - n,
        lambda i: i / n,
        lambda i: i * 6364136223846793005 >> 7,
    ]
    values, i = np.arange(37, dtype="float32"), np.arange(37)
    expected = [values / 37 + i.astype("float32"), i * i - 37, i / 37, i * 6364136223846793005 >> 7]
    for got, wanted in zip(
        cl.build([x], [cl.compute(n, body) for body in bodies])(values), expected, strict=True
    ):
        assert_same(got, wanted)


def test_a_size_that_does_not_fit_a_dtype_is_an_error():
    n = cl.var("n")
    x = cl.placeholder(n, "uint8")
    kernel = cl.build([x], pe.minimum(x, n - 3))
    assert kernel(np.full(258, 200, "uint8"))[0] == 200
    for length in (2, 259):
        with pytest.raises(cl.DTypeError, match="uses n - 3 as uint8"):
            kernel(np.zeros(length, "uint8"))


def test_select_keeps_numbers_weak_and_where_does_not():
    x = cl.placeholder((), "uint8")[()]
    assert [(f(x > 1, 2, 0) * x).dtype for f in (cl.select, pe.where)] == ["uint8", "int64"]
    with pytest.raises(cl.DTypeError, match="300 does not fit"):
        x + cl.select(x > 1, 300, 0)


@pytest.mark.long
def test_guards_of_every_kind():
    n = cl.var("n")
    x, k, r = cl.placeholder(n, "int64"), cl.reduce_axis(n), cl.reduce_axis(3)
    outputs = [
        cl.select(n > 0, cl.max(x[k], axis=k), -1),
        cl.compute(n + np.int64(1), lambda i: cl.select(i >= np.int32(1), x[i - 1], 0)),
        cl.compute(n, lambda i: cl.select(i * i < n, x[i * i], 0)),
        cl.compute(n, lambda i: cl.sum(cl.select(k < i, cl.sum(x[i - 1] * r, axis=r), 0), axis=k)),
        cl.compute(n, lambda i: x[pe.exp(i * 0.1).astype("int64") % n]),
    ]
    kernel = cl.build([x], outputs)
    for a in ([], [5, 7, 2, 3, 9]):
        points = range(len(a))
        assert [r.tolist() for r in kernel(fenced(np.array(a, "int64")))] == [
            max(a, default=-1),
            [0, *a],
            [a[i * i] if i * i < len(a) else 0 for i in points],
            [3 * i * a[i - 1] for i in points],
            [a[1] for _ in points],
        ]


def test_indices_have_pythons_values(target):
    def gathers(x):
        return [
            cl.compute(23, lambda i: x[(2 * (i % 4)) % 8]),
            cl.compute(23, lambda i: x[(i - 2) % 5]),
        ]

    got = run(gathers, np.arange(8), target=target)
    assert [r.tolist() for r in got] == [
        [(2 * (i % 4)) % 8 for i in range(23)],
        [(i - 2) % 5 for i in range(23)],
    ]


@pytest.mark.parametrize("at_end", [False, True])
def test_padding_reads_nothing_outside(target, at_end):
    def padded(x):
        return cl.compute(7, lambda i: cl.select((i >= 2) & (i < 5), x[i - 2], 0))

    assert run(padded, fenced(np.float32([5, 6, 7]), at_end), target=target).tolist() == [
        0,
        0,
        5,
        6,
        7,
        0,
        0,
    ]


def test_outputs_may_be_repeated_constant_or_inputs():
    x, scale = cl.placeholder(3), cl.placeholder(())
    y, values = x * scale, np.float32([1, 2, 3])
    results = cl.build([x, scale], [y, y, x, scale, x[-1], 7, y + 1])(values, 2)
    assert [np.asarray(r).tolist() for r in results] == [
        [2, 4, 6],
        [2, 4, 6],
        [1, 2, 3],
        2,
        3,
        7,
        [3, 5, 7],
    ]
    assert not np.shares_memory(results[0], results[1]) and not np.shares_memory(results[2], values)
    assert type(results[3]) is np.float32
    assert isinstance(cl.build([x], [x + 1])(values), tuple)


@pytest.mark.parametrize("n", [cl.var("n"), sympy.Symbol("n")])
def test_sizes_are_solved_from_shapes(n):
    x = cl.placeholder(2 * n + 1, name="x")
    kernel = cl.build([x], cl.compute(n, lambda i: x[2 * i] + x[2 * i + 2]))
    assert kernel(np.arange(7, dtype="float32")).tolist() == [2, 6, 10]
    assert kernel(np.zeros(1, "float32")).shape == (0,)
    with pytest.raises(
        cl.ShapeError, match=r"'x' has shape \(8,\), and must have \(2 \* n \+ 1,\)"
    ):
        kernel(np.zeros(8, "float32"))


def test_simultaneous_sizes():
    n, m = cl.var("n"), cl.var("m")
    x, y = cl.placeholder((n + m, n + 2 * m)), cl.placeholder(n * n)
    assert cl.build([x], [n, m])(np.zeros((5, 8), "float32")) == (2, 3)
    assert cl.build([cl.placeholder((n**2, n * n * m + m))], m)(np.zeros((4, 15), "float32")) == 3
    assert cl.build([y], n)(np.zeros(49, "float32")) == 7
    with pytest.raises(cl.ShapeError, match="no one value for the size 'n'"):
        cl.build([y], n)(np.zeros(50, "float32"))


def test_unnamed_sizes_are_all_different_and_leave_no_trace_in_the_c():
    def kernel():
        x = cl.placeholder((cl.var(), cl.var()))
        return cl.build([x], x.T)

    assert kernel()(np.zeros((2, 3), "float32")).shape == (3, 2)
    assert kernel().source == kernel().source


def test_a_size_may_be_an_argument():
    n, m = cl.var("n"), cl.var("m")
    x = cl.placeholder(n)
    head = cl.compute(pe.minimum(m, n), lambda i: x[i])
    kernel, values = cl.build([x, m], head), np.arange(5, dtype="float32")
    assert [kernel(values, count).tolist() for count in (2, np.int8(9))] == [
        [0, 1],
        [0, 1, 2, 3, 4],
    ]
    for bad in (-1, 2.0, None):
        with pytest.raises(cl.Error, match="the size 'm' is an int"):
            kernel(values, bad)
    with pytest.raises(cl.ArgumentError, match=r"size 'm'.*List it among the inputs"):
        cl.build([x], head)


def test_an_extent_stops_at_zero():
    n = cl.var("n")
    x = cl.placeholder(n)
    inner = cl.compute(n - 2, lambda i: x[i + 2] - x[i])
    kernel = cl.build([x], [inner, cl.compute(inner.shape[0] + 1, lambda i: i)])
    shapes = [[len(r) for r in kernel(np.ones(length, "float32"))] for length in range(4)]
    assert shapes == [[0, 1], [0, 1], [0, 1], [1, 2]]


def test_symbolic_extents_that_meet_are_checked_at_the_call():
    x, y = cl.placeholder(cl.var("n"), name="x"), cl.placeholder(cl.var("m"), name="y")
    kernel, out = cl.build([x, y], x + y), np.zeros(3, "float32")
    assert kernel(out + 1, out + 2).tolist() == [3, 3, 3]
    with pytest.raises(cl.ShapeError, match=r"test_compute.py:\d+: add of 'x'.*'y'.*n = 3, m = 1"):
        kernel(out + 1, np.ones(1, "float32"), out=out)
    assert not out.any()


X, K = cl.placeholder((4, 5), name="x"), cl.reduce_axis(5, name="k")


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (
            lambda: X + cl.placeholder(4, name="y"),
            cl.ShapeError,
            r"test_compute.py:\d+: add of 'x' of shape \(4, 5\) and 'y'",
        ),
        (lambda: (v := cl.placeholder(cl.var("n")))[1:] + v, cl.ShapeError, "to equal n"),
        (lambda: pe.add(X, X[0], axis=2), cl.ShapeError, "axis=2"),
        (lambda: X @ X, cl.ShapeError, "5 to equal 4"),
        (lambda: X + np.ones(5), cl.DTypeError, "cl.placeholder"),
        (lambda: X & X, cl.DTypeError, "bitwise_and does not take float32"),
        (lambda: X.astype("uint8") + 300, cl.DTypeError, "300 does not fit in uint8"),
        (lambda: X.astype("datetime64[s]"), cl.DTypeError, "datetime64"),
        (lambda: cl.placeholder((2, -1)), cl.ShapeError, "not -1"),
        (lambda: cl.placeholder((None, 3)), cl.ShapeError, "cl.var"),
        (lambda: X + 10**5000, cl.DTypeError, "does not fit"),
        (lambda: pe.transpose(X, 0), cl.ShapeError, "each of the 2 once"),
        (lambda: cl.placeholder((2.5,)), cl.DTypeError, "integer"),
        (lambda: cl.placeholder((1,) * 33), cl.ShapeError, "32 axes"),
        (lambda: cl.placeholder((2**30, 2**30)), cl.ShapeError, r"2\*\*48"),
        (lambda: cl.compute((4, 5), lambda i: 0), cl.ArgumentError, "function of 2 indices"),
        (lambda: cl.compute(4, lambda i: None), cl.DTypeError, "not None"),
        (lambda: cl.compute(4, lambda i: X), cl.ShapeError, "an index for each axis"),
        (lambda: cl.compute(4, lambda i: X[i]), cl.ShapeError, "an index for each of its 2 axes"),
        (lambda: cl.compute(4, lambda i: X[i, K]), cl.ShapeError, r"cl.sum\(..., axis=k\)"),
        (
            lambda: cl.compute(4, lambda i: cl.sum(X[i, K], axis=1)),
            cl.ArgumentError,
            "cl.reduce_axis",
        ),
        (lambda: cl.compute(4, lambda i: X[i / 2, 0]), cl.DTypeError, "Divide with //"),
        (lambda: cl.compute(4, lambda i: X[X[i, 0], 0]), cl.DTypeError, "integer"),
        (lambda: cl.compute(4, lambda i: 1 if i > 0 else 0), cl.TraceError, "cl.select"),
        (lambda: cl.compute(4, lambda i: 0 < i < 3), cl.TraceError, "&"),
        (lambda: cl.compute(4, lambda i: max(X[i, 0], 0)), cl.TraceError, "pe.maximum"),
        (lambda: cl.compute(4, lambda i: math.exp(X[i, 0])), cl.TraceError, "cinnlite.pe"),
        (lambda: np.exp(X), cl.TraceError, "cinnlite.pe"),
        (lambda: sum(X), cl.TraceError, "pe.reduce_sum"),
        (
            lambda: cl.reduce(lambda a, b: a + b * X[0, 0], 0, X[0, K], K),
            cl.ArgumentError,
            "only constants",
        ),
        (lambda: cl.reduce(lambda a, b: a > b, 0, X[0, K], K), cl.DTypeError, "is bool"),
        (lambda: cl.build([], X + 1), cl.ArgumentError, "'x' is read, but is not among the inputs"),
        (lambda: cl.build([X, X], X + 1), cl.ArgumentError, "twice"),
        (lambda: cl.build([X + 1], X), cl.ArgumentError, "cl.placeholder"),
        (lambda: cl.build([X], []), cl.ArgumentError, "needs an output"),
        (lambda: cl.build([X]), cl.ArgumentError, r"cl.build\(inputs, outputs\)"),
        (lambda: cl.build([X], X, target="gpu"), cl.ArgumentError, "portable"),
    ],
)
def test_mistakes_name_their_cause(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()
