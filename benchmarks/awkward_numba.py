"""Some of the awkward work for Numba, in the manner of `operators_numba.py`."""

import numpy as np
from numba import njit, prange

from benchmarks.operators_numba import F, fast

serial = njit(fastmath=True, error_model="numpy")


@fast
def max_pool(x):
    n, c, h, w = x.shape
    planes, out = x.reshape(n * c, h, w), np.empty((n * c, h // 2, w // 2), F)
    for p in prange(n * c):
        for i in range(h // 2):
            above, below = planes[p, 2 * i], planes[p, 2 * i + 1]
            for j in range(w // 2):
                out[p, i, j] = max(above[2 * j], above[2 * j + 1], below[2 * j], below[2 * j + 1])
    return out.reshape(n, c, h // 2, w // 2)


@fast
def potentials(places, charges):
    x, y, z = places[:, 0].copy(), places[:, 1].copy(), places[:, 2].copy()
    out = np.empty_like(x)
    for i in prange(len(x)):
        total = 0.0
        for j in range(len(x)):
            squared = (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2
            total += charges[j] / np.sqrt(squared + 0.01)
        out[i] = total
    return out


@serial
def proximal_steps(a, b):
    x = np.zeros(a.shape[1])
    for _ in range(300):
        z = x - 0.001 * ((a @ x - b) @ a)
        x = np.sign(z) * np.maximum(np.abs(z) - 0.001, 0)
    return x


@serial
def forward_substitution(lower, b):
    x = np.zeros(len(b))
    for i in range(len(b)):
        total = 0.0
        for k in range(i):
            total += lower[i, k] * x[k]
        x[i] = (b[i] - total) / (len(b) + lower[i, i])
    return x


@serial
def spin_precession(turn, state):
    state, new = state.copy(), np.empty_like(state)
    for _ in range(2000):
        norm = 0.0
        for i in range(len(state)):
            total = 0j
            for k in range(len(state)):
                total += turn[i, k] * state[k]
            new[i] = total
            norm += total.real**2 + total.imag**2
        for i in range(len(state)):
            state[i] = new[i] * (1 / np.sqrt(norm))
    return state


@fast
def logistic_map(x, rate):
    out = x.copy()
    for block in prange(len(x) // 1000):
        own, its = out[block * 1000 : (block + 1) * 1000], rate[block * 1000 : (block + 1) * 1000]
        for _ in range(200):
            for i in range(1000):
                own[i] = its[i] * own[i] * (1 - own[i])
    return out


@fast
def relaxation(start, goal):
    x = start.copy()
    for i in prange(1, len(x) - 1):
        for _ in range(50):
            x[i] += 0.1 * (goal[i] - x[i])
    return x
