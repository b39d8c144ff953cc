"""The kernels of jitted functions."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from cinnlite.errors import ArgumentError, OutOfMemoryError
from cinnlite.ir.dtype import FLOAT32, FLOAT64
from cinnlite.ir.graph import Stage, producers
from cinnlite.runtime.aliasing import first_overlap, is_flat, overlaps_itself
from cinnlite.runtime.arguments import view_of
from cinnlite.runtime.compilation import ProgramCompilation
from cinnlite.runtime.kernel import Kernel


class UnwritableError(ArgumentError):
    """The kernel cannot write to its argument of this `number`."""

    number = 0


class OverlapError(UnwritableError):
    """An argument that is written shares memory with another."""


class TracedKernel(Kernel):
    """The kernel of a function that is one definition."""

    def explain(self) -> str:
        return super().explain() + _promotions(self._compilation.definition.stages)


class ProgramKernel(Kernel):
    """The kernel of a function with writes or long loops. It takes its arrays in C order.

    `reshaped` has the numbers of the inputs whose reshapes the trace took to be views.
    """

    _compilation: ProgramCompilation

    def __init__(
        self, compilation: ProgramCompilation, several: bool, reshaped: Collection[int]
    ) -> None:
        super().__init__(compilation, several)
        self._written, self._reshaped = compilation.program.written, reshaped

    @property
    def paths(self) -> dict[str, str]:
        from cinnlite.schedules import report

        return report.program_paths([(c.state, c.function) for c in self._compilation.segments])

    def explain(self) -> str:
        from cinnlite.schedules import report

        c = self._compilation
        text = report.explain_program(c.function, [(s.state, s.function) for s in c.segments])
        stages = [stage for segment in c.segments for stage in segment.definition.stages]
        return f"{self._signature} for {c.target.name}\n\n{text}{_promotions(stages)}"

    def _checked_call(self, arguments: tuple[Any, ...], out: Any, key: bytes) -> Any:
        if len(arguments) != len(self._compilation.definition.inputs):
            return super()._checked_call(arguments, out, key)  # which says what is wrong
        arrays = {}
        for n in self._written:
            try:
                arrays[n] = self._writable(n, arguments)
            except UnwritableError as error:
                error.number = n
                raise
        used = {n: view_of(arguments[n], self.name) for n in self._compilation.program.used}
        numbers = [n for n, array in used.items() if array is not None]
        written = [at for at, n in enumerate(numbers) if n in arrays]
        if pair := first_overlap([used[n] for n in numbers], written):
            first, second = (self._compilation.definition.inputs[numbers[at]].name for at in pair)
            raise OverlapError(
                f"{self.name} writes to {first!r}, and it overlaps {second!r}. Pass a copy of one, "
                "or pass the whole array and take the views inside the function."
            )
        try:
            flat = {
                n: array if is_flat(array) else array.astype(array.dtype.newbyteorder("="), "C")
                for n, array in arrays.items()
            }
        except MemoryError as error:
            raise OutOfMemoryError(f"{self.name}: {error}.") from None
        given = tuple(flat.get(n, value) for n, value in enumerate(arguments))
        is_direct = all(flat[n] is arguments[n] for n in flat)
        result = super()._checked_call(given, out, key if is_direct else b"")
        for n, array in arrays.items():
            if array is not flat[n]:
                array[...] = flat[n]
        return result

    def _writable(self, number: int, arguments: Sequence[Any]) -> Any:
        inputs = self._compilation.definition.inputs
        what = f"{self.name} writes to {inputs[number].name!r}"
        if (array := view_of(arguments[number], what)) is None or hasattr(array, "mask"):
            raise UnwritableError(f"{what}, which must be a plain array.")
        if not array.flags.writeable:
            raise UnwritableError(f"{what}, and it is read-only. Pass a writeable array.")
        if overlaps_itself(array):
            raise UnwritableError(f"{what}, and its elements share memory. Pass a copy of it.")
        if number in self._reshaped and not array.flags.c_contiguous:
            raise UnwritableError(
                f"{what} through a reshape or np.ascontiguousarray, which in NumPy may copy an "
                "array that is not contiguous. Write to a .copy(), or pass a contiguous array."
            )
        return array


def _promotions(stages: Sequence[Stage]) -> str:
    """Where NumPy's promotion turns float32 work into float64."""
    notes = dict.fromkeys(
        f"\n  {stage.line}: {stage.name} widens float32 to float64, as in NumPy. If that is "
        "not meant, make its other operand float32, or a Python float."
        for stage in stages
        if _widens(stage)
    )
    return "\n\nPromotions:" * bool(notes) + "".join(notes)


def _widens(stage: Stage) -> bool:
    read = {dtype for source in producers(stage.body) for dtype in source.dtypes}
    return stage.dtypes == (FLOAT64,) and FLOAT32 in read and stage.name != "cast"
