"""A small network learns two spirals, by an optimizer that keeps its state in attributes.

    python examples/adam.py

It trains twice from one start: as plain NumPy, and with the training step under `cl.jit`.
"""

import time

import numpy as np

import cinnlite as cl

STEPS, BATCH, HIDDEN = 1000, 128, 32


class Adam:
    def __init__(self, rate=0.01):
        self.rate, self.t, self.m, self.v = rate, 0, {}, {}

    def step(self, parameters, gradients):
        self.t += 1
        for name, g in gradients.items():
            self.m[name] = 0.9 * self.m.get(name, 0.0) + 0.1 * g
            self.v[name] = 0.999 * self.v.get(name, 0.0) + 0.001 * g * g
            m, v = self.m[name] / (1 - 0.9**self.t), self.v[name] / (1 - 0.999**self.t)
            parameters[name] = parameters[name] - self.rate * m / (np.sqrt(v) + 1e-8)


class Trainer:
    def __init__(self, seed=0):
        self.rng, self.optimizer, self.losses = np.random.default_rng(seed), Adam(), []
        turns, self.labels = self.rng.uniform(0.2, 1.2, 2000), np.arange(2000) % 2
        angles = 2 * np.pi * turns + np.pi * self.labels
        self.points = np.stack([np.cos(angles), np.sin(angles)], 1) * turns[:, None]
        self.parameters = {
            "w1": self.rng.normal(0, 2, (2, HIDDEN)),
            "b1": np.zeros(HIDDEN),
            "w2": self.rng.normal(0, 0.2, HIDDEN),
        }

    def step(self):
        p, rows = self.parameters, self.rng.integers(0, len(self.points), BATCH)
        x, y = self.points[rows], self.labels[rows]
        hidden = np.tanh(x @ p["w1"] + p["b1"])
        scores = hidden @ p["w2"]
        self.losses.append(np.mean(np.logaddexp(0, scores) - y * scores))
        error = (1 / (1 + np.exp(-scores)) - y) / BATCH
        back = np.outer(error, p["w2"]) * (1 - hidden * hidden)
        self.optimizer.step(p, {"w1": x.T @ back, "b1": back.sum(axis=0), "w2": error @ hidden})
        self.optimizer.rate *= 0.9995


def train(step):
    trainer = Trainer()
    for _ in range(2):  # the first has no moments yet, so each of these has a kernel to build
        step(trainer)
    start = time.perf_counter()
    for _ in range(STEPS - 2):
        step(trainer)
    return trainer, (time.perf_counter() - start) / (STEPS - 2)


def main():
    (plain, slow), (jitted, fast) = train(Trainer.step), train(cl.jit(Trainer.step))
    np.testing.assert_allclose(jitted.losses, plain.losses, rtol=1e-9)
    print(f"The loss falls from {jitted.losses[0]:.3f} to {jitted.losses[-1]:.3f}, as in NumPy.")
    print(f"A step takes {fast * 1e6:.0f} µs, and {slow * 1e6:.0f} µs in NumPy.")


if __name__ == "__main__":
    main()
