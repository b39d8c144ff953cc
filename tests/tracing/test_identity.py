"""Identity, types, views, lengths and errors are those of Python and NumPy."""

import collections.abc
import operator
from types import SimpleNamespace

import numpy as np
import pytest

import cinnlite as cl
from tests.support import assert_same
from tests.tracing.compare import check, check_calls, evaluator, outcome, snapshot

X = np.array([3.0, -1, 4])


def test_one_array_as_two_arguments_is_itself():
    def nearest(a, b):
        distances = np.abs(a[:, None] - b)
        if a is b:
            np.fill_diagonal(distances, np.inf)
        return distances.min(axis=1)

    jitted = cl.jit(nearest)
    for other in (X, X.copy(), X[:], X):
        assert_same(jitted(X, other), nearest(X, other))


def test_an_output_that_is_the_input():
    @cl.jit
    def increment(a, out):
        if out is not a:
            out[:] = 0
        out += 1

    increment(a := X.copy(), a)
    assert_same(a, X + 1)
    increment(X, a)
    assert_same(a, np.ones(3))


@pytest.mark.parametrize("make", [list, SimpleNamespace, lambda: (1, X), lambda: tuple(range(2))])
def test_one_object_in_two_places(make):
    is_same, first = cl.jit(lambda a, b: a is b), make()
    assert [is_same(first, x) for x in (first, make(), first, make())] == [True, False] * 2


def test_a_new_tuple_that_is_stored_twice_is_one():
    @cl.jit
    def store(state):
        state.a = state.b = (1, [2])

    store(state := SimpleNamespace())
    assert state.a is state.b


def test_id_and_hash_are_those_of_the_callers_object():
    class Node:
        pass

    numbers = cl.jit(lambda node: (id(node), hash(node)))
    for node in [Node(), Node(), Node()]:
        assert numbers(node) == (id(node), hash(node))


@pytest.mark.parametrize(
    "value", [1.5, 2, 1j, np.float32(1), X, X[0, ...], [1.5], {"a": X}], ids=repr
)
def test_questions_about_a_type(value):
    questions = """
        hasattr(p, "__len__"), hasattr(p, "shape"), hasattr(p, "__iter__"), callable(p)
        isinstance(p, abc.Iterable), isinstance(p, abc.Sized), isinstance(p, abc.Mapping)
        type(p) is np.ndarray, type(p) in (float, list), type(p).__name__, np.isscalar(p)
    """
    ask = evaluator(questions, "p", abc=collections.abc)
    assert cl.jit(ask)(value) == ask(value)


@pytest.mark.parametrize(
    "view", [lambda u: u, lambda u: u[1:-1], lambda u: u[None].T, lambda u: np.split(u, [1])]
)
def test_a_returned_view_is_a_view(view):
    check_calls(lambda u, x: (view(x), view(u["held"])), lambda: {"held": X.copy()})


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: np.asarray(x, order="C"),
        lambda x: np.asarray(x, order="K"),
        lambda x: np.asarray(x, device="cpu"),
        lambda x: np.array(x, copy=None),
        lambda x: x.astype(float, copy=False),
        lambda x: np.atleast_2d(x),
    ],
)
def test_a_write_through_a_conversion_reaches_its_base(convert):
    check_calls(lambda _, x: operator.iadd(convert(x), 1))


class Grid:
    def __init__(self, u):
        self.u = np.asarray(u)


def seen_through(view):
    def function(x):
        zeros = np.zeros(3)
        seen = view(zeros)
        zeros[:] = x
        return seen * 2

    return function


@pytest.mark.parametrize(
    "view",
    [lambda t: Grid(t).u, lambda t: t[::-1], lambda t: np.require(t, "f8", "C"), np.asfortranarray],
)
def test_a_view_of_zeros_sees_a_later_write(view):
    check(seen_through(view), X, exact=True)


def test_a_view_that_cannot_follow_a_later_write_is_refused():
    with pytest.raises(cl.TraceError, match=r"^test_identity.py:\d+: "):
        cl.jit(seen_through(lambda t: np.lib.stride_tricks.as_strided(t, (2, 2), (8, 8))))(X)


def test_whether_arrays_share_memory():
    shares = cl.jit(lambda a, b: np.shares_memory(a, b))
    assert [shares(X, other) for other in (X[::-1], X.copy())] == [True, False]
    with pytest.raises(cl.TraceError, match="own arrays"):
        cl.jit(lambda: np.shares_memory(zeros := np.zeros(3), zeros[1:]))()


class Dataset:
    """As in h5py, its array is a copy."""

    def __init__(self):
        self.stored = np.zeros(3)

    def __array__(self, dtype=None, copy=None):
        return self.stored.copy()

    def __setitem__(self, key, value):
        self.stored[key] = value


def test_a_write_to_an_object_whose_array_is_a_copy():
    check_calls(lambda dataset, x: dataset.__setitem__(slice(None), x + dataset), Dataset)


@pytest.mark.parametrize(
    "write",
    [
        lambda dataset, x: np.add(x, 1, out=dataset),
        lambda dataset, x: np.add(x, 1, dataset),
        lambda dataset, x: np.add.at(dataset, [0], x[0]),
        lambda dataset, x: np.copyto(dataset, x),
        lambda dataset, x: x[None].sum(axis=0, out=dataset),
        lambda dataset, x: np.ones((2, 3)).sum(axis=0, out=dataset),
    ],
)
def test_such_an_object_is_no_output(write):
    for function in (write, cl.jit(write)):
        with pytest.raises(TypeError):
            function(Dataset(), X)


@pytest.mark.parametrize(
    "expression",
    [
        "x * 2**-n",
        "x[n - 2 :: -1]",
        "x * (n**40 % 7) + (1 << 70 * n) % 5",
        "x * ((n - 3) // 2) + (2 - n) % 3 + n / 2",
        "x * (6 // (n - 2))",
        "x * (n * 2**62 * 4 > 0)",
        "x.astype('f4') * n**0.5",
    ],
)
def test_arithmetic_on_a_dynamic_length(expression):
    function = eval(f"lambda x: (lambda n: {expression})(x.shape[0])", {})
    jitted = cl.jit(function, dynamic={"x": [0]})
    for x in map(np.arange, (3.0, 1.0, 2.0, 70.0)):
        assert snapshot(outcome(jitted, x)) == snapshot(outcome(function, x))


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda x: x.sum(axis=1), np.exceptions.AxisError),
        (lambda x: np.concatenate([x, x], axis=2), np.exceptions.AxisError),
        (lambda x: x[3], IndexError),
        (lambda x: x[0, 0], IndexError),
        (lambda x: x[x], IndexError),
        (lambda x: x + x[1:], ValueError),
        (lambda x: x.reshape(2, 2), ValueError),
        (lambda x: x[:0].max(), ValueError),
        (lambda x: x & 1, TypeError),
        (lambda x: operator.iadd(x.astype(int), 0.5), TypeError),
        (lambda x: x.astype("int8") + 300, OverflowError),
        (lambda x: x.missing, AttributeError),
    ],
)
def test_an_error_is_of_numpys_class(function, kind):
    def caught(x):
        try:
            return function(x)
        except kind:
            return "caught"

    with pytest.raises(kind):
        cl.jit(function)(X)
    assert cl.jit(caught)(X) == caught(X) == "caught"


def test_errstate_that_raises_is_refused():
    @cl.jit
    def inverse(x):
        with np.errstate(divide="raise"):
            return 1 / x

    with pytest.raises(cl.TraceError, match="isfinite"):
        inverse(X + 1)
    assert np.geterr()["divide"] == "ignore"


def test_an_array_of_a_dtype_that_no_kernel_takes_is_refused():
    records = np.zeros(3, [("a", "f8")])
    for function, given in [(len, np.array(["a"])), (lambda x: np.copyto(records["a"], x), X)]:
        with pytest.raises(cl.TraceError, match="dtype"):
            cl.jit(function)(given)


def test_a_reduction_takes_a_list_of_arrays():
    check(lambda a, b: (np.sum([a, b], axis=0), np.max((a, b), axis=0)), X, X * 2, exact=True)


@pytest.mark.parametrize("values", [[1.0, -1.0], [1.0, 2, 3, 4]])
def test_fill_diagonal_repeats_its_values(values):
    check_calls(lambda a, x: np.fill_diagonal(a, values), lambda: np.zeros((3, 3)))


def test_searchsorted_of_uint64_in_int64():
    table, keys = np.array([0, 2**53, 2**53 + 1]), np.array([2**53 + 1], "uint64")
    check(lambda a, v: np.searchsorted(a, v), table, keys)


def test_where_with_equal_sides():
    check(lambda a: np.where(a * 2 > 0, a * 2 + 1, a * 2 + 1), X, exact=True)
