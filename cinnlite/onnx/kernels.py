"""A model's kernel with its weights, and the files that hold them."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cinnlite import files
from cinnlite.errors import ArgumentError
from cinnlite.runtime.kernel import Kernel
from cinnlite.target import Target

#: A file of weights starts with this and its version, and each array at a multiple of `ALIGNMENT`.
MAGIC, VERSION, ALIGNMENT = b"cinnlite weights", 1, 64
_TITLE = "/* The weights of a model that cinnlite has exported. */\n"
_HEADER = """\
#pragma once

/* The size of {name}.weights. Read all of it into memory that is aligned as malloc's is. */
#define {macro}_BYTES {size}

/* The arguments of {name}() between its inputs and its outputs, from the address of that memory */
#define {macro}(file) \\
{places}
"""


class ModelKernel:
    """It takes the model's inputs in order, but for those whose values it has as constants."""

    def __init__(self, kernel: Kernel, weights: Sequence[Any]) -> None:
        self._kernel, self._weights = kernel, weights

    def for_target(self, target: Target) -> ModelKernel:
        return ModelKernel(Kernel(replace(self._kernel._compilation, target=target)), self._weights)

    def __call__(self, /, *inputs: Any) -> Any:
        results = self._kernel(*inputs, *self._weights)
        return results[0] if isinstance(results, tuple) and len(results) == 1 else results

    @property
    def source(self) -> str:
        return self._kernel.source

    def explain(self) -> Any:
        return self._kernel.explain()

    def export(self, folder: str | os.PathLike[str]) -> tuple[Path, ...]:
        """Write its C, its weights and a header for those into `folder`, and return their paths."""
        paths = self._kernel.export(folder)
        if not self._weights:
            return paths
        data, places, name = bytearray(MAGIC + struct.pack("<I", VERSION)), [], paths[0].stem
        for x in self._weights:
            data += bytes(-len(data) % ALIGNMENT)
            places.append(f"    (const void *)((const char *)(file) + {len(data)})")
            data += np.asarray(x).tobytes()
        macro, arguments = f"{name.upper()}_WEIGHTS", ", \\\n".join(places)
        header = _TITLE + _HEADER.format(name=name, macro=macro, size=len(data), places=arguments)
        own: dict[Path, str | bytearray] = {
            paths[0].with_suffix(".weights"): data,
            paths[0].with_suffix(".weights.h"): header,
        }
        try:
            files.write(own, _objection)
        except OSError as error:
            raise ArgumentError(f"the weights cannot be exported to {folder!r}: {error}.") from None
        return *paths, *own


def _objection(start: bytes) -> str | None:
    return None if start.startswith((MAGIC, _TITLE.encode())) else "was not written by cinnlite"
