import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cinnlite as cl
from cinnlite import pe
from tests.support import assert_same, fenced, random_array, run

bounds = st.none() | st.integers(-12, 12)
slices = st.builds(slice, bounds, bounds, st.sampled_from([None, 1, 2, 3, 5, -1, -2, -4]))


@pytest.mark.long
@settings(max_examples=25)
@given(st.lists(st.tuples(slices, slices), min_size=4, max_size=4))
def test_slices_of_a_symbolic_extent_are_numpys_at_every_size(pairs):
    x = cl.placeholder(cl.var("n"), "int32")
    kernel = cl.build(
        [x], [x[first] for first, _ in pairs] + [x[first][then] for first, then in pairs]
    )
    for n in [*range(14), 100]:
        values = fenced(np.arange(n, dtype="int32"))
        expected = [values[first] for first, _ in pairs] + [
            values[first][then] for first, then in pairs
        ]
        assert [r.tolist() for r in kernel(values)] == [e.tolist() for e in expected]


def test_indices_none_and_ellipsis(rng):
    keys = [
        1,
        -1,
        (..., 0),
        (None, slice(1, None), None),
        (0, ..., None, -2),
        (1, 2, 3),
        (),
        ...,
        np.int64(1),
        slice(10**30),
    ]
    x = random_array(rng, (2, 3, 4))
    for got, key in zip(run(lambda t: [t[each] for each in keys], x), keys, strict=True):
        assert_same(got, x[key])


def test_a_slice_may_have_symbolic_bounds():
    n = cl.var("n")
    x = cl.placeholder(n)
    kernel = cl.build([x], [x[: n // 2], x[n // 2 :]])
    for length in (0, 1, 7):
        values = np.arange(length, dtype="float32")
        assert [r.tolist() for r in kernel(values)] == [
            values[: length // 2].tolist(),
            values[length // 2 :].tolist(),
        ]


def test_a_negated_size_counts_from_the_end():
    x, m = cl.placeholder(cl.var("n")), cl.var("m")

    def slices(a, m):
        return [a[:-m], a[-m:], a[m:-m], a[-m::-1], a[-m - 1 :], a[m + 1 :] - a[: -m - 1]]

    kernel = cl.build([x, m], slices(x, m))
    for length, count in itertools.product(range(7), range(8)):
        values = fenced(np.arange(length, dtype="float32"))
        assert [r.tolist() for r in kernel(values, count)] == [
            e.tolist() for e in slices(values, count)
        ]


def test_a_slice_of_one_stretches(rng):
    def differences(a):
        return [a - a[:, :1], a[-1:] - a, a[:1] + a[-1:], a[:1, -1:] * a]

    x = cl.placeholder((cl.var("n"), cl.var("m")))
    kernel = cl.build([x], [*differences(x), x - x[:, 1:2]])
    for shape in [(0, 0), (2, 0), (1, 2), (5, 19)]:
        values = fenced(random_array(rng, shape))
        for got, expected in zip(
            kernel(values), [*differences(values), values - values[:, 1:2]], strict=True
        ):
            assert_same(got, expected)
    with pytest.raises(cl.ShapeError, match="empty slice"):
        kernel(np.ones((2, 1), "float32"))


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
def test_transposes(dtype, target, rng):
    x, y = random_array(rng, (67, 300), dtype), random_array(rng, (35, 21, 3), dtype)
    got = run(
        lambda x, y: [x.T, pe.transpose(y, (2, 0, 1)), y.T], fenced(x), fenced(y), target=target
    )
    for result, expected in zip(got, [x.T, y.transpose(2, 0, 1), y.T], strict=True):
        assert_same(result, expected)


@pytest.mark.parametrize(
    ("key", "error", "words"),
    [
        (5, cl.BoundsError, "index 5 is outside 'x'"),
        (-6, cl.BoundsError, "index -6 is outside 'x'"),
        ((0, 0, 0), cl.BoundsError, "at most 2 indices"),
        (slice(None, None, 0), cl.ShapeError, "step"),
        (1.0, cl.DTypeError, "must be an integer"),
        (True, cl.DTypeError, "must be an integer"),
        ([0, 1], cl.DTypeError, r"not \[0, 1\]"),
    ],
)
def test_bad_subscripts(key, error, words):
    with pytest.raises(error, match=words):
        cl.placeholder((5, 4), name="x")[key]
