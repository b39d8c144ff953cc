"""Reductions over ranges that vary with indices or with data, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import sparse

import cinnlite as cl
from cinnlite import pe
from tests.inspection import site_of
from tests.support import assert_same, fenced

N, M, Z = cl.var("n"), cl.var("m"), cl.var("z")
PTR, IDS = cl.placeholder((N + 1,), "int32", "ptr"), cl.placeholder((Z,), "int32", "ids")
V, X = cl.placeholder((Z,), name="v"), cl.placeholder((M,), name="x")


def over(reducer, item, lo, hi):
    k = cl.reduce_axis((lo, hi))
    return reducer(item(k), axis=k)


def by_rows(reducer, item, name="y"):
    return cl.compute((N,), lambda i: over(reducer, item, PTR[i], PTR[i + 1]), name=name)


def whole(rng, *shape):
    return rng.integers(-9, 9, shape).astype("float32")


def test_ranges_of_indices():
    a = cl.placeholder((N, N), name="a")

    def below(i):
        return over(cl.sum, lambda k: a[i, k], 0, i + 1)

    def band(i):
        return over(cl.argmax, lambda k: a[i, k], pe.maximum(i - 2, 0), pe.minimum(i + 3, N))

    def ordered(i):
        k = cl.reduce_axis((i, N))
        return cl.reduce(lambda state, x: x - state, 0, a[k, i], k)

    i = cl.reduce_axis((1, N))
    j = cl.reduce_axis((0, i))
    rows = [cl.compute((N,), row) for row in (below, band, ordered)]
    f = cl.build([a], [*rows, cl.sum(a[i, j], [i, j])])
    rng = np.random.default_rng(0)
    for n in (1, 2, 7, 1100):
        sums, places, folds, total = f(fenced(x := whole(rng, n, n)))
        assert_same(sums, np.tril(x).sum(1))
        assert_same(places, np.where(abs(np.subtract.outer(*[range(n)] * 2)) < 3, x, -99).argmax(1))
        assert_same(folds + 0, np.float32((-1) ** np.arange(n)[::-1]) @ np.tril(x) + 0)
        assert total == np.tril(x, -1).sum()


def test_a_range_of_indices_is_proved_in_bounds():
    with pytest.raises(cl.BoundsError, match="reads x"):
        cl.build([X], cl.compute((M,), lambda i: over(cl.sum, X.__getitem__, 0, i + 2)))


@pytest.fixture(scope="module")
def product():
    return cl.build([PTR, IDS, V, X], by_rows(cl.sum, lambda k: V[k] * X[IDS[k]]))


def test_a_sparse_product_is_scipys(product):
    assert product.paths["y_partial"] == "vector"
    rng = np.random.default_rng(1)
    for n, m, density in [(0, 3, 1), (4, 0, 1), (50, 60, 0.05), (40, 90, 0.5), (300, 2500, 0.6)]:
        a = sparse.csr_array(whole(rng, n, m) * (rng.random((n, m)) < density))
        x = whole(rng, m)
        assert_same(product(*map(fenced, (a.indptr, a.indices, a.data, x))), a @ x)


def test_a_long_row_is_summed_in_blocks():
    f = cl.build([PTR, V], by_rows(cl.sum, lambda k: V[k]))
    v = np.full(5_000_000, 0.1, "float32")
    np.testing.assert_allclose(f(np.int32([0, v.size]), v), [500_000], rtol=2e-6)


def test_a_reduction_within_a_row_is_computed_only_for_its_entries():
    a = cl.placeholder((N, 16))

    def row(i):
        def entry(k):
            d = cl.reduce_axis(16)
            top = cl.max(a[IDS[k], d], d)
            return V[k] * cl.sum(a[i, d] * (a[IDS[k], d] - top), d)

        return over(cl.sum, entry, PTR[i], PTR[i + 1])

    rng, n = np.random.default_rng(2), 100_000
    x, ids, v = whole(rng, n, 16), rng.integers(0, n, (n, 3), "int32"), whole(rng, n, 3)
    f = cl.build([PTR, IDS, V, a], cl.compute((N,), row))
    got = f(np.arange(n + 1, dtype="int32") * 3, ids.ravel(), v.ravel(), x)
    expected = np.einsum("ik,id,ikd->i", v, x, (x - x.max(1, keepdims=True))[ids])
    np.testing.assert_array_equal(got, expected)


def test_what_a_range_leaves_alone_is_computed_once():
    j = cl.reduce_axis(M)
    top = cl.max(X[j], j)
    y = by_rows(cl.sum, lambda k: V[k] * top)
    first = over(cl.sum, lambda k: pe.exp(V)[k] * top, PTR[0], PTR[1])
    f = cl.build([PTR, V, X], [y, first])
    assert not site_of(f.schedule, "y_max_folds").outer
    rows, total = f(np.int32([0, 2, 3]), np.float32([0, 0, 5]), np.float32([1, 3]))
    assert (rows.tolist(), total) == ([0, 15], 6)


def test_bad_data_raises_before_anything_is_written(product):
    ids, v, out = fenced(np.int32([0, 1, 7, -2])), fenced(np.float32([1, 2, 3, 4])), np.ones(2, "f")
    x = fenced(np.float32([10, 100]))
    for ptr in ([0, 2, 5], [-1, 1, 2], [0, 2**31 - 1, 2], [9, 9, 9]):
        with pytest.raises(cl.BoundsError, match="'y' takes a range from data"):
            product(np.int32(ptr), ids, v, x, out=out)
    with pytest.raises(cl.BoundsError, match="'y' indexes 'x' by data"):
        product(np.int32([0, 1, 3]), ids, v, x, out=out)
    assert (out == 1).all()
    # No row holds the 7, and a range that runs backwards is empty.
    assert product(np.int32([3, 4, 0, 2]), ids, v, x).tolist() == [40, 0, 210]


def test_the_maximum_of_an_empty_range_raises_unless_a_select_skips_it():
    def skipping(i):
        top = over(cl.max, V.__getitem__, PTR[i], PTR[i + 1])
        return cl.select((PTR[i] < PTR[i + 1]) & (PTR[i + 1] <= Z), top, -1)

    v = np.float32([3, 5, 4])
    f = cl.build([PTR, V], by_rows(cl.argmax, V.__getitem__))
    assert f(np.int32([0, 2, 3]), v).tolist() == [1, 2]
    with pytest.raises(cl.ShapeError, match="argmax of an empty range"):
        f(np.int32([0, 2, 2]), v)
    g = cl.build([PTR, V], cl.compute((N,), skipping))
    assert g(np.int32([0, 2, 2, 3, 8]), fenced(v)).tolist() == [5, -1, 4, -1]


def test_an_index_made_from_a_range_is_checked_at_each_read():
    radius = cl.placeholder((M,), "int8")

    def window(i):
        return over(cl.sum, lambda k: X[i + k] * k, -radius[i], radius[i] + 1)

    f, x = cl.build([radius, X], cl.compute((M,), window)), fenced(np.float32([1, 2, 4, 8, 16]))
    assert f(np.int8([0, 1, 2, -3, 0]), x).tolist() == [0, 3, 36, 0, 0]
    for wrong in ([1, 0, 0, 0, 0], [0, 0, 0, 2, 0]):
        with pytest.raises(cl.BoundsError, match="indexes 'x' by data"):
            f(np.int8(wrong), x)


def test_ranges_within_ranges():
    inner = cl.placeholder((Z + 1,), "int64")

    def together(i):
        k = cl.reduce_axis((PTR[i], PTR[i + 1]))
        j = cl.reduce_axis((inner[k], inner[k + 1]))
        return cl.sum(V[k] * X[j], [k, j])

    nested = by_rows(cl.sum, lambda k: V[k] * over(cl.sum, X.__getitem__, inner[k], inner[k + 1]))
    f = cl.build([PTR, inner, V, X], [cl.compute((N,), together), nested])
    ptr, v, x = np.int32([0, 2, 2, 3]), np.float32([1, 10, 100]), np.float32([1, 2, 3, 4])
    assert np.array(f(ptr, fenced(np.int64([0, 1, 3, 4])), v, x)).tolist() == [[51, 0, 400]] * 2
    with pytest.raises(cl.BoundsError):
        f(ptr, np.int64([0, 1, 3, 5]), v, x)


def test_the_ends_of_a_range_are_computed_first():
    ends = PTR * 1
    y = cl.compute((N,), lambda i: over(cl.sum, V.__getitem__, ends[i], ends[i + 1]), name="y")
    s = cl.Schedule([PTR, V], y)
    s[ends].compute_at(y, "i")
    with pytest.raises(cl.ScheduleError, match="It can be computed at the root"):
        cl.build(s)


def test_a_split_range_ends_its_outer_loop_too():
    y = by_rows(cl.sum, lambda k: V[2 * k])
    s = cl.Schedule([PTR, V], y)
    outer, inner = s[y].split("k", 4)
    s[y].vectorize(inner)
    assert cl.build(s)(np.int32([0, 5, 6]), fenced(np.arange(11, dtype="f"))).tolist() == [20, 10]
    s[y].reorder(outer, "i")
    with pytest.raises(cl.ScheduleError, match="'ko' of 'y' would never end"):
        cl.build(s)


def test_mistakes_name_their_cause():
    with pytest.raises(cl.ArgumentError, match=r"a range is \(lo, hi\)"):
        cl.reduce_axis((0, 5, 2))
    with pytest.raises(cl.DTypeError, match="integers, not float64"):
        cl.reduce_axis((0, 2.5))
    i = cl.reduce_axis(M, "i")
    j = cl.reduce_axis((0, i))
    with pytest.raises(cl.ArgumentError, match="list the axis 'i' before"):
        cl.sum(X[j], [j, i])
    with pytest.raises(cl.ArgumentError, match="plain extent"):
        cl.argmax(X[j], [i, j])
    with pytest.raises(cl.ShapeError, match="not one of its own"):
        cl.compute((3,), lambda _: cl.sum(X[j], j))
