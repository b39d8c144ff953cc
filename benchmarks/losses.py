"""Losses in plain NumPy. Each is differentiated by its first argument, a tuple of arrays."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def cross_entropy(logits, labels):
    shifted = logits - logits.max(1, keepdims=True)
    return np.mean(np.log(np.exp(shifted).sum(1)) - shifted[np.arange(len(labels)), labels])


def dense(parameters, x, labels):
    w1, b1, w2, b2, w3, b3 = parameters
    h = np.maximum(x @ w1 + b1, 0)
    h = np.maximum(h @ w2 + b2, 0)
    return cross_entropy(h @ w3 + b3, labels)


def convolution(parameters, x):
    """Two layers of 3x3 filters, with the channels last."""
    for w in parameters:
        patches = sliding_window_view(x, (3, 3), axis=(1, 2))
        x = np.tanh(np.einsum("nhwcij,ijco->nhwo", patches, w))
    return np.mean(x**2)


def attention(parameters, x):
    n, t, d = x.shape
    q, k, v = ((x @ w).reshape(n, t, 4, d // 4).transpose(0, 2, 1, 3) for w in parameters[:3])
    scores = q @ k.swapaxes(-1, -2) / (d // 4) ** 0.5
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    mixed = (weights / weights.sum(-1, keepdims=True)) @ v
    return np.mean((x + mixed.transpose(0, 2, 1, 3).reshape(n, t, d) @ parameters[3]) ** 2)


def mixture(parameters, x):
    """The negative log-likelihood of a mixture of Gaussians."""
    logits, means, log_scales = parameters
    z = (x[:, None] - means) * np.exp(-log_scales)
    each = logits - 0.5 * (z**2).sum(-1) - log_scales.sum(-1)
    top = each.max(1)
    return np.log(np.exp(logits).sum()) - np.mean(top + np.log(np.exp(each - top[:, None]).sum(1)))


def logistic(parameters, x, y):
    w, b = parameters
    return np.mean(np.logaddexp(0, -y * (x @ w + b))) + 0.01 * w @ w


def total_variation(parameters, noisy):
    (u,) = parameters
    dx, dy = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    return 0.5 * np.mean((u - noisy) ** 2) + 0.1 * np.mean(np.sqrt(dx**2 + dy**2 + 1e-4))


def embedding(parameters, users, items, ratings):
    p, q = parameters
    return np.mean(((p[users] * q[items]).sum(1) - ratings) ** 2)


def all_pairs(parameters, charges):
    (x,) = parameters
    squares = ((x[:, None] - x) ** 2).sum(-1)
    return np.sum(charges[:, None] * charges / np.sqrt(squares + 0.01))


def recurrence(parameters, inputs, targets):
    w, u, b = parameters
    h = np.zeros_like(targets)
    for x in inputs:
        h = np.tanh(h @ w + x @ u + b)
    return np.mean((h - targets) ** 2)


def wave(parameters, pulse, heard):
    """How far a row of receivers is from what they have heard."""
    (speed,) = parameters
    u, before, misfit = pulse.copy(), pulse.copy(), 0.0
    for row in heard:
        curve = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        before[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - before[1:-1, 1:-1] + speed**2 * curve
        u, before = before, u
        misfit += np.sum((u[5] - row) ** 2)
    return misfit


def small_fit(parameters, t, y):
    ((a, decay, rate, phase),) = parameters
    return np.sum((a * np.exp(-decay * t) * np.cos(rate * t + phase) - y) ** 2)


def _singles(rng, *shapes):
    """Each scaled for its number of inputs."""
    return tuple((rng.normal(size=s) / np.prod(s[:-1]) ** 0.5).astype("f4") for s in shapes)


def _data(rng, *shape):
    return rng.standard_normal(shape, "f4")


_ARGUMENTS = {
    dense: lambda r: (
        _singles(r, (784, 256), (256,), (256, 256), (256,), (256, 10), (10,)),
        _data(r, 128, 784),
        r.integers(0, 10, 128),
    ),
    convolution: lambda r: (_singles(r, (3, 3, 3, 16), (3, 3, 16, 32)), _data(r, 16, 32, 32, 3)),
    attention: lambda r: (_singles(r, *[(128, 128)] * 4), _data(r, 8, 128, 128)),
    mixture: lambda r: (
        (r.normal(size=16), r.normal(size=(16, 4)), r.normal(size=(16, 4)) / 4),
        r.normal(size=(20_000, 4)),
    ),
    logistic: lambda r: (
        (r.normal(size=32), r.normal(size=1)),
        r.normal(size=(50_000, 32)),
        r.choice([-1.0, 1.0], 50_000),
    ),
    total_variation: lambda r: ((_data(r, 1024, 1024),), _data(r, 1024, 1024)),
    embedding: lambda r: (
        (_data(r, 10_000, 32), _data(r, 2000, 32)),
        r.integers(0, 10_000, 50_000),
        r.integers(0, 2000, 50_000),
        _data(r, 50_000),
    ),
    all_pairs: lambda r: ((r.normal(size=(1500, 3)),), r.normal(size=1500)),
    recurrence: lambda r: (
        _singles(r, (64, 64), (16, 64), (64,)),
        _data(r, 200, 16, 16),
        _data(r, 16, 64),
    ),
    wave: lambda r: (
        (r.uniform(0.3, 0.5, (126, 126)),),
        np.pad(r.normal(size=(126, 126)), 1),
        r.normal(size=(200, 128)),
    ),
    small_fit: lambda r: (
        (np.array([1, 0.3, 2, 0.1]),),
        np.linspace(0, 9, 200),
        r.normal(size=200),
    ),
}
CASES = {function.__name__: (function, make) for function, make in _ARGUMENTS.items()}
