"""Exact division by a value that all lanes share, where the divider is what a statement waits for.

    a[0:8] / b   ->   y = 1 / b, which is found once
                      q = a * y
                      q - (b * q - a) * y, by two fused multiply-adds

That is the correctly rounded quotient, as long as nothing on the way overflows or is subnormal
(Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when the
divisor is known in advance", 2004). A vector in which something might is divided after all.
"""

from __future__ import annotations

import math

from cinnlite.ir.dtype import BOOL
from cinnlite.ir.expr import Expr, Op, broadcast, muladd, op, select
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import Body, Stmt, Store, own_nodes, transform, with_nodes
from cinnlite.ir.walk import rewrite, usual_nodes
from cinnlite.maths.floats import info, magnitude
from cinnlite.target import Target

#: The operations that take the place of one division, with its test.
OPERATIONS = 9


def by_reciprocals(body: Body, target: Target) -> Body:
    if {"fma", "neon"}.isdisjoint(target.features):
        return body
    return transform(body, lambda x: (_store(x, target) if isinstance(x, Store) else x,))


def _store(store: Store, target: Target) -> Stmt:
    vectors = [x for x in usual_nodes(own_nodes(store)) if isinstance(x, Op) and x.dtype.lanes > 1]
    slow = [x for x in vectors if x.name in ("div", "sqrt") and x.dtype.is_float]
    whole = (x for x in slow if x.dtype.lanes * x.dtype.bytes == target.vector_bytes)
    chosen = {x for x in whole if x.name == "div" and _uniform(x.operands[1]) is not None}
    waits = sum(target.core.division[x.dtype.bits == 64] for x in slow)
    others = sum(x.name not in ("broadcast", "bitcast") for x in vectors) - len(slow)
    if len(chosen) < 2 or (others + OPERATIONS * len(chosen)) / target.core.operations >= waits:
        return store

    dtypes = {x.dtype for x in chosen}

    def rule(node: Node) -> Node:
        if isinstance(node, Op) and node.name == "div" and node.dtype in dtypes:
            return node if (b := _uniform(node.operands[1])) is None else quotient(node, b)
        return node

    return with_nodes(store, rewrite(own_nodes(store), rule))


def _uniform(vector: Expr) -> Expr | None:
    return vector.operands[0] if isinstance(vector, Op) and vector.name == "broadcast" else None


def quotient(division: Op, b: Expr) -> Expr:
    """`b` is what each lane of the divisor holds."""
    a, divisor = division.operands
    tiny = float(info(b).tiny) * 2.0 ** (info(b).nmant + 4)  # below it, a residual may be inexact
    y, size = broadcast(b.like(1) / b, a.dtype), magnitude(divisor)
    is_usual = (size >= tiny) & (size <= 1 / tiny)  # in vectors, which compilers move out of loops
    least = select(is_usual, op("greater", magnitude(y), a.like(1)) * tiny, math.nan)
    zero = select(is_usual & (divisor > 0), a.like(0), math.nan)  # else its sign would be wrong
    q = a * y
    q = muladd(muladd(divisor, q, -a), -y, q)
    is_unsure = op("any", ~(magnitude(q) >= least) & a.ne(zero), dtype=BOOL)
    return op("rarely", is_unsure, division, q)
