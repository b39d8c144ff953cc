"""Legalization: replace each vector operation that the target lacks.

    muladd(a, b, c)   ->   a * b + c, on a target with no fused multiply-add
    v // w of int64   ->   (v[0] // w[0], v[1] // w[1], ...), a lane at a time

`maths/dispatch.py` says what each target lacks, and which operations have a vector expansion.
"""

from __future__ import annotations

from cinnlite.ir.expr import LaneByLane, Op
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import Body, map_nodes
from cinnlite.ir.walk import rewrite
from cinnlite.maths import dispatch
from cinnlite.target import Target


def legalize(body: Body, target: Target) -> Body:
    def rule(node: Node) -> Node:
        if isinstance(node, Op) and (row := dispatch.lack(node, target)):
            return (
                row.sequence(node)
                if row.sequence
                else LaneByLane(node.dtype, node.name, node.operands)
            )
        return node

    return map_nodes(body, lambda roots: rewrite(roots, rule))
