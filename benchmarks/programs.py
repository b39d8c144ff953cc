"""Textbook programs in ordinary NumPy, with writes and loops. `time_programs.py` runs them."""

import numpy as np


def jacobi_1d(steps, a, b):
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) * (1 / 3)
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) * (1 / 3)


def jacobi_2d(steps, u):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def heat_3d(steps, a, b):
    for _ in range(steps):
        middle = a[1:-1, 1:-1, 1:-1]
        b[1:-1, 1:-1, 1:-1] = middle + 0.125 * (
            (a[2:, 1:-1, 1:-1] - 2.0 * middle + a[:-2, 1:-1, 1:-1])
            + (a[1:-1, 2:, 1:-1] - 2.0 * middle + a[1:-1, :-2, 1:-1])
            + (a[1:-1, 1:-1, 2:] - 2.0 * middle + a[1:-1, 1:-1, :-2])
        )
        a, b = b, a


def fdtd_2d(steps, ex, ey, hz):
    for t in range(steps):
        ey[0, :] = np.sin(0.3 * t)
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def red_black(steps, u, source):
    """Successive over-relaxation, on the even rows and then the odd."""
    for _ in range(steps):
        for i in (1, 2):
            around = u[i - 1 : -2 : 2, 1:-1] + u[i + 1 :: 2, 1:-1]
            beside = u[i:-1:2, :-2] + u[i:-1:2, 2:]
            u[i:-1:2, 1:-1] += 1.2 * (
                0.25 * (around + beside - source[i:-1:2, 1:-1]) - u[i:-1:2, 1:-1]
            )


def cavity_flow(steps, u, v, p):
    """The Navier-Stokes equations in a box whose lid moves."""
    dt, h, nu = 1e-4, 2 / (len(u) - 1), 0.1
    b = np.zeros_like(p)
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        ux, uy = (un[1:-1, 2:] - un[1:-1, :-2]) / (2 * h), (un[2:, 1:-1] - un[:-2, 1:-1]) / (2 * h)
        vx, vy = (vn[1:-1, 2:] - vn[1:-1, :-2]) / (2 * h), (vn[2:, 1:-1] - vn[:-2, 1:-1]) / (2 * h)
        b[1:-1, 1:-1] = (ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2
        for _ in range(20):
            pn = p.copy()
            around = pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1]
            p[1:-1, 1:-1] = 0.25 * (around - h * h * b[1:-1, 1:-1])
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0
        px, py = p[1:-1, 2:] - p[1:-1, :-2], p[2:, 1:-1] - p[:-2, 1:-1]
        for new, old, push in ((u, un, px), (v, vn, py)):
            middle = old[1:-1, 1:-1]
            around = old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1]
            new[1:-1, 1:-1] = (
                middle
                - un[1:-1, 1:-1] * (dt / h) * (middle - old[1:-1, :-2])
                - vn[1:-1, 1:-1] * (dt / h) * (middle - old[:-2, 1:-1])
                - dt / (2 * h) * push
                + nu * dt / h**2 * (around - 4 * middle)
            )
        u[-1, :] = 1


def gray_scott(steps, u, v):
    """Reaction and diffusion on a torus. It has no writes."""
    for _ in range(steps):
        lu = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u
        lv = np.roll(v, 1, 0) + np.roll(v, -1, 0) + np.roll(v, 1, 1) + np.roll(v, -1, 1) - 4 * v
        reaction = u * v * v
        u, v = u + 0.16 * lu - reaction + 0.035 * (1 - u), v + 0.08 * lv + reaction - 0.1 * v
    return u, v


def life(steps, board):
    for _ in range(steps):
        rows = board[:-2] + board[1:-1] + board[2:]
        count = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
        board[1:-1, 1:-1] = (count == 3) | ((count == 4) & (board[1:-1, 1:-1] == 1))


def n_body(steps, position, velocity, mass):
    for _ in range(steps):
        dx = position[:, 0] - position[:, 0:1]
        dy = position[:, 1] - position[:, 1:2]
        dz = position[:, 2] - position[:, 2:3]
        squared = dx * dx + dy * dy + dz * dz + 0.01
        pull = mass / (squared * np.sqrt(squared))
        velocity[:, 0] += 1e-4 * (dx * pull).sum(axis=1)
        velocity[:, 1] += 1e-4 * (dy * pull).sum(axis=1)
        velocity[:, 2] += 1e-4 * (dz * pull).sum(axis=1)
        position += 1e-2 * velocity


def shortest_paths(d):
    """Floyd and Warshall's."""
    for k in range(len(d)):
        d[:] = np.minimum(d, d[:, k : k + 1] + d[k])


def mandelbrot(steps, x, y):
    c = (3 * x - 2) + (2 * y[:, None] - 1) * 1j
    z, count = np.zeros(c.shape, np.complex128), np.zeros(c.shape, np.int64)
    for n in range(steps):
        inside = z.real**2 + z.imag**2 < 4
        count[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    return count


def k_means(steps, points, centres):
    for _ in range(steps):
        labels = ((points[:, None, :] - centres) ** 2).sum(axis=2).argmin(axis=1)
        sums, counts = np.zeros(centres.shape), np.zeros(len(centres))
        np.add.at(sums, labels, points)
        np.add.at(counts, labels, 1)
        centres[:] = sums / np.maximum(counts, 1)[:, None]
    return labels


def gemm(c, a, b):
    c *= 1.2
    c += 1.5 * (a @ b)


def gemver(a, u, v, x, y):
    """Two updates of rank one, and two products with a vector."""
    a += np.outer(u, v) + np.outer(x, y)
    x += 1.2 * (y @ a) + u
    v += 1.5 * (a @ x)


def covariance(data):
    data -= data.sum(axis=0) / len(data)
    return data.T @ data / (len(data) - 1)


def tridiagonal(lower, middle, upper, x):
    """Thomas's algorithm, on a system in each column."""
    middle += 3
    for k in range(1, len(x)):
        factor = lower[k] / middle[k - 1]
        middle[k] -= factor * upper[k - 1]
        x[k] -= factor * x[k - 1]
    x[-1] /= middle[-1]
    for k in range(len(x) - 2, -1, -1):
        x[k] = (x[k] - upper[k] * x[k + 1]) / middle[k]


def conjugate_gradients(steps, b):
    """Poisson's equation on a line."""
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    norm = r @ r
    for _ in range(steps):
        q = 2.5 * p
        q[1:] -= p[:-1]
        q[:-1] -= p[1:]
        alpha = norm / (p @ q)
        x += alpha * p
        r -= alpha * q
        norm, last = r @ r, norm
        p = r + norm / last * p
    return x


def elimination(a):
    """The LU factors, in place. Its slices shrink with each step."""
    n = len(a)
    a += n * np.eye(n)
    for k in range(n - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
