"""Under which condition on the indices each part of a body is evaluated.

A `select` evaluates only the side that it takes, so its condition guards the reads there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from itertools import accumulate
from operator import and_

from cinnlite.ir.expr import FALSE, TRUE, CheckedIndex, Expr, NonNegative, Op, nonnegative, op
from cinnlite.ir.graph import Read, Reduce, open_axes
from cinnlite.ir.index import ZERO, Axis
from cinnlite.ir.node import Node
from cinnlite.ir.walk import find, postorder, substitute

_LOGIC = ("not", "and", "or", "xor")


def guards(
    body: Sequence[Expr], enter_reductions: bool = True, with_data: bool = False
) -> dict[Node, Expr]:
    """For each node, a condition that holds wherever its value is used.

    Conditions on data are left out of it, unless they are asked for.
    """

    def enters(node: Node) -> bool:
        return enter_reductions or not isinstance(node, Reduce)

    order = postorder(list[Node](body), lambda node: node.args if enters(node) else ())
    implied = _implied(order)
    if with_data:
        implied = {c: (c, ~c) for c in order if isinstance(c, Expr) and c.dtype.is_bool}
    if not implied and not any(isinstance(node, Reduce) and node.where for node in order):
        return dict.fromkeys(order, TRUE)
    guard: dict[Node, Expr] = dict.fromkeys(body, TRUE)
    for node in filter(enters, reversed(order)):
        own = [guard[node]] * len(node.args)
        if isinstance(node, Op) and node.name == "select":
            if_true, if_false = implied.get(node.operands[0], (TRUE, TRUE))
            own[1:] = own[1] & if_true, own[2] & if_false
        elif isinstance(node, Reduce):
            *limits, inside = accumulate(map(nonnegative, node.where), and_, initial=guard[node])
            own = [inside] * (len(own) - len(limits)) + limits  # each limit guards the next
        for arg, condition in zip(node.args, own, strict=True):
            guard[arg] = _either(guard.get(arg, FALSE), condition)
    return guard


def guarded_reads(body: Sequence[Expr]) -> dict[Read, Expr]:
    """The reads of `body` that are outside any reduction, each with its guard."""
    return {node: g for node, g in guards(body, False).items() if isinstance(node, Read)}


def weakened(guard: Expr, axes: Set[Axis]) -> Expr:
    """What `guard` says of the sizes and `axes` alone."""

    def loosened(condition: Expr) -> Expr:
        for axis in open_axes(condition) - axes:  # each at the end of its range that suits best
            if isinstance(condition, NonNegative) and (slope := condition.poly.slope(axis)):
                end = axis.extent - 1 if slope.offset > 0 else ZERO
                condition = TRUE if slope.args else substitute(condition, {axis: end})
            elif axis in condition.free:
                condition = TRUE
        return condition

    return with_each_test(guard, loosened)


def without_data(guard: Expr) -> Expr:
    """What `guard` says, whatever the ranges from data are."""
    return with_each_test(guard, lambda test: TRUE if find(CheckedIndex, [test]) else test)


def with_each_test(guard: Expr, change: Callable[[Expr], Expr]) -> Expr:
    def parts(node: Expr) -> Sequence[Expr]:
        return node.operands if isinstance(node, Op) and node.name in ("and", "or") else ()

    new: dict[Expr, Expr] = {}
    for node in postorder([guard], parts):
        if isinstance(node, Op) and parts(node):
            new[node] = op(node.name, *(new[part] for part in parts(node)))
        else:
            new[node] = change(node)
    return new[guard]


def _either(a: Expr, b: Expr) -> Expr:
    """`a | b`, kept small where one only narrows the other or the two are opposites."""
    for wide, narrow in ((a, b), (b, a)):
        if isinstance(narrow, Op) and narrow.name == "and" and narrow.operands[0] is wide:
            return wide
    return TRUE if a is ~b else a | b


def _implied(order: Sequence[Node]) -> dict[Node, tuple[Expr, Expr]]:
    """For each condition, what is known of the indices when it is true and when it is false."""
    known: dict[Node, tuple[Expr, Expr]] = {}
    from_data: set[Node] = set()
    for node in order:
        if isinstance(node, CheckedIndex):  # it is an index from here on
            continue
        if isinstance(node, Read | Reduce) or not from_data.isdisjoint(node.args):
            from_data.add(node)
        if not isinstance(node, Expr) or not node.dtype.is_bool:
            continue
        if node not in from_data and not (isinstance(node, Op) and node.name in _LOGIC):
            known[node] = node, ~node
        elif isinstance(node, Op) and not known.keys().isdisjoint(node.operands):
            (yes, no), *rest = (known.get(operand, (TRUE, TRUE)) for operand in node.operands)
            match node.name, rest:
                case "not", _:
                    known[node] = no, yes
                case "and", [(also, nor)]:
                    known[node] = yes & also, no | nor
                case "or", [(also, nor)]:
                    known[node] = yes | also, no & nor
                case "xor", [(also, nor)]:
                    known[node] = yes & nor | no & also, yes & also | no & nor
    return known
