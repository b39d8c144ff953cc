"""Work that suits no plain vector loop, or where a peer has a trick of its own."""


def any_early(xp, mask):
    return mask.any()


def autocorrelation(xp, a):
    return xp.correlate(a, a, "full")


def resample(xp, x, knots, values):
    return xp.interp(x, knots, values)


def few_written(xp, x, mask):
    x[mask] = 0.5
    return x


def few_computed(xp, y, x, mask):
    y[mask] = xp.sin(x[mask])
    return y


def smooth_reflected(xp, y, window):
    return xp.convolve(xp.pad(y, len(window) // 2, "reflect"), window, "valid")


def dense_layer(xp, x, w, b):
    return xp.tanh(x @ w + b)


def unit_vectors(xp, x):
    return x / xp.sqrt(xp.sum(x * x, axis=-1, keepdims=True))


def wide_network(xp, x, first, second):
    return xp.maximum(x @ first, 0) @ second


def max_pool(xp, x):
    n, c, h, w = x.shape
    return xp.max(x.reshape(n, c, h // 2, 2, w // 2, 2), axis=(3, 5))


def potentials(xp, places, charges):
    d = places[:, None, :] - places[None, :, :]
    return xp.sum(charges / xp.sqrt(xp.sum(d * d, axis=-1) + 0.01), axis=1)


def both_products(xp, a, x, y):
    return a @ x, y @ a


def normal_product(xp, a, x):
    return (a @ x) @ a


def logistic_gradient(xp, x, y, w):
    return x.T @ (1 / (1 + xp.exp(-(x @ w))) - y)


def proximal_steps(xp, a, b):
    x = xp.zeros(a.shape[1])
    for _ in range(300):
        z = x - 0.001 * ((a @ x - b) @ a)
        x = xp.sign(z) * xp.maximum(xp.abs(z) - 0.001, 0)
    return x


def forward_substitution(xp, lower, b):
    x = xp.zeros(len(b))
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / (len(b) + lower[i, i])
    return x


def spin_precession(xp, turn, state):
    for _ in range(2000):
        state = turn @ state
        state = state / xp.sqrt(xp.sum(state.real**2 + state.imag**2))
    return state


def argmax_rows(xp, x):
    return xp.argmax(x, axis=1)


def complex_matvec(xp, a, x):
    return a @ x


def short_softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def quotients(xp, x, divisor):
    return x // divisor[0]


def running_total(xp, x):
    return xp.cumsum(x)


def logistic_map(xp, x, rate):
    for _ in range(200):
        x = rate * x * (1 - x)
    return x


def relaxation(xp, start, goal):
    x = start.copy()
    for _ in range(50):
        x[1:-1] += 0.1 * (goal[1:-1] - x[1:-1])
    return x
