"""The losses of `losses.py`, as one writes them for PyTorch."""

import torch
from torch.nn import functional


def dense(parameters, x, labels):
    w1, b1, w2, b2, w3, b3 = parameters
    h = torch.addmm(b2, torch.addmm(b1, x, w1).relu(), w2).relu()
    return functional.cross_entropy(torch.addmm(b3, h, w3), labels)


def convolution(parameters, x):
    x = x.permute(0, 3, 1, 2)
    for w in parameters:
        x = functional.conv2d(x, w.permute(3, 2, 0, 1)).tanh()
    return x.square().mean()


def attention(parameters, x):
    n, t, d = x.shape
    q, k, v = ((x @ w).reshape(n, t, 4, d // 4).transpose(1, 2) for w in parameters[:3])
    mixed = functional.scaled_dot_product_attention(q, k, v)
    return (x + mixed.transpose(1, 2).reshape(n, t, d) @ parameters[3]).square().mean()


def mixture(parameters, x):
    logits, means, log_scales = parameters
    z = (x[:, None] - means) * torch.exp(-log_scales)
    each = logits - 0.5 * z.square().sum(-1) - log_scales.sum(-1)
    return logits.logsumexp(0) - each.logsumexp(1).mean()


def logistic(parameters, x, y):
    w, b = parameters
    return -functional.logsigmoid(y * (x @ w + b)).mean() + 0.01 * w @ w


def total_variation(parameters, noisy):
    (u,) = parameters
    dx, dy = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    return 0.5 * functional.mse_loss(u, noisy) + 0.1 * (dx**2 + dy**2 + 1e-4).sqrt().mean()


def embedding(parameters, users, items, ratings):
    p, q = parameters
    return functional.mse_loss(
        (p.index_select(0, users) * q.index_select(0, items)).sum(1), ratings
    )


def all_pairs(parameters, charges):
    (x,) = parameters
    squares = (x[:, None] - x).square().sum(-1)
    return charges @ (squares + 0.01).rsqrt() @ charges


def recurrence(parameters, inputs, targets):
    w, u, b = parameters
    h = torch.zeros_like(targets)
    for x in inputs @ u + b:
        h = torch.addmm(x, h, w).tanh()
    return functional.mse_loss(h, targets)


def wave(parameters, pulse, heard):
    u, before, misfit, squares = pulse, pulse, 0.0, parameters[0] ** 2
    for row in heard:
        curve = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        new = 2 * u[1:-1, 1:-1] - before[1:-1, 1:-1] + squares * curve
        u, before = functional.pad(new, (1, 1, 1, 1)), u
        misfit = misfit + (u[5] - row).square().sum()
    return misfit


def small_fit(parameters, t, y):
    ((a, decay, rate, phase),) = parameters
    return (a * torch.exp(-decay * t) * torch.cos(rate * t + phase) - y).square().sum()
