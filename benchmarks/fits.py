"""Five models to fit, from five fields. Each is differentiated by its first argument."""

import numpy as np


def yield_curve(parameters, yields, maturities):
    """Econometrics: Kalman-filter negative log likelihood of a dynamic Nelson-Siegel model."""
    log_decay, mean, A, chol_q, log_noise = parameters
    x = np.exp(log_decay[0]) * maturities
    H = np.ones((len(maturities), 3))
    H[:, 1] = (1 - np.exp(-x)) / x
    H[:, 2] = H[:, 1] - np.exp(-x)
    L = np.tril(chol_q)
    Q, R = L @ L.T, np.diag(np.exp(2 * log_noise))
    m, P, nll = mean, np.eye(3), 0.0
    for y in yields:
        v = y - H @ m
        S = H @ P @ H.T + R
        nll += 0.5 * (np.linalg.slogdet(S)[1] + v @ np.linalg.solve(S, v))
        K = np.linalg.solve(S, H @ P).T
        m = mean + A @ (m + K @ v - mean)
        P = A @ (P - K @ S @ K.T) @ A.T + Q
        P = 0.5 * (P + P.T)
    return nll / len(yields)


def ptychography(parameters, amplitudes, corners):
    """X-ray optics: far-field amplitude misfit of a complex probe scanned over an object."""
    absorption, phase, probe_re, probe_im = parameters
    obj = np.exp(-absorption + 1j * phase)
    probe = probe_re + 1j * probe_im
    n = probe.shape[0]
    loss = 0.0
    for (r, c), measured in zip(corners, amplitudes, strict=True):
        wave = np.fft.fft2(probe * obj[r : r + n, c : c + n], norm="ortho")
        intensity = np.abs(np.fft.fftshift(wave)) ** 2
        loss += np.sum((np.sqrt(intensity + 1e-3) - measured) ** 2)
    return loss / len(corners)


def phylogeny(parameters, tips, children, counts):
    """Evolutionary biology: GTR negative log likelihood of DNA by Felsenstein's pruning."""
    log_lengths, log_rates, logits = parameters
    pi = np.exp(logits) / np.exp(logits).sum()
    R = np.zeros((4, 4))
    R[np.triu_indices(4, 1)] = np.exp(log_rates)
    R = R + R.T
    root = np.sqrt(pi)
    B = (R * np.outer(root, root) - np.diag(R @ pi)) / (pi @ R @ pi)
    w, V = np.linalg.eigh(B)
    decay = np.exp(np.outer(np.exp(log_lengths), w))
    P = np.einsum("ik,bk,jk->bij", V / root[:, None], decay, V * root[:, None])
    n, sites = tips.shape
    partial = np.zeros((2 * n - 1, sites, 4))
    partial[:n] = np.eye(4)[tips]
    log_scale = np.zeros(sites)
    for k, (a, b) in enumerate(children):
        node = (partial[a] @ P[a].T) * (partial[b] @ P[b].T)
        scale = node.sum(axis=1)
        partial[n + k] = node / scale[:, None]
        log_scale += np.log(scale)
    return -counts @ (np.log(partial[-1] @ pi) + log_scale) / counts.sum()


def truss(parameters, nodes, bars, free, loads):
    """Structural engineering: compliance, weight and overstress of a plane truss."""
    log_area, shift = parameters
    area, xy = np.exp(log_area), nodes + shift
    d = xy[bars[:, 1]] - xy[bars[:, 0]]
    length = np.linalg.norm(d, axis=1)
    b = np.hstack([-d, d]) / length[:, None]
    dofs = (2 * bars[:, :, None] + np.arange(2)).reshape(-1, 4)
    local = (1e3 * area / length)[:, None, None] * b[:, :, None] * b[:, None, :]
    K = np.zeros((nodes.size, nodes.size))
    np.add.at(K, (dofs[:, :, None], dofs[:, None, :]), local)
    u = np.zeros(loads.shape)
    u[free] = np.linalg.solve(K[np.ix_(free, free)], loads[free])
    stress = 1e3 * np.einsum("ei,eil->el", b, u[dofs]) / length[:, None]
    overstress = np.maximum(np.abs(stress) - 2.0, 0.0)
    return np.sum(loads * u) + 0.01 * area @ length + np.mean(overstress**2)


def runoff(parameters, rain, temperature, pet, observed):
    """Hydrology: one minus the Kling-Gupta efficiency of an HBV model, over catchments."""
    snow_p, soil_p, store_p = parameters
    threshold, melt_rate = snow_p
    capacity, beta = np.exp(soil_p)
    k_fast, k_slow, k_perc = 1 / (1 + np.exp(-store_p))
    days, n = rain.shape
    snow, soil, upper, lower = np.zeros(n), 0.5 * capacity, np.zeros(n), np.ones(n)
    flow = np.empty((days, n))
    for t in range(days):
        excess = temperature[t] - threshold
        snowfall = np.where(excess < 0, rain[t], 0.0)
        melt = np.minimum(melt_rate * np.maximum(excess, 0.0), snow)
        snow += snowfall - melt
        water = rain[t] - snowfall + melt
        wet = np.clip(soil / capacity, 1e-6, 1.0)
        recharge = water * wet**beta
        soil += water - recharge - pet[t] * np.minimum(wet / 0.7, 1.0)
        upper += recharge
        lower += k_perc * upper
        upper *= 1 - k_perc
        flow[t] = k_fast * upper + k_slow * lower
        upper *= 1 - k_fast
        lower *= 1 - k_slow
    sim, obs = flow[60:], observed[60:]
    r = np.mean((sim - sim.mean(0)) * (obs - obs.mean(0)), axis=0) / (sim.std(0) * obs.std(0))
    spread, bias = sim.std(0) / obs.std(0), sim.mean(0) / obs.mean(0)
    return np.mean(np.sqrt((r - 1) ** 2 + (spread - 1) ** 2 + (bias - 1) ** 2))


def make_yield_curve(rng):
    maturities = np.array([0.25, 0.5, 1, 2, 3, 5, 7, 10, 20, 30])
    level = 4 + np.cumsum(rng.normal(0, 0.1, (240, 1)), axis=0)
    yields = level - 1.5 * np.exp(-0.4 * maturities) + rng.normal(0, 0.1, (240, 10))
    A = 0.9 * np.eye(3) + rng.normal(0, 0.02, (3, 3))
    chol_q = 0.3 * np.eye(3) + rng.normal(0, 0.03, (3, 3))
    parameters = (np.array([-0.4]), np.array([4.0, -1.0, 0.2]), A, chol_q, rng.normal(-2, 0.1, 10))
    return parameters, yields, maturities


def make_ptychography(rng):
    grid = np.arange(0, 96, 10)
    corners = np.array([(r, c) for r in grid for c in grid]) + rng.integers(0, 5, (100, 2))
    x = np.linspace(-2, 2, 32)
    r2 = x[:, None] ** 2 + x**2
    probe = np.exp(-r2 + 2j * r2)
    obj = np.exp(-rng.uniform(0, 0.3, (128, 128)) + 1j * rng.normal(0, 0.5, (128, 128)))
    waves = np.fft.fft2([probe * obj[r : r + 32, c : c + 32] for r, c in corners], norm="ortho")
    parameters = (
        rng.uniform(0, 0.3, (128, 128)),
        rng.normal(0, 0.3, (128, 128)),
        probe.real.copy(),
        probe.imag.copy(),
    )
    return parameters, np.abs(np.fft.fftshift(waves, axes=(1, 2))), corners


def make_phylogeny(rng):
    n, sites = 48, 600
    active, children = list(range(n)), []
    for k in range(n - 1):
        children.append([active.pop(rng.integers(len(active))) for _ in range(2)])
        active.append(n + k)
    states = rng.integers(0, 4, (2 * n - 1, sites))
    for k in reversed(range(n - 1)):
        for child in children[k]:
            states[child] = np.where(rng.random(sites) < 0.1, states[child], states[n + k])
    parameters = (rng.normal(-2.3, 0.5, 2 * n - 2), rng.normal(0, 0.5, 6), rng.normal(0, 0.3, 4))
    return parameters, states[:n], np.array(children), rng.integers(1, 6, sites).astype(float)


def make_truss(rng):
    nx, ny = 24, 8
    nodes = np.array([(i, j) for i in range(nx) for j in range(ny)], dtype=float)
    bars = np.array(
        [
            (i * ny + j, (i + p) * ny + j + q)
            for i in range(nx)
            for j in range(ny)
            for p, q in [(1, 0), (0, 1), (1, 1), (1, -1)]
            if i + p < nx and 0 <= j + q < ny
        ]
    )
    loads = np.zeros((nodes.size, 3))
    loads[-2 * ny :] = rng.normal(0, 1, (2 * ny, 3))
    parameters = (rng.normal(0, 0.3, len(bars)), rng.normal(0, 0.05, nodes.shape))
    return parameters, nodes, bars, np.arange(2 * ny, nodes.size), loads


def make_runoff(rng):
    days, n = 730, 32
    season = -np.cos(2 * np.pi * np.arange(days) / 365)[:, None]
    rain = rng.gamma(0.8, 8, (days, n)) * (rng.random((days, n)) < 0.45)
    temperature = 6 + 11 * season + rng.normal(0, 3, (days, n))
    pet = np.maximum(0.15 * temperature, 0)
    observed = 0.7 + 0.2 * rain + 0.1 * np.roll(rain, 1, axis=0) + rng.gamma(2, 0.2, (days, n))
    parameters = tuple(
        np.array(centre)[:, None] + rng.normal(0, 0.2, (len(centre), n))
        for centre in ([0.0, 3.0], [5.3, 0.7], [-1.2, -3.5, -2.0])
    )
    return parameters, rain, temperature, pet, observed


CASES = {
    "yield_curve": (yield_curve, make_yield_curve),
    "ptychography": (ptychography, make_ptychography),
    "phylogeny": (phylogeny, make_phylogeny),
    "truss": (truss, make_truss),
    "runoff": (runoff, make_runoff),
}
