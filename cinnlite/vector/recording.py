"""The run of a function on stand-ins for its arguments, and the program that it gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cinnlite.errors import TraceError, user_line
from cinnlite.ir.definition import Definition
from cinnlite.ir.dtype import DType
from cinnlite.ir.index import ONE, ZERO, Axis, poly
from cinnlite.ir.program import Aliases, Lowered, Program, parameters_of
from cinnlite.ir.stmt import Buffer
from cinnlite.ir.update import Window
from cinnlite.lang.tensor import Scalar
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


class Recording:
    def __init__(self, name: str, arguments: Sequence[Argument], aliases: Aliases) -> None:
        self.name = name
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

    def program(self, target: Target) -> Program:
        function = lower(self.name, self.trace, list(self.parameters.values()), target)
        interface, writers = Definition(list(map(_input, self.arguments)), []), self.trace.written
        return Program(
            interface,
            parameters_of(interface),
            definitions=(),
            body=(),
            written=tuple(writers),
            lowered=Lowered(function, self.aliases, writers),
        )


def _input(argument: Argument) -> Window:
    name, dtype, size, _ = argument
    axes = () if size is None else (Axis("i", poly(size)),)
    return Window(name, axes, (dtype,), (), user_line(), True, strides=(ONE,) * len(axes))
