"""The models of `fits.py`, as one writes them for PyTorch."""

import torch


def yield_curve(parameters, yields, maturities):
    """Econometrics: Kalman-filter negative log likelihood of a dynamic Nelson-Siegel model."""
    log_decay, mean, A, chol_q, log_noise = parameters
    x = torch.exp(log_decay[0]) * maturities
    slope = (1 - torch.exp(-x)) / x
    H = torch.stack([torch.ones_like(x), slope, slope - torch.exp(-x)], dim=1)
    L = torch.tril(chol_q)
    Q, R = L @ L.T, torch.diag(torch.exp(2 * log_noise))
    m, P, nll = mean, torch.eye(3, dtype=A.dtype, device=A.device), 0.0
    for y in yields:
        HP = H @ P
        C = torch.linalg.cholesky(HP @ H.T + R)
        Z = torch.linalg.solve_triangular(C, torch.column_stack([y - H @ m, HP]), upper=False)
        z, W = Z[:, 0], Z[:, 1:]
        nll = nll + C.diagonal().log().sum() + 0.5 * z @ z
        m = mean + A @ (m + z @ W - mean)
        P = A @ (P - W.T @ W) @ A.T + Q
        P = 0.5 * (P + P.T)
    return nll / len(yields)


def ptychography(parameters, amplitudes, corners):
    """X-ray optics: far-field amplitude misfit of a complex probe scanned over an object."""
    absorption, phase, probe_re, probe_im = parameters
    obj = torch.polar(torch.exp(-absorption), phase)
    probe = torch.complex(probe_re, probe_im)
    window = torch.arange(probe.shape[0], device=corners.device)
    rows, cols = corners[:, :1] + window, corners[:, 1:] + window
    wave = torch.fft.fft2(probe * obj[rows[:, :, None], cols[:, None, :]], norm="ortho")
    intensity = torch.fft.fftshift(wave.real**2 + wave.imag**2, dim=(1, 2))
    return torch.sum((torch.sqrt(intensity + 1e-3) - amplitudes) ** 2) / len(corners)


def phylogeny(parameters, tips, children, counts):
    """Evolutionary biology: GTR negative log likelihood of DNA by Felsenstein's pruning."""
    log_lengths, log_rates, logits = parameters
    pi = logits.softmax(0)
    R = pi.new_zeros(4, 4)
    i, j = torch.triu_indices(4, 4, 1, device=pi.device)
    R[i, j] = log_rates.exp()
    R = R + R.T
    root = torch.sqrt(pi)
    B = (R * torch.outer(root, root) - torch.diag(R @ pi)) / (pi @ R @ pi)
    w, V = torch.linalg.eigh(B)
    decay = torch.exp(torch.outer(torch.exp(log_lengths), w))
    P = torch.einsum("ik,bk,jk->bij", V / root[:, None], decay, V * root[:, None])
    P = P.unbind()
    partial = list(torch.eye(4, dtype=pi.dtype, device=pi.device)[tips])
    scales = []
    for a, b in children.tolist():
        node = (partial[a] @ P[a].T) * (partial[b] @ P[b].T)
        scales.append(node.sum(dim=1))
        partial.append(node / scales[-1][:, None])
    log_scale = torch.stack(scales).log().sum(0)
    return -counts @ (torch.log(partial[-1] @ pi) + log_scale) / counts.sum()


def truss(parameters, nodes, bars, free, loads):
    """Structural engineering: compliance, weight and overstress of a plane truss."""
    log_area, shift = parameters
    area, xy = torch.exp(log_area), nodes + shift
    d = xy[bars[:, 1]] - xy[bars[:, 0]]
    length = torch.linalg.norm(d, dim=1)
    b = torch.hstack([-d, d]) / length[:, None]
    dofs = (2 * bars[:, :, None] + torch.arange(2, device=bars.device)).reshape(-1, 4)
    local = (1e3 * area / length)[:, None, None] * b[:, :, None] * b[:, None, :]
    K = nodes.new_zeros(nodes.numel(), nodes.numel())
    K.index_put_((dofs[:, :, None], dofs[:, None, :]), local, accumulate=True)
    u = torch.zeros_like(loads)
    u[free] = torch.linalg.solve(K[free[:, None], free], loads[free])
    stress = 1e3 * torch.einsum("ei,eil->el", b, u[dofs]) / length[:, None]
    overstress = torch.relu(stress.abs() - 2.0)
    return torch.sum(loads * u) + 0.01 * area @ length + torch.mean(overstress**2)


def runoff(parameters, rain, temperature, pet, observed):
    """Hydrology: one minus the Kling-Gupta efficiency of an HBV model, over catchments."""
    snow_p, soil_p, store_p = parameters
    threshold, melt_rate = snow_p
    capacity, beta = soil_p.exp()
    k_fast, k_slow, k_perc = store_p.sigmoid()
    excess = temperature - threshold
    snowfall = torch.where(excess < 0, rain, 0.0)
    zero = torch.zeros_like(capacity)
    snow, soil, upper, lower = zero, 0.5 * capacity, zero, zero + 1
    flow = []
    for fall, liquid, potential, e in zip(
        snowfall, rain - snowfall, melt_rate * excess.relu(), pet, strict=True
    ):
        melt = torch.minimum(potential, snow)
        snow = snow + (fall - melt)
        water = liquid + melt
        wet = (soil / capacity).clamp(1e-6, 1.0)
        recharge = water * wet**beta
        soil = soil + (water - recharge - e * (wet / 0.7).clamp(max=1.0))
        upper = upper + recharge
        percolation = k_perc * upper
        upper, lower = upper - percolation, lower + percolation
        fast, slow = k_fast * upper, k_slow * lower
        upper, lower = upper - fast, lower - slow
        flow.append(fast + slow)
    sim, obs = torch.stack(flow[60:]), observed[60:]
    sim_sd, sim_mean = torch.std_mean(sim, dim=0, correction=0)
    obs_sd, obs_mean = torch.std_mean(obs, dim=0, correction=0)
    r = ((sim - sim_mean) * (obs - obs_mean)).mean(0) / (sim_sd * obs_sd)
    spread, bias = sim_sd / obs_sd, sim_mean / obs_mean
    return torch.sqrt((r - 1) ** 2 + (spread - 1) ** 2 + (bias - 1) ** 2).mean()
