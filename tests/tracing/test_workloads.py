"""The benchmarks' functions, as they are written for NumPy, at small sizes."""

import numpy as np
import pytest

from tests.tracing.compare import check

rng = np.random.default_rng(7)
WORKLOADS = {}


def f32(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


def workload(*inputs):
    def register(function):
        WORKLOADS[function.__name__] = function, inputs
        return function

    return register


@workload(f32(9, 70), f32(70))
def bias_gelu(xp, x, b):
    h = x + b
    return 0.5 * h * (1.0 + xp.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))


@workload(f32(2, 3, 5, 11), f32(1, 3, 1, 1), f32(1, 3, 1, 1), f32(2, 3, 5, 11))
def scale_shift_add_relu(xp, x, scale, shift, skip):
    return xp.maximum(x * scale + shift + skip, 0.0)


@workload(*rng.uniform(0.5, 2.0, (4, 101)))
def haversine(xp, lat1, lon1, lat2, lon2):
    p, q = xp.sin((lat2 - lat1) * 0.5), xp.sin((lon2 - lon1) * 0.5)
    return 12742.0 * xp.arcsin(xp.sqrt(p * p + xp.abs(xp.cos(lat1) * xp.cos(lat2)) * q * q * 0.5))


@workload(rng.integers(0, 2**31 - 1, 101, dtype=np.int32))
def hash_mix(xp, x):
    x = (x ^ (x >> 16)) * 73244475
    x = (x ^ (x >> 16)) * 73244475
    return (x ^ (x >> 16)) % 1000003


@workload(f32(7, 50))
def softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


@workload(f32(7, 48), f32(7, 48), f32(48), f32(48))
def add_layer_norm(xp, x, skip, gamma, beta):
    h = x + skip
    d = h - xp.mean(h, axis=-1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True) + 1e-5) * gamma + beta


@workload(f32(70, 20))
def column_sum_of_squares(xp, x):
    return xp.sum(x * x, axis=0)


@workload(f32(21, 21), f32(21, 21))
def transpose_add(xp, a, b):
    return a.T + b


@workload(f32(20, 42))
def blur(xp, im):
    h = (im[:, :-2] + im[:, 1:-1] + im[:, 2:]) * (1 / 3)
    return (h[:-2] + h[1:-1] + h[2:]) * (1 / 3)


@workload(f32(20, 44))
def harris(xp, im):
    def box(a):
        h = a[:, :-2] + a[:, 1:-1] + a[:, 2:]
        return h[:-2] + h[1:-1] + h[2:]

    dx, dy = im[:, 2:] - im[:, :-2], im[2:] - im[:-2]
    ix = (dx[:-2] + 2.0 * dx[1:-1] + dx[2:]) * (1 / 12)
    iy = (dy[:, :-2] + 2.0 * dy[:, 1:-1] + dy[:, 2:]) * (1 / 12)
    xx, yy, xy = box(ix * ix), box(iy * iy), box(ix * iy)
    return xx * yy - xy * xy - 0.04 * (xx + yy) * (xx + yy)


@workload(f32(20, 33), f32(33, 40))
def matmul(xp, a, b):
    return a @ b


@workload(f32(8, 24), f32(24, 40), f32(40))
def dense_relu(xp, x, w, b):
    return xp.maximum(x @ w + b, 0.0)


@workload(f32(2, 16, 8), f32(2, 8, 16), f32(2, 16, 8))
def attention(xp, q, kt, v):
    return softmax(xp, (q @ kt) * 0.125) @ v


@workload(f32(50, 16), f32(9, 16))
def nearest_distance(xp, points, centres):
    d = points[:, None, :] - centres[None, :, :]
    return xp.min(xp.sum(d * d, axis=-1), axis=-1)


@pytest.mark.parametrize("name", WORKLOADS)
def test_it_compiles_unchanged(name):
    function, inputs = WORKLOADS[name]
    check(function, np, *inputs)
