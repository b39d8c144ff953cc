"""Exact division by a value that all lanes share, where the divider is what a statement waits for.

    a[0:8] / b   ->   y = 1 / b, which the C compiler moves out of the loop
                      q = a * y
                      q - (b * q - a) * y, by two fused multiply-adds

That is the correctly rounded quotient, as long as nothing on the way overflows or is subnormal
(Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when the
divisor is known in advance", 2004). A vector in which something might is divided after all.
"""

from __future__ import annotations

from typing import TypeGuard

from cinnlite.ir.expr import Op, op
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import Body, Stmt, Store, own_nodes, transform, with_nodes
from cinnlite.ir.walk import rewrite, usual_nodes
from cinnlite.target import Target

#: The operations that take the place of one division, with its test.
OPERATIONS = 9


def by_reciprocals(body: Body, target: Target) -> Body:
    if {"fma", "neon"}.isdisjoint(target.features):
        return body
    return transform(body, lambda x: (_store(x, target) if isinstance(x, Store) else x,))


def _store(store: Store, target: Target) -> Stmt:
    def is_shared(node: Node) -> TypeGuard[Op]:
        match node:
            case Op(name="div", operands=(_, Op(name="broadcast")), dtype=dtype):
                return dtype.is_float and dtype.lanes * dtype.bytes == target.vector_bytes
        return False

    def rule(node: Node) -> Node:
        return op("div_shared", *node.operands) if is_shared(node) else node

    vectors = [x for x in usual_nodes(own_nodes(store)) if isinstance(x, Op) and x.dtype.lanes > 1]
    slow = [x for x in vectors if x.name in ("div", "sqrt") and x.dtype.is_float]
    waits = sum(target.core.division[x.dtype.bits == 64] for x in slow)
    count = sum(map(is_shared, slow))  # a lone one is a tail, which would pay for 1 / b by itself
    others = sum(x.name not in ("broadcast", "bitcast") for x in vectors) - len(slow)
    if count < 2 or (others + OPERATIONS * count) / target.core.operations >= waits:
        return store
    return with_nodes(store, rewrite(own_nodes(store), rule))
