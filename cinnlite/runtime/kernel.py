"""A compiled kernel, and the call."""

from __future__ import annotations

import math
import os
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cinnlite.codegen.loader import owned
from cinnlite.codegen.replay import Plans, failure_code
from cinnlite.errors import (
    ArgumentError,
    CompileError,
    Error,
    Misprediction,
    OutOfMemoryError,
    TraceError,
    also,
)
from cinnlite.ir.graph import Stage
from cinnlite.ir.program import Slot, without_callbacks
from cinnlite.runtime import writes
from cinnlite.runtime.arguments import Array, Signature, Sizes
from cinnlite.runtime.host import Host, Sites
from cinnlite.runtime.libraries import runtime
from cinnlite.runtime.profiling import Profile, profile, timed
from cinnlite.runtime.threads import get_num_threads
from cinnlite.schedules.schedule import Schedule
from cinnlite.target import cpu_features

if TYPE_CHECKING:
    from cinnlite.driver import Compilation

#: A call with no more points than these is over before another thread could make use of the GIL.
LIGHT = 2048


class Kernel:
    """A compiled program. Call it with an argument for each input, from any thread."""

    def __init__(self, compilation: Compilation) -> None:
        self._compilation, self._library = compilation, compilation.library()
        self._program = compilation.program
        self._signature = Signature(compilation.name, compilation.program)
        self._plans = Plans(runtime())
        self._replay = self._plans.replay
        is_hosted = self._program.objects or any(x.routine.callback for x in self._program.externs)
        self._sites = Sites(self._program) if is_hosted else None
        self._is_plain = not (self._sites or self._program.handed)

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
        return Schedule._of(self._program, self._compilation.schedules)

    @property
    def paths(self) -> dict[str, str]:
        """How each computed stage runs, by its name: "vector", "scalar" or "mkl"."""
        from cinnlite.schedules.report import paths

        return paths.of_program(self._compilation.schedules, self._compilation.steps)

    def explain(self) -> str:
        """Its loops beside the user's lines, what was fused, and what stayed scalar and why."""
        from cinnlite.schedules.report.explain import explain

        c = self._compilation
        text = explain(c.program, c.schedules, c.steps, c.function)
        return f"{self._signature} for {c.target.name}\n\n{text}"

    def profile(self, *arguments: Any) -> Profile:
        """The time of each step in a call with `arguments`, which are not written to."""
        return profile(self._timed, self._timed._signature, arguments)

    @cached_property
    def _timed(self) -> Kernel:
        return Kernel(replace(self._compilation, program=timed(self._program)))

    def export(self, folder: str | os.PathLike[str]) -> tuple[Path, ...]:
        """Write a .c and a .h that compile alone into `folder`, and return their paths."""
        return self._export(folder, {})

    def _export(
        self, folder: str | os.PathLike[str], weights: Mapping[int, Any]
    ) -> tuple[Path, ...]:
        """`weights` has the values of some inputs, by their numbers, which go into a third file."""
        from cinnlite.codegen.export import export

        for extern in self._program.externs:
            if extern.routine.needs_python:
                raise TraceError(
                    f"{extern.line}: {self.name} cannot be exported, as it calls "
                    f"{extern.routine.title}, which needs Python. Make that call outside the "
                    "function, and pass its result in."
                )
        aliases = {alias for alias, _, _ in self._program.aliases}
        dtypes = [slot.dtype for n, slot in enumerate(self._program.parameters) if n not in aliases]
        first = len(dtypes) - len(self._program.interface.outputs)
        handed = {first + n: slot.dtype for n, slot in self._program.handed.items()}
        own = self._compilation
        if self._sites:
            chosen = dict(enumerate(own.schedules))
            own = replace(own, program=without_callbacks(self._program), chosen=chosen)
        return export(self.name, own.printer(), dtypes, folder, handed, weights)

    def __repr__(self) -> str:
        return f"<kernel {self._signature}>"

    def _repr_html_(self) -> str:
        from cinnlite import notebook

        return notebook.card(repr(self), {"Loops": self.explain(), "C": self.source})

    def __getstate__(self) -> bytes:
        """Its program and schedule: the process that loads it compiles it."""
        from cinnlite import pickling

        return pickling.dumps(self._compilation)

    def __setstate__(self, data: bytes) -> None:
        from cinnlite import pickling

        Kernel.__init__(self, pickling.loads(data))

    def __call__(self, *arguments: Any, out: Any = None, **others: Any) -> Any:
        if others:
            raise ArgumentError(
                f"{self._signature} takes its arguments by position, not as {', '.join(others)}=."
            )
        if self._program.handed and out is not None:
            raise ArgumentError(
                f"{self._signature} takes no out=, as it allocates a result itself."
            )
        if self._sites is None or len(arguments) != len(self._program.interface.arguments):
            return self._call(arguments, out, {})
        return Host(self._sites, arguments).run(self._call, out)

    def _direct(self) -> Callable[..., Any]:
        """The same call without keywords, and sooner."""
        if self._is_plain:
            return self._plans.direct(get_num_threads, self._checked_call)
        return self.__call__

    def _call(self, arguments: tuple[Any, ...], out: Any, lent: Mapping[Slot, Array]) -> Any:
        """In place of each record, it gives the array that the C or a call back has allocated."""
        result = self._replay(arguments, out, get_num_threads)
        result = self._checked_call(arguments, out, result) if type(result) is bytes else result
        if not self._program.handed:
            return result
        results = list(result) if self._program.several else [result]
        for n, slot in self._program.handed.items():
            if slot.kind == "lent":
                results[n] = lent[slot]
                continue
            address, *shape = results[n].tolist()
            data = owned(address, math.prod(shape) * slot.dtype.bytes, runtime().cinnlite_free)
            results[n] = np.frombuffer(data, slot.dtype.numpy).reshape(shape)
        return tuple(results) if self._program.several else results[0]

    def _checked_call(self, arguments: tuple[Any, ...], out: Any, key: bytes) -> Any:
        """`key` is what the replay gave, which may have run the kernel already and seen it fail."""
        signature, program = self._signature, self._program
        outs = [] if out is None else list(out) if isinstance(out, tuple | list) else [out]
        try:
            inputs, strides, sizes = signature.bind(arguments)
            targets = writes.targets(signature, arguments)
            given = None if out is None else signature.check_out(outs, sizes)
            results = [
                given[n]
                if given and _is_usable(given[n], inputs)
                else self._plans.empty(shape, signature.output_dtypes[n])
                for n, shape in enumerate(sizes.outputs)
            ]
        except MemoryError as error:
            raise OutOfMemoryError(f"{self.name}: {error}.") from None
        arrays = inputs + results
        if program.aliases:
            arrays = [array for n, array in enumerate(inputs) if program.homes[n] == n] + results
        words = (*sizes.ordered, *[array.ctypes.data for array in arrays], *strides)
        try:
            code = failure_code(key) or self._run(words)
        finally:  # an error or an interruption leaves the writes that came before it
            for n, target in targets.items():
                if target.ctypes.data != inputs[n].ctypes.data:
                    target[...] = inputs[n]
        if code:
            raise self._failure(code, sizes)
        if key and not isinstance(out, list):
            self._learn(
                key, words, dict(enumerate(arrays, len(sizes.ordered))), arguments, outs, sizes
            )
        if given is None:
            outs = [result if result.ndim else result[()] for result in results]
        else:
            for array, result in zip(given, results, strict=True):
                if array is not result:
                    array[...] = result
        return tuple(outs) if program.several else outs[0] if outs else None

    def _run(self, words: Sequence[int]) -> int:
        """Call the C with sizes, addresses and strides. It gives 0, or the code of a failure."""
        if self._library is None:
            target = self._compilation.target
            lacking = ", ".join(f for f in target.features if f not in cpu_features())
            raise CompileError(
                f"{self.name} was built for {target.name}, and this processor lacks {lacking}. "
                'Export it, or build it with target="host".'
            )
        pool, poll = runtime().cinnlite_get_pool(), runtime().cinnlite_get_poll()
        code: int = self._library.cinnlite_entry(
            struct.pack(f"{len(words)}q", *words), pool, get_num_threads(), poll
        )
        return code

    def _learn(
        self,
        key: bytes,
        words: Sequence[int],
        arrays: dict[int, Array],
        arguments: Sequence[Any],
        outs: Sequence[Any],
        sizes: Sizes,
    ) -> None:
        """Leave calls like this one to the replay. `arrays` go by the number of their word."""
        program, free = self._program, iter(arrays)
        own = {n: next(free) for n, home in enumerate(program.homes) if home == n}
        places, made = iter([own[home] for home in program.homes]), list(free)
        operands = [
            (value, next(places) if isinstance(parameter, Stage) else None)
            for parameter, value in zip(program.interface.arguments, arguments, strict=True)
        ]
        operands += zip(outs, made, strict=False)
        written = made + [own[program.homes[n]] for n in program.written]
        entry, aliases = self._library.cinnlite_entry, [alias for alias, _, _ in program.aliases]
        self._plans.learn(
            key,
            entry,
            words,
            arrays,
            operands,
            written,
            made,
            program.several,
            aliases,
            program.points(sizes.values) <= LIGHT,
        )

    def _failure(self, code: int, sizes: Sizes) -> BaseException:
        from cinnlite.codegen.printer import FIRST_REQUIREMENT, INTERRUPTED, OUT_OF_MEMORY

        if code == INTERRUPTED:
            raised = self._plans.raised.pop(threading.get_ident())
            if isinstance(raised, Error) and not isinstance(raised, Misprediction):
                # It is of a kernel that a signal's handler called, and not this one's.
                raised.is_from_data = False
            return raised
        function, when = self._compilation.function, f" with {sizes}" * bool(str(sizes))
        if code == OUT_OF_MEMORY:
            way_out = "Ask vector.local for less" if self._program.lowered else "See explain()"
            return OutOfMemoryError(
                f"{self.name}: there is no room for its scratch memory{when}. {way_out}."
            )
        requirement = function.requirements[code - FIRST_REQUIREMENT]
        error = requirement.error(f"{requirement.message}, in a call of {self.name}{when}.")
        if requirement.raised:
            error = also(error, type(requirement.raised))
        error.raised = requirement.raised
        error.is_from_data = requirement in function.late_requirements
        return error


def _is_usable(out: Array, inputs: Sequence[Array]) -> bool:
    """Whether the kernel can write straight into `out`."""
    return (
        out.flags.carray
        and out.dtype.isnative
        and not any(np.may_share_memory(out, x) for x in inputs)
    )
