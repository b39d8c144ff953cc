"""The losses of `losses.py`, as one writes them for JAX."""

import jax.numpy as jnp
from jax import lax, nn


def dense(parameters, x, labels):
    w1, b1, w2, b2, w3, b3 = parameters
    logits = nn.relu(nn.relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3
    return -jnp.take_along_axis(nn.log_softmax(logits), labels[:, None], 1).mean()


def convolution(parameters, x):
    for w in parameters:
        layout = "NHWC", "HWIO", "NHWC"
        x = jnp.tanh(lax.conv_general_dilated(x, w, (1, 1), "VALID", dimension_numbers=layout))
    return jnp.mean(x**2)


def attention(parameters, x):
    n, t, d = x.shape
    q, k, v = ((x @ w).reshape(n, t, 4, d // 4).transpose(0, 2, 1, 3) for w in parameters[:3])
    mixed = nn.softmax(q @ k.swapaxes(-1, -2) / (d // 4) ** 0.5) @ v
    return jnp.mean((x + mixed.transpose(0, 2, 1, 3).reshape(n, t, d) @ parameters[3]) ** 2)


def mixture(parameters, x):
    logits, means, log_scales = parameters
    z = (x[:, None] - means) * jnp.exp(-log_scales)
    each = logits - 0.5 * (z**2).sum(-1) - log_scales.sum(-1)
    return nn.logsumexp(logits) - nn.logsumexp(each, 1).mean()


def logistic(parameters, x, y):
    w, b = parameters
    return jnp.mean(nn.softplus(-y * (x @ w + b))) + 0.01 * w @ w


def total_variation(parameters, noisy):
    (u,) = parameters
    dx, dy = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    return 0.5 * jnp.mean((u - noisy) ** 2) + 0.1 * jnp.mean(jnp.sqrt(dx**2 + dy**2 + 1e-4))


def embedding(parameters, users, items, ratings):
    p, q = parameters
    return jnp.mean(((p[users] * q[items]).sum(1) - ratings) ** 2)


def all_pairs(parameters, charges):
    (x,) = parameters
    squares = ((x[:, None] - x) ** 2).sum(-1)
    return jnp.sum(charges[:, None] * charges * lax.rsqrt(squares + 0.01))


def recurrence(parameters, inputs, targets):
    w, u, b = parameters
    h, _ = lax.scan(lambda h, x: (jnp.tanh(h @ w + x), None), 0 * targets, inputs @ u + b)
    return jnp.mean((h - targets) ** 2)


def wave(parameters, pulse, heard):
    def step(state, row):
        u, before = state
        curve = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        new = jnp.pad(2 * u[1:-1, 1:-1] - before[1:-1, 1:-1] + parameters[0] ** 2 * curve, 1)
        return (new, u), jnp.sum((new[5] - row) ** 2)

    return lax.scan(step, (pulse, pulse), heard)[1].sum()


def small_fit(parameters, t, y):
    ((a, decay, rate, phase),) = parameters
    return jnp.sum((a * jnp.exp(-decay * t) * jnp.cos(rate * t + phase) - y) ** 2)
