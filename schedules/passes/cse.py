"""Common subexpression elimination, with loop-invariant code motion for indices.

    y[i] = (a[i] + 1) * (a[i] + 1)   ->   t = a[i] + 1
                                          y[i] = t * t

Divisions, minima and maxima of indices, and the starts of rows, move out to the loop that they
depend on. A `Store` of several writes becomes one statement for each, with their operations
interleaved: a long chain of dependent operations leaves a core idle, and C compilers do not
interleave chains themselves.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import (
    CheckedIndex,
    Const,
    Expr,
    Index,
    Op,
    Shuffle,
    Temp,
    constant_value,
    index_value,
)
from cinnlite.ir.index import IndexOp, Poly, Var, poly
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Body,
    For,
    If,
    Invoke,
    Let,
    Load,
    Stmt,
    Store,
    assign,
    map_bodies,
    own_nodes,
    statements,
    substitute_in,
    with_nodes,
)
from cinnlite.ir.walk import find, is_rarely, nodes, postorder, rebuilt, rewrite, usual_nodes

MAX_CHAINS = 6  # more chains at once would only spill registers
MAX_NESTING = 2  # of operations in one statement
MAX_CONDITION_NESTING = 16
CACHE_LINE = 64
_STEMS = {"floordiv": "q", "mod": "r", "min": "m", "max": "m"}


class _Scope:
    """A loop's body, or the function's, as it is written."""

    def __init__(self, var: Var | None) -> None:
        self.var = var
        self.lets: list[Stmt] = []  # to go before the statement in hand
        self.names: dict[Node, Node] = {}

    def branch(self) -> _Scope:
        scope = _Scope(self.var)
        scope.names.update(self.names)
        return scope


def cse(body: Body) -> Body:
    return _scoped(body, [_Scope(None)])


def _scoped(body: Body, scopes: list[_Scope]) -> Body:
    result: list[Stmt] = []
    for stmt in body:
        new = _statement(stmt, scopes)
        result += [*scopes[-1].lets, *new]
        scopes[-1].lets.clear()
    return tuple(result)


def _statement(stmt: Stmt, scopes: list[_Scope]) -> Body:
    if isinstance(stmt, For | If) and (ends := find(CheckedIndex, own_nodes(stmt))):
        # The ends of a range from data, which its body uses too.
        (named,) = substitute_in((stmt,), {ends[0]: _named(poly(ends[0]), "end", scopes)})
        return _statement(named, scopes)
    if isinstance(stmt, For):
        stop = stmt.stop
        if len(scopes) > 1 and _is_costly(stop):  # C would redo them at each step
            (stop,) = rewrite([stop], lambda node: _with_names(node, scopes))
        body = _scoped(stmt.body, [*scopes, _Scope(stmt.var)])
        return _with_lets(replace(stmt, stop=stop, body=body))
    if (
        isinstance(stmt, If)
        and len(scopes) > 1
        and any(isinstance(s, For) for s in statements((stmt,)))
    ):
        last = scopes[-1]  # what changes with it is found only in the branch that needs it
        return _with_lets(map_bodies(stmt, lambda body: _scoped(body, [*scopes, last.branch()])))
    if isinstance(stmt, Invoke):  # its loads stand for addresses
        return (stmt,)
    if not isinstance(stmt, Store):
        return _with_lets(
            map_bodies(stmt, lambda body: tuple(n for s in body for n in _statement(s, scopes)))
        )

    def hoist(node: Node) -> Node:
        if isinstance(node, Load) and len(scopes) > 1:
            data = find(CheckedIndex, [node.offset])  # which may not be there yet, further out
            inner = {scopes[-1].var, *scopes[-1].names.values(), *data}
            row = Poly(
                tuple((m, c) for m, c in node.offset.terms if m and inner.isdisjoint(nodes(m)))
            )
            if len(row.terms) > 1:
                offset = node.offset - row + _named(row, f"{node.buffer.name}_at", scopes)
                return node.rebuild([offset, node.stride, node.predicate])
        return _with_names(node, scopes)

    store = with_nodes(stmt, rewrite(own_nodes(stmt), hoist))
    assert isinstance(store, Store)
    return _prefetches(store.prefetches) + _in_order(store)


def _with_names(node: Node, scopes: list[_Scope]) -> Node:
    """`node`, with names for its divisions, minima and maxima if it is an index."""
    if not isinstance(node, Poly):
        return node
    atoms = [
        _named(poly(a), _STEMS[a.name], scopes) if isinstance(a, IndexOp) else a for a in node.args
    ]
    return rebuilt(node, atoms)


def _is_costly(stop: Poly) -> bool:
    ops = find(IndexOp, [stop])
    return len(ops) > 3 or any(op.name in ("floordiv", "mod") and op.operands[1].args for op in ops)


def _with_lets(stmt: Stmt) -> Body:
    """A statement other than a `Store`, after names for the values that it uses twice."""
    namer = _Namer(_worth_naming(own_nodes(stmt), MAX_CONDITION_NESTING))
    stmt = with_nodes(stmt, [namer.emit(node) for node in own_nodes(stmt)])
    return (*namer.body, stmt)


def _named(index: Poly, stem: str, scopes: list[_Scope]) -> Node:
    """A variable for `index`, in the outermost scope where it has a value."""
    used = set(nodes([index]))
    scope = next(
        (s for s in reversed(scopes) if s.var in used or not used.isdisjoint(s.names.values())),
        scopes[0],
    )
    if index not in scope.names:
        variable = scope.names[index] = Var(stem) if index.is_nonnegative else Temp(INT64, stem)
        scope.lets += _with_lets(Let(variable, index_value(index)))
    return scope.names[index]


def _prefetches(loads: Sequence[Load]) -> Body:
    """One for each cache line."""
    lines = {
        (p.buffer, p.offset - p.offset.offset, p.offset.offset * p.dtype.bytes // CACHE_LINE): p
        for p in reversed(loads)
    }
    return (Store((), tuple(reversed(lines.values()))),) if lines else ()


def _in_order(store: Store) -> Body:
    pairs = [
        pair for write in store.writes for pair in zip(write.targets, write.values, strict=True)
    ]
    roots = [node for target, value in pairs for node in (value, *target.args)]
    named = _worth_naming(roots, MAX_NESTING)
    written = {target.buffer for target, _ in pairs}
    # If a value reads what another write changes, every value is found before any is written.
    tangled = len(pairs) > 1 and any(
        load.buffer in written and load is not target
        for target, value in pairs
        for load in find(Load, [value])
    )
    if tangled:
        named.update(value for _, value in pairs if constant_value(value) is None)
    namer = _Namer(named)
    longest = max((len(namer.steps(value)) for _, value in pairs), default=0)
    size = len(pairs) if tangled else MAX_CHAINS if longest > 1 else 1
    for group in (pairs[at : at + size] for at in range(0, len(pairs), size)):
        ends = postorder([value for _, value in group], _shuffled)
        chains = [namer.steps(end) for end in ends if not _shuffled(end)]
        for node in (node for turn in zip_longest(*chains) for node in turn if node is not None):
            namer.emit(node)
        for _, value in group if tangled else ():
            namer.emit(value)
        for target, value in group:
            store = assign(
                target.rebuild([namer.emit(arg) for arg in target.args]), namer.emit(value)
            )
            namer.body.append(store)
    return tuple(namer.body)


def _shuffled(value: Expr) -> Sequence[Expr]:
    """Chains end before the shuffles that mix them for a store."""
    return value.args if isinstance(value, Shuffle) else ()


class _Namer:
    """Writes a `Let` for each of `named`, when it is first needed."""

    def __init__(self, named: set[Node]) -> None:
        self.named = named
        self.new: dict[Node, Any] = {}
        self.body: list[Stmt] = []

    def pending(self, root: Node) -> list[Node]:
        if root in self.new:
            return []
        return postorder([root], lambda node: [arg for arg in node.args if arg not in self.new])

    def steps(self, root: Node) -> list[Node]:
        """Loads and broadcasts wait for their first use, and so hold no register before it."""
        return [node for node in self.pending(root) if node in self.named and not _is_fetch(node)]

    def emit(self, root: Node) -> Any:
        for node in self.pending(root):
            value = self.new[node] = rebuilt(node, [self.new[arg] for arg in node.args])
            if node in self.named and isinstance(value, Expr):
                name = self.new[node] = Temp(value.dtype, "t")
                self.body.append(Let(name, value))
        return self.new[root]


def _worth_naming(roots: Sequence[Node], max_nesting: int) -> set[Node]:
    """What only a rare case needs is never named: it stays inside that case's expression."""
    order, outermost = usual_nodes(roots), set(roots)
    uses = Counter([*roots, *(arg for node in nodes(roots) for arg in node.args)])
    uses.update(arg for node in order if is_rarely(node) for arg in node.args[::2])
    named, nesting = set[Node](), dict[Node, int]()
    for node in order:
        inner = max((nesting.get(arg, 0) for arg in node.args), default=0)
        nesting[node] = inner + (isinstance(node, Expr) and not _is_fetch(node) and bool(node.args))
        nesting[node] += max_nesting * is_rarely(node)
        is_plain = (
            not isinstance(node, Expr)
            or isinstance(node, Temp | Const)
            or constant_value(node) is not None
        )
        is_plain |= isinstance(node, Op) and node.name == "prefix" and type(node.args[0]) is Const
        is_variable = isinstance(node, Load) and node.buffer.size is None
        if (
            not is_plain
            and not is_variable
            and (uses[node] > 1 or (nesting[node] >= max_nesting and node not in outermost))
        ):
            named.add(node)
            nesting[node] = 0
    return named


def _is_fetch(node: Node) -> bool:
    return isinstance(node, Load | Index) or (isinstance(node, Op) and node.name == "broadcast")
