"""Fast-math rewrites: contract into fused multiply-adds, and invert loop-invariant divisors.

    a[i] * b[i] + c[i]   ->   muladd(a[i], b[i], c[i])
    a[i] / total         ->   a[i] * (1 / total)

Both change the rounding, so they run only under `fast_math`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from cinnlite.ir.expr import Expr, Op, muladd
from cinnlite.ir.index import Var
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import Body, For, Stmt, Store, map_bodies, own_nodes, with_nodes
from cinnlite.ir.walk import nodes, rewrite


def apply_fast_math(body: Body, loop: For | None = None) -> Body:
    """`loop` is the vector loop around `body`, or else the innermost."""
    return tuple(_statement(stmt, loop) for stmt in body)


def _statement(stmt: Stmt, loop: For | None) -> Stmt:
    if isinstance(stmt, Store):
        roots = _inverted(own_nodes(stmt), loop.var) if loop else own_nodes(stmt)
        return with_nodes(stmt, _fused(roots))
    if isinstance(stmt, For) and not (loop and loop.kind == "vector"):
        loop = stmt
    return map_bodies(stmt, lambda body: apply_fast_math(body, loop))


def _inverted(roots: Sequence[Node], var: Var) -> Sequence[Node]:
    def rule(node: Node) -> Node:
        match node:
            case Op(name="div", operands=(a, b)) if node.dtype.is_float and var in a.free - b.free:
                return a * (b.like(1) / b)
        return node

    return rewrite(roots, rule)


def _fused(roots: Sequence[Node]) -> Sequence[Node]:
    """A product that is used twice stays whole, so that both uses see one value."""
    order = nodes(roots)
    uses, originals = Counter([*roots, *(arg for n in order for arg in n.args)]), iter(order)

    def rule(node: Node) -> Node:
        original = next(originals)
        if not (isinstance(node, Op) and node.name in ("add", "sub") and node.dtype.is_float):
            return node
        for side, product in enumerate(node.operands):
            if isinstance(product, Op) and product.name == "mul" and uses[original.args[side]] == 1:
                (a, b), rest = product.operands, node.operands[1 - side]
                return _signed(a, b, rest, node.name == "sub", side)
        return node

    return rewrite(roots, rule)


def _signed(a: Expr, b: Expr, rest: Expr, subtracts: bool, side: int) -> Expr:
    if not subtracts:
        return muladd(a, b, rest)
    return muladd(-a, b, rest) if side else muladd(a, b, -rest)
