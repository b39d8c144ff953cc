"""The gradient of each of NumPy's and SciPy's functions, and at the points where it is delicate."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, ndimage, special

import cinnlite as cl
from cinnlite.numpy_ops.slopes import _SLOPES
from cinnlite.tracing.registry import EMITTERS, FORMULAS
from tests.gradients.differences import check, normal, weighed
from tests.support import mostly_long
from tests.tracing.writing import listed

NAMES = {"np": np, "linalg": linalg, "ndimage": ndimage, "special": special}
NAMES |= {"weighed": weighed, "windows": sliding_window_view}
EXPRESSIONS = listed("""
    x * x, np.tanh(m @ x), m.T @ m, np.outer(x, x), np.einsum("ij,ik,j->k", m, m, x)
    x[1:] - t * x[:-1], x[::-2], m.T.reshape(3, 8), m.reshape(2, 2, 3, 2), m.ravel()[::5]
    np.pad(m, 1), np.pad(m, 2, "edge"), np.pad(m, 2, "reflect"), np.pad(m, 1, "wrap")
    np.tile(m, (2, 2)), np.repeat(m, 3, 1), np.roll(m, 2), np.concatenate([m, m[:1] ** 2])
    np.stack([x, m[0]], 1), np.flip(m), np.kron(p, m[:2, :2]), np.diff(m, 2), np.gradient(x)
    x[k], m[k], m[np.arange(4), k], m[:, k], np.take_along_axis(m, k[:, None], 1)
    x[x > 0].sum(), np.exp(m[m < 1]).mean(), np.bincount(k + 2, x[:4], 5)
    m.max(1), m.min(), np.maximum(m, 0), abs(m), np.clip(m, -t, 1), np.ptp(m, 0)
    m.prod(0), m[:2, :3].prod(), m.cumsum(1), m.cumprod(0), np.maximum.accumulate(m, 1)
    m.std(0), m.var(ddof=1), np.average(m, 1, x * x), np.cov(m), np.corrcoef(m)
    special.logsumexp(m, 1), np.logaddexp.reduce(m), special.softmax(m, 1), special.log_softmax(x)
    np.sort(m), np.median(m), np.quantile(m, [0.3, 0.6], 1), np.partition(m, 2)[:, 2]
    np.nansum(np.log(m)), np.nanmax(np.sqrt(x)), np.nan_to_num(np.log(m)), m.sum(where=m > 0)
    np.convolve(x, m[0]), np.correlate(x, m[0, :3]), np.interp(x, np.arange(6.0) - 3, m[1])
    windows(m, (2, 3))[::2, ::2], windows(m.ravel(), 11), np.diag(m), np.triu(m), np.trace(m)
    np.polyval(x, m), np.cross(x[:3], m[:, :3]), np.trapezoid(m, x), np.linalg.norm(m, axis=1)
    abs(np.fft.fft(m)), np.fft.irfft(np.fft.rfft(m) ** 2), np.fft.ifft2(m).imag, np.fft.irfft(m, 7)
    abs(np.fft.rfft(x, 64)), np.fft.irfft(x, 64), np.fft.ifft(x, 64).real, abs(np.fft.rfft(x, 131))
    np.linalg.solve(p, m), np.linalg.inv(p), np.linalg.det(p / 4), np.linalg.slogdet(p)[1]
    np.linalg.cholesky(p), np.linalg.eigh(p)[1] ** 2, np.linalg.eigvalsh(p, "U")
    np.linalg.solve(np.stack([p, p.T @ p]), m), np.linalg.matrix_power(p, -2)
    np.linalg.inv(np.kron(p, np.eye(5)))[0], np.linalg.cholesky(np.kron(p, np.eye(5)))[-1]
    linalg.solve_triangular(p, m), linalg.solve_triangular(p, x[:4], "T", True)
    linalg.cho_solve((p, True), x[:4]), linalg.cholesky(p), linalg.solve(p, m)
    linalg.cho_solve(linalg.cho_factor(p), m), linalg.solve(p, m, assume_a="pos")
    ndimage.gaussian_filter(m, 0.35), ndimage.uniform_filter(m, 3), ndimage.median_filter(m, 3)
    np.angle(x + 1j * t), np.exp(1j * x).imag, abs((x + 1j) / (t - 2j * x)), np.sqrt(x + 1j).real
    np.where(x > 0, np.log(x), x), np.select([x > 0, x < -1], [x * t, x**3]), np.sinc(x)
    np.linspace(t, x[0], 5), np.full(3, t), np.array([t, x[1] * t]), np.vander(x, 3), np.r_[x, t]
""")


@pytest.mark.parametrize("text", mostly_long(EXPRESSIONS))
def test_functions(text):
    function = eval(f"lambda x, m, p, k, t: sum(weighed(np.asarray(y)) for y in ({text},))", NAMES)
    p = normal(4, 4) @ normal(4, 4).T + np.eye(4)
    check(function, normal(6), normal(4, 6), p, np.array([1, 1, -2, 0]), 0.3)


def ufuncs():
    named = [getattr(special, x) if isinstance(x, str) else x for x in [*EMITTERS, *FORMULAS]]
    named += [getattr(np, name, None) or getattr(special, name) for name in _SLOPES]
    named = [f for f in named if isinstance(f, np.ufunc)]
    real = (f for f in dict.fromkeys(named) if "d" * f.nin + "->d" in f.types and not f.signature)
    return [f for f in real if f not in (np.nextafter, np.spacing)]  # which are made of bits


@pytest.mark.parametrize("ufunc", mostly_long(ufuncs()), ids=lambda f: f.__name__)
def test_each_ufunc(ufunc):
    points = np.array([[-2.3, -0.7, -0.1, 0.2, 0.6, 1.4, 3.1, 14.2], [3, -2, 1, 7, -4, 6, 11, 5]])
    points = (points * [[1], [0.31]])[: ufunc.nin]
    with np.errstate(all="ignore"):
        points = points[:, np.abs(ufunc(*points)) < 100]
    check(lambda *xs: (ufunc(*xs) * np.arange(1, len(xs[0]) + 1)).sum(), *points)
    if hasattr(np, ufunc.__name__) and ufunc.__name__ in (*_SLOPES, "exp", "divide"):
        check(lambda *xs: weighed(ufunc(*xs).imag), *(points[:, :4] + 0.4j))


def overwritten(v):
    a = np.zeros(2)
    a[[0, 0, 1]] = v
    return a @ [3, 5]


def chained(x):
    for i in (1, 2):
        x[i] *= x[i - 1]
    return x[2]


INF = np.inf
DELICATE = [
    (lambda x: np.where(x > 0, x * np.log(x), 0).sum(), [0, -1, 1], [0, 0, 1]),
    (lambda x: np.sqrt(x)[2], [0, -1, 4], [0, 0, 0.25]),
    (lambda x: np.where(x > 0, np.log(x)[:, None] @ x[None, 2:], 0)[2, 2], [0, -1, 1], [0, 0, 1]),
    (lambda x: np.log(x)[x > 0].sum(), [0, -1, 2], [0, 0, 0.5]),
    (lambda x: np.where(x > 0, special.gamma(x), 0).sum(), [0, 1], [0, -np.euler_gamma]),
    (lambda x: (np.array([[1, 2], [np.nan, INF]]) @ x)[0], [1, 1], [1, 2]),
    (lambda x: np.sqrt(np.maximum(x, 0)).sum(), [-1, 4], [0, 0.25]),
    (lambda x: np.arccos(np.clip(x, -1, 1)).sum(), [-2, 0, 2], [0, -1, 0]),
    (
        lambda x: np.linalg.norm(x[:, None] - x, axis=-1).sum(),
        [[0, 0], [3, 4]],
        [[-1.2, -1.6], [1.2, 1.6]],
    ),
    (np.max, [3, 1, 3], [0.5, 0, 0.5]),
    (lambda x: np.maximum(x, x), 2, 1),
    (lambda x: np.maximum(x, 0) + np.minimum(x, 0), 0, 1),
    (lambda x: np.maximum(x, 0), 0, 0.5),
    (lambda x: np.maximum(np.sqrt(np.sum(x * x)), 1e-6), [3, 4], [0.6, 0.8]),
    (np.prod, [5, 0, 2], [0, 10, 0]),
    (np.prod, [0, 0, 2], [0, 0, 0]),
    (lambda x: np.cumprod(x).sum(), [3, 0, 4], [1, 15, 0]),
    (lambda x: x**0 + x**1 + x**2, 0, 1),
    (lambda p: (np.array([0.0, 1]) ** p).sum(), 2, 0),
    (lambda x: x**3.0, -2, 12),
    (lambda x: x[[1, 1, -2, 0]] @ [1, 2, 4, 8], [1, 1, 1], [8, 7, 0]),
    (overwritten, [1, 1, 1], [0, 3, 5]),
    (chained, [2, 3, 5], [15, 10, 6]),
    (lambda x: np.logaddexp(0, x).sum(), [0, 1000, -1000], [0.5, 1, 0]),
    (lambda x: np.logaddexp(x[0], x[1]), [-INF, 1], [0, 1]),
    (lambda x: np.logaddexp(np.logaddexp(x[0], x[1]), x[2]), [-INF, -INF, 1], [0, 0, 1]),
    (special.logsumexp, [-INF, 1000, 1000], [0, 0.5, 0.5]),
    (lambda x: np.tanh(x).sum() + special.expit(x).sum(), [-1000, 1000], [0, 0]),
    (lambda x: special.gammaln(x).sum(), [1, 2, 12], special.psi([1, 2, 12])),
]


@pytest.mark.parametrize(("function", "point", "expected"), DELICATE)
def test_delicate_points(function, point, expected):
    got = cl.grad(function)(np.array(point, float))
    np.testing.assert_allclose(got, expected, 1e-12, equal_nan=False)


def test_a_maximum_finds_its_winner_however_a_sum_has_rounded():
    x = normal(100_003).astype("f4")
    for function in (
        lambda x: np.maximum(np.sqrt(np.sum(x * x)), 1e-6),
        (lambda x: np.sqrt((np.stack([x, x / 2]) ** 2).sum(1)).max()),
    ):
        np.testing.assert_allclose(cl.grad(function)(x), x / np.linalg.norm(x), 1e-4, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "bfloat16"])
def test_a_gradient_has_its_arguments_dtype(dtype):
    x = np.array([-1.5, 0.25, 2, 3]).astype(dtype)
    got = cl.grad(
        lambda x: (np.maximum(x, 0) * x + abs(x) - np.where(x > 1, x, -x)).astype(float).sum()
    )(x)
    np.testing.assert_array_equal(got, np.array([0, 2.5, 4, 6]).astype(dtype), strict=True)


def test_scipy_still_refuses_what_is_not_finite():
    for function in lambda a: linalg.solve(a, a[0]).sum(), lambda a: linalg.cholesky(a).sum():
        with pytest.raises(ValueError, match="infs or NaNs"):
            cl.grad(function)(np.array([[1, 0], [np.nan, 1]]))
