"""Formulas from applications: weather and climate, audio, finance, vision and ranking."""


def wet_bulb(xp, celsius, humidity):
    """Stull's formula, with the relative humidity in per cent."""
    return (
        celsius * xp.arctan(0.151977 * xp.sqrt(humidity + 8.313659))
        + xp.arctan(celsius + humidity)
        - xp.arctan(humidity - 1.676331)
        + 0.00391838 * humidity * xp.sqrt(humidity) * xp.arctan(0.023101 * humidity)
        - 4.686035
    )


def planck_radiance(xp, kelvin, microns):
    return 1.191042972e8 / microns**5 / (xp.exp(14387.76877 / (kelvin[:, None] * microns)) - 1)


def sinkhorn_step(xp, plans):
    rows = plans / xp.sum(plans, axis=2, keepdims=True)
    return rows / xp.sum(rows, axis=1, keepdims=True)


def eddy_heat_flux(xp, wind, temperature):
    """From (time, level, latitude, longitude) to (level, latitude)."""
    v = wind - xp.mean(wind, axis=3, keepdims=True)
    t = temperature - xp.mean(temperature, axis=3, keepdims=True)
    return xp.mean(v * t, axis=(0, 3))


def patchify(xp, images):
    """Planar images as rows of 16 by 16 patches, with the channels last."""
    n, c, h, w = images.shape
    patches = xp.transpose(images.reshape(n, c, h // 16, 16, w // 16, 16), (0, 2, 4, 3, 5, 1))
    return patches.reshape(n, (h // 16) * (w // 16), 256 * c)


def life_step(xp, board):
    above, level, below = board[:-2], board[1:-1], board[2:]
    near = above[:, :-2] + above[:, 1:-1] + above[:, 2:] + level[:, :-2] + level[:, 2:]
    near = near + below[:, :-2] + below[:, 1:-1] + below[:, 2:]
    return xp.astype((near == 3) | ((near == 2) & (level[:, 1:-1] == 1)), board.dtype)


def upwind_advection(xp, tracer, u, v):
    q, u, v = tracer[1:-1, 1:-1], u[1:-1, 1:-1], v[1:-1, 1:-1]
    dx = xp.where(u > 0, q - tracer[1:-1, :-2], tracer[1:-1, 2:] - q)
    dy = xp.where(v > 0, q - tracer[:-2, 1:-1], tracer[2:, 1:-1] - q)
    return q - 0.2 * (u * dx + v * dy)


def log_mel(xp, real, imaginary, filters):
    return xp.log((real * real + imaginary * imaginary) @ filters.T + 1e-6)


def portfolio_risk(xp, weights, covariance):
    return xp.sqrt(xp.sum((weights @ covariance) * weights, axis=1))


def ranking_loss(xp, scores, relevance):
    """For each query, the hinge loss over the pairs of documents that differ in relevance."""
    hinge = xp.maximum(1 - (scores[:, :, None] - scores[:, None, :]), 0.0)
    better = relevance[:, :, None] > relevance[:, None, :]
    return xp.sum(xp.where(better, hinge, 0.0), axis=(1, 2))
