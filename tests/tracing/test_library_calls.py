"""Calls back to NumPy and SciPy, and random numbers that the kernel draws."""

import copy
import gc
import pickle

import numpy as np
import psutil
import pytest
import scipy.interpolate
import scipy.signal
import scipy.special
import scipy.stats

import cinnlite as cl
from tests.tracing.compare import assert_agrees, check


def smoothed(x):
    y = scipy.signal.lfilter([1, 0.5], [1, -0.3], x * 2)
    peaks, _ = scipy.signal.find_peaks(y)
    return y[peaks].mean(), peaks + 1


def test_a_call_between_compiled_steps_has_a_length_from_data(rng):
    jitted = check(smoothed, rng.standard_normal(300))
    for x in rng.standard_normal(300), np.sin(np.arange(300.0) / 40):
        assert_agrees(jitted(x), smoothed(x))


def test_reports_show_each_call_and_only_export_refuses(rng, tmp_path):
    x, jitted = rng.standard_normal(300), cl.jit(smoothed)
    kernel = jitted.kernel(x)
    for text in kernel.explain(), str(jitted.profile(x)):
        assert "lfilter" in text and "find_peaks" in text
    assert_agrees(pickle.loads(pickle.dumps(kernel))(x), smoothed(x))
    with pytest.raises(cl.TraceError, match=r"test_library_calls.py:\d+: .*lfilter"):
        kernel.export(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_dtype_may_depend_on_data():
    def roots(p):
        return np.roots(p * 2) + 1, np.linalg.eig(np.diag(p[1:])[::-1]).eigenvalues

    jitted = cl.jit(roots)
    for p in np.array([[1.0, 5, 6], [1, -1, 6], [0, 1, 6], [1, 5, 6]]):
        assert_agrees(jitted(p), roots(p))


def test_objects_pass_from_call_to_call(rng):
    def resampled(x):
        spline = scipy.interpolate.CubicSpline(np.arange(len(x)), x * 2)
        return spline(x**2) + spline.derivative()(x), scipy.stats.linregress(x, x**3).slope

    check(resampled, rng.random(20))


def test_an_object_that_keeps_an_array_forbids_writes_to_it():
    def updated(x, kind):
        spline = kind(np.arange(11.0), x, 2) if kind else scipy.interpolate.CubicSpline(range(8), x)
        x += 1
        return spline(4.5)

    assert cl.jit(updated)(np.ones(8), None) == 1
    with pytest.raises(cl.TraceError, match="keeps this array"):
        cl.jit(updated)(np.ones(8), scipy.interpolate.BSpline)


def test_a_call_in_a_loop_and_under_a_branch(rng):
    def ranks(x):
        total = np.zeros(x.shape[1])
        for row in x:
            if row[0] > 0:
                total += scipy.stats.rankdata(row + total)
        return total

    check(ranks, rng.standard_normal((30, 5)))


def test_an_exception_arrives_whole_after_the_writes_before_it():
    def failing(x):
        x += 1
        factor = np.linalg.cholesky(-np.diag(x))
        x += 1
        return factor

    jitted, x = cl.jit(failing), np.ones(600)
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite") as caught:
        jitted(x)
    assert type(caught.value) is np.linalg.LinAlgError and (x == 2).all()
    gc.collect()
    before = psutil.Process().memory_info().rss
    for _ in range(60):  # each has 3 MB of temporaries
        with pytest.raises(np.linalg.LinAlgError):
            jitted(x)
    gc.collect()
    assert psutil.Process().memory_info().rss - before < 40e6


def test_a_function_that_writes_is_refused():
    def emptied(x):
        return scipy.stats.mstats.winsorize(x, (0.3, 0.3), inplace=True).data

    x, jitted = np.array([2.0, 2, 2, 2]), cl.jit(emptied)
    check(lambda x: np.median(x * 2, overwrite_input=True), x)
    with pytest.raises(cl.TraceError):
        jitted(x), jitted(np.array([1.0, 2, 3, 4]))
    assert x.tolist() == [2] * 4


def test_vectorize_and_a_cleaning_in_place(rng):
    def cleaned(x):
        y = np.log(x)
        np.nan_to_num(y, copy=False, nan=7)
        return np.vectorize(lambda p, q: p if p > q else q / 2)(x, y)

    check(cleaned, rng.standard_normal((4, 9)))


def test_a_view_that_is_out_of_bounds_never_reaches_the_library():
    jitted = cl.jit(lambda a: np.linalg.qr(a[2]), dynamic={"a": [0]})
    jitted(np.ones((3, 2, 2)))
    for function in jitted, cl.jit(lambda a: np.linalg.qr(a[2])):
        with pytest.raises(IndexError):
            function(np.ones((0, 2, 2)))


def test_methods_that_sort_in_place(rng):
    def arranged(x):
        x.sort()
        x[::2].partition(3)
        x.put([0, 1], x.searchsorted(0.5))

    x, y = np.tile(rng.random(50), (2, 1))
    arranged(x), cl.jit(arranged)(y)
    assert_agrees(y, x, exact=True)


def test_unpacking_an_array_whose_length_data_decides():
    def gap(x):
        first, second = x[x > 0]
        return second - first

    jitted = cl.jit(gap)
    assert jitted(np.array([-1, 2, 7])) == 5
    with pytest.raises(ValueError, match="unpack"):
        jitted(np.array([1, 2, 7]))


def walk(rng, scale):
    position, jumps = 0.0, 0
    for _ in range(201):
        position += rng.normal(0, scale) + rng.uniform(-1, scale) + rng.exponential(2)
        if rng.random() < 0.3:
            jumps += rng.poisson(3) + rng.choice(5)
            position += scipy.special.j0(position) + rng.standard_normal(2).sum()
    return position, jumps + rng.binomial(jumps, 0.5)


def modern(rng, scale):
    total = 0.0
    for n in range(100):
        total += rng.integers(n + 1) + rng.integers(-5, 2**40, endpoint=True) % 7
        total += rng.gamma(scale, 2) + rng.beta(1, scale) + rng.lognormal()
    return total


def legacy(rng, scale):
    total = 0.0
    for n in range(101):
        total += rng.randint(2, n + 3) + rng.rand() * scale + rng.randn()
    return total


@pytest.mark.parametrize(
    "function, kind",
    [
        (walk, np.random.default_rng),
        (walk, np.random.RandomState),
        (modern, np.random.default_rng),
        (legacy, np.random.RandomState),
    ],
)
def test_draws_are_numpys_own_stream(function, kind):
    ours, theirs, jitted = kind(1), kind(1), cl.jit(function)
    for _ in range(2):
        assert jitted(ours, 2.0) == pytest.approx(function(theirs, 2.0), rel=1e-12)
        assert copy.deepcopy(ours).normal() == copy.deepcopy(theirs).normal()


def test_the_functions_of_np_random_and_a_bad_parameter():
    def noisy(x):
        for i in range(len(x)):
            x[i] += np.random.normal(0, x[i])

    x, y = np.ones((2, 40))
    x[30] = y[30] = -1
    for function, array in (noisy, x), (cl.jit(noisy), y):
        np.random.seed(3)
        with pytest.raises(ValueError, match="scale < 0"):
            function(array)
        array[-1] = np.random.random()
    assert_agrees(y, x)
