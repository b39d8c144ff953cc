"""What is known at a point of a loop nest, and the simplifications that it allows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from cinnlite.ir import index
from cinnlite.ir.expr import FALSE, TRUE, Expr, NonNegative, conjunction, nonnegative
from cinnlite.ir.index import IndexOp, Poly, Var, poly
from cinnlite.ir.node import Node
from cinnlite.ir.walk import rebuilt, rewrite, substitute
from cinnlite.schedules.analysis.isl import System, Undecided

N = TypeVar("N", bound=Node)


class Facts:
    """Conditions on indices that hold. What cannot be decided counts as not proved."""

    def __init__(self, conditions: Sequence[Expr] = ()) -> None:
        self.conditions = tuple(c for c in dict.fromkeys(conditions) if c is not TRUE)
        self._simplified: dict[Node, Node] = {}

    def assuming(self, *conditions: Expr) -> Facts:
        return Facts(self.conditions + conditions)

    def inside(self, var: Var, stop: Poly) -> Facts:
        """The facts in the body of `for var in range(stop)`."""
        return self.assuming(nonnegative(stop - 1 - var))

    def excludes(self, condition: Expr) -> bool:
        if condition is TRUE or condition is FALSE:
            return condition is FALSE
        try:
            return System([condition, *self._about(condition)]).is_empty()
        except Undecided:
            return False

    def proves(self, p: Poly) -> bool:
        """Whether `p` is never negative."""
        return nonnegative(p) in self.conditions or self.excludes(nonnegative(-1 - p))

    def is_positive(self, divisor: Poly) -> bool:
        """Whether `divisor` is 1 or more. isl alone cannot tell that `m` is, from `j < n * m`."""
        if self.proves(divisor - 1):
            return True
        if_zero = rewrite(
            self._about(divisor), lambda p: p.divided(divisor)[1] if isinstance(p, Poly) else p
        )
        try:
            return self.proves(divisor) and System([nonnegative(-divisor), *if_zero]).is_empty()
        except Undecided:
            return False

    def without_quotients(self, margin: Poly, var: Var) -> Poly:
        """A margin that is negative just where `margin` is, with `var` taken out of divisions.

        `j // m - n` is negative where `j - n * m` is.
        """
        match [term for term in margin.terms if any(var in atom.free for atom in term[0])]:
            case [((IndexOp(name="floordiv", operands=(a, b)) as op,), 1 | -1 as sign)] if (
                var not in b.free and self.is_positive(b)
            ):
                rest = margin - poly(op) * sign
                scaled = a + rest * b if sign > 0 else (rest + 1) * b - 1 - a
                return self.without_quotients(scaled, var)
        return margin

    def greatest(self, p: Poly) -> int | None:
        """A constant that `p` never exceeds."""
        if p.constant is not None:
            return p.constant
        try:
            return System(self._about(p), [p]).greatest()
        except Undecided:
            return None

    def simplify(self, node: N) -> N:
        return self.simplify_all([node])[0]

    def simplify_all(self, roots: Sequence[N]) -> tuple[N, ...]:
        def rule(node: Any) -> Node:
            if isinstance(node, Poly):
                return _rejoined(rebuilt(node, [self._simplest(atom) for atom in node.args]))
            return self._simplest(node)

        return rewrite(roots, rule)

    def _simplest(self, node: Node) -> Node:
        if isinstance(node, IndexOp | NonNegative) and node not in self._simplified:
            self._simplified[node] = self._decide(node)
        return self._simplified.get(node, node)

    def _decide(self, node: IndexOp | NonNegative) -> Node:
        if isinstance(node, NonNegative):
            match list(node.poly.extrema()):
                case [(op, c)] if (op.name == "min") == (
                    c > 0
                ):  # `x <= min(a, b)` is two conditions
                    cases = [nonnegative(node.poly + (p - op) * c) for p in op.operands]
                    return conjunction(self.simplify_all(cases))
            return TRUE if self.proves(node.poly) else FALSE if self.excludes(node) else node
        if node.name in ("min", "max"):
            sign, kept = 1 if node.name == "max" else -1, list(node.operands)
            for p in node.operands:
                if any(self.proves((other - p) * sign) for other in kept if other is not p):
                    kept.remove(p)
            return node if len(kept) == len(node.operands) else node.rebuild(kept)
        a, b = node.operands
        if b.constant:
            most = self.greatest(a)
            guesses = [] if most is None else [poly(most) // b]
        else:
            whole = a.divided(b)[0]
            guesses = list(dict.fromkeys([index.ZERO, whole, whole - 1]))
        for quotient in guesses:
            rest = a - quotient * b
            if (b.constant or self.proves(b - 1 - rest)) and self.proves(rest):
                return quotient if node.name == "floordiv" else rest
        return node

    def _about(self, node: Node) -> list[Expr]:
        """The conditions that bear on `node`, directly or through one another."""
        reach, count = set(node.free), -1
        while count < len(reach):
            count = len(reach)
            reach.update(*(c.free for c in self.conditions if not c.free.isdisjoint(reach)))
        return [c for c in self.conditions if not c.free.isdisjoint(reach)]


def _rejoined(p: Any) -> Poly:
    """`p` with `3 * (i // 3) + i % 3` as `i`."""
    for atom in p.args:
        if isinstance(atom, IndexOp) and atom.name == "mod" and atom.operands[1].constant:
            a, b = atom.operands
            joined = substitute(p, {atom: a - a // b * b})
            if joined.weight < p.weight - a.weight:
                return _rejoined(joined)
    return poly(p)
