"""The typical value of an index, by which the scheduler decides."""

from __future__ import annotations

import math
from collections.abc import Iterable

from cinnlite.ir.definition import Definition
from cinnlite.ir.index import Poly, Var, evaluate
from cinnlite.ir.node import Node

TYPICAL_ELEMENTS, MODEST_ELEMENTS = 2**22, 2**16
LEAST_GUESS = 64
DEFAULT_GUESS = 1024  # for a size that is no input's extent


class Typical(dict[Node, int]):
    """Typical values: sizes at their estimates, and loops halfway through."""

    @classmethod
    def of(cls, definition: Definition, is_modest: bool = False) -> Typical:
        """A size with no estimate is taken to make its inputs about `TYPICAL_ELEMENTS` large.

        A model's batch or text `is_modest`: mostly short, and to have every thread even so.
        """
        elements, least = (MODEST_ELEMENTS, 2) if is_modest else (TYPICAL_ELEMENTS, LEAST_GUESS)
        values = cls(
            {size: size.estimate for size in definition.sizes if size.estimate is not None}
        )
        guesses: dict[Node, int] = {}
        for stage in definition.inputs:
            unknown = [extent for extent in stage.shape if not extent.free <= values.keys()]
            known = math.prod(max(1, values(n)) for n in stage.shape if n not in unknown)
            degree = len(unknown)
            if is_modest:  # whose rows are products, such as 49 * n or n * t
                known *= cls({x: 1 for n in unknown for x in n.free}).volume(unknown)
                degree = sum(len(extent.terms[0][0]) for extent in unknown)
            for size in (size for extent in unknown for size in extent.free):
                guess = max(least, round((elements / known) ** (1 / degree)))
                guesses[size] = min(guess, guesses.get(size, guess))
        for size in definition.sizes:
            values.setdefault(size, guesses.get(size, LEAST_GUESS if is_modest else DEFAULT_GUESS))
        return values

    def __missing__(self, atom: Node) -> int:
        return 0

    def __call__(self, p: Poly) -> int:
        return evaluate(p, self)

    def volume(self, extents: Iterable[Poly]) -> int:
        return math.prod(max(1, self(extent)) for extent in extents)

    def inside(self, var: Var, stop: Poly) -> Typical:
        return Typical({**self, var: max(0, (self(stop) - 1) // 2)})
