"""Values that are far more than what they are made from, as those of all pairs of points are.

To store one costs more than to find it again, so each reduction that reads it has its own copy.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from cinnlite.ir.expr import CheckedIndex, Expr
from cinnlite.ir.graph import Read, Reduce, Stage, producers, reduction_of
from cinnlite.ir.index import poly, product
from cinnlite.ir.walk import find, nodes, postorder, rewrite, substitute
from cinnlite.programs.graph import volume

#: It has at least so many elements, and so many times those of the stages that it comes from.
LARGE, TIMES = 2**19, 32
#: A sum of so few items is written out.
SHORT = 8
#: Past so many nodes, a value is stored after all.
MAX_NODES = 400

#: The small stages that each is found from, or None if it is no such value.
_BASES: WeakKeyDictionary[Stage, frozenset[Stage] | None] = WeakKeyDictionary()
_AT_HAND: WeakSet[Stage] = WeakSet()


def is_spread(stage: Stage) -> bool:
    def unknown(stages: Sequence[Stage]) -> list[Stage]:
        return [x for x in stages if x not in _BASES and _may_be_spread(x)]

    for x in postorder(unknown([stage]), lambda x: unknown(producers(x.body))):
        bases = frozenset[Stage]().union(*(_BASES.get(y) or [y] for y in producers(x.body)))
        _BASES[x] = bases if TIMES * sum(map(volume, bases)) <= volume(x) else None
    return _BASES.get(stage) is not None


def at_hand(stage: Stage) -> Stage:
    """Mark one that reads nothing which is overwritten later, and so may be found again."""
    _AT_HAND.add(stage)
    return stage


def recomputed(body: Sequence[Expr]) -> tuple[Expr, ...]:
    """With the definition of each such value that is at hand, in place of a read of it."""
    values: dict[Stage, Expr] = {}

    def sources(body: Sequence[Expr]) -> list[Stage]:
        return [x for x in producers(body) if x in _AT_HAND and is_spread(x)]

    def rule(node: Any) -> Any:
        if not (isinstance(node, Read) and node.stage in values):
            return node
        return substitute(values[node.stage], dict(zip(node.stage.axes, node.indices, strict=True)))

    for stage in postorder(sources(body), lambda stage: sources(stage.body)):
        if len(nodes(value := rewrite([_written_out(*stage.body)], rule))) <= MAX_NODES:
            (values[stage],) = value
    return rewrite(body, rule) if values else (*body,)


def _may_be_spread(stage: Stage) -> bool:
    if volume(stage) < LARGE or len(stage.body) != 1 or find(CheckedIndex, stage.body):
        return False
    return (fold := reduction_of(stage.body)) is None or _is_short_sum(fold)


def _is_short_sum(fold: Reduce) -> bool:
    count = product(k.extent for k in fold.axes).constant or 0
    return (
        type(fold) is Reduce and fold.reducer.is_float_sum and not fold.where and 0 < count <= SHORT
    )


def _written_out(value: Expr) -> Expr:
    if (fold := reduction_of([value])) is None:
        return value
    points = itertools.product(*(map(poly, range(k.extent.offset)) for k in fold.axes))
    items = (substitute(fold.items[0], dict(zip(fold.axes, at, strict=True))) for at in points)
    return substitute(value, {fold.parts[0]: reduce(Expr.__add__, items)})
