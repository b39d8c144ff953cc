"""The models of `fits.py`, as one writes them for JAX."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve, solve_triangular


def yield_curve(parameters, yields, maturities):
    """Econometrics: Kalman-filter negative log likelihood of a dynamic Nelson-Siegel model."""
    log_decay, mean, A, chol_q, log_noise = parameters
    x = jnp.exp(log_decay[0]) * maturities
    slope = (1 - jnp.exp(-x)) / x
    H = jnp.stack([jnp.ones_like(x), slope, slope - jnp.exp(-x)], axis=1)
    L = jnp.tril(chol_q)
    Q, R = L @ L.T, jnp.diag(jnp.exp(2 * log_noise))

    def step(state, y):
        m, P = state
        HP = H @ P
        C = jnp.linalg.cholesky(HP @ H.T + R)
        Z = solve_triangular(C, jnp.column_stack([y - H @ m, HP]), lower=True)
        z, W = Z[:, 0], Z[:, 1:]
        m = mean + A @ (m + z @ W - mean)
        P = A @ (P - W.T @ W) @ A.T + Q
        return (m, 0.5 * (P + P.T)), jnp.log(jnp.diag(C)).sum() + 0.5 * z @ z

    return lax.scan(step, (mean, jnp.eye(3)), yields)[1].mean()


def ptychography(parameters, amplitudes, corners):
    """X-ray optics: far-field amplitude misfit of a complex probe scanned over an object."""
    absorption, phase, probe_re, probe_im = parameters
    obj = jnp.exp(-absorption + 1j * phase)
    probe = probe_re + 1j * probe_im
    patches = jax.vmap(lambda c: lax.dynamic_slice(obj, (c[0], c[1]), probe.shape))(corners)
    wave = jnp.fft.fft2(probe * patches, norm="ortho")
    intensity = jnp.fft.fftshift(wave.real**2 + wave.imag**2, axes=(1, 2))
    return jnp.sum((jnp.sqrt(intensity + 1e-3) - amplitudes) ** 2) / len(corners)


def phylogeny(parameters, tips, children, counts):
    """Evolutionary biology: GTR negative log likelihood of DNA by Felsenstein's pruning."""
    log_lengths, log_rates, logits = parameters
    pi = jax.nn.softmax(logits)
    R = jnp.zeros((4, 4)).at[jnp.triu_indices(4, 1)].set(jnp.exp(log_rates))
    R = R + R.T
    root = jnp.sqrt(pi)
    B = (R * jnp.outer(root, root) - jnp.diag(R @ pi)) / (pi @ R @ pi)
    w, V = jnp.linalg.eigh(B)
    decay = jnp.exp(jnp.outer(jnp.exp(log_lengths), w))
    P = jnp.einsum("ik,bk,jk->bij", V / root[:, None], decay, V * root[:, None])
    n, sites = tips.shape
    partial = jnp.zeros((2 * n - 1, sites, 4)).at[:n].set(jax.nn.one_hot(tips, 4))

    def step(partial, item):
        k, pair = item
        messages = jnp.einsum("csj,cij->csi", partial[pair], P[pair])
        node = messages[0] * messages[1]
        scale = node.sum(axis=1)
        return partial.at[k].set(node / scale[:, None]), scale

    partial, scales = lax.scan(step, partial, (jnp.arange(n, 2 * n - 1), children))
    return -counts @ (jnp.log(partial[-1] @ pi) + jnp.log(scales).sum(0)) / counts.sum()


def truss(parameters, nodes, bars, free, loads):
    """Structural engineering: compliance, weight and overstress of a plane truss."""
    log_area, shift = parameters
    area, xy = jnp.exp(log_area), nodes + shift
    d = xy[bars[:, 1]] - xy[bars[:, 0]]
    length = jnp.linalg.norm(d, axis=1)
    b = jnp.hstack([-d, d]) / length[:, None]
    dofs = (2 * bars[:, :, None] + jnp.arange(2)).reshape(-1, 4)
    local = (1e3 * area / length)[:, None, None] * b[:, :, None] * b[:, None, :]
    K = jnp.zeros((nodes.size, nodes.size))
    K = K.at[dofs[:, :, None], dofs[:, None, :]].add(local)
    solution = solve(K[jnp.ix_(free, free)], loads[free], assume_a="pos")
    u = jnp.zeros(loads.shape).at[free].set(solution)
    stress = 1e3 * jnp.einsum("ei,eil->el", b, u[dofs]) / length[:, None]
    overstress = jnp.maximum(jnp.abs(stress) - 2.0, 0.0)
    return jnp.sum(loads * u) + 0.01 * area @ length + jnp.mean(overstress**2)


def runoff(parameters, rain, temperature, pet, observed):
    """Hydrology: one minus the Kling-Gupta efficiency of an HBV model, over catchments."""
    snow_p, soil_p, store_p = parameters
    threshold, melt_rate = snow_p
    capacity, beta = jnp.exp(soil_p)
    k_fast, k_slow, k_perc = jax.nn.sigmoid(store_p)

    def step(state, forcing):
        snow, soil, upper, lower = state
        p, temp, e = forcing
        excess = temp - threshold
        snowfall = jnp.where(excess < 0, p, 0.0)
        melt = jnp.minimum(melt_rate * jnp.maximum(excess, 0.0), snow)
        water = p - snowfall + melt
        wet = jnp.clip(soil / capacity, 1e-6, 1.0)
        recharge = water * wet**beta
        soil = soil + (water - recharge - e * jnp.minimum(wet / 0.7, 1.0))
        upper = upper + recharge
        lower = lower + k_perc * upper
        upper = upper * (1 - k_perc)
        fast, slow = k_fast * upper, k_slow * lower
        return (snow + (snowfall - melt), soil, upper - fast, lower - slow), fast + slow

    zero = jnp.zeros_like(capacity)
    _, flow = lax.scan(step, (zero, 0.5 * capacity, zero, zero + 1), (rain, temperature, pet))
    sim, obs = flow[60:], observed[60:]
    r = jnp.mean((sim - sim.mean(0)) * (obs - obs.mean(0)), axis=0) / (sim.std(0) * obs.std(0))
    spread, bias = sim.std(0) / obs.std(0), sim.mean(0) / obs.mean(0)
    return jnp.mean(jnp.sqrt((r - 1) ** 2 + (spread - 1) ** 2 + (bias - 1) ** 2))
