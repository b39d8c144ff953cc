"""Sorting, sets, histograms, linear algebra, Fourier transforms and filters, against NumPy."""

# ruff: noqa: E501

import warnings
from functools import cache

import mpmath
import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

import cinnlite as cl
from benchmarks.library_calls import kalman_filter
from tests.codegen.standalone import STRICT, Standalone, each_compiler, succeeds
from tests.support import assert_same, long_except
from tests.tracing.compare import assert_agrees, check, outcome

nan, inf = np.nan, np.inf
NEGATIVE_NAN = np.copysign(nan, -1)

#: `x` has floats, `k` integers and `z` complex numbers, in two axes. `a` has matrices of order 3.
ORDER = """
    np.sort(x), np.sort(k, axis=0), np.sort(x, None, stable=True), np.sort(k > 2)
    np.argsort(x), np.argsort(k, 0), x.argsort(kind="stable"), np.argsort(x.astype("f4"), None, "stable")
    np.partition(x, 1), np.argpartition(k, -2, axis=None), np.lexsort((x.ravel(), k.ravel()))
    np.median(x), np.median(k, 0), np.median(x.astype("f4"), 1, keepdims=True), np.median(x[x > 0])
    np.nanmedian(x), np.nanmedian(x, 1), np.nanpercentile(x, [10, 75], 0), np.nanquantile(x, 0.4)
    np.percentile(k, 30, 1), np.quantile(x, [0, 0.3, 1], 1), np.quantile(x, k.sum() % 5 / 4, (0, 1))
"""
SETS = """
    x[x > 0], x[k.sum(1) > 9], x[:, k.sum(0) % 2 > 0] + 1, np.compress(k.sum(0) > 9, x, 1)
    np.nonzero(x), np.where(k > 1), np.flatnonzero(k), np.argwhere(x < 0), np.extract(k, x)
    np.unique(x), np.unique(x, True, True, True), np.unique(x, equal_nan=False, return_counts=True)
    np.unique(k, True, True, True), np.unique(k.astype("i1") * 50, return_inverse=True)
    np.unique(k * 2**59, return_index=True), np.unique(k, axis=0)
    np.isin(k, [1, 5]), np.isin(k, k[::2] * 2, invert=True), np.isin(x, x[::2]), np.isin(k, x)
    np.union1d(k, x), np.intersect1d(k, k + 2), np.setdiff1d(x, k), np.setxor1d(k, k + 1)
    np.repeat(x, abs(k).ravel()), np.add.reduceat(x, [0, 2, 1], 1)
"""
COUNTING = """
    np.bincount(abs(k).ravel()), np.bincount(abs(k).ravel(), x.ravel(), 4)
    np.bincount(k.ravel(), minlength=3)
    np.histogram(x), np.histogram(k, 7, density=True), np.histogram(x[x > 0], 3)
    np.histogram(x, 6, (-1.5, 1.5)), np.histogram(k, [0, 1, 1, 5], weights=k / 3)
    np.histogram(x.astype("f4"), np.linspace(-2, 2, 9)), np.histogram(x, 4, (k.min(), k.max()))
    np.histogram2d(x.ravel(), k.ravel(), (3, [0, 2, 3]), [(-1, 1), None], density=True)
    np.histogram2d(x.ravel(), k.ravel(), 4)
    np.digitize(x, [-1, 0, 0, 1]), np.digitize(k, np.arange(3), True), np.digitize(x, k.ravel())
"""
LINEAR = """
    np.linalg.solve(a, a.mT[..., :2]), np.linalg.solve(a, np.arange(3)), np.linalg.inv(a.astype("f4"))
    np.linalg.det(a), np.linalg.slogdet(-a), np.linalg.matrix_power(a, 5), np.linalg.matrix_power(a, -2)
    np.linalg.cholesky(a @ a.mT), np.linalg.cholesky(a, upper=True)
    np.linalg.eigh(a), np.linalg.qr(a), np.linalg.svd(a), np.linalg.pinv(a), np.linalg.eig(a)
    np.linalg.lstsq(a[0], a[1]), scipy.linalg.solve_triangular(a[0], a[1])
    scipy.linalg.cho_solve((a[0], True), a[1])
"""
FOURIER = """
    np.fft.fft(z), np.fft.ifft(z, 9, 0, "ortho"), np.fft.fft2(k), np.fft.fftshift(z)
    np.fft.rfft(x), np.fft.rfft(x.astype("f4"), 16, norm="forward"), np.fft.rfftn(x, (5, 6), (1, 0))
    np.fft.irfft(z), np.fft.irfft(z, 7, 0), np.fft.irfft2(z), np.fft.hfft(z), np.fft.ihfft(x)
"""
OTHERS = """
    np.sqrt(z), np.log(z), np.sin(z), np.arctan(z), z**0.5, z**3, np.frexp(x), np.gcd(k, 6)
    np.r_[0, x.ravel(), [1, 2]], np.c_[k, x], np.vander(x.ravel(), 3), np.unwrap(x * 3)
    np.linspace(x, 9, 4, dtype="f4", axis=-1), np.linspace(0, k.sum(), 5, retstep=True)
    np.piecewise(x, [x < 0, x > 1], [np.square, 2, lambda v: v + 1])
    np.apply_along_axis(lambda row: row[:2] - row.sum(), 0, k)
    scipy.special.logsumexp(x, 1), scipy.special.gammaln(x), scipy.special.erfinv(x), scipy.special.jv(k, x)
    scipy.special.softmax(x, 0), scipy.special.log_softmax(x)
    scipy.ndimage.median_filter(x, (2, 3)), scipy.ndimage.maximum_filter(k.astype("i2"), 2, mode="wrap")
    scipy.ndimage.gaussian_filter(x, 0.4), scipy.ndimage.uniform_filter(x, 2, mode="constant", cval=1)
    scipy.ndimage.convolve(x, k[:2, :2], mode="mirror"), scipy.ndimage.sobel(x, 0, mode="nearest")
"""
EVERY = ORDER, SETS, COUNTING, LINEAR, FOURIER, OTHERS
LINES = [line.strip() for lines in EVERY for line in lines.strip().splitlines()]


def operands(seed, shape, layout, flaw):
    rng = np.random.default_rng(seed)
    x, k = rng.standard_normal(shape), rng.integers(-1 if flaw == "nan" else 0, 7, shape)
    a = rng.standard_normal((shape[0], 3, 3)) + 6 * np.eye(3)
    if flaw:
        x = np.round(x * 2) / 2
        a[:1, 2] = a[:1, 1] * (flaw == "ties") if flaw == "ties" else nan
    if flaw == "nan":
        x = np.where(rng.random(shape) < 0.1, rng.choice([nan, NEGATIVE_NAN, inf], shape), x)
    made = x, k, x + 1j * k, a
    return [y[::-1].repeat(2, -1)[::-1, ..., ::2] if layout else y for y in made]


@cache
def both(line, shape):
    function = eval(f"lambda x, k, z, a: ({line},)", {"np": np, "scipy": scipy})
    return function, cl.jit(function)


def agree(line, shape, seed, layout, flaw):
    (function, jitted), arrays = both(line, shape), operands(seed, shape, layout, flaw)
    with warnings.catch_warnings(action="ignore"):
        expected = outcome(function, *arrays)
        warnings.filterwarnings("error", ".* has run as plain Python")
        got = outcome(jitted, *arrays)
    assert_agrees(got, expected, roundings=256)


@pytest.mark.parametrize("line", long_except(LINES[1::12], LINES), ids=lambda line: line[:24])
@settings(max_examples=8)
@given(st.integers(0, 99), st.booleans(), st.sampled_from(["", "ties", "nan"]))
def test_they_agree_with_numpy(line, seed, layout, flaw):
    agree(line, (4, 70), seed, layout, flaw)


@pytest.mark.long
@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:24])
def test_empty_arrays(line):
    agree(line, (0, 3), 0, False, "")


def test_nans_sort_last_and_zeros_tie():
    x, y = np.array([2, NEGATIVE_NAN, -inf, 1]), np.array([0, 1e-45, -0.0, 0, -1], "f4")

    def orders(x, y):
        return np.sort(x), np.argsort(x, stable=True), np.argsort(y, stable=True)

    got = cl.jit(orders)(x, y)
    assert_agrees(
        got, (np.array([-inf, 1, 2, nan]), np.array([2, 3, 0, 1]), np.array([4, 0, 2, 3, 1]))
    )
    check(orders, np.tile(x, 20), np.tile(y, 20))


def test_keys_that_differ_only_in_their_last_bits(rng):
    x = np.append(1 + rng.integers(0, 300, 70_000) * 2.0**-52, [-inf, nan])
    check(lambda x: (np.argsort(x, stable=True), np.sort(x), np.median(x[:-1])), x, exact=True)


def test_medians_of_nans_infinities_and_narrow_integers():
    def medians(x, y, z, k):
        return np.median(x), np.quantile(x, 0.25), np.nanmedian(y), np.median(z), np.median(k)

    given = [5, nan, 1, 2, 3], [NEGATIVE_NAN, 4, nan, 1], [inf, 1, 2], np.int8([120, 126])
    assert_same(np.array(cl.jit(medians)(*map(np.array, given))), np.array([nan, nan, 2.5, 2, 123]))


def test_the_edges_of_bins():
    def counts(x, y, z):
        return np.histogram(x, 49, (0, 49))[0], np.histogram(y, 2, (1, 3))[0], *np.histogram(z, 2)

    got = cl.jit(counts)(np.arange(50.0), np.array([1, 2, 3, 3.5]), np.array([4.0, 4]))
    assert [x.tolist() for x in got] == [[1] * 48 + [2], [1, 2], [0, 2], [3.5, 4, 4.5]]


def test_tiny_ranges_narrow_counts_and_odd_weights():
    def counts(x, w):
        weighted = (
            np.histogram(w, [0, 1, 2, 5], weights=w)[0],
            np.bincount(w[w > 9].astype(int), w[w > 9]),
        )
        return np.histogram(x, np.uint8(255)), weighted

    check(counts, np.linspace(0, 1e-37, 1000, dtype="f4"), np.array([0.5, nan, 3]))


@pytest.mark.parametrize("bins", [0, -1, [2, 1], "none"])
def test_bad_bins(bins):
    with pytest.raises(ValueError, match=r"bins|estimator"):
        cl.jit(lambda x: np.histogram(x + 1, bins))(np.ones(3))


def test_unique_joins_nans_and_keeps_the_shape_of_its_inverse():
    got = cl.jit(lambda x: np.unique(x, False, True, True))(np.array([[3, nan], [nan, 3]]))
    assert_agrees(got, (np.array([3, nan]), np.array([[0, 1], [1, 0]]), np.array([2, 2])))


def test_the_length_and_the_ends_of_irfft():
    def inverses(x, z, w):
        half = np.fft.rfft(x)
        return np.fft.irfft(half), np.fft.irfft(half, 3), np.fft.irfft(z), np.fft.irfft(w, 1)

    got = cl.jit(inverses)(np.array([1, 2, 6]), np.array([4 + 9j, 0, 2 + 7j]), np.array([4, 1, 2]))
    assert_agrees(got, tuple(map(np.float64, ([3, 6], [1, 2, 6], [1.5, 0.5, 1.5, 0.5], [4]))))


@pytest.mark.parametrize(
    "shape", long_except([(2, 6006)], [(2, 6006), (1, 2**15), (3, 675), (9, 262)])
)
def test_long_and_odd_transforms(shape, rng):
    def transforms(z):
        return np.fft.ifft(z), np.fft.rfft(z.real), np.fft.irfft(z, z.shape[1])

    check(transforms, rng.standard_normal(shape) + 1j * rng.standard_normal(shape))


def test_pivots_signs_and_cancellation():
    def results(a, b, c, d):
        linalg = np.linalg
        return linalg.solve(a, b), linalg.det(a), linalg.slogdet(c).sign, linalg.det(d)

    given = [[0, 2], [3, 0]], [4, 9], [[[-2]], [[-2]]], 10000 + np.eye(3, dtype="f4")
    got = cl.jit(results)(*map(np.array, given))
    assert [x.tolist() for x in got] == [[3, 2], -6, [-1, -1], 30001]
    assert cl.jit(lambda a: np.linalg.det(a))(np.diag([1e200, 1e200, 1e-300])) == pytest.approx(
        1e100
    )


def test_singular_and_indefinite_matrices():
    solve, factor = (
        cl.jit(lambda a: np.linalg.solve(a, [1, 1])),
        cl.jit(lambda a: np.linalg.cholesky(a)),
    )
    assert factor(np.array([[4, 99], [2, 5]])).tolist() == [[2, 0], [1, 2]]
    for function, a in (solve, [[1, 2], [2, 4]]), (factor, [[1, 2], [2, 1]]):
        for called in function, function.kernel(np.eye(2, dtype=int)):
            with pytest.raises(np.linalg.LinAlgError):
                called(np.array(a))
    assert cl.jit(lambda a: np.linalg.det(a))(np.array([[1, 2], [2, 4]])) == 0


def test_a_matrix_that_is_singular_but_for_rounding_is_left_to_numpy():
    a = np.arange(1.0, 10).reshape(3, 3)
    for function in (lambda a: np.linalg.inv(a), lambda a: np.linalg.slogdet(a)):
        assert_agrees(outcome(cl.jit(function), a), outcome(function, a), exact=True)


def test_batches_are_shared_among_threads(rng):
    a, x = rng.standard_normal((600, 3, 3)), rng.standard_normal((40, 2000))
    check(lambda a, x: (np.linalg.eigh(a), np.sort(x), np.argpartition(x, 3)), a, x, exact=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gammaln_and_erfinv_are_accurate(dtype):
    near = np.geomspace(np.finfo(dtype).epsneg, 0.5, 60)
    x = np.concatenate([near, 1 - near, 2 - near, np.linspace(1, 30, 99), [1e30]]).astype(dtype)
    p = np.concatenate([near, 1 - near, near - 1]).astype(dtype)
    got = cl.jit(lambda x, p: (scipy.special.gammaln(x), scipy.special.erfinv(p)))(x, p)
    with mpmath.workdps(40):
        for own, exact, points in zip(got, (mpmath.loggamma, mpmath.erfinv), (x, p), strict=True):
            expected = [float(exact(float(point))) for point in points]
            np.testing.assert_allclose(own, expected, 6 * np.finfo(dtype).eps)


@each_compiler
def test_an_exported_kalman_filter_needs_only_libm(cc, tmp_path, rng):
    given = rng.standard_normal((50, 2)), np.eye(4) + np.eye(4, k=2), np.eye(2, 4)
    program = Standalone(cl.jit(kalman_filter).kernel(*given), tmp_path, cc, *STRICT)
    states, likelihood = kalman_filter(*given)
    code, (*_, got, total) = program.call(*given, np.zeros_like(states), np.zeros(()))
    assert code == 0
    assert_agrees((got, total[()]), (states, likelihood), roundings=256)
    succeeds(cc, "-DCINNLITE_NO_THREADS", *tmp_path.glob("*.c"), "-lm", "-o", tmp_path / "alone")


@pytest.mark.long
@each_compiler
def test_exported_routines(cc, tmp_path, rng):
    def routines(a, x):
        terms = abs(np.fft.rfft(x))
        return (
            np.linalg.solve(a, x[:20]),
            np.linalg.det(a),
            np.median(terms[terms > 1][:9].sum() + a, 0),
        )

    given = rng.standard_normal((20, 20)) + 9 * np.eye(20), rng.standard_normal(90)
    kernel, expected = cl.jit(routines).kernel(*given), routines(*given)
    program = Standalone(kernel, tmp_path, cc, *STRICT, "-fsanitize=address,undefined")
    code, arrays = program.call(*given, *map(np.zeros_like, expected))
    assert code == 0
    assert_agrees(tuple(x[()] for x in arrays[2:]), expected, roundings=256)
    assert_agrees(kernel(*given), expected, roundings=256)
