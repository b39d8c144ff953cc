"""The algorithms for Numba, in the manner of `operators_numba.py`."""

import numpy as np
from numba import prange

from benchmarks.operators_numba import F, fast


@fast
def gamma_correction(image):
    flat, out = image.ravel(), np.empty(image.size, F)
    for i in prange(flat.size):
        x = abs(flat[i])
        out[i] = F(12.92) * x if x < F(0.0031308) else F(1.055) * x ** F(1 / 2.4) - F(0.055)
    return out.reshape(image.shape)


@fast
def lennard_jones(places):
    x, y, z = places[:, 0].copy(), places[:, 1].copy(), places[:, 2].copy()
    out = np.empty_like(x)
    for i in prange(len(x)):
        total = 0.0
        for j in range(len(x)):
            inverse = 1 / ((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2 + 0.5)
            sixth = inverse * inverse * inverse
            total += 4 * (sixth * sixth - sixth)
        out[i] = total
    return out


@fast
def best_match(queries, corpus):
    scores, lengths = queries @ corpus.T, np.empty(len(corpus), F)
    for j in prange(len(corpus)):
        total = F(0)
        for k in range(corpus.shape[1]):
            total += corpus[j, k] * corpus[j, k]
        lengths[j] = np.sqrt(total)
    out = np.empty(len(queries), F)
    for i in prange(len(queries)):
        best = scores[i, 0] / lengths[0]
        for j in range(len(corpus)):
            best = max(best, scores[i, j] / lengths[j])
        out[i] = best
    return out


@fast
def lstm_cell(x, cell, w, b):
    products, n, out = x @ w, cell.shape[1], np.empty_like(cell)
    for i in prange(len(cell)):
        gates = products[i] * F(0.03125) + b
        for j in range(n):
            enter = F(1) / (F(1) + np.exp(-gates[j]))
            keep = F(1) / (F(1) + np.exp(-gates[n + j]))
            leave = F(1) / (F(1) + np.exp(-gates[2 * n + j]))
            out[i, j] = leave * np.tanh(keep * cell[i, j] + enter * np.tanh(gates[3 * n + j]))
    return out


@fast
def kl_divergence(p, q):
    out = np.empty(len(p), F)
    for i in prange(len(p)):
        total = F(0)
        for j in range(p.shape[1]):
            total += p[i, j] * np.log(p[i, j] / q[i, j])
        out[i] = total
    return out


@fast
def wave_3d(u, before):
    out = np.empty((u.shape[0] - 4, u.shape[1] - 4, u.shape[2] - 4), F)
    for a in prange(out.shape[0]):
        for b in range(out.shape[1]):
            for c in range(out.shape[2]):
                i, j, k = a + 2, b + 2, c + 2
                near = u[a + 1, j, k] + u[a + 3, j, k] + u[i, b + 1, k] + u[i, b + 3, k]
                near += u[i, j, c + 1] + u[i, j, c + 3]
                far = u[a, j, k] + u[a + 4, j, k] + u[i, b, k] + u[i, b + 4, k]
                far += u[i, j, c] + u[i, j, c + 4]
                change = near * F(4 / 3) - far / F(12) - F(7.5) * u[i, j, k]
                out[a, b, c] = F(2) * u[i, j, k] - before[i, j, k] + F(0.1) * change
    return out


@fast
def dilation(im):
    out = np.empty((im.shape[0] - 2, im.shape[1] - 2), F)
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            top = max(im[i, j], im[i, j + 1], im[i, j + 2])
            middle = max(im[i + 1, j], im[i + 1, j + 1], im[i + 1, j + 2])
            out[i, j] = max(top, middle, im[i + 2, j], im[i + 2, j + 1], im[i + 2, j + 2])
    return out


@fast
def instance_norm(x):
    images = x.reshape(len(x), -1, x.shape[3])
    out, (count, channels) = np.empty_like(images), images.shape[1:]
    for n in prange(len(x)):
        mean, spread = np.zeros(channels, F), np.zeros(channels, F)
        for p in range(count):
            for c in range(channels):
                mean[c] += images[n, p, c] / F(count)
        for p in range(count):
            for c in range(channels):
                spread[c] += (images[n, p, c] - mean[c]) ** 2
        for c in range(channels):
            spread[c] = F(1) / np.sqrt(spread[c] / F(count) + F(1e-5))
        for p in range(count):
            for c in range(channels):
                out[n, p, c] = (images[n, p, c] - mean[c]) * spread[c]
    return out.reshape(x.shape)


@fast
def kernel_density(samples, grid):
    out = np.empty_like(grid)
    for i in prange(len(grid)):
        total = 0.0
        for j in range(len(samples)):
            z = (grid[i] - samples[j]) * 4
            total += np.exp(-0.5 * z * z)
        out[i] = total / len(samples)
    return out


@fast
def small_matvecs(matrices, vectors):
    out = np.empty(matrices.shape[:2], F)
    for n in prange(len(matrices)):
        for i in range(matrices.shape[1]):
            total = F(0)
            for k in range(matrices.shape[2]):
                total += matrices[n, i, k] * vectors[n, k]
            out[n, i] = total
    return out
