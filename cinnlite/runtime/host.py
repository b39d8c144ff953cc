"""Python's side of a kernel that calls back, or that takes Python's objects.

A call back gets read-only arrays over the kernel's own memory. A large result is *lent* to the
kernel where the library has put it, and let go once no later statement uses it.
"""

from __future__ import annotations

import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cinnlite.codegen._ffi import ffi
from cinnlite.errors import CalledFrom, Misprediction, source_of
from cinnlite.ir.index import Poly
from cinnlite.ir.program import Block, Extern, Loop, Program, Slot, blocks, operands_of, walk
from cinnlite.ir.routine import Strided
from cinnlite.runtime.arguments import Array
from cinnlite.runtime.generators import Generators
from cinnlite.runtime.libraries import runtime

_here = threading.local()  # its `host` is that of the thread's innermost kernel


class _Window(NamedTuple):
    """All that makes an array of an address."""

    shape: list[int]
    dtype: np.dtype[Any]
    strides: list[int]
    length: int  # in bytes

    @classmethod
    def of(cls, strided: Strided, slot: Slot, sizes: Mapping[Poly, int]) -> _Window:
        shape, steps = ([sizes.get(n, n.offset) for n in polys] for polys in strided)
        reach = sum((n - 1) * step for n, step in zip(shape, steps, strict=True)) + 1
        width = slot.dtype.bytes
        return cls(shape, slot.dtype.numpy, [x * width for x in steps], all(shape) * reach * width)

    def at(self, address: int) -> Array:
        memory = memoryview(ffi.buffer(ffi.cast("char *", address), self.length)).toreadonly()
        return np.ndarray(self.shape, self.dtype, memory, 0, self.strides)


class Sites:
    """What is known of a program's call backs before any call."""

    def __init__(self, program: Program) -> None:
        self.program = program
        #: By its slot, the number of each argument that is an object.
        self.objects = {program.parameters[n]: n for n in program.objects}
        drawing = [x for x in program.externs if x.routine.draws and x.routine.native]
        #: Those that C draws from, each with whether it draws normals in pairs.
        self.drawn = {self.objects[x.inputs[0].slot]: False for x in drawing}
        pairs = (x.inputs[0].slot for x in drawing if x.routine.native == "polar")
        self.drawn |= {self.objects[slot]: True for slot in pairs}
        #: For each extern, the lent slots that are dead as it starts.
        self.dead = _dead(program.body)
        self.windows: dict[int, list[_Window]] = {}  # of those that have no sizes
        _register()


class Host:
    """One call. It gives the kernel a handle in place of each object."""

    def __init__(self, sites: Sites, arguments: Sequence[Any]) -> None:
        self._sites, self._given = sites, arguments
        self.lent: dict[Slot, Array] = {}
        self._objects: dict[Any, Any] = {}
        self._generators: Generators | None = None

    @np.errstate(all="ignore")
    def run(self, call: Callable[..., Any], out: Any) -> Any:
        """`call(arguments, out, lent)`."""
        outer, _here.host = getattr(_here, "host", None), self
        try:
            if not (objects := self._sites.program.objects):
                return call(self._given, out, self.lent)
            drawn = {n: (self._given[n], pairs) for n, pairs in self._sites.drawn.items()}
            with Generators(drawn) as self._generators:
                handles = dict.fromkeys(objects, 0) | self._generators.handles
                given = (
                    np.int64(handles[n]) if n in handles else x for n, x in enumerate(self._given)
                )
                return call(tuple(given), out, self.lent)
        finally:
            _here.host = outer

    def serve(self, number: int, address: int) -> None:
        """The words at `address` are the sizes, the inputs and the outputs of that extern."""
        extern, words = self._sites.program.externs[number], ffi.cast("int64_t *", address)
        for slot in self._sites.dead[number]:
            self.lent.pop(slot, None)
        first = len(extern.sizes) + len(extern.inputs)
        given: Any = ffi.unpack(words, first)
        try:
            results = self._results(number, extern, given)
        except BaseException as error:
            _detach(error)
            if isinstance(error, Exception) and not isinstance(error, Misprediction):
                error.add_note(CalledFrom(f"{extern.line}  {source_of(extern.line)}".strip()))
            raise
        for n, result in enumerate(results, first):
            slot = extern.outputs[n - first].slot
            memory = ffi.from_buffer(_as_buffer(result))
            if slot.kind == "lent":
                self.lent[slot], words[n] = result, int(ffi.cast("intptr_t", memory))
            else:
                ffi.memmove(ffi.cast("char *", words[n]), memory, result.nbytes)

    def _results(self, number: int, extern: Extern, given: Sequence[int]) -> Sequence[Array]:
        sites, callback = self._sites, extern.routine.callback
        assert callback
        sizes = dict(zip(extern.sizes, given, strict=False)) if extern.sizes else {}
        if (windows := sites.windows.get(number)) is None:
            pairs = zip(callback.inputs, extern.inputs, strict=True)
            windows = [_Window.of(strided, x.slot, sizes) for strided, x in pairs]
            if not sizes:
                sites.windows[number] = windows
        inputs = [
            self._given[sites.objects[x.slot]] if x.slot in sites.objects else window.at(address)
            for x, window, address in zip(
                extern.inputs, windows, given[len(extern.sizes) :], strict=True
            )
        ]
        if self._generators is None or not extern.routine.draws:
            return callback(inputs, sizes, self._objects)
        with self._generators.released():
            return callback(inputs, sizes, self._objects)


def _serve(number: int, address: int) -> None:
    _here.host.serve(number, address)


@cache
def _register() -> None:
    runtime().cinnlite_serve_by(ffi.cast("void *", id(_serve)))


def _as_buffer(array: Array) -> Any:
    """Other packages' dtypes have no format for one."""
    return array if array.dtype.isbuiltin < 2 else array.reshape(-1).view(np.uint8)


def _dead(body: Block) -> list[list[Slot]]:
    """What a loop uses from before it is alive until that loop ends."""
    order = {id(statement): n for n, statement in enumerate(walk(body))}
    externs = [x for x in walk(body) if isinstance(x, Extern)]
    born = {y.slot: order[id(x)] for x in externs for y in x.outputs if y.slot.kind == "lent"}
    last = dict(born)

    def note(block: Block, loops: Sequence[tuple[int, int]]) -> None:
        for statement in block:
            now = order[id(statement)]
            for slot in (x.slot for x in operands_of(statement) if x.slot in born):
                ends = [end for start, end in loops if start > born[slot]]
                last[slot] = max(last[slot], now, *ends)
            for inner in blocks(statement):
                span = [(now, now + len([*walk(inner)]))] if isinstance(statement, Loop) else []
                note(inner, [*loops, *span])

    note(body, [])
    times = [order[id(x)] for x in externs]
    return [
        [slot for slot in born if before <= last[slot] < now or born[slot] == now]
        for before, now in zip([0, *times], times, strict=False)
    ]


def _detach(error: BaseException) -> None:
    """Leave in it no array over the kernel's memory, which is about to be freed."""

    def copied(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(copied, value))
        return value.copy() if isinstance(value, np.ndarray) else value

    for link in _chain(error, set()):
        traceback.clear_frames(link.__traceback__)
        link.args = copied(link.args)
        vars(link).update({name: copied(value) for name, value in vars(link).items()})


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        yield from _chain(error.__cause__, seen)
        yield from _chain(error.__context__, seen)
