"""A traced function's kernel, which writes into its arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cinnlite.errors import ArgumentError, DTypeError, OutOfMemoryError, ShapeError, TraceError
from cinnlite.ir.dtype import DType
from cinnlite.ir.index import ZERO, poly
from cinnlite.ir.stmt import Buffer, Function
from cinnlite.lang.tensor import Scalar
from cinnlite.runtime.aliasing import Aliases, find_aliases, is_flat, overlaps_itself
from cinnlite.runtime.arguments import Array, checked_array, view_of
from cinnlite.runtime.compilation import Translation
from cinnlite.runtime.kernel import Compiled
from cinnlite.runtime.threads import get_num_threads
from cinnlite.schedules.passes.layout import cells
from cinnlite.schedules.passes.nest import loaded
from cinnlite.target import Target
from cinnlite.vector.lower import lower
from cinnlite.vector.tensor import LocalTensor
from cinnlite.vector.trace import ACTIVE, Memory, Trace


class Argument(NamedTuple):
    """An array of `size` elements or, with no size, a run-time scalar."""

    name: str
    dtype: DType
    size: int | None
    weak: bool = False


class Recording(Translation):
    def __init__(
        self, name: str, target: Target, arguments: Sequence[Argument], aliases: Aliases
    ) -> None:
        super().__init__(name, target)
        self.arguments, self.aliases, self.trace = arguments, aliases, Trace()
        #: What the C takes, by the number of its argument. An alias has none of its own.
        self.parameters: dict[int, Memory | Buffer] = {}
        for number, (title, dtype, size, _) in enumerate(arguments):
            if size is None:
                cell_count = poly(2) if dtype.is_complex else None
                self.parameters[number] = buffer = Buffer(title, dtype.storage, cell_count, "in")
                self.trace.scalars.append(buffer)
            elif all(number != alias for alias, _, _ in aliases):
                ends = [at + (arguments[n].size or 0) for n, home, at in aliases if home == number]
                self.parameters[number] = Memory(title, dtype, max([size, *ends]))

    def record(self, function: Callable[[list[LocalTensor | Scalar]], Any]) -> None:
        """Run `function` on a stand-in for each argument."""
        homes = {alias: (home, start) for alias, home, start in self.aliases}
        stand_ins: list[LocalTensor | Scalar] = []
        for number, (name, dtype, size, weak) in enumerate(self.arguments):
            home, start = homes.get(number, (number, 0))
            if isinstance(parameter := self.parameters[home], Memory):
                stand_ins.append(LocalTensor(self.trace, parameter, start, size or 0, name, number))
            else:
                stand_ins.append(Scalar(loaded(dtype, *cells(parameter, ZERO, dtype)), weak))
        token = ACTIVE.set(self.trace)
        try:
            result = function(stand_ins)
        finally:
            ACTIVE.reset(token)
        if result is not None:
            raise TraceError(
                f"{self.name} returns {result!r}. A function under vector.jit returns nothing: "
                "write the result into an array among its arguments."
            )

    def dtypes(self) -> list[DType]:
        return [self.arguments[number].dtype for number in self.parameters]

    @cached_property
    def function(self) -> Function:
        return lower(self.name, self.trace, list(self.parameters.values()), self.target)


class VectorKernel(Compiled):
    """Call it with the function's arrays and run-time scalars, in order."""

    _SCRATCH_HINT = "Ask vector.local for less."

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._arguments, self._aliases = recording.arguments, recording.aliases
        self._writers = recording.trace.written
        self._places = {number: at for at, number in enumerate(recording.parameters)}
        self._homes = {n: n for n in range(len(self._arguments))}
        self._homes |= {alias: home for alias, home, _ in recording.aliases}
        recording.trace.instructions.clear()  # the loop IR has them by now

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(a.name for a in self._arguments)})>"

    def __call__(self, *values: Any) -> None:
        if type(key := self._replay(values, None, get_num_threads())) is bytes:
            self._checked_call(values, key)

    def _checked_call(self, values: tuple[Any, ...], key: bytes) -> None:
        if len(values) != len(self._arguments):
            raise ArgumentError(
                f"{self!r} takes {len(self._arguments)} arguments, the arrays and run-time "
                f"scalars, and got {len(values)}."
            )
        given = [self._array(*pair) for pair in zip(self._arguments, values, strict=True)]
        self._check_writes(
            {n: a for n, a in enumerate(given) if self._arguments[n].size is not None}
        )
        try:
            arrays = {
                at: a if is_flat(a := given[n]) else a.astype(self._arguments[n].dtype.numpy, "C")
                for n, at in self._places.items()
            }
        except MemoryError as error:
            raise OutOfMemoryError(f"{self.name}: {error}.") from None
        words = [array.ctypes.data for array in arrays.values()]
        self._run(words, key)
        written = {self._places[self._homes[n]]: n for n in self._writers}
        for at, number in written.items():
            if not is_flat(given[number]):
                given[number][...] = arrays[at]
        if key:
            operands = [(value, self._places[self._homes[n]]) for n, value in enumerate(values)]
            aliases = [alias for alias, _, _ in self._aliases]
            entry = self._library.cinnlite_entry
            self._plans.learn(key, entry, words, arrays, operands, written, (), True, aliases)

    def _array(self, argument: Argument, value: Any) -> Array:
        what, dtype = f"{self.name}: {argument.name!r}", argument.dtype.numpy
        if argument.size is None:
            array = checked_array(value, dtype, what)
        elif (view := view_of(value, what)) is None or hasattr(view, "mask"):
            raise ArgumentError(
                f"{what} must be a plain NumPy array, or a DLPack or buffer object, "
                f"not {type(value).__name__}."
            )
        elif (array := view).dtype.newbyteorder("=") != dtype:
            raise DTypeError(f"{what} takes {dtype}, and got {array.dtype}.")
        if array.size != (size := 1 if argument.size is None else argument.size):
            raise ShapeError(f"{what} has {array.size} elements, and must have {size}.")
        return array

    def _check_writes(self, arrays: dict[int, Array]) -> None:
        found = find_aliases(arrays)
        matters = self._aliases or any(n in self._writers for alias in found for n in alias[:2])
        if matters and found != self._aliases:
            raise ArgumentError(
                f"{self.name}: this kernel is for arrays that overlap in another way than these. "
                "Call the function, which has a kernel for each way."
            )
        for number, writer in self._writers.items():
            array, what = arrays[number], f"{writer} writes {self._arguments[number].name!r} as dst"
            if not array.flags.writeable:
                raise ArgumentError(f"{what}, and it is read-only. Pass a writeable array.")
            if overlaps_itself(array):
                raise ArgumentError(f"{what}, and its elements share memory. Pass a copy of it.")
            for n, other in arrays.items():
                if self._homes[n] != self._homes[number] and np.shares_memory(array, other):
                    raise ArgumentError(
                        f"{what}, and it overlaps {self._arguments[n].name!r}. Arrays that overlap "
                        "must be the same, or both be C-contiguous and of one native dtype. "
                        "Pass a copy of one."
                    )
