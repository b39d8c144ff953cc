"""A compiled kernel, and the call."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from cinnlite.codegen.replay import Plans, failure_code
from cinnlite.errors import ArgumentError, Error, OutOfMemoryError
from cinnlite.ir.graph import Stage, producers
from cinnlite.runtime.arguments import Array, Signature
from cinnlite.runtime.compilation import Compilation, Translation, runtime
from cinnlite.runtime.threads import get_num_threads
from cinnlite.schedules.schedule import Schedule


class Compiled:
    """What every kernel has, whichever front end made its loop IR."""

    _SCRATCH_HINT = "See explain()."

    def __init__(self, translation: Translation) -> None:
        self._translation, self._library = translation, translation.load()
        self._plans = Plans(runtime())
        self._replay = self._plans.replay

    @property
    def name(self) -> str:
        return self._translation.name

    @property
    def source(self) -> str:
        """The C that was compiled."""
        return self._translation.source

    def export(self, folder: str | os.PathLike[str]) -> tuple[Path, ...]:
        """Write a .c and a .h that compile alone into `folder`, and return their paths."""
        from cinnlite.codegen.export import export

        return export(self.name, self._translation.printer(), self._translation.dtypes(), folder)

    def _repr_html_(self) -> str:
        from cinnlite import notebook

        return notebook.card(repr(self), self._sections())

    def _sections(self) -> dict[str, str]:
        return {"C": self.source}

    def _run(self, words: Sequence[int], key: bytes, sizes: object = "") -> None:
        """Call the C with `words`: sizes, addresses and strides. `sizes` is for error messages.

        `key` is what the replay gave, which may have run the kernel already and seen it fail.
        """
        if self._library is None:
            raise self._translation.cannot_run()
        code = failure_code(key) or self._library.cinnlite_entry(
            struct.pack(f"{len(words)}q", *words), runtime().cinnlite_get_pool(), get_num_threads()
        )
        if code:
            raise self._failure(code, f" with {sizes}" * bool(str(sizes)))

    def _failure(self, code: int, when: str) -> Error:
        from cinnlite.codegen.printer import FIRST_REQUIREMENT, OUT_OF_MEMORY

        if code == OUT_OF_MEMORY:
            return OutOfMemoryError(
                f"{self.name}: there is no room for its scratch memory{when}. {self._SCRATCH_HINT}"
            )
        condition, kind, message = self._translation.function.requirements[code - FIRST_REQUIREMENT]
        error = kind(f"{message}, in a call of {self.name}{when}.")
        error.is_from_data = bool(producers([condition]))
        return error


class Kernel(Compiled):
    """What `cl.build` returns. Call it with an argument for each input, from any thread."""

    _written: Sequence[int] = ()  # the numbers of the inputs that it writes to

    def __init__(self, compilation: Compilation, several: bool) -> None:
        self._compilation, self._several = compilation, several
        self._signature = Signature(compilation.name, compilation.definition)
        super().__init__(compilation)

    @property
    def schedule(self) -> Schedule:
        """A copy of its schedule, open to edits."""
        return Schedule._of(self._compilation.state.copy(), self._several)

    @property
    def paths(self) -> dict[str, str]:
        """How each computed stage runs, by its name: "vector", "scalar" or "mkl"."""
        from cinnlite.schedules import report

        return report.paths(self._compilation.state, self._compilation.function)

    def explain(self) -> str:
        """The loop nest, what was fused, the scratch memory, and what stayed scalar and why."""
        from cinnlite.schedules import report

        c = self._compilation
        return f"{self._signature} for {c.target.name}\n\n{report.explain(c.state, c.function)}"

    def __repr__(self) -> str:
        return f"<kernel {self._signature}>"

    def _sections(self) -> dict[str, str]:
        return {"Loops": self.explain(), **super()._sections()}

    def _from(self, compilation: Compilation) -> Self:
        """A kernel that is called as this one is, under another schedule or for another target."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        Kernel.__init__(other, compilation, self._several)
        return other

    def __getstate__(self) -> bytes:
        """Its definition and schedule: the process that loads it compiles it."""
        from cinnlite import pickling

        made = "_signature", "_library", "_plans", "_replay"
        return pickling.dumps({k: v for k, v in vars(self).items() if k not in made})

    def __setstate__(self, data: bytes) -> None:
        from cinnlite import pickling

        vars(self).update(pickling.loads(data))
        Kernel.__init__(self, self._compilation, self._several)

    def __call__(self, *arguments: Any, out: Any = None, **others: Any) -> Any:
        if others:
            raise ArgumentError(
                f"{self._signature} takes its arguments by position, not as {', '.join(others)}=."
            )
        result = self._replay(arguments, out, get_num_threads())
        return self._checked_call(arguments, out, result) if type(result) is bytes else result

    def _checked_call(self, arguments: tuple[Any, ...], out: Any, key: bytes) -> Any:
        dtypes = self._signature.output_dtypes
        outs = [] if out is None else list(out) if isinstance(out, tuple | list) else [out]
        try:
            inputs, strides, sizes = self._signature.bind(arguments)
            given = None if out is None else self._signature.check_out(outs, sizes)
            results = [
                given[n]
                if given and _is_usable(given[n], inputs)
                else self._plans.empty(shape, dtypes[n])
                for n, shape in enumerate(sizes.outputs)
            ]
        except MemoryError as error:
            raise OutOfMemoryError(f"{self.name}: {error}.") from None
        arrays = dict(enumerate(inputs + results, len(sizes.ordered)))
        words = (*sizes.ordered, *[array.ctypes.data for array in arrays.values()], *strides)
        self._run(words, key, sizes)
        if key and not isinstance(out, list):
            places = iter(arrays)
            operands = [
                (value, next(places) if isinstance(parameter, Stage) else None)
                for parameter, value in zip(
                    self._compilation.definition.arguments, arguments, strict=True
                )
            ]
            made = list(places)
            operands += zip(outs, made, strict=False)
            written = made + [len(sizes.ordered) + number for number in self._written]
            entry = self._library.cinnlite_entry
            self._plans.learn(key, entry, words, arrays, operands, written, made, self._several)
        if given is None:
            outs = [result if result.ndim else result[()] for result in results]
        else:
            for array, result in zip(given, results, strict=True):
                if array is not result:
                    array[...] = result
        return tuple(outs) if self._several else outs[0]


def _is_usable(out: Array, inputs: Sequence[Array]) -> bool:
    """Whether the kernel can write straight into `out`."""
    return (
        out.flags.carray
        and out.dtype.isnative
        and not any(np.may_share_memory(out, x) for x in inputs)
    )
