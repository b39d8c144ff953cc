"""Thirty small NumPy/SciPy analyses, six from each of five fields."""

import numpy as np
from scipy import linalg, ndimage, signal, special, stats

# Signal processing


def welch_spectrum(x, fs, nperseg):
    """One-sided power spectral density from half-overlapping Hann-windowed segments."""
    window = np.hanning(nperseg)
    segments = np.lib.stride_tricks.sliding_window_view(x, nperseg)[:: nperseg // 2]
    segments = segments - segments.mean(axis=1, keepdims=True)
    power = np.abs(np.fft.rfft(segments * window, axis=1)) ** 2
    psd = power.mean(axis=0) / (fs * np.sum(window**2))
    psd[1:-1] *= 2
    return np.fft.rfftfreq(nperseg, 1 / fs), psd


def gcc_phat_delay(x, reference, fs, max_lag):
    """Delay between two microphones from phase-transformed cross-correlation."""
    n = len(x) + len(reference)
    cross = np.fft.rfft(x, n) * np.conj(np.fft.rfft(reference, n))
    cc = np.fft.irfft(cross / (np.abs(cross) + 1e-12), n)
    cc = np.concatenate([cc[-max_lag:], cc[: max_lag + 1]])
    peak = np.argmax(cc[1:-1]) + 1
    left, centre, right = cc[peak - 1 : peak + 2]
    offset = 0.5 * (left - right) / (left - 2 * centre + right)
    return (peak + offset - max_lag) / fs, centre / cc.std()


def log_mel_spectrogram(audio, fs, n_fft=512, hop=160, n_mels=40):
    """Log mel-band energies of a recording, in dB below the loudest band."""
    emphasised = np.append(audio[0], audio[1:] - 0.97 * audio[:-1])
    starts = np.arange(0, len(audio) - n_fft + 1, hop)
    frames = emphasised[starts[:, None] + np.arange(n_fft)] * np.hamming(n_fft)
    power = np.abs(np.fft.rfft(frames)) ** 2 / n_fft
    mels = np.linspace(0, 2595 * np.log10(1 + fs / 2 / 700), n_mels + 2)
    edges = 700 * (10 ** (mels / 2595) - 1)
    freqs = np.fft.rfftfreq(n_fft, 1 / fs)
    widths = np.diff(edges)[:, None]
    rising = (freqs - edges[:-2, None]) / widths[:-1]
    falling = (edges[2:, None] - freqs) / widths[1:]
    bank = np.maximum(0, np.minimum(rising, falling))
    db = 10 * np.log10(power @ bank.T + 1e-10)
    return np.maximum(db - db.max(), -80)


def heart_rate_variability(ecg, fs):
    """Mean heart rate, SDNN and RMSSD from the R peaks of an ECG trace."""
    sos = signal.butter(2, [5, 20], btype="bandpass", fs=fs, output="sos")
    energy = np.gradient(signal.sosfiltfilt(sos, ecg)) ** 2
    width = int(0.12 * fs)
    envelope = np.convolve(energy, np.ones(width) / width, mode="same")
    height = 0.4 * np.percentile(envelope, 98)
    peaks, _ = signal.find_peaks(envelope, height=height, distance=int(0.3 * fs))
    rr = np.diff(peaks) / fs
    rr = rr[np.abs(rr - np.median(rr)) < 0.25]
    return 60 / rr.mean(), 1000 * rr.std(ddof=1), 1000 * np.sqrt(np.mean(np.diff(rr) ** 2))


def lomb_scargle_periodogram(t, y, freqs):
    """Normalised periodogram of unevenly sampled data and its strongest period."""
    y = y - y.mean()
    phase = 2 * np.pi * np.outer(freqs, t)
    shift = 0.5 * np.arctan2(np.sin(2 * phase).sum(axis=1), np.cos(2 * phase).sum(axis=1))
    c = np.cos(phase - shift[:, None])
    s = np.sin(phase - shift[:, None])
    power = (c @ y) ** 2 / np.sum(c**2, axis=1) + (s @ y) ** 2 / np.sum(s**2, axis=1)
    power /= 2 * y.var(ddof=1)
    return power, 1 / freqs[np.argmax(power)]


def haar_wavelet_denoise(x, levels):
    """Denoise a signal by soft-thresholding its Haar wavelet coefficients."""
    approx, details = x, []
    for _ in range(levels):
        details.append((approx[::2] - approx[1::2]) / np.sqrt(2))
        approx = (approx[::2] + approx[1::2]) / np.sqrt(2)
    sigma = np.median(np.abs(details[0])) / 0.6745
    threshold = sigma * np.sqrt(2 * np.log(len(x)))
    for detail in reversed(details):
        detail = np.sign(detail) * np.maximum(np.abs(detail) - threshold, 0)
        finer = np.empty(2 * len(approx))
        finer[::2] = (approx + detail) / np.sqrt(2)
        finer[1::2] = (approx - detail) / np.sqrt(2)
        approx = finer
    return approx, sigma


# Statistics


def bootstrap_correlation_interval(x, y, n_boot, seed):
    """Pearson correlation with a 95% percentile bootstrap interval."""
    rng = np.random.default_rng(seed)
    idx = rng.integers(0, len(x), size=(n_boot, len(x)))
    xs, ys = x[idx], y[idx]
    xs = xs - xs.mean(axis=1, keepdims=True)
    ys = ys - ys.mean(axis=1, keepdims=True)
    r = (xs * ys).sum(axis=1) / np.sqrt((xs**2).sum(axis=1) * (ys**2).sum(axis=1))
    low, high = np.percentile(r, [2.5, 97.5])
    return np.corrcoef(x, y)[0, 1], low, high


def differential_expression(treated, control, alpha):
    """Welch t-test for each gene, with Benjamini-Hochberg adjusted p-values."""
    a, b = np.log2(treated + 1), np.log2(control + 1)
    na, nb = a.shape[1], b.shape[1]
    va, vb = a.var(axis=1, ddof=1) / na, b.var(axis=1, ddof=1) / nb
    log_fold = a.mean(axis=1) - b.mean(axis=1)
    df = (va + vb) ** 2 / (va**2 / (na - 1) + vb**2 / (nb - 1))
    p = 2 * stats.t.sf(np.abs(log_fold) / np.sqrt(va + vb), df)
    order = np.argsort(p)
    scaled = p[order] * len(p) / np.arange(1, len(p) + 1)
    q = np.empty_like(p)
    q[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return log_fold, q, np.count_nonzero(q < alpha)


def kaplan_meier_curve(days, observed):
    """Survival curve with Greenwood standard errors and the restricted mean survival."""
    times, inverse, counts = np.unique(days, return_inverse=True, return_counts=True)
    deaths = np.bincount(inverse, weights=observed)
    at_risk = len(days) - np.cumsum(counts) + counts
    survival = np.cumprod(1 - deaths / at_risk)
    greenwood = np.cumsum(deaths / (at_risk * np.maximum(at_risk - deaths, 1)))
    restricted_mean = times[0] + np.sum(survival[:-1] * np.diff(times))
    return times, survival, survival * np.sqrt(greenwood), restricted_mean


def kernel_density_estimate(sample, n_grid):
    """Gaussian kernel density with Silverman's bandwidth, ignoring missing values."""
    sample = sample[~np.isnan(sample)]
    q1, q3 = np.quantile(sample, [0.25, 0.75])
    h = 0.9 * min(sample.std(ddof=1), (q3 - q1) / 1.34) * len(sample) ** -0.2
    grid = np.linspace(sample.min() - 3 * h, sample.max() + 3 * h, n_grid)
    z = (grid[:, None] - sample[None, :]) / h
    density = np.exp(-0.5 * z**2).mean(axis=1) / (h * np.sqrt(2 * np.pi))
    return grid, density


def regression_with_robust_errors(X, y):
    """Least-squares coefficients, HC3 standard errors and R squared."""
    design = np.column_stack([np.ones(len(y)), X])
    beta = np.linalg.lstsq(design, y, rcond=None)[0]
    residuals = y - design @ beta
    bread = np.linalg.inv(design.T @ design)
    leverage = np.sum((design @ bread) * design, axis=1)
    scores = design * (residuals / (1 - leverage))[:, None]
    covariance = bread @ (scores.T @ scores) @ bread
    r_squared = 1 - np.sum(residuals**2) / np.sum((y - y.mean()) ** 2)
    return beta, np.sqrt(np.diag(covariance)), r_squared


def chi_square_independence(a, b):
    """Chi-square test, Cramer's V and Pearson residuals for two categorical variables."""
    rows, i = np.unique(a, return_inverse=True)
    cols, j = np.unique(b, return_inverse=True)
    table = np.zeros((len(rows), len(cols)))
    np.add.at(table, (i, j), 1)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    residuals = (table - expected) / np.sqrt(expected)
    chi2 = np.sum(residuals**2)
    p = special.chdtrc((len(rows) - 1) * (len(cols) - 1), chi2)
    return chi2, p, np.sqrt(chi2 / (len(a) * (min(table.shape) - 1))), residuals


# Machine learning


def nearest_neighbour_vote(train, labels, test, k):
    """Classify by a distance-weighted vote of the k nearest standardised neighbours."""
    mean, std = train.mean(axis=0), train.std(axis=0)
    train, test = (train - mean) / std, (test - mean) / std
    d2 = (test**2).sum(axis=1)[:, None] + (train**2).sum(axis=1) - 2 * test @ train.T
    nearest = np.argpartition(d2, k, axis=1)[:, :k]
    weights = 1 / np.sqrt(np.maximum(np.take_along_axis(d2, nearest, axis=1), 1e-12))
    one_hot = labels[nearest][:, :, None] == np.arange(labels.max() + 1)
    votes = (one_hot * weights[:, :, None]).sum(axis=1)
    return votes.argmax(axis=1)


def kmeans_clustering(X, k, n_iter, seed):
    """Lloyd's algorithm from randomly chosen starting points."""
    rng = np.random.default_rng(seed)
    centres = X[rng.choice(len(X), k, replace=False)]
    for _ in range(n_iter):
        distances = np.linalg.norm(X[:, None, :] - centres[None, :, :], axis=2)
        labels = distances.argmin(axis=1)
        for j in range(k):
            members = labels == j
            if members.any():
                centres[j] = X[members].mean(axis=0)
    return centres, labels, np.sum((X - centres[labels]) ** 2)


def logistic_regression_fit(X, y, penalty, rate, n_steps):
    """Ridge logistic regression by gradient descent, with its log loss and accuracy."""
    w, b = np.zeros(X.shape[1]), 0.0
    for _ in range(n_steps):
        error = special.expit(X @ w + b) - y
        w -= rate * (X.T @ error / len(y) + penalty * w)
        b -= rate * error.mean()
    logits = X @ w + b
    loss = np.mean(np.logaddexp(0, logits) - y * logits)
    return w, b, loss, np.mean((logits > 0) == y)


def pca_anomaly_scores(X, n_components):
    """Explained variance, reconstruction errors and the twenty worst-fitting rows."""
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    _, s, vt = np.linalg.svd(Z, full_matrices=False)
    components = vt[:n_components]
    errors = np.sum((Z - Z @ components.T @ components) ** 2, axis=1)
    explained = s[:n_components] ** 2 / np.sum(s**2)
    return explained, errors, np.argsort(errors)[::-1][:20]


def gaussian_mixture_em(X, initial_means, n_iter):
    """Fit a diagonal-covariance Gaussian mixture by expectation-maximisation."""
    means = initial_means
    weights = np.full(len(means), 1 / len(means))
    variances = np.tile(X.var(axis=0), (len(means), 1))
    for _ in range(n_iter):
        z2 = (X[:, None, :] - means) ** 2 / variances
        log_p = np.log(weights) - 0.5 * np.sum(z2 + np.log(2 * np.pi * variances), axis=2)
        log_total = special.logsumexp(log_p, axis=1, keepdims=True)
        resp = np.exp(log_p - log_total)
        counts = resp.sum(axis=0)
        weights = counts / len(X)
        means = resp.T @ X / counts[:, None]
        variances = resp.T @ X**2 / counts[:, None] - means**2 + 1e-6
    return weights, means, variances, log_total.mean()


def gaussian_process_prediction(x, y, x_new, length, noise):
    """Posterior mean, standard deviation and log evidence under a Matern 3/2 kernel."""
    r = np.sqrt(3) * np.abs(x[:, None] - x) / length
    r_new = np.sqrt(3) * np.abs(x[:, None] - x_new) / length
    K = (1 + r) * np.exp(-r) + noise**2 * np.eye(len(x))
    K_new = (1 + r_new) * np.exp(-r_new)
    L = np.linalg.cholesky(K)
    alpha = linalg.cho_solve((L, True), y)
    v = linalg.solve_triangular(L, K_new, lower=True)
    std = np.sqrt(1 - np.einsum("ij,ij->j", v, v))
    evidence = -0.5 * y @ alpha - np.log(np.diag(L)).sum() - 0.5 * len(x) * np.log(2 * np.pi)
    return K_new.T @ alpha, std, evidence


# Finance


def historical_value_at_risk(prices, positions, level):
    """One-day value at risk, expected shortfall and each asset's share of the shortfall."""
    returns = prices[1:] / prices[:-1] - 1
    pnl = returns * positions
    losses = -pnl.sum(axis=1)
    var = np.quantile(losses, level)
    tail = losses > var
    shortfall = losses[tail].mean()
    return var, shortfall, -pnl[tail].mean(axis=0) / shortfall


def asian_option_price(spot, strike, rate, vol, maturity, n_paths, n_steps, seed):
    """Monte Carlo price and standard error of an Asian call, using antithetic paths."""
    rng = np.random.default_rng(seed)
    dt = maturity / n_steps
    z = rng.standard_normal((n_paths // 2, n_steps))
    steps = (rate - 0.5 * vol**2) * dt + vol * np.sqrt(dt) * np.vstack([z, -z])
    paths = spot * np.exp(np.cumsum(steps, axis=1))
    payoff = np.exp(-rate * maturity) * np.maximum(paths.mean(axis=1) - strike, 0)
    pairs = payoff.reshape(2, -1).mean(axis=0)
    return pairs.mean(), pairs.std(ddof=1) / np.sqrt(len(pairs))


def implied_volatility(quotes, spot, strikes, maturities, rate):
    """Black-Scholes implied volatilities of call quotes by Newton's method."""
    discounted = strikes * np.exp(-rate * maturities)
    moneyness = np.log(spot / discounted)
    root_t = np.sqrt(maturities)
    vol = np.maximum(np.sqrt(2 * np.abs(moneyness) / maturities), 0.1)
    for _ in range(10):
        d1 = moneyness / (vol * root_t) + 0.5 * vol * root_t
        price = spot * special.ndtr(d1) - discounted * special.ndtr(d1 - vol * root_t)
        vega = spot * root_t * np.exp(-0.5 * d1**2) / np.sqrt(2 * np.pi)
        vol = np.clip(vol - (price - quotes) / vega, 0.01, 3.0)
    return vol


def moving_average_backtest(prices, fast, slow, cost):
    """Sharpe ratio, maximum drawdown and final wealth of a crossover rule per asset."""
    total = np.cumsum(np.pad(prices, ((1, 0), (0, 0))), axis=0)
    fast_mean = (total[fast:] - total[:-fast])[slow - fast :] / fast
    slow_mean = (total[slow:] - total[:-slow]) / slow
    position = np.where(fast_mean > slow_mean, 1.0, -1.0)[:-1]
    returns = np.diff(prices[slow - 1 :], axis=0) / prices[slow - 1 : -1]
    net = position * returns - cost * np.abs(np.diff(position, axis=0, prepend=0))
    wealth = np.cumprod(1 + net, axis=0)
    drawdown = 1 - wealth / np.maximum.accumulate(wealth, axis=0)
    sharpe = np.sqrt(252) * net.mean(axis=0) / net.std(axis=0, ddof=1)
    return sharpe, drawdown.max(axis=0), wealth[-1]


def minimum_variance_portfolio(prices, shrinkage):
    """Minimum-variance weights and volatility from winsorised returns."""
    returns = np.diff(np.log(prices), axis=0)
    low, high = np.percentile(returns, [1, 99], axis=0)
    cov = 252 * np.cov(np.clip(returns, low, high), rowvar=False)
    n = len(cov)
    cov = (1 - shrinkage) * cov + shrinkage * np.trace(cov) / n * np.eye(n)
    weights = np.linalg.solve(cov, np.ones(n))
    weights /= weights.sum()
    return weights, np.sqrt(weights @ cov @ weights)


def bond_portfolio_risk(coupons, years, tenors, zero_rates):
    """Prices, durations and convexities of semi-annual bonds off a zero curve."""
    times = np.arange(1, 2 * years.max() + 1) / 2
    discount = np.exp(-np.interp(times, tenors, zero_rates) * times)
    flows = np.where(times <= years[:, None], 50 * coupons[:, None], 0.0)
    flows[np.arange(len(years)), 2 * years - 1] += 100
    present = flows * discount
    prices = present.sum(axis=1)
    duration = (present * times).sum(axis=1) / prices
    convexity = (present * times**2).sum(axis=1) / prices
    return prices, duration, convexity, np.average(duration, weights=prices)


# Imaging


def otsu_threshold(image):
    """Otsu's threshold of an 8-bit image and the resulting foreground mask."""
    counts, _ = np.histogram(image, bins=256, range=(0, 256))
    p = counts / counts.sum()
    weight = np.cumsum(p)
    moment = np.cumsum(p * np.arange(256))
    between = (moment[-1] * weight - moment) ** 2 / np.maximum(weight * (1 - weight), 1e-12)
    threshold = np.argmax(between[:-1])
    return threshold, image > threshold


def edge_orientation_histogram(rgb, n_bins):
    """Sobel edge strength of a colour image and the orientations of its strong edges."""
    grey = rgb.astype(float) @ np.array([0.2126, 0.7152, 0.0722]) / 255
    p = np.pad(grey, 1, mode="edge")
    dx, dy = p[:, 2:] - p[:, :-2], p[2:] - p[:-2]
    gx = dx[:-2] + 2 * dx[1:-1] + dx[2:]
    gy = dy[:, :-2] + 2 * dy[:, 1:-1] + dy[:, 2:]
    magnitude = np.hypot(gx, gy)
    strong = magnitude > magnitude.mean() + magnitude.std()
    angle = np.degrees(np.arctan2(gy[strong], gx[strong])) % 180
    hist, _ = np.histogram(angle, bins=n_bins, range=(0, 180), weights=magnitude[strong])
    return magnitude, hist / hist.sum()


def wiener_deblur(image, sigma, noise_ratio):
    """Undo a Gaussian blur with a Wiener filter and stretch the contrast."""
    h, w = image.shape
    y, x = np.ogrid[:h, :w]
    psf = np.exp(-((y - h // 2) ** 2 + (x - w // 2) ** 2) / (2 * sigma**2))
    otf = np.fft.rfft2(np.fft.ifftshift(psf / psf.sum()))
    gain = np.conj(otf) / (np.abs(otf) ** 2 + noise_ratio)
    restored = np.fft.irfft2(np.fft.rfft2(image) * gain, s=image.shape)
    low, high = np.percentile(restored, [0.5, 99.5])
    return np.clip((restored - low) / (high - low), 0, 1)


def measure_cells(image, sigma, min_area):
    """Areas and mean intensities of the bright objects in a micrograph."""
    smooth = ndimage.gaussian_filter(image, sigma)
    background = np.median(smooth)
    spread = 1.4826 * np.median(np.abs(smooth - background))
    labels, _ = ndimage.label(ndimage.binary_opening(smooth > background + 5 * spread))
    areas = np.bincount(labels.ravel())[1:]
    totals = np.bincount(labels.ravel(), weights=(image - background).ravel())[1:]
    keep = areas >= min_area
    return areas[keep], totals[keep] / areas[keep]


def correct_lens_distortion(image, k1, k2):
    """Remove radial lens distortion by bilinear resampling."""
    h, w = image.shape
    cy, cx = (h - 1) / 2, (w - 1) / 2
    xx, yy = np.meshgrid(np.arange(w) - cx, np.arange(h) - cy)
    r2 = (xx**2 + yy**2) / (cx**2 + cy**2)
    scale = 1 + k1 * r2 + k2 * r2**2
    x, y = np.clip(cx + xx * scale, 0, w - 1), np.clip(cy + yy * scale, 0, h - 1)
    x0, y0 = np.floor(x).astype(int), np.floor(y).astype(int)
    x1, y1 = np.minimum(x0 + 1, w - 1), np.minimum(y0 + 1, h - 1)
    fx, fy = x - x0, y - y0
    top = (1 - fx) * image[y0, x0] + fx * image[y0, x1]
    bottom = (1 - fx) * image[y1, x0] + fx * image[y1, x1]
    return (1 - fy) * top + fy * bottom


def sigma_clipped_stack(frames, dark, flat, n_sigma):
    """Calibrate telescope exposures and average them, rejecting cosmic-ray hits."""
    calibrated = (frames - dark) / (flat / flat.mean())
    deviation = np.abs(calibrated - np.median(calibrated, axis=0))
    sigma = 1.4826 * np.median(deviation, axis=0)
    outliers = deviation > n_sigma * sigma
    stacked = np.nanmean(np.where(outliers, np.nan, calibrated), axis=0)
    return stacked, outliers.mean()


# Synthetic inputs


def _tones(rng, n, fs):
    t = np.arange(n) / fs
    tones = np.sin(2 * np.pi * 0.013 * fs * t) + 0.4 * np.sin(2 * np.pi * 0.11 * fs * t)
    return tones + rng.normal(0, 0.5, n)


def _microphones(rng):
    source = rng.normal(size=65536)
    delayed = np.roll(source, 37) + rng.normal(0, 0.7, source.size)
    return delayed, source + rng.normal(0, 0.7, source.size), 48000.0, 400


def _ecg(rng):
    beats = np.zeros(216_000)
    at = (360 * np.cumsum(rng.normal(0.85, 0.04, 800))).astype(int)
    beats[at[at < beats.size]] = 1
    trace = np.convolve(beats, np.exp(-0.5 * (np.arange(-20, 21) / 4) ** 2), mode="same")
    return trace + rng.normal(0, 0.05, trace.size), 360.0


def _light_curve(rng):
    t = np.sort(rng.uniform(0, 100, 400))
    y = 12 + np.sin(2 * np.pi * t / 3.7) + rng.normal(0, 0.5, t.size)
    return t, y, np.linspace(0.02, 2, 1200)


def _steps(rng):
    return np.repeat(rng.normal(0, 3, 263), 1000)[: 2**18] + rng.normal(size=2**18), 8


def _paired(rng):
    x = rng.normal(size=500)
    return x, 0.6 * x + rng.normal(size=500), 2000, 1


def _expression(rng):
    base = rng.normal(5, 1.5, (20_000, 1))
    effect = rng.normal(0, 1, base.shape) * (rng.random(base.shape) < 0.1)
    return rng.lognormal(base + effect, 0.4, (20_000, 12)), rng.lognormal(base, 0.4, (20_000, 14))


def _survival(rng):
    event, censor = 900 * rng.weibull(1.3, 200_000), rng.uniform(30, 2500, 200_000)
    return np.ceil(np.minimum(event, censor)).astype(int), event <= censor


def _bimodal(rng):
    sample = np.concatenate([rng.normal(0, 1, 3000), rng.normal(4, 1.5, 2000)])
    sample[rng.random(sample.size) < 0.02] = np.nan
    return sample, 400


def _regression(rng):
    X = rng.normal(size=(40_000, 15))
    return X, 2 + X @ rng.normal(size=15) + rng.normal(0, 1 + np.abs(X[:, 0]))


def _categories(rng):
    a, b = rng.integers(0, 12, 200_000), rng.integers(0, 8, 200_000)
    return a, np.where(rng.random(a.size) < 0.01, a % 8, b)


def _blobs(rng, n, d, k):
    labels = rng.integers(0, k, n)
    return rng.normal(0, 2, (k, d))[labels] + rng.normal(size=(n, d)), labels


def _neighbours(rng):
    X, labels = _blobs(rng, 4500, 12, 6)
    return X[:4000], labels[:4000], X[4000:], 9


def _binary(rng):
    X = rng.normal(size=(10_000, 30))
    y = rng.random(len(X)) < special.expit(X @ rng.normal(0, 0.5, 30) + 0.3)
    return X, y.astype(float), 1e-3, 0.5, 100


def _low_rank(rng):
    X = rng.normal(size=(5000, 8)) @ rng.normal(size=(8, 60))
    return X + rng.standard_t(5, X.shape), 8


def _mixture(rng):
    X, _ = _blobs(rng, 5000, 6, 4)
    return X, X[:4].copy(), 15


def _noisy_curve(rng):
    x = rng.uniform(0, 20, 600)
    return x, np.sin(x) + rng.normal(0, 0.2, x.size), np.linspace(0, 20, 400), 1.5, 0.2


def _prices(rng, days, assets):
    market = rng.normal(0.0003, 0.01, (days, 1)) * rng.uniform(0.5, 1.5, assets)
    return 100 * np.exp(np.cumsum(market + 0.01 * rng.standard_t(5, (days, assets)), axis=0))


def _option_quotes(rng):
    strikes, maturities = rng.uniform(80, 125, 40_000), rng.uniform(0.25, 2, 40_000)
    spread = rng.uniform(0.18, 0.5, 40_000) * np.sqrt(maturities)
    discounted = strikes * np.exp(-0.03 * maturities)
    d1 = np.log(100 / discounted) / spread + spread / 2
    quotes = 100 * special.ndtr(d1) - discounted * special.ndtr(d1 - spread)
    return quotes, 100.0, strikes, maturities, 0.03


def _bonds(rng):
    tenors = np.array([0.5, 1, 2, 3, 5, 7, 10, 20, 30])
    rates = 0.045 - 0.02 * np.exp(-tenors / 4)
    return rng.uniform(0.01, 0.08, 20_000), rng.integers(1, 31, 20_000), tenors, rates


def _scene(rng, h, w):
    field = ndimage.gaussian_filter(rng.normal(size=(h, w)), 8)
    return np.clip(0.5 + 0.2 * np.tanh(3 * field / field.std()) + rng.normal(0, 0.06, (h, w)), 0, 1)


def _photo(rng):
    rgb = _scene(rng, 600, 800)[:, :, None] * [230, 210, 180] + rng.uniform(0, 25, (600, 800, 3))
    return rgb.astype(np.uint8), 9


def _micrograph(rng):
    spots = ndimage.gaussian_filter(1.0 * (rng.random((640, 640)) < 4e-4), 4)
    return 100 + 15_000 * spots + rng.normal(0, 8, spots.shape), 1.5, 30


def _exposures(rng):
    dark, flat = rng.normal(50, 2, (256, 256)), rng.normal(1, 0.03, (256, 256))
    frames = rng.poisson(1000 * _scene(rng, 256, 256) * flat + 100, (11, 256, 256)) + dark
    return frames + 5000 * (rng.random(frames.shape) < 0.002), dark, flat, 4.0


CASES = {
    function.__name__: (function, make_arguments)
    for function, make_arguments in [
        (welch_spectrum, lambda rng: (_tones(rng, 500_000, 1000.0), 1000.0, 1024)),
        (gcc_phat_delay, _microphones),
        (log_mel_spectrogram, lambda rng: (_tones(rng, 320_000, 16000.0), 16000.0)),
        (heart_rate_variability, _ecg),
        (lomb_scargle_periodogram, _light_curve),
        (haar_wavelet_denoise, _steps),
        (bootstrap_correlation_interval, _paired),
        (differential_expression, lambda rng: (*_expression(rng), 0.05)),
        (kaplan_meier_curve, _survival),
        (kernel_density_estimate, _bimodal),
        (regression_with_robust_errors, _regression),
        (chi_square_independence, _categories),
        (nearest_neighbour_vote, _neighbours),
        (kmeans_clustering, lambda rng: (_blobs(rng, 5000, 8, 6)[0], 6, 12, 2)),
        (logistic_regression_fit, _binary),
        (pca_anomaly_scores, _low_rank),
        (gaussian_mixture_em, _mixture),
        (gaussian_process_prediction, _noisy_curve),
        (
            historical_value_at_risk,
            lambda rng: (_prices(rng, 2500, 500), rng.uniform(1e4, 1e5, 500), 0.99),
        ),
        (asian_option_price, lambda rng: (100.0, 105.0, 0.03, 0.25, 1.0, 20_000, 52, 3)),
        (implied_volatility, _option_quotes),
        (moving_average_backtest, lambda rng: (_prices(rng, 2520, 200), 20, 100, 0.0005)),
        (minimum_variance_portfolio, lambda rng: (_prices(rng, 1260, 300), 0.1)),
        (bond_portfolio_risk, _bonds),
        (otsu_threshold, lambda rng: ((255 * _scene(rng, 1024, 1024)).astype(np.uint8),)),
        (edge_orientation_histogram, _photo),
        (wiener_deblur, lambda rng: (ndimage.gaussian_filter(_scene(rng, 512, 512), 2), 2.0, 0.01)),
        (measure_cells, _micrograph),
        (correct_lens_distortion, lambda rng: (_scene(rng, 480, 640), -0.15, 0.03)),
        (sigma_clipped_stack, _exposures),
    ]
}
