"""What instructions read and write."""

from __future__ import annotations

import reprlib
from typing import Any, NoReturn

import numpy as np

from cinnlite.errors import ArgumentError, TraceError, user_line
from cinnlite.ir.expr import Temp
from cinnlite.ir.index import MAX_ELEMENTS
from cinnlite.lang.convert import as_dtype
from cinnlite.pe.promotion import converted
from cinnlite.vector.patterns import AccessPattern
from cinnlite.vector.trace import (
    Instruction,
    Memory,
    Operation,
    Trace,
    active_trace,
    int_from,
    is_int,
)


class LocalTensor:
    """A flat run of elements: an array in C order, scratch from `local`, or a slice of either."""

    def __init__(
        self, trace: Trace, memory: Memory, start: int, size: int, name: str, argument: int | None
    ) -> None:
        self._trace, self._memory, self._start, self._size = trace, memory, start, size
        self._name, self._argument = name, argument

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._memory.dtype.numpy

    @property
    def size(self) -> int:
        return self._size

    @property
    def shape(self) -> tuple[int]:
        return (self._size,)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, key: slice) -> LocalTensor:
        """A view of the same elements, as in `x[64:]` or `x[64:128]`."""
        parts = (key.start, key.stop, key.step) if isinstance(key, slice) else None
        if not parts or not all(n is None or is_int(n) for n in parts) or key.step not in (None, 1):
            raise ArgumentError(
                f"{user_line()}: {self!r} got the index {reprlib.repr(key)}. It is flat, and takes "
                "one slice of ints with no step, such as [64:] or [64:128]."
            )
        part = range(self._start, self._start + self._size)[key]
        return LocalTensor(
            self._trace, self._memory, part.start, len(part), self._name, self._argument
        )

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        self._refuse()

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise TraceError(
            f"{user_line()}: {self!r} has no values until the kernel runs. "
            "Read and write it with the instructions of cinnlite.vector."
        )

    def __repr__(self) -> str:
        return f"<LocalTensor {self._name!r}: {self._size} of {self.dtype}>"


def local(size: int, dtype: Any = "float32") -> LocalTensor:
    """Scratch of `size` elements, which start as zeros in every call."""
    trace = active_trace("local")
    size = int_from(0, MAX_ELEMENTS, size, "local", "size")
    memory = Memory("local", kind := as_dtype(dtype), size, user_line())
    zeros = Operation("zeros", Temp(kind, "unused"), converted(0, kind))
    zeros = trace.operations.setdefault(kind, zeros)
    if size:
        trace.add(Instruction(zeros, AccessPattern.dense(size), memory, memory, (0, 0)))
    return LocalTensor(trace, memory, 0, size, memory.name, None)
