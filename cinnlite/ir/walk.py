"""Walks over graphs of nodes. None recurses, and each visits a shared node once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeGuard, TypeVar

from cinnlite.ir.expr import Op
from cinnlite.ir.index import Var
from cinnlite.ir.node import Node

T = TypeVar("T", bound=Hashable)
N = TypeVar("N", bound=Node)


def postorder(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> list[T]:
    """Everything reachable from `roots`, each after its children."""
    order: list[T] = []
    seen: set[T] = set()
    path: list[T] = []
    pending: list[Iterator[T]] = [iter(roots)]
    while pending:
        for item in pending[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                pending.append(iter(children(item)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def nodes(roots: Iterable[Node]) -> list[Node]:
    """`postorder` by their args, written out, as a build spends much of its time here."""
    order: dict[Node, None] = {}
    path: list[tuple[Node, Iterator[Node]]] = []
    pending = iter(roots)
    while True:
        for node in pending:
            if node in order:
                continue
            if args := node.args:
                path.append((node, pending))
                pending = iter(args)
                break
            order[node] = None
        else:
            if not path:
                return list(order)
            node, pending = path.pop()
            order[node] = None


def usual_nodes(roots: Iterable[Node]) -> list[Node]:
    """`nodes`, without those that only the first side of a `rarely` needs."""
    return postorder(roots, lambda node: node.args[::2] if is_rarely(node) else node.args)


def is_rarely(node: Node) -> TypeGuard[Op]:
    return isinstance(node, Op) and node.name == "rarely"


def find(kind: type[N], roots: Iterable[Node]) -> list[N]:
    return [node for node in nodes(roots) if isinstance(node, kind)]


def rebuilt(node: Node, args: Sequence[Node]) -> Node:
    """`node` over `args`, which is `node` itself if they are its own."""
    return node if tuple(args) == node.args else node.rebuild(args)


def rewrite(roots: Sequence[N], rule: Callable[[Any], Any]) -> tuple[N, ...]:
    """Apply `rule` to every node, after its args."""
    new: dict[Node, Any] = {}
    for node in nodes(roots):
        new[node] = rule(rebuilt(node, [new[arg] for arg in node.args]))
    return tuple(new[root] for root in roots)


def substitute_all(roots: Sequence[N], values: Mapping[Any, Node]) -> tuple[N, ...]:
    """Replace the nodes that are keys of `values`, all at once."""
    only_vars = all(isinstance(key, Var) for key in values)
    if only_vars and all(root.free.isdisjoint(values) for root in roots):
        return tuple(roots)

    def children(node: Node) -> Iterable[Node]:
        if node in values:
            return ()
        return [arg for arg in node.args if not only_vars or not arg.free.isdisjoint(values)]

    new: dict[Node, Any] = dict(values)
    for node in postorder(list[Node](roots), children):
        if node not in values:
            new[node] = rebuilt(node, [new.get(arg, arg) for arg in node.args])
    return tuple(new[root] for root in roots)


def substitute(root: N, values: Mapping[Any, Node]) -> N:
    return substitute_all([root], values)[0]
