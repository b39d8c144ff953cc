import numpy as np
import cinnlite as cl
from cinnlite import pe

x = cl.placeholder((cl.var("n"), cl.var("m")), "float32", name="x")
scale = cl.placeholder((), "float32", name="scale")
f = cl.build([x, scale], pe.multiply(x, scale, name="y"), name="scaled")

xs = np.ones((300, 200), "float32")
ys = f(xs, 2.0)
f(xs, 3.0, out=ys)

print(cl.benchmark(f, xs, 2.0, against={"numpy": lambda x, scale: x * scale}))
