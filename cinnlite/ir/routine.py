"""Routines: the code that a program calls and no schedule covers, such as a sort or LAPACK."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from cinnlite.ir.graph import Requirement
from cinnlite.ir.index import ZERO, Poly


class Strided(NamedTuple):
    """How a call back sees an input. Strides count elements, and are never negative."""

    shape: tuple[Poly, ...]
    strides: tuple[Poly, ...]


class Callback(Protocol):
    """Python that a kernel calls."""

    inputs: Sequence[Strided]

    @property
    def key(self) -> str:
        """Equal only for those that do the same."""

    def __call__(
        self, inputs: Sequence[Any], sizes: Mapping[Poly, int], objects: dict[Any, Any]
    ) -> Sequence[Any]:
        """A C-contiguous array for each output, of its dtype and shape.

        `objects` has what earlier call backs have made that is no array.
        """


class Batch(NamedTuple):
    """A native function is called on its `items` in turn.

    Each takes `spans` elements of the inputs and outputs. They lie `steps` apart, which is 0 for
    what all share. After those it gets room of its own, for `scratch` float64s.
    """

    items: Poly
    spans: tuple[Poly, ...]
    steps: tuple[Poly, ...]
    scratch: Poly = ZERO

    @property
    def polys(self) -> tuple[Poly, ...]:
        return self.items, *self.spans, *self.steps, self.scratch


class Loop(NamedTuple):
    """One of the compiled loops of a ufunc, and the bytes between the elements of each operand."""

    ufunc: Any
    types: str  # as in `ufunc.types`
    steps: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Routine:
    """A `callback`, or the name of a `native` function. With both, exported C has the second."""

    title: str  # in the user's words
    callback: Callback | None = None
    native: str = ""
    batch: Batch | None = None
    failure: Requirement | None = None  # for which the native function may return 1
    is_threaded: bool = False  # whether that takes the pool
    draws: bool = False  # whether it draws from one of NumPy's random generators
    loop: Loop | None = None  # which the native function runs
    #: From its inputs, its outputs and their cotangents, those of the inputs. None is zero.
    adjoint: Callable[[Any, Any, Any], Sequence[Any]] | None = None

    @property
    def needs_python(self) -> bool:
        return self.draws or bool(self.loop) or not self.native
