"""Control flow on data, as stages of a graph. Each needs the one before it, which keeps the order.

Whatever is written on a path that may not be taken is written in place. So the graph needs no
choice between versions: an update that does not run leaves the older one where it lies.
"""

from __future__ import annotations

from dataclasses import dataclass

from cinnlite.ir.graph import Requirement, Stage
from cinnlite.ir.index import Measured, Poly
from cinnlite.ir.routine import Routine


@dataclass(frozen=True, eq=False)
class Target:
    """Where jumps go."""

    name: str


class Blank(Stage):
    """Memory that holds nothing yet."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Control(Stage):
    """`value` has no axes."""

    old: Stage
    value: Stage | None = None
    #: Whether all that was made before it is computed before it. Else stages may fuse across it.
    is_barrier: bool = True


class Evaluation(Control):
    """Its value is computed here, as that may fail, whether or not anything uses it."""


class Branch(Control):
    """What follows runs if its value is true, up to an `Otherwise`, and then up to a `Join`."""


class Otherwise(Control):
    pass


class Join(Control):
    pass


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Jump(Control):
    target: Target


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Landing(Control):
    target: Target


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Failure(Control):
    requirement: Requirement


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Binding(Control):
    """From here on, its value is a size."""

    variable: Measured


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Extern(Control):
    """Calls a routine on each of `inputs`, from its offset on. That fills the `outputs`."""

    routine: Routine
    sizes: tuple[Poly, ...]
    inputs: tuple[Stage, ...]
    offsets: tuple[Poly, ...]
    outputs: tuple[Blank, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Stage):
    """What a routine has left in one of its outputs."""

    extern: Extern
    output: Blank
