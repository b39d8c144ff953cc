"""The record of one run of a user's function: its instructions, and the state of the mask."""

from __future__ import annotations

import reprlib
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cinnlite.errors import ArgumentError, TraceError, user_line
from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import Expr, Temp
from cinnlite.ir.stmt import Buffer

if TYPE_CHECKING:
    from cinnlite.vector.patterns import AccessPattern

MAX_INSTRUCTIONS = 100_000

#: A number of lanes or of elements, the words `(low, high)` of a bit mask, or None for every lane.
Mask = int | tuple[int, int] | None


@dataclass(frozen=True, eq=False)
class Memory:
    """The elements of an array, of several arrays that overlap, or of scratch."""

    name: str
    dtype: DType
    size: int
    line: str = ""  # where the user made it, if it is scratch

    @property
    def is_scratch(self) -> bool:
        return bool(self.line)


class Operation(NamedTuple):
    """`value` is what becomes of an `element` of the source."""

    name: str
    element: Temp
    value: Expr


class Instruction(NamedTuple):
    operation: Operation
    pattern: AccessPattern
    dst: Memory
    src: Memory
    starts: tuple[int, int]  # in dst and in src


class Trace:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.operations: dict[object, Operation] = {}  # so that a loop makes each only once
        self.scalars: list[Buffer] = []
        self.written: dict[int, str] = {}  # by its number, the line that first writes an argument
        self.mask: Mask = None
        self.counting = False

    def add(self, instruction: Instruction) -> None:
        if len(self.instructions) == MAX_INSTRUCTIONS:
            raise TraceError(
                f"{user_line()}: a function under vector.jit issues at most {MAX_INSTRUCTIONS:,} "
                "instructions. Give each more elements, or call it on parts of the arrays."
            )
        self.instructions.append(instruction)


ACTIVE: ContextVar[Trace | None] = ContextVar("vector trace", default=None)


def active_trace(who: str) -> Trace:
    if (trace := ACTIVE.get()) is None:
        raise TraceError(
            f"{user_line()}: vector.{who} works only inside a function under @vector.jit."
        )
    return trace


def is_int(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def int_from(low: int, high: int, value: Any, who: str, argument: str, note: str = "") -> int:
    """`value`, which must be an int from `low` to `high`."""
    if not is_int(value) or not low <= int(value) <= high:
        most = {2**48: "2**48", 2**64 - 1: "2**64 - 1"}.get(high, high)
        raise ArgumentError(
            f"{user_line()}: {who} got {argument} = {reprlib.repr(value)}. "
            f"It takes an int from {low} to {most}{note}."
        )
    return int(value)
