"""The applications for Numba, in the manner of `operators_numba.py`."""

import numpy as np
from numba import prange

from benchmarks.operators_numba import F, fast


@fast
def wet_bulb(celsius, humidity):
    out = np.empty_like(celsius)
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            t, h = celsius[i, j], humidity[i, j]
            out[i, j] = (
                t * np.arctan(F(0.151977) * np.sqrt(h + F(8.313659)))
                + np.arctan(t + h)
                - np.arctan(h - F(1.676331))
                + F(0.00391838) * h * np.sqrt(h) * np.arctan(F(0.023101) * h)
                - F(4.686035)
            )
    return out


@fast
def planck_radiance(kelvin, microns):
    scale, rate = np.empty_like(microns), np.empty_like(microns)
    for j in range(len(microns)):
        scale[j], rate[j] = 1.191042972e8 / microns[j] ** 5, 14387.76877 / microns[j]
    out = np.empty((len(kelvin), len(microns)))
    for i in prange(len(kelvin)):
        coldness = 1 / kelvin[i]
        for j in range(len(microns)):
            out[i, j] = scale[j] / (np.exp(rate[j] * coldness) - 1)
    return out


@fast
def sinkhorn_step(plans):
    out, (rows, columns) = np.empty_like(plans), plans.shape[1:]
    for n in prange(len(plans)):
        down = np.zeros(columns, F)
        for i in range(rows):
            total = F(0)
            for j in range(columns):
                total += plans[n, i, j]
            inverse = F(1) / total
            for j in range(columns):
                share = plans[n, i, j] * inverse
                out[n, i, j] = share
                down[j] += share
        for j in range(columns):
            down[j] = F(1) / down[j]
        for i in range(rows):
            for j in range(columns):
                out[n, i, j] *= down[j]
    return out


@fast
def eddy_heat_flux(wind, temperature):
    times, levels, latitudes, longitudes = wind.shape
    out = np.zeros((levels, latitudes), F)
    for k in prange(levels):
        for n in range(times):
            for i in range(latitudes):
                v, t, total = F(0), F(0), F(0)
                for j in range(longitudes):
                    v += wind[n, k, i, j]
                    t += temperature[n, k, i, j]
                mean_v, mean_t = v / F(longitudes), t / F(longitudes)
                for j in range(longitudes):
                    total += (wind[n, k, i, j] - mean_v) * (temperature[n, k, i, j] - mean_t)
                out[k, i] += total / F(times * longitudes)
    return out


@fast
def patchify(images):
    count, down, across = len(images), images.shape[2] // 16, images.shape[3] // 16
    out = np.empty((count, down * across, 768), F)
    for n in prange(count):
        for a in range(down):
            for b in range(across):
                for i in range(16):
                    for j in range(16):
                        for c in range(3):  # a constant, so that it unrolls
                            pixel = images[n, c, a * 16 + i, b * 16 + j]
                            out[n, a * across + b, i * 48 + j * 3 + c] = pixel
    return out


@fast
def life_step(board):
    out = np.empty((board.shape[0] - 2, board.shape[1] - 2), np.uint8)
    for i in prange(out.shape[0]):
        above, level, below = board[i], board[i + 1], board[i + 2]
        for j in range(out.shape[1]):
            total = above[j] + above[j + 1] + above[j + 2] + level[j] + level[j + 2]
            near = np.uint8(total + below[j] + below[j + 1] + below[j + 2])
            out[i, j] = (near == 3) | ((near == 2) & (level[j + 1] == 1))
    return out


@fast
def upwind_advection(tracer, u, v):
    out = np.empty((tracer.shape[0] - 2, tracer.shape[1] - 2))
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            q, a, b = tracer[i + 1, j + 1], u[i + 1, j + 1], v[i + 1, j + 1]
            west, east = tracer[i + 1, j], tracer[i + 1, j + 2]
            south, north = tracer[i, j + 1], tracer[i + 2, j + 1]
            dx = q - west if a > 0 else east - q
            dy = q - south if b > 0 else north - q
            out[i, j] = q - 0.2 * (a * dx + b * dy)
    return out


@fast
def log_mel(real, imaginary, filters):
    power = np.empty_like(real)
    for i in prange(power.shape[0]):
        for j in range(power.shape[1]):
            power[i, j] = real[i, j] * real[i, j] + imaginary[i, j] * imaginary[i, j]
    out = power @ filters.T
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = np.log(out[i, j] + F(1e-6))
    return out


@fast
def portfolio_risk(weights, covariance):
    products, out = weights @ covariance, np.empty(len(weights))
    for i in prange(len(weights)):
        total = 0.0
        for j in range(weights.shape[1]):
            total += products[i, j] * weights[i, j]
        out[i] = np.sqrt(total)
    return out


@fast
def ranking_loss(scores, relevance):
    out = np.empty(len(scores), F)
    for n in prange(len(scores)):
        total = F(0)
        for i in range(scores.shape[1]):
            margin, grade, row = F(1) - scores[n, i], relevance[n, i], F(0)
            for j in range(scores.shape[1]):
                hinge = max(margin + scores[n, j], F(0))
                row += hinge if grade > relevance[n, j] else F(0)
            total += row
        out[n] = total
    return out
