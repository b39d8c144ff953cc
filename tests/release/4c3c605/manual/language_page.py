import numpy as np
import cinnlite as cl
from cinnlite import pe

n = cl.var("n")
x = cl.placeholder((n, 768), "float32", name="x")
b = cl.placeholder((768,), "float32", name="b")
y = pe.tanh(x + b)
k = cl.reduce_axis(768, name="k")
r = cl.compute((n,), lambda i: cl.sum(y[i, k] * y[i, k], axis=k) / 768, name="r")
energy = cl.build([x, b], r, name="energy")

v = cl.placeholder((n,), "float32", name="v")
padded = cl.compute((n + 2,), lambda i: cl.select((i >= 1) & (i <= n), v[i - 1], 0))
assert cl.build([v], padded)(np.float32([5, 6])).tolist() == [0, 5, 6, 0]

ids = cl.placeholder((3,), "int32")
found = cl.compute((3,), lambda i: cl.select(ids[i] < n, v[ids[i]], 0))
assert cl.build([v, ids], found)([5, 6], [-1, 9, 0]).tolist() == [6, 0, 5]

k = cl.reduce_axis(n)
low, high = cl.reduce(
    lambda a, b: (pe.minimum(a[0], b[0]), pe.maximum(a[1], b[1])),
    (np.inf, -np.inf),
    (v[k], v[k]),
    axis=k,
    commutative=True,
)
assert cl.build([v], high - low)(np.float32([3, -1, 4])) == 5

starts = cl.placeholder((cl.var("rows") + 1,), "int32")
columns, entries = cl.placeholder((cl.var("z"),), "int32"), cl.placeholder((cl.var("z"),))


def row(i):
    k = cl.reduce_axis((starts[i], starts[i + 1]))
    return cl.sum(entries[k] * v[columns[k]], axis=k)


product = cl.build([starts, columns, entries, v], cl.compute((starts.shape[0] - 1,), row))
assert product([0, 2, 3], [0, 1, 1], [1, 2, 3], [10, 100]).tolist() == [210, 300]

smooth = cl.scan(lambda state, x: 0.5 * state + 0.5 * x, 0.0, v)
top, age = cl.scan(lambda s, x: (pe.maximum(s[0], x), (s[1] + 1) * (x < s[0])), (-np.inf, 0), v)
smoothed, ages = cl.build([v], [smooth, age])([4, 2, 1, 8])
assert smoothed.tolist() == [2, 2, 1.5, 4.75] and ages.tolist() == [0, 1, 2, 0]

pixels = cl.placeholder((n,), "uint8")
counts = pe.scatter_add(pe.full((256,), 0, "int64"), pixels, 1)
assert cl.build([pixels], counts)(np.uint8([1, 0, 1]))[:3].tolist() == [1, 2, 0]

codes = cl.placeholder((n,), "uint8")
doubled = pe.reinterpret(pe.reinterpret(codes, "hifloat8") * 2, "uint8")
assert cl.build([codes], doubled)(np.uint8([0x08])).tolist() == [0x10]
