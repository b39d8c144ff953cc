"""Short textbook algorithms of simulation, statistics, search and imaging."""


def gamma_correction(xp, image):
    x = xp.abs(image)
    return xp.where(x < 0.0031308, 12.92 * x, 1.055 * x ** (1 / 2.4) - 0.055)


def lennard_jones(xp, places):
    d = places[:, None, :] - places[None, :, :]
    inverse = 1 / (xp.sum(d * d, axis=-1) + 0.5)
    sixth = inverse * inverse * inverse
    return xp.sum(4 * (sixth * sixth - sixth), axis=1)


def best_match(xp, queries, corpus):
    lengths = xp.sqrt(xp.sum(corpus * corpus, axis=1))
    return xp.max(queries @ corpus.T / lengths, axis=1)


def lstm_cell(xp, x, cell, w, b):
    gates, n = (x @ w) * 0.03125 + b, cell.shape[1]
    enter, keep, leave = (1 / (1 + xp.exp(-gates[:, k * n : (k + 1) * n])) for k in range(3))
    return leave * xp.tanh(keep * cell + enter * xp.tanh(gates[:, 3 * n :]))


def kl_divergence(xp, p, q):
    return xp.sum(p * xp.log(p / q), axis=1)


def wave_3d(xp, u, before):
    def ring(r):
        a, b, c = slice(2, -2), slice(2 - r, -2 - r), slice(2 + r, r - 2 or None)
        return u[b, a, a] + u[c, a, a] + u[a, b, a] + u[a, c, a] + u[a, a, b] + u[a, a, c]

    centre = u[2:-2, 2:-2, 2:-2]
    return (
        2 * centre
        - before[2:-2, 2:-2, 2:-2]
        + 0.1 * (ring(1) * (4 / 3) - ring(2) / 12 - 7.5 * centre)
    )


def dilation(xp, im):
    h = xp.maximum(xp.maximum(im[:, :-2], im[:, 1:-1]), im[:, 2:])
    return xp.maximum(xp.maximum(h[:-2], h[1:-1]), h[2:])


def instance_norm(xp, x):
    d = x - xp.mean(x, axis=(1, 2), keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=(1, 2), keepdims=True) + 1e-5)


def kernel_density(xp, samples, grid):
    z = (grid[:, None] - samples[None, :]) * 4
    return xp.mean(xp.exp(-0.5 * z * z), axis=1)


def small_matvecs(xp, matrices, vectors):
    return (matrices @ vectors[:, :, None])[:, :, 0]
