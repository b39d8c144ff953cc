"""Dead code elimination: values and variables that no store to memory and no test needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

from cinnlite.ir.expr import Temp
from cinnlite.ir.index import ENDLESS, ZERO, Var
from cinnlite.ir.stmt import (
    Allocate,
    Block,
    Body,
    For,
    Goto,
    If,
    Let,
    Load,
    Stmt,
    Store,
    own_nodes,
    statements,
    transform,
)
from cinnlite.ir.walk import nodes, postorder
from cinnlite.schedules.scalar.flow import exits


def without_dead_code(body: Body) -> Body:
    """A branch that is left empty makes its test dead in turn."""
    while True:
        before, body = _tests_in(body), transform(body, partial(_kept, live=_live(body)))
        if _tests_in(body) == before:
            return body


def _tests_in(body: Body) -> int:
    return sum(isinstance(stmt, If | For | Block) for stmt in statements(body))


def _live(body: Body) -> set[Any]:
    needs: defaultdict[Any, list[Any]] = defaultdict(list)
    for stmt in statements(body):
        needs[_defined(stmt)] += _names(nodes(own_nodes(stmt)))
    return set(postorder([None], needs.__getitem__))


def _names(found: Iterable[Any]) -> Iterable[Any]:
    return (
        x.buffer if isinstance(x, Load) else x for x in found if isinstance(x, Load | Temp | Var)
    )


def _defined(stmt: Stmt) -> Any:
    """The name or the variable that is its only effect, or None."""
    match stmt:
        case Let(name):
            return name
        case Allocate(buffer):
            return buffer
        case Store((write,)) if write.targets[0].buffer.size is None:
            return write.targets[0].buffer
    return None


def _kept(stmt: Stmt, live: set[Any]) -> Body:
    match stmt:
        case If(_, (), ()):
            return ()
        case If(test, (), otherwise):
            return (If(~test, otherwise),)
        case For(_, stop, body) if stop is ZERO or not (body or stop is ENDLESS):
            return ()
        case Block(target, body) if body[-1:] == (Goto(target),):
            return _kept(Block(target, body[:-1]), live)
        case Block(target, body) if target not in exits(body):
            return body
    return (stmt,) if _defined(stmt) in live else ()
