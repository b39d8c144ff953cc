import numpy as np
import cinnlite as cl


@cl.jit
def softmax(x, temperature=1.0):
    e = np.exp((x - x.max(axis=-1, keepdims=True)) / temperature)
    return e / e.sum(axis=-1, keepdims=True)


xs = np.random.default_rng(0).standard_normal((64, 1000), dtype="float32")
assert softmax(xs, temperature=0.7).dtype == "float32"
print(softmax.kernel(xs).explain())  # also .source and .export()

@cl.jit(static=["leak"], dynamic={"x": [0]})
def centred(x, leak):
    x = x - x.sum(axis=0) / x.shape[0]
    return np.where(x > 0, x, leak * x) if leak else np.maximum(x, 0)


assert centred.kernel(xs, 0.1) is centred.kernel(xs[:5], 0.1)

@cl.jit
def relax(steps, u):
    history = np.zeros(steps)
    for t in range(steps):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
        u[u < 0] = 0
        history[t] = u.max()
    return history


u = xs[0].copy()
assert relax(100, u)[-1] == u.max()
print(relax.kernel(100, u).explain())  # the steps in order, and then the loops of each
