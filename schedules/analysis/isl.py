"""Questions about integers, put to isl. No other module knows its types."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from cinnlite.ir.expr import FALSE, TRUE, CheckedIndex, Expr, NonNegative, Op
from cinnlite.ir.index import IndexOp, LoopIndex, Monomial, Poly, Var, poly
from cinnlite.ir.node import Node
from cinnlite.ir.walk import postorder

#: isl gives up after this many of its steps, and no longer question is asked.
MAX_OPERATIONS = 200_000
MAX_TEXT = 20_000

_lock = threading.Lock()

Claim = tuple[Expr, bool]  # a condition, and whether it holds


class Undecided(Exception):
    """The question was too hard."""


class System:
    """The integer points where all of `conditions` hold.

    What is not affine, such as a product of sizes, becomes a fresh variable with the bounds that
    it is known to have. The system then has more points than it should, and is not `exact`.
    """

    def __init__(self, conditions: Sequence[Expr], first: Sequence[Poly] = ()) -> None:
        """The values of `first` are the leading coordinates of a point."""
        self.exact = True
        self._names: dict[Monomial, str] = {}
        self._leading = [f"y{n}" for n in range(len(first))]
        self._constraints: list[str] = []
        for name, p in zip(self._leading, first, strict=True):
            self._constraints.append(f"{name} = {self._affine(p)}")
        for condition in conditions:
            self._constraints.append(self._formula(condition))

    def is_empty(self) -> bool:
        return bool(_ask(_is_empty, self._text()))

    def greatest(self) -> int | None:
        """The greatest first coordinate, if there is one."""
        answer: int | None = _ask(_greatest, self._text())
        return answer

    def example(self) -> dict[Node, int]:
        """The variables at one point, and a small one where there is such."""
        point = _ask(_example, self._text())[len(self._leading) :]
        return {m[0]: value for m, value in zip(self._names, point, strict=True) if len(m) == 1}

    def covers(self, other: System) -> bool:
        """Whether the leading coordinates take every value here that they take in `other`."""
        return bool(_ask(_covers, self._text(), other._text(), len(self._leading)))

    def _text(self) -> str:
        names = ", ".join([*self._leading, *self._names.values()])
        return f"{{ [{names}] : {' and '.join(self._constraints) or 'true'} }}"

    def _formula(self, condition: Expr) -> str:
        """`condition` with each `not` moved inward, so that what is unknown can be `true`."""
        text: dict[Claim, str] = {}
        for claim in postorder([(condition, True)], _parts):
            node, holds = claim
            if isinstance(node, NonNegative):
                text[claim] = self._nonnegative(node.poly if holds else -1 - node.poly)
            elif isinstance(node, Op) and (parts := _parts(claim)):
                joint = " and " if (node.name == "and") == holds else " or "
                text[claim] = f"({joint.join(text[part] for part in parts)})"
            else:
                self.exact &= node is TRUE or node is FALSE
                text[claim] = "false" if node is (FALSE if holds else TRUE) else "true"
            if len(text[claim]) > MAX_TEXT:
                raise Undecided
        return text[condition, True]

    def _nonnegative(self, p: Poly) -> str:
        extrema = list(p.extrema())
        if not 0 < len(extrema) <= 3:
            return f"{self._affine(p)} >= 0"
        op, c = extrema[0]  # as cases, where `x < min(a, b)` stays convex
        joint = " and " if (op.name == "min") == (c > 0) else " or "
        return f"({joint.join(self._nonnegative(p + (x - op) * c) for x in op.operands)})"

    def _affine(self, p: Poly) -> str:
        terms = [f"{c}{self._variable(monomial) if monomial else ''}" for monomial, c in p.terms]
        return " + ".join(terms) or "0"

    def _variable(self, monomial: Monomial) -> str:
        if monomial not in self._names:
            name = self._names[monomial] = f"x{len(self._names)}"
            self._constraints.append(self._meaning(name, monomial))
        return self._names[monomial]

    def _meaning(self, x: str, monomial: Monomial) -> str:
        match monomial:
            case (LoopIndex(last=last),):
                return f"0 <= {x} <= {self._affine(last)}"
            case (Var(),):
                return f"{x} >= 0"
            case (IndexOp(name="min" | "max") as op,):
                values = [self._affine(operand) for operand in op.operands]
                bounds = " and ".join(
                    f"{x} {'<=' if op.name == 'min' else '>='} {v}" for v in values
                )
                return f"{bounds} and ({' or '.join(f'{x} = {v}' for v in values)})"
            case (IndexOp(operands=(a, b)) as op,) if b.constant:
                if op.name == "mod":
                    return f"{x} = {self._affine(a - a // b * b)}"
                return f"0 <= {self._affine(a - poly(op) * b)} < {b.constant}"
        self.exact = False
        match monomial:
            case (CheckedIndex(extent=extent),):
                return f"({x} = 0 or 0 < {x} < {self._affine(extent)})"
            case (IndexOp(name=name, operands=(a, b)),) if b.is_nonnegative:
                if name == "mod":
                    return f"({x} = 0 or 0 < {x} < {self._affine(b)})"
                if a.is_nonnegative and not any(
                    a.extrema()
                ):  # those would cost more than they tell
                    return f"0 <= {x} <= {self._affine(a)}"
        return f"{x} >= 0" if Poly(((monomial, 1),)).is_nonnegative else "true"


def _parts(claim: Claim) -> list[Claim]:
    node, holds = claim
    if isinstance(node, Op) and node.name in ("and", "or", "not"):
        return [(operand, holds != (node.name == "not")) for operand in node.operands]
    return []


@cache
def _context() -> Any:
    isl = import_module("islpy")
    context = isl.Context()
    context.set_on_error(isl.on_error.CONTINUE)
    context.set_max_operations(MAX_OPERATIONS)
    return context


def _ask(question: Callable[..., Any], *arguments: str | int) -> Any:
    answer = _answer(question, *arguments)
    if answer is Undecided:
        raise Undecided
    return answer


@lru_cache(maxsize=4096)
def _answer(question: Callable[..., Any], *arguments: str | int) -> Any:
    isl = import_module("islpy")
    with _lock:
        _context().reset_operations()
        try:
            return question(
                *(isl.Set(a, _context()) if isinstance(a, str) else a for a in arguments)
            )
        except isl.Error:
            return Undecided


def _is_empty(points: Any) -> Any:
    return points.is_empty()


def _greatest(points: Any) -> int | None:
    value = points.dim_max_val(0)
    return int(value.to_python()) if value.is_int() else None


def _example(points: Any) -> list[int]:
    dimension = import_module("islpy").dim_type.set
    point = points.lexmin().sample_point()
    return [
        point.get_coordinate_val(dimension, d).to_python() for d in range(points.dim(dimension))
    ]


def _covers(wide: Any, narrow: Any, leading: int) -> Any:
    dimension = import_module("islpy").dim_type.set
    wide, narrow = (
        s.project_out(dimension, leading, s.dim(dimension) - leading) for s in (wide, narrow)
    )
    return narrow.is_subset(wide)
