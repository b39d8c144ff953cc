"""Random networks against ONNX Runtime: `python -m tests.onnx.networks FIRST COUNT`.

Half of them are also run at further sizes, the last two of which share a kernel.
"""

import sys
from random import Random

import numpy as np
import onnx
import onnxruntime

from cinnlite.onnx import load
from tests.onnx.building import parsed

CHANNELS = [3, 8, 16, 20, 32, 32, 40, 64]
LAYERS = [
    "conv",
    "conv",
    "conv",
    "pointwise",
    "pointwise",
    "depthwise",
    "grouped",
    "transposed",
    "norm",
    "pool",
    "activation",
    "residual",
    "gate",
    "concatenation",
    "part",
    "resize",
    "pad",
    "linear",
]


class Writer:
    """Each layer takes the name of an image of `self.channels`, and gives that of another."""

    def __init__(self, seed):
        self.random, self.rng = Random(seed), np.random.default_rng(seed)
        self.lines, self.weights = [], {}
        self.rank = self.random.choice([1, 2, 2, 2])
        self.channels = self.first = self.random.choice(CHANNELS)

    def model(self):
        x = "x"
        for layer in self.random.choices(LAYERS, k=4):
            x = getattr(self, layer)(x)
        sizes = ", ".join("hw"[: self.rank])
        head = f"g (float[n, {self.first}, {sizes}] x) => (float[n, ?{', ?' * self.rank}] {x})"
        return parsed(f"{head} {{ {' '.join(self.lines)} }}", **self.weights)

    def node(self, op, *inputs, **attributes):
        names = [x if type(x) is str else self.constant(x) for x in inputs]
        given = ", ".join(
            f"{key} = {value!r}".replace("'", '"') for key, value in attributes.items()
        )
        self.lines.append(
            f"t{len(self.lines)} = {op}{f'<{given}>' * bool(given)}({', '.join(names)})\n"
        )
        return f"t{len(self.lines) - 1}"

    def constant(self, values):
        self.weights[name := f"c{len(self.weights)}"] = np.asarray(values)
        return name

    def normal(self, *shape):
        return self.rng.standard_normal(shape, "f4") / np.float32(np.prod(shape[1:]) ** 0.5)

    def each(self, *options):
        return self.random.choices(options, k=self.rank)

    def conv(self, x, count=0, kernel=None, group=1, keeps_size=False):
        count, kernel = count or self.random.choice(CHANNELS), kernel or [3] * self.rank
        how = {"pads": [k // 2 for k in kernel] * 2}
        if not keeps_size and self.random.random() < 0.4:
            how = self.random.choice([how, {"auto_pad": "SAME_LOWER"}]) | {
                "strides": self.each(1, 2)
            }
        weights = self.normal(count, self.channels // group, *kernel)
        self.channels, bias = count, [self.normal(count)] * self.random.randrange(2)
        return self.node("Conv", x, weights, *bias, group=group, **how)

    def pointwise(self, x):
        return self.conv(x, kernel=[1] * self.rank)

    def depthwise(self, x):
        return self.conv(x, self.channels, self.each(3, 3, 5), self.channels)

    def grouped(self, x):
        group = 2 - self.channels % 2
        return self.conv(x, group * self.random.choice([5, 16]), self.each(1, 3), group)

    def transposed(self, x):
        count, strides = self.random.choice(CHANNELS[:4]), self.each(1, 2, 3)
        weights, self.channels = self.normal(self.channels, count, *self.each(2, 3, 4)), count
        ends = {
            "pads": self.each(0, 1) + [0] * self.rank,
            "output_padding": [n - 1 for n in strides],
        }
        return self.node("ConvTranspose", x, weights, self.normal(count), strides=strides, **ends)

    def norm(self, x):
        x = self.conv(x) if self.random.randrange(2) else x
        scale, bias, mean, root = self.rng.standard_normal((4, self.channels), "f4")
        return self.node("BatchNormalization", x, scale, bias, mean, root**2 + 1)

    def pool(self, x):
        how = {"strides": self.each(1, 2), "ceil_mode": self.random.randrange(2)}
        op = self.random.choice(["MaxPool", "AveragePool"])
        return self.node(op, x, kernel_shape=[3] * self.rank, pads=[1] * 2 * self.rank, **how)

    def activation(self, x):
        return self.node("PRelu", x, self.normal(self.channels, *[1] * self.rank))

    def residual(self, x):
        y = self.conv(x, self.channels, self.each(1, 3, 3), keeps_size=True)
        return self.node("Relu", self.node("Add", *self.random.sample([x, y], 2)))

    def gate(self, x):
        y = self.conv(self.node("GlobalAveragePool", x), self.channels, [1] * self.rank)
        return self.node("Mul", x, self.node("Sigmoid", y))

    def concatenation(self, x):
        before, y = self.channels, self.conv(x, kernel=self.each(1, 3), keeps_size=True)
        self.channels += before
        return self.node("Concat", x, y, axis=1)

    def part(self, x):
        first = self.channels // 3
        self.channels -= first
        return self.node("Slice", x, [first], [2**62], [-1 - self.rank])

    def resize(self, x):
        scales = np.float32([1, 1, *self.each(1, 2)])
        return self.node("Resize", x, "", scales, mode=self.random.choice(["nearest", "linear"]))

    def pad(self, x):
        return self.node("Pad", x, [0, 0, *self.each(0, 2), 0, 0, *self.each(0, 1)], mode="edge")

    def linear(self, x):
        weights = self.normal(count := self.random.choice(CHANNELS), self.channels).T.copy()
        y = self.node("Transpose", x, perm=[0, *range(2, self.rank + 2), 1])
        y = self.node("Add", self.normal(count), self.node("MatMul", y, weights))
        self.channels = count
        return self.node("Transpose", y, perm=[0, self.rank + 1, *range(1, self.rank + 1)])


def check_network(seed):
    proto = (writer := Writer(seed)).model()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model, reference = load(proto), onnxruntime.InferenceSession(proto.SerializeToString(), options)
    batch, image = writer.random.randint(1, 3), np.array(writer.each(5, 8, 13, 18))
    for more in [0, 1, 2, 10] if seed % 2 else [0]:
        x = writer.rng.standard_normal((batch + more % 8, writer.first, *image + 8 * more), "f4")
        (expected,) = reference.run(None, {"x": x})
        try:
            np.testing.assert_allclose(
                model(x), expected, 0, 1e-5 * abs(expected).max(), strict=True
            )
        except Exception as error:
            error.add_note(f"seed {seed}, {x.shape}:\n{onnx.printer.to_text(proto.graph)[-1500:]}")
            raise


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        check_network(seed)
