"""Common operators of networks and image processing, written for a NumPy-like namespace `xp`."""


def bias_gelu(xp, x, b):
    h = x + b
    return 0.5 * h * (1.0 + xp.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))


def scale_shift_add_relu(xp, x, scale, shift, skip):
    return xp.maximum(x * scale + shift + skip, 0.0)


def haversine(xp, lat1, lon1, lat2, lon2):
    p, q = xp.sin((lat2 - lat1) * 0.5), xp.sin((lon2 - lon1) * 0.5)
    return 12742.0 * xp.arcsin(xp.sqrt(p * p + xp.abs(xp.cos(lat1) * xp.cos(lat2)) * q * q * 0.5))


def hash_mix(xp, x):
    x = (x ^ (x >> 16)) * 73244475
    x = (x ^ (x >> 16)) * 73244475
    return (x ^ (x >> 16)) % 1000003


def softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def add_layer_norm(xp, x, skip, gamma, beta):
    h = x + skip
    d = h - xp.mean(h, axis=-1, keepdims=True)
    return d / xp.sqrt(xp.mean(d * d, axis=-1, keepdims=True) + 1e-5) * gamma + beta


def column_sum_of_squares(xp, x):
    return xp.sum(x * x, axis=0)


def transpose_add(xp, a, b):
    return a.T + b


def blur(xp, im):
    h = (im[:, :-2] + im[:, 1:-1] + im[:, 2:]) * (1 / 3)
    return (h[:-2] + h[1:-1] + h[2:]) * (1 / 3)


def harris(xp, im):
    def box(a):
        h = a[:, :-2] + a[:, 1:-1] + a[:, 2:]
        return h[:-2] + h[1:-1] + h[2:]

    dx, dy = im[:, 2:] - im[:, :-2], im[2:] - im[:-2]
    ix = (dx[:-2] + 2.0 * dx[1:-1] + dx[2:]) * (1 / 12)
    iy = (dy[:, :-2] + 2.0 * dy[:, 1:-1] + dy[:, 2:]) * (1 / 12)
    xx, yy, xy = box(ix * ix), box(iy * iy), box(ix * iy)
    return xx * yy - xy * xy - 0.04 * (xx + yy) * (xx + yy)


def matmul(xp, a, b):
    return a @ b


def dense_relu(xp, x, w, b):
    return xp.maximum(x @ w + b, 0.0)


def attention(xp, q, kt, v):
    return softmax(xp, (q @ kt) * 0.125) @ v


def nearest_distance(xp, points, centres):
    d = points[:, None, :] - centres[None, :, :]
    return xp.min(xp.sum(d * d, axis=-1), axis=-1)


def conv2d(xp, x, w):
    windows = xp.lib.stride_tricks.sliding_window_view(x, w.shape[2:], axis=(2, 3))
    return xp.einsum("nchwij,ocij->nohw", windows, w, optimize=True)
