"""A compiled kernel, and the call."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cinnlite.arguments import Array, Signature, Sizes
from cinnlite.codegen.export import exported_files
from cinnlite.codegen.printer import FIRST_REQUIREMENT, OUT_OF_MEMORY
from cinnlite.compilation import Compilation
from cinnlite.errors import ArgumentError, Error, OutOfMemoryError
from cinnlite.schedules import report
from cinnlite.schedules.schedule import Schedule
from cinnlite.threads import get_num_threads


class Kernel:
    """What `cl.build` returns. Call it with an argument for each input, from any thread."""

    def __init__(self, compilation: Compilation, several: bool) -> None:
        self._compilation, self._several = compilation, several
        self._signature = Signature(compilation.name, compilation.definition)
        self._library, self._pool = compilation.load()

    @property
    def name(self) -> str:
        return self._compilation.name

    @property
    def source(self) -> str:
        """The C that was compiled."""
        return self._compilation.source

    @property
    def schedule(self) -> Schedule:
        """A copy of its schedule, open to edits."""
        return Schedule._of(self._compilation.state.copy(), self._several)

    @property
    def paths(self) -> dict[str, str]:
        """How each computed stage runs, by its name: "vector" or "scalar"."""
        return report.paths(self._compilation.state, self._compilation.function)

    def explain(self) -> str:
        """The loop nest, what was fused, the scratch memory, and what stayed scalar and why."""
        c = self._compilation
        return f"{self._signature} for {c.target.name}\n\n{report.explain(c.state, c.function)}"

    def export(self, folder: str | os.PathLike[str]) -> tuple[Path, ...]:
        """Write a .c and a .h that compile alone into `folder`, and return their paths."""
        files = exported_files(self._compilation.printer())
        try:
            place = Path(os.path.expanduser(folder))
            place.mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                (place / name).write_text(text, "utf-8")
        except (OSError, TypeError, ValueError) as error:
            raise ArgumentError(f"{self.name} cannot be exported to {folder!r}: {error}.") from None
        return tuple(place / name for name in files)

    def __repr__(self) -> str:
        return f"<kernel {self._signature}>"

    def __call__(self, *arguments: Any, out: Any = None, **others: Any) -> Any:
        if others:
            raise ArgumentError(
                f"{self._signature} takes its arguments by position, not as {', '.join(others)}=."
            )
        dtypes = self._signature.output_dtypes
        try:
            inputs, strides, sizes = self._signature.bind(arguments)
            given = None if out is None else self._signature.check_out(out, sizes)
            results = [
                given[n] if given and _is_usable(given[n], inputs) else np.empty(shape, dtypes[n])
                for n, shape in enumerate(sizes.outputs)
            ]
        except MemoryError as error:
            raise OutOfMemoryError(f"{self.name}: {error}.") from None
        if self._library is None:
            raise self._compilation.cannot_run()
        words = (*sizes.ordered, *[array.ctypes.data for array in inputs + results], *strides)
        code = self._library.cinnlite_entry(
            struct.pack(f"{len(words)}q", *words), self._pool, get_num_threads()
        )
        if code:
            raise self._failure(code, sizes)
        if given is None:
            given = [result if result.ndim else result[()] for result in results]
        else:
            for array, result in zip(given, results, strict=True):
                if array is not result:
                    array[...] = result
        return tuple(given) if self._several else given[0]

    def _failure(self, code: int, sizes: Sizes) -> Error:
        when = f" with {sizes}" * bool(sizes.values)
        if code == OUT_OF_MEMORY:
            return OutOfMemoryError(
                f"{self.name}: there is no room for its scratch memory{when}. See explain()."
            )
        _, error, message = self._compilation.function.requirements[code - FIRST_REQUIREMENT]
        return error(f"{message}, in a call of {self.name}{when}.")


def _is_usable(out: Array, inputs: Sequence[Array]) -> bool:
    """Whether the kernel can write straight into `out`."""
    return (
        out.flags.carray
        and out.dtype.isnative
        and not any(np.may_share_memory(out, x) for x in inputs)
    )
