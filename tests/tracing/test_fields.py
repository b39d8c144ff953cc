"""Functions from finance, physics, images, statistics and learning, as a NumPy user writes them."""

import numpy as np
import pytest
from scipy.special import ndtr

from tests.tracing.compare import check


def black_scholes(s, k, t, rate, vol):
    d1 = (np.log(s / k) + (rate + 0.5 * vol**2) * t) / (vol * np.sqrt(t))
    d2 = d1 - vol * np.sqrt(t)
    return s * ndtr(d1) - k * np.exp(-rate * t) * ndtr(d2)


def portfolio_risk(prices, w):
    returns = np.diff(np.log(prices), axis=0)
    cov = np.cov(returns, rowvar=False)
    return np.sqrt(w @ cov @ w) * np.sqrt(252)


def bollinger(p, window=5):
    k = np.ones(window) / window
    m = np.convolve(p, k, mode="valid")
    s = np.sqrt(np.convolve(p**2, k, mode="valid") - m**2)
    return m - 2 * s, m + 2 * s


def bond_price(times, flows, tenors, rates):
    y = np.interp(times, tenors, rates)
    return np.sum(flows * np.exp(-y * times))


def gravity(pos, mass, eps=0.1):
    d = pos[np.newaxis] - pos[:, np.newaxis]
    r = np.linalg.norm(d, axis=-1)
    return (mass[None, :, None] * d / (r**2 + eps**2)[..., None] ** 1.5).sum(1)


def lorentz(v, e, b, q=1.5):
    return q * (e + np.cross(v, b))


def field_energy(phi, dx):
    gy, gx = np.gradient(phi, dx)
    return 0.5 * np.trapezoid(np.trapezoid(gx**2 + gy**2, dx=dx), dx=dx)


def slits(x, y, k):
    X, Y = np.meshgrid(x, y)
    psi = np.exp(1j * k * np.hypot(X - 1, Y)) + np.exp(1j * k * np.hypot(X + 1, Y))
    return np.abs(psi) ** 2 * np.sinc(X)


def grey(img):
    g = np.dot(img[..., :3] / 255.0, [0.299, 0.587, 0.114])
    return np.clip(np.round(255 * g ** (1 / 2.2)), 0, 255).astype(np.uint8)


def sobel(img):
    p = np.pad(img, 1, mode="reflect")
    kx = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]], dtype=np.float32)
    w = np.lib.stride_tricks.sliding_window_view(p, (3, 3))
    gx, gy = np.einsum("ijkl,kl->ij", w, kx), np.einsum("ijkl,kl->ij", w, kx.T)
    return np.hypot(gx, gy), np.degrees(np.arctan2(gy, gx))[1:-1, 1:-1]  # the border's is noise


def upscale(img):
    big = np.kron(img, np.ones((2, 2), img.dtype))
    return np.dstack([big, np.rot90(big), np.fliplr(big)])


def zscores(x):
    z = (x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0, ddof=1)
    return np.nan_to_num(z), np.count_nonzero(np.isnan(x), axis=0)


def regression(x, y, w):
    xm, ym = np.average(x, weights=w), np.average(y, weights=w)
    slope = np.sum(w * (x - xm) * (y - ym)) / np.sum(w * (x - xm) ** 2)
    return slope, ym - slope * xm, np.corrcoef(x, y)[0, 1]


def cross_entropy(logits, labels):
    z = logits - np.max(logits, axis=1, keepdims=True)
    logp = z - np.log(np.exp(z).sum(axis=1, keepdims=True))
    n = len(labels)
    return -logp[np.arange(n), labels].mean(), np.mean(logits.argmax(1) == labels)


def kmeans(x, centres):
    d = ((x[:, None] - centres[None]) ** 2).sum(-1)
    member = d.argmin(axis=1)[:, None] == np.arange(len(centres))
    return member.T @ x / np.maximum(member.sum(0), 1)[:, None]


def attention(q, k, v):
    s = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    s = np.where(np.tril(np.ones(s.shape[-2:], dtype=bool)), s, -np.inf)
    p = np.exp(s - s.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    return p @ v


def calls(rng):
    """For each field, its functions with their arguments."""
    n = rng.standard_normal

    def u(*shape):
        return rng.uniform(1, 2, shape)

    def f(*shape):
        return n(shape, "float32")

    holes = n((9, 3))
    holes[2, 1] = holes[5, 0] = np.nan
    return {
        "finance": {
            black_scholes: (u(7), u(7), u(7), 0.03, 0.2),
            portfolio_risk: (u(12, 3), u(3)),
            bollinger: (n(12),),
            bond_price: (np.arange(1.0, 7), u(6), np.array([1.5, 2, 5]), u(3) / 30),
        },
        "physics": {
            gravity: (n((5, 3)), u(5)),
            lorentz: (n((4, 3)), n(3), n(3)),
            field_energy: (n((5, 6)), 0.1),
            slits: (n(5), n(4), 3.0),
        },
        "images": {
            grey: (rng.integers(0, 256, (4, 5, 4), "uint8"),),
            sobel: (f(5, 6),),
            upscale: (f(3, 3),),
        },
        "statistics": {zscores: (holes,), regression: (n(9), n(9), u(9))},
        "learning": {
            cross_entropy: (f(6, 4), rng.integers(0, 4, 6)),
            kmeans: (n((9, 2)), n((3, 2))),
            attention: (f(2, 4, 3), f(2, 4, 3), f(2, 4, 3)),
        },
    }


@pytest.mark.parametrize("field", ["finance", "physics", "images", "statistics", "learning"])
def test_a_field(field, rng):
    chosen = calls(rng)[field]

    def together(arguments):
        return {f.__name__: f(*its) for f, its in zip(chosen, arguments, strict=True)}

    check(together, list(chosen.values()))
