"""The workloads, each written once against a NumPy-like namespace `xp`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Workload(NamedTuple):
    function: Callable[..., Any]
    shapes: tuple[tuple[int, ...], ...]
    dtype: str = "float32"
    schedule: Callable[..., Any] | None = None  # by hand, in place of the automatic one

    def scaled(self, factor: int) -> Workload:
        """With `factor` times the rows in the first input. A transposed partner follows."""
        (rows, *rest), *others = self.shapes
        if self.function is transpose_add:
            others = [(*rest, rows * factor)]
        return self._replace(shapes=((rows * factor, *rest), *others))

    def arrays(self) -> list[Any]:
        rng = np.random.default_rng(7)
        return [rng.standard_normal(shape, dtype=self.dtype) for shape in self.shapes]


def bias_gelu(xp: Any, x: Any, b: Any) -> Any:
    h = x + b
    return 0.5 * h * (1.0 + xp.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))


def softmax(xp: Any, x: Any) -> Any:
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def blur(xp: Any, im: Any) -> Any:
    h = (im[:, :-2] + im[:, 1:-1] + im[:, 2:]) * (1 / 3)
    return (h[:-2] + h[1:-1] + h[2:]) * (1 / 3)


def transpose_add(xp: Any, a: Any, b: Any) -> Any:
    return a.T + b


def matmul(xp: Any, a: Any, b: Any) -> Any:
    return a @ b
