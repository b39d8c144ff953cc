import numpy as np
import cinnlite as cl
from cinnlite import pe

x = cl.placeholder((cl.var("n"), 3), name="x")
rows = pe.concatenate([x, pe.full_like(x[:, :1], 1)], axis=1)
f = cl.build([x], pe.reshape(pe.pad(rows, ((1, 0), (0, 0)), "edge") * 2, -1))
assert f(np.float32([[1, 2, 3]])).tolist() == [2, 4, 6, 2, 2, 4, 6, 2]

images, filters = cl.placeholder((cl.var("n"), 3, 8, 8)), cl.placeholder((4, 3, 3, 3))
features = pe.max_pool2d(pe.relu(pe.conv2d(images, filters, padding=1)), 2)
g = cl.build([images, filters], pe.softmax(pe.reshape(features, (-1, 64))))
assert g(np.ones((2, 3, 8, 8), "float32"), np.ones((4, 3, 3, 3), "float32")).shape == (2, 64)
