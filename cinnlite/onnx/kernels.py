"""A model's kernel, with its weights."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cinnlite.errors import ArgumentError, user_line
from cinnlite.runtime.kernel import Kernel


class ModelKernel:
    """It takes the model's inputs in order, but for those whose values it has as constants."""

    def __init__(self, kernel: Kernel, first: int, weights: Sequence[Any]) -> None:
        """`first` is the number of the kernel's input at which its `weights` begin."""
        self._kernel, self._first, self._weights = kernel, first, dict(enumerate(weights, first))

    def __call__(self, /, *inputs: Any) -> Any:
        if len(inputs) != self._first:
            raise ArgumentError(
                f"{user_line()}: this kernel takes {self._first} inputs, not {len(inputs)}."
            )
        results = self._kernel(*inputs, *self._weights.values())
        return results[0] if isinstance(results, tuple) and len(results) == 1 else results

    @property
    def source(self) -> str:
        return self._kernel.source

    def explain(self) -> Any:
        return self._kernel.explain()

    def export(self, folder: str | os.PathLike[str]) -> tuple[Path, ...]:
        """Write its .c, its .h and its weights into `folder`, and return their paths."""
        return self._kernel._export(folder, self._weights)
