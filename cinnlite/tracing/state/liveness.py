"""Which variables a piece of source may read before it assigns them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda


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
            assigned |= first & second if isinstance(node, ast.If) else set()
        elif isinstance(node, ast.With):
            found |= exposed([*node.items, *node.body], set(assigned))
        else:
            found |= reads(node) - assigned
            assigned |= stores(node.targets) if isinstance(node, ast.Assign) else set()
            assigned |= {node.name} if isinstance(node, ast.FunctionDef) else set()
    return found


def live_after(block: Sequence[ast.AST], later: set[str]) -> Iterator[tuple[ast.For, set[str]]]:
    """Each loop of one function, with the variables that may be read once it has ended."""
    for n, node in enumerate(block):
        if isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.expr)) or not _has_loop(node):
            continue
        assigned: set[str] = set()
        after = exposed(block[n + 1 :], assigned) | (later - assigned)
        if isinstance(node, ast.For | ast.While):
            after |= exposed(node.orelse, set()) | later
            if isinstance(node, ast.For):
                yield node, after
            again = stores([node.target]) if isinstance(node, ast.For) else set()
            after = after | exposed(node.body, again)
            after |= reads(node.test) if isinstance(node, ast.While) else set()
        elif not isinstance(node, ast.If):
            after |= reads(node)
        for _, field in ast.iter_fields(node):
            if isinstance(field, list):
                yield from live_after(field, after)


def shared(function: ast.AST) -> set[str]:
    """The variables that another function may read at any time."""
    inner = [node for node in ast.walk(function) if node is not function]
    names = {name for node in inner if isinstance(node, ast.Nonlocal) for name in node.names}
    return names.union(*(reads(node) for node in inner if isinstance(node, FUNCTIONS)))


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


def _has_loop(node: object) -> bool:
    return isinstance(node, ast.AST) and any(isinstance(x, ast.For) for x in ast.walk(node))
