"""What the saved files are for. A change to a definition or a function here orphans its files."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import signal, special

import cinnlite as cl
from cinnlite import pe

#: The machine that every record is keyed by.
CPU, THREADS = "x86_64 25 1 AMD EPYC avx2", 2


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def integers(stop, *shape, dtype="int32"):
    return np.random.default_rng(shape).integers(0, stop, shape).astype(dtype)


class Built(NamedTuple):
    inputs: list
    outputs: object
    arguments: tuple
    reference: Callable  # in NumPy, of the arguments


def matmul():
    n = cl.var("n")
    a, b = cl.placeholder((n, n), name="a"), cl.placeholder((n, n), name="b")
    k = cl.reduce_axis(n, name="k")
    c = cl.compute((n, n), lambda i, j: cl.sum(a[i, k] * b[k, j], axis=k), name="c")
    return Built([a, b], c, (normal(37, 37), normal(37, 37)[::-1].copy()), np.matmul)


def blur():
    x = cl.placeholder((cl.var("h"), cl.var("w")), name="x")
    across = pe.add(x[:, :-2] + x[:, 1:-1], x[:, 2:], name="across")
    down = pe.add(across[:-2] + across[1:-1], across[2:], name="down")
    box = np.ones((3, 3))
    return Built([x], down, (normal(70, 45),), lambda x: signal.convolve2d(x, box, "valid"))


def column_norms():
    x = cl.placeholder((cl.var("n"), 100), name="x")
    y = pe.reduce_sum(pe.multiply(x, x, name="squares"), 0, name="total")
    return Built([x], y, (normal(67, 100),), lambda x: (x * x).sum(0))


def two_outputs():
    x = cl.placeholder((cl.var("n"), 40), "float64", name="x")
    outputs = [pe.exp(x, name="up"), pe.negative(x, name="down")]
    return Built([x], outputs, (normal(9, 40, dtype="float64"),), lambda x: (np.exp(x), -x))


def softmax():
    x = cl.placeholder((cl.var("n"), cl.var("m")))
    return Built([x], pe.softmax(x), (normal(5, 77),), lambda x: special.softmax(x, -1))


def dense_layer():
    x, w, b = (cl.placeholder(shape) for shape in ((cl.var("n"), 48), (48, 40), (40,)))

    def reference(x, w, b):
        h = x @ w + b
        h = h * special.ndtr(h)
        return (h - h.mean(1, keepdims=True)) / np.sqrt(h.var(1, keepdims=True) + 1e-5)

    y = pe.layer_norm(pe.gelu(pe.matmul(x, w) + b), (40,))
    return Built([x, w, b], y, (normal(13, 48), normal(48, 40), normal(40)), reference)


def attention():
    q, k, v = (cl.placeholder((2, cl.var("n"), 16), name=name) for name in "qkv")

    def reference(q, k, v):
        return special.softmax(q @ k.mT / 4, -1) @ v

    return Built([q, k, v], pe.attention(q, k, v), tuple(normal(3, 2, 21, 16)), reference)


def convolution():
    x, w = cl.placeholder((cl.var("n"), 3, 10, 10)), cl.placeholder((4, 3, 3, 3))

    def reference(x, w):
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
        h = np.maximum(np.einsum("nchwij,fcij->nfhw", windows, w), 0)
        return h.reshape(-1, 4, 4, 2, 4, 2).max((3, 5))

    y = pe.max_pool2d(pe.relu(pe.conv2d(x, w)), 2)
    return Built([x, w], y, (normal(2, 3, 10, 10), normal(4, 3, 3, 3)), reference)


def reshaping():
    x = cl.placeholder((cl.var("n"), 20), "int16")
    joined = pe.concatenate([pe.pad(x, ((0, 0), (2, 2)), "edge"), pe.tile(x, (1, 2))], axis=1)

    def reference(x):
        joined = np.hstack([np.pad(x, ((0, 0), (2, 2)), "edge"), np.tile(x, (1, 2))])
        return joined.clip(5, 90).reshape(-1, 32).T

    y = pe.transpose(pe.reshape(pe.clip(joined, 5, 90), (-1, 32)))
    return Built([x], y, (integers(100, 7, 20, dtype="int16"),), reference)


def histogram():
    pixels = cl.placeholder((cl.var("n"),), "uint8", name="pixels")
    counts = pe.scatter_add(pe.full((256,), 0, "int64"), pixels, 1, name="counts")
    arguments = (integers(256, 1000, dtype="uint8"),)
    return Built([pixels], counts, arguments, lambda x: np.bincount(x, minlength=256))


def running_sums():
    x = cl.placeholder((cl.var("n"), cl.var("m")), "float64", name="x")
    y = cl.scan(lambda total, x: total + x, 0.0, x, axis=1)
    return Built([x], y, (normal(11, 30, dtype="float64"),), lambda x: x.cumsum(1))


def best_of_rows():
    table, ids = cl.placeholder((50, 33)), cl.placeholder((cl.var("n"),), "int32")
    rows, k = pe.take(table, ids, 0), cl.reduce_axis(33)
    y = cl.compute(ids.shape, lambda i: cl.argmax(rows[i, k], axis=k))
    return Built([table, ids], y, (normal(50, 33), integers(50, 19)), lambda t, i: t[i].argmax(1))


def segment_sums():
    rows = cl.var("rows")
    starts, v = cl.placeholder((rows + 1,), "int32"), cl.placeholder((cl.var("z"),))

    def segment(i):
        k = cl.reduce_axis((starts[i], starts[i + 1]))
        return cl.sum(v[k], axis=k)

    arguments = np.int32([0, 3, 40, 41, 90]), normal(90)
    y = cl.compute((rows,), segment)
    return Built([starts, v], y, arguments, lambda s, v: np.add.reduceat(v, s[:-1]))


def complex_product():
    a, b = (cl.placeholder((cl.var("n"), 24), "complex64") for _ in range(2))
    arguments = tuple(normal(2, 5, 48).view("complex64"))
    y = pe.reduce_sum(a * pe.conj(b), 1)
    return Built([a, b], y, arguments, lambda a, b: (a * b.conj()).sum(1))


def tile_and_pack(s):
    i, j, k = s["c"].loops
    io, jo, ii, ji = s["c"].tile(i, j, 6, 16)
    s["c"].reorder(jo, io, k, ii, ji)
    s["c"].unroll(ii)
    s["c"].vectorize(ji)
    s["c"].parallel(jo)
    panel = s[s["c"].cache_read("b", layout=[1, 0, (1, 16)])]
    panel.compute_at("c", jo)
    panel.vectorize(panel.loops[-1])


def slide(s):
    for stage in s.stages:
        if stage.name not in ("across", "down"):
            stage.compute_inline()
    strip, row = s["down"].split("i", 16)
    s["down"].vectorize("j", 2)
    s["down"].parallel(strip)
    s["across"].vectorize("j")
    s["across"].compute_at("down", row)
    s["across"].store_at("down", strip)
    s["across"].prefetch("x", row, 2)


def factor(s):
    s["squares"].compute_inline()
    blocks, _ = s["total"].split(s["total"].loops[-1], 8)
    partial = s[s["total"].rfactor(blocks)]
    partial.parallel(partial.loops[0])
    s[s["total"].cache_write()].vectorize("i")


def compute_together(s):
    s["down"].compute_with("up", "i")
    s["down"].vectorize("j")
    s["up"].vectorize("j")
    s["up"].stream()


def fuse_loops(s):
    s["up"].parallel(s["up"].fuse("i", "j"))
    s["down"].unroll(s["down"].split("j", 3)[1])


AUTOMATIC = [matmul, blur, column_norms, two_outputs, softmax, dense_layer, attention, convolution]
AUTOMATIC += [reshaping, histogram, running_sums, best_of_rows, segment_sums, complex_product]
BY_HAND = {
    tile_and_pack: matmul,
    slide: blur,
    factor: column_norms,
    compute_together: two_outputs,
    fuse_loops: two_outputs,
}
#: The definition of each saved schedule, by the name of its file.
SCHEDULES = {f.__name__: f for f in AUTOMATIC} | {f.__name__: d for f, d in BY_HAND.items()}
#: The definition of each tuning record of `cl.build`, and its options.
TUNED = {
    "matmul": (matmul, {}),
    "blur": (blur, {}),
    "column_norms_fast_math": (column_norms, {"fast_math": True}),
}


class Traced(NamedTuple):
    function: Callable
    arguments: tuple
    keywords: dict
    options: dict  # of cl.jit


JITTED = {}
X = normal(40, 200)
TAPS, GAINS, W = normal(5), normal(200), normal(24, 200) / 8
LAYER = SimpleNamespace(weights=normal(200, 24) / 8)


def called_with(*arguments, options=None, **keywords):
    def register(function):
        JITTED[function.__name__] = Traced(function, arguments, keywords, options or {})
        return function

    return register


@called_with(X)
def energy(x):
    return (x * x).sum(axis=0)


@called_with(X, 0.5, shift=-2.0)
def float_arguments(x, scale, *, shift=1.0):
    return np.tanh(scale * x + shift) / (1 + scale)


@called_with({"w": W, "b": normal(24), "rate": 0.25}, X)
def dict_arguments(p, x):
    h = np.maximum(x @ p["w"].T + p["b"], 0)
    return {"h": h * p["rate"], "mean": h.mean(axis=0)}


@called_with(X, GAINS, options={"dynamic": {"x": [0]}})
def dynamic_rows(x, gains):
    e = np.exp(x * gains - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@called_with(X, options={"dynamic": {"x": [0, 1]}, "fast_math": True})
def dynamic_stencil(x):
    return x[1:-1, :-2] + x[1:-1, 2:] + x[:-2, 1:-1] + x[2:, 1:-1] - 4 * x[1:-1, 1:-1]


@called_with(X, 3)
def short_loop(x, times):
    y = x
    for n in range(times):
        y = np.sin(y) + x * n
    return y


@called_with(X)
def made_constants(x):
    total = np.zeros(200, "float32")
    ramp = np.arange(200, dtype="float32") / 200
    return total + (x * ramp).sum(axis=0), x + np.arange(40)[:, None] + np.ones(200)


@called_with(X)
def small_capture(x):
    return (x.reshape(40, 40, 5) * TAPS).sum(axis=2) + TAPS[0]


@called_with(X)
def large_capture(x):
    return np.sqrt(np.abs(x * GAINS)) + GAINS


@called_with(X)
def transposed_capture(x):
    return np.tanh(x @ W.T)


@called_with(X)
def captured_attribute(x):
    return x @ np.asarray(LAYER.weights)


@called_with(X)
def repeated_work(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)
