import numpy as np
import cinnlite as cl


@cl.jit
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


xs = np.ones((4, 1000), "float32")
print(softmax(xs))
print(softmax.kernel(xs).explain())  # the loops that it chose
softmax.kernel(xs).export("out")  # out/softmax.c and out/softmax.h, which compile alone

n, k = cl.var("n"), cl.reduce_axis(1000)  # or index by index, for any number of rows
x = cl.placeholder((n, 1000), "float32")
energy = cl.build([x], cl.compute((n,), lambda i: cl.sum(x[i, k] * x[i, k], axis=k)))
print(energy(xs))
