"""A check of the loop IR that a back end is given. A failure here is a fault in cinnlite."""

from __future__ import annotations

from cinnlite.ir.expr import CHOICES, PRIMITIVES, Call, Expr, Op, Temp
from cinnlite.ir.graph import Part, Read
from cinnlite.ir.index import Var
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    THREADS,
    WORKER,
    Allocate,
    Body,
    For,
    Function,
    Launch,
    Let,
    Load,
    Outlined,
    Store,
    bodies,
    own_nodes,
)
from cinnlite.ir.walk import nodes


def verify(function: Function) -> None:
    bound = {THREADS, *function.sizes, *function.strides, *(p.buffer for p in function.parameters)}
    _body(function.checks + function.body, {*bound, *function.tables})


def _body(body: Body, bound: set[object]) -> None:
    added: list[object] = []
    for stmt in body:
        for node in nodes(own_nodes(stmt)):
            _node(node, bound)
        match stmt:
            case Let(name=name) | Allocate(buffer=name):
                assert name not in bound, f"{name.name} is bound twice"
                added.append(name)
                bound.add(name)
            case Store():
                for write in stmt.writes:
                    assert write.reducer is None, "a fold is left"
                    assert [t.dtype for t in write.targets] == [v.dtype for v in write.values]
                    assert all(t.buffer.role != "in" for t in write.targets), "an input is written"
            case For():
                assert stmt.kind in ("serial", "parallel"), f"a {stmt.kind} loop is left"
                _body(stmt.body, bound | {stmt.var})
            case Launch() | Outlined():
                _body(stmt.loop.body, {*stmt.captures, WORKER, stmt.loop.var})
            case _:
                for inner in bodies(stmt):
                    _body(inner, bound)
    bound.difference_update(added)


def _node(node: Node, bound: set[object]) -> None:
    assert not isinstance(node, Read | Part | Call), f"a {type(node).__name__} is left"
    if isinstance(node, Var | Temp | Load):
        name = node.buffer if isinstance(node, Load) else node
        assert name in bound, f"{name.name} is not bound"
    if isinstance(node, Load):
        assert node.predicate.dtype in (node.dtype.mask, node.dtype.scalar.mask)
    if isinstance(node, Op):
        assert PRIMITIVES[node.name] in (None, len(node.operands))
        alike: tuple[Expr, ...] = node.operands[node.name in CHOICES :]
        assert node.name == "lane" or len({e.dtype for e in alike}) == 1, f"{node.name} mixes types"
