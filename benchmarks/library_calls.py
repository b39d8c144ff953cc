"""Sorting, transforms, linear algebra and the like, each alone, as their users call them."""

import numpy as np
from scipy import linalg, ndimage, signal, special


def kalman_filter(measurements, transition, observation):
    """The filtered states, and the log-likelihood of the measurements."""
    size, seen = len(transition), len(observation)
    state, covariance, likelihood = np.zeros(size), np.eye(size), 0.0
    states = np.zeros((len(measurements), size))
    for t, measurement in enumerate(measurements):
        state = transition @ state
        covariance = transition @ covariance @ transition.T + 0.01 * np.eye(size)
        spread = observation @ covariance @ observation.T + 0.25 * np.eye(seen)
        gain = covariance @ observation.T @ np.linalg.inv(spread)
        surprise = measurement - observation @ state
        state, covariance = state + gain @ surprise, covariance - gain @ observation @ covariance
        likelihood -= (
            surprise @ np.linalg.solve(spread, surprise) + np.log(np.linalg.det(spread))
        ) / 2
        states[t] = state
    return states, likelihood


def random_walk(seed):
    rng, position = np.random.default_rng(seed), 0.0
    for _ in range(20_000):
        position += rng.normal() if rng.random() < 0.5 else -position / 10
    return position


def _normal(*shapes):
    return lambda rng: tuple(map(rng.standard_normal, shapes))


def _integers(high, *shapes):
    return lambda rng: tuple(rng.integers(0, high, shape) for shape in shapes)


def _positive(n, *shapes):
    return lambda rng: (np.cov(rng.standard_normal((n, 2 * n))), *_normal(*shapes)(rng))


_LINE, _ROWS, _SQUARE = _normal(10**6), _normal((1000, 1000)), _normal((300, 300))

CASES = {
    "sort": (lambda x: np.sort(x), _LINE),
    "sort of rows": (lambda x: np.sort(x), _ROWS),
    "sort of short rows": (lambda x: np.sort(x), _normal((100_000, 8))),
    "argsort": (lambda x: np.argsort(x), _LINE),
    "argsort with ties": (lambda k: np.argsort(k), _integers(1000, 10**6)),
    "partition": (lambda x: np.partition(x, 1000), _LINE),
    "argpartition of rows": (lambda x: np.argpartition(x, 5), _ROWS),
    "lexsort": (lambda j, k: np.lexsort((j, k)), _integers(1000, 200_000, 200_000)),
    "median": (lambda x: np.median(x), _LINE),
    "percentile of columns": (lambda x: np.percentile(x, [5, 95], 0), _ROWS),
    "median_filter 3x3": (lambda x: ndimage.median_filter(x, 3), _ROWS),
    "gaussian_filter": (lambda x: ndimage.gaussian_filter(x, 2), _ROWS),
    "x[x > 0]": (lambda x: x[x > 0], _LINE),
    "argwhere": (lambda x: np.argwhere(x > 1), _ROWS),
    "unique of floats": (lambda x: np.unique(x), _LINE),
    "unique with inverse": (lambda k: np.unique(k, return_inverse=True), _integers(999, 10**6)),
    "isin": (lambda j, k: np.isin(j, k), _integers(10**4, 10**6, 500)),
    "repeat": (lambda j, k: np.repeat(j, k), _integers(3, 10**6, 10**6)),
    "bincount": (lambda k: np.bincount(k), _integers(1000, 10**6)),
    "histogram": (lambda x: np.histogram(x, 50), _LINE),
    "histogram2d": (lambda x, y: np.histogram2d(x, y, 32), _normal(10**6, 10**6)),
    "digitize": (lambda x: np.digitize(x, np.linspace(-3, 3, 41)), _LINE),
    "reduceat": (lambda x: np.add.reduceat(x, np.arange(0, len(x), 10)), _LINE),
    "100,000 solves of order 4": (
        lambda a, b: np.linalg.solve(a, b),
        _normal((10**5, 4, 4), (10**5, 4, 1)),
    ),
    "10,000 eigh of order 3": (lambda a: np.linalg.eigh(a), _normal((10**4, 3, 3))),
    "solve": (lambda a, b: np.linalg.solve(a, b), _positive(500, 500)),
    "inv": (lambda a: np.linalg.inv(a), _positive(300)),
    "slogdet": (lambda a: np.linalg.slogdet(a), _positive(500)),
    "cholesky": (lambda a: np.linalg.cholesky(a), _positive(500)),
    "qr": (lambda a: np.linalg.qr(a), _SQUARE),
    "eigh": (lambda a: np.linalg.eigh(a), _positive(300)),
    "eig": (lambda a: np.linalg.eig(a), _normal((100, 100))),
    "svd": (lambda a: np.linalg.svd(a), _SQUARE),
    "lstsq": (lambda a, b: np.linalg.lstsq(a, b)[0], _normal((5000, 50), 5000)),
    "solve_triangular": (lambda a, b: linalg.solve_triangular(a, b), _positive(500, (500, 500))),
    "fft": (lambda x: np.fft.fft(x), _normal(2**18)),
    "fft of a prime length": (lambda x: np.fft.fft(x), _normal(100_003)),
    "rfft of rows": (lambda x: np.fft.rfft(x), _ROWS),
    "irfft": (lambda x: np.fft.irfft(x), _normal(240_001)),
    "fft2": (lambda x: np.fft.fft2(x), _normal((512, 512))),
    "standard_normal": (lambda n: np.random.default_rng(n).standard_normal(10**6), lambda _: (1,)),
    "draws in a loop": (random_walk, lambda _: (1,)),
    "complex sqrt": (lambda x: np.sqrt(x + 1j), _normal(200_000)),
    "logsumexp": (lambda x: special.logsumexp(x, 1), _ROWS),
    "gammaln": (lambda x: special.gammaln(x), _LINE),
    "j0": (lambda x: special.j0(x), _LINE),
    "lfilter": (lambda x: signal.lfilter([1, 2], [1, 0.5], x), _LINE),
    "kalman_filter": (
        kalman_filter,
        lambda rng: (rng.standard_normal((500, 2)), np.eye(4) + np.eye(4, k=2), np.eye(2, 4)),
    ),
}
