"""Exports the gradient of a small network, for `train.c` to descend with no Python:

python examples/train.py
cc -O2 -Iout examples/train.c out/loss_value_and_grad.c -lm -pthread -o out/train
out/train
"""

import numpy as np

import cinnlite as cl


def loss(weights, x, y):
    slope, shift, height = weights
    return np.mean((np.tanh(x[:, None] * slope + shift) @ height - y) ** 2)


if __name__ == "__main__":
    kernel = cl.value_and_grad(loss).kernel(np.zeros((3, 16)), np.zeros(64), np.zeros(64))
    print("wrote", *kernel.export("out"))
