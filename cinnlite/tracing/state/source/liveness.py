"""Which variables a piece of source may read before it assigns them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

JUMPS = ast.Break, ast.Continue, ast.Return
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda


class Live(NamedTuple):
    """The variables that may yet be read."""

    after: set[str]
    ended: set[str]  # before a loop's `else`
    inside: set[str]  # at the end of its body


def exposed(block: Sequence[ast.AST], assigned: set[str]) -> set[str]:
    """`assigned` gains the variables that are sure to have a value after `block`."""
    found: set[str] = set()
    for node in block:
        if isinstance(node, ast.For | ast.While | ast.If):
            found |= reads(node.iter if isinstance(node, ast.For) else node.test) - assigned
            first, second = set(assigned), set(assigned)
            if isinstance(node, ast.For):
                found |= reads(node.target) - assigned
                first |= stores([node.target])
            found |= exposed(node.body, first) | exposed(node.orelse, second)
            if isinstance(node, ast.If):
                assigned |= (
                    second
                    if _leaves(node.body)
                    else first
                    if _leaves(node.orelse)
                    else first & second
                )
        elif isinstance(node, ast.With):
            found |= exposed([*node.items, *node.body], set(assigned))
        else:
            found |= reads(node) - assigned
            assigned |= stores(node.targets) if isinstance(node, ast.Assign) else set()
            assigned |= {node.name} if isinstance(node, ast.FunctionDef) else set()
    return found


def live_after(block: Sequence[ast.AST], later: set[str], always: set[str]) -> dict[ast.AST, Live]:
    """For each loop and `if` of a function. `later` is live after `block` and after its jumps."""
    found: dict[ast.AST, Live] = {}
    for n, node in enumerate(block):
        if isinstance(node, ast.expr) or not holds([node], ast.For, ast.While, ast.If):
            continue
        assigned: set[str] = set()
        after = exposed(block[n + 1 :], assigned) | always
        after |= later if own_jumps(block[n:]) else later - assigned
        ended = inside = after
        if isinstance(node, ast.For | ast.While):
            ended = after | exposed(node.orelse, set())
            again = stores([node.target]) if isinstance(node, ast.For) else set()
            inside = ended | exposed(node.body, again) | reads(getattr(node, "test", ast.Pass()))
        elif not isinstance(node, ast.If):
            inside = after | reads(node) | later
        found[node] = Live(after, ended, inside)
        for _, field in ast.iter_fields(node):
            found |= live_after(field, inside, always) if isinstance(field, list) else {}
    return found


def shared(function: ast.AST) -> set[str]:
    """The variables that another function may read at any time."""
    inner = [node for node in ast.walk(function) if node is not function]
    names = {name for node in inner if isinstance(node, ast.Nonlocal) for name in node.names}
    return names.union(*(reads(node) for node in inner if isinstance(node, _FUNCTIONS)))


def reads(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    found = set[str]().union(*map(reads, ast.iter_child_nodes(node)))
    if isinstance(node, _COMPREHENSIONS):
        own = stores(generator.target for generator in node.generators)
        return found - own | reads(node.generators[0].iter)
    if isinstance(node, ast.Nonlocal):
        return set(node.names)
    return found | stores([node.target]) if isinstance(node, ast.AugAssign) else found


def stores(nodes: Iterable[ast.AST]) -> set[str]:
    names = (name for node in nodes for name in ast.walk(node) if isinstance(name, ast.Name))
    return {name.id for name in names if not isinstance(name.ctx, ast.Load)}


def holds(block: Iterable[object], *kinds: type) -> bool:
    """Whether it has such a node, outside the functions and classes that it defines."""
    return any(isinstance(node, kinds) for node in _own(block, ()))


def own_jumps(block: Iterable[object]) -> set[type]:
    """The kinds of those that belong to the loop around it."""
    return {type(x) for x in _own(block, (ast.For, ast.While))} & {ast.Break, ast.Continue}


def _own(block: Iterable[object], shallow: tuple[type, ...]) -> Iterator[ast.AST]:
    for node in block:
        if isinstance(node, ast.AST) and not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            yield node
            inner = (
                getattr(node, "orelse", ())
                if isinstance(node, shallow)
                else ast.iter_child_nodes(node)
            )
            yield from _own(inner, shallow)


def _leaves(block: Sequence[ast.AST]) -> bool:
    return bool(block) and isinstance(block[-1], (*JUMPS, ast.Raise))
