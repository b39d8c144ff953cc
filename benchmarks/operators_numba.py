"""The operators as a practised Numba user writes them: parallel loops, fastmath and BLAS."""

import numba
import numpy as np
from numba import prange

fast = numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True)
F = np.float32


@fast
def bias_gelu(x, b):
    out = np.empty_like(x)
    for i in prange(x.shape[0]):
        for j in range(x.shape[1]):
            h = x[i, j] + b[j]
            out[i, j] = (
                F(0.5) * h * (F(1) + np.tanh(F(0.7978845608) * (h + F(0.044715) * h * h * h)))
            )
    return out


@fast
def scale_shift_add_relu(x, scale, shift, skip):
    out = np.empty_like(x)
    for n in prange(x.shape[0]):
        for c in range(x.shape[1]):
            a, b = scale[0, c, 0, 0], shift[0, c, 0, 0]
            for i in range(x.shape[2]):
                for j in range(x.shape[3]):
                    out[n, c, i, j] = max(x[n, c, i, j] * a + b + skip[n, c, i, j], F(0))
    return out


@fast
def haversine(lat1, lon1, lat2, lon2):
    out = np.empty_like(lat1)
    for i in prange(out.size):
        p, q = np.sin((lat2[i] - lat1[i]) * 0.5), np.sin((lon2[i] - lon1[i]) * 0.5)
        out[i] = 12742.0 * np.arcsin(
            np.sqrt(p * p + abs(np.cos(lat1[i]) * np.cos(lat2[i])) * q * q * 0.5)
        )
    return out


@fast
def hash_mix(x):
    out = np.empty_like(x)
    for i in prange(x.size):
        v = x[i]
        v = np.int32((v ^ (v >> 16)) * 73244475)
        v = np.int32((v ^ (v >> 16)) * 73244475)
        out[i] = np.uint32(v ^ (v >> 16)) % np.uint32(1000003)  # the sign bit cancels
    return out


@fast
def softmax(x):
    out = np.empty_like(x)
    for i in prange(x.shape[0]):
        top, total = x[i, 0], F(0)
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        for j in range(x.shape[1]):
            e = np.exp(x[i, j] - top)
            out[i, j] = e
            total += e
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


@fast
def add_layer_norm(x, skip, gamma, beta):
    out, n = np.empty_like(x), x.shape[1]
    for i in prange(x.shape[0]):
        total, squares = F(0), F(0)
        for j in range(n):
            total += x[i, j] + skip[i, j]
        mean = total / F(n)
        for j in range(n):
            d = x[i, j] + skip[i, j] - mean
            squares += d * d
        scale = F(1) / np.sqrt(squares / F(n) + F(1e-5))
        for j in range(n):
            out[i, j] = (x[i, j] + skip[i, j] - mean) * scale * gamma[j] + beta[j]
    return out


@fast
def column_sum_of_squares(x):
    rows, parts = x.shape[0], np.zeros((16, x.shape[1]), F)
    for p in prange(16):
        for i in range(p * rows // 16, (p + 1) * rows // 16):
            for j in range(x.shape[1]):
                parts[p, j] += x[i, j] * x[i, j]
    return parts.sum(axis=0)


@fast
def transpose_add(a, b):
    out, (n, m) = np.empty_like(b), b.shape
    for i in prange(n):
        for j in range(m):
            out[i, j] = a[j, i] + b[i, j]
    return out


@fast
def blur(im):
    out = np.empty((im.shape[0] - 2, im.shape[1] - 2), F)
    for i in prange(out.shape[0]):
        a, b, c = im[i], im[i + 1], im[i + 2]
        for j in range(out.shape[1]):
            out[i, j] = (
                a[j] + a[j + 1] + a[j + 2] + b[j] + b[j + 1] + b[j + 2] + c[j] + c[j + 1] + c[j + 2]
            ) * F(1 / 9)
    return out


@numba.njit(fastmath=True, inline="always")
def box(p, j):
    return (
        p[0, j]
        + p[0, j + 1]
        + p[0, j + 2]
        + p[1, j]
        + p[1, j + 1]
        + p[1, j + 2]
        + p[2, j]
        + p[2, j + 1]
        + p[2, j + 2]
    )


@fast
def harris(im):
    n, m = im.shape[0] - 4, im.shape[1] - 4
    out = np.empty((n, m), F)
    for strip in prange((n + 63) // 64):
        xx, yy, xy = np.empty((3, m + 2), F), np.empty((3, m + 2), F), np.empty((3, m + 2), F)
        for i in range(strip * 64, min(strip * 64 + 64, n) + 2):
            a, b, c, slot = im[i], im[i + 1], im[i + 2], i % 3
            for j in range(m + 2):
                ix = (a[j + 2] - a[j] + F(2) * (b[j + 2] - b[j]) + c[j + 2] - c[j]) * F(1 / 12)
                iy = (c[j] - a[j] + F(2) * (c[j + 1] - a[j + 1]) + c[j + 2] - a[j + 2]) * F(1 / 12)
                xx[slot, j], yy[slot, j], xy[slot, j] = ix * ix, iy * iy, ix * iy
            if i >= strip * 64 + 2:
                row = out[i - 2]
                for j in range(m):
                    p, q, r = box(xx, j), box(yy, j), box(xy, j)
                    row[j] = p * q - r * r - F(0.04) * (p + q) * (p + q)
    return out


@numba.njit
def matmul(a, b):
    return a @ b


@numba.njit(fastmath=True)
def dense_relu(x, w, b):
    out = x @ w
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = max(out[i, j] + b[j], F(0))
    return out


def attention(q, kt, v):
    scores = (q * F(0.125)) @ kt
    return softmax(scores.reshape(-1, scores.shape[-1])).reshape(scores.shape) @ v


@fast
def nearest_distance(points, centres):
    out, by_axis = np.empty(len(points), F), np.ascontiguousarray(centres.T)
    for block in prange((len(points) + 255) // 256):
        d = np.empty(len(centres), F)
        for i in range(block * 256, min(block * 256 + 256, len(points))):
            for c in range(d.size):
                d[c] = 0
            for k in range(points.shape[1]):
                p = points[i, k]
                for c in range(d.size):
                    d[c] += (p - by_axis[k, c]) ** 2
            best = d[0]
            for c in range(d.size):
                best = min(best, d[c])
            out[i] = best
    return out
