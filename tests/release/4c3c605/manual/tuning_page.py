import numpy as np
import cinnlite as cl

xs = np.random.default_rng(0).standard_normal((256, 1000), dtype="float32")
x = cl.placeholder((cl.var("n"), 1000), "float32")
y = cl.pe.reduce_sum(x * x, 0)

s = cl.tune([x], y, xs, seconds=1)  # by default, 30
f = cl.build(s)

@cl.jit
def energy(x, scale=1.0):
    return scale * (x * x).sum(axis=0)


s = cl.tune(energy, xs, scale=0.5, seconds=1)
assert str(energy.kernel(xs).schedule) == str(s)

cl.tune(energy, xs, seconds=0)  # takes the recorded schedule, if there is one
