"""The base of every expression: frozen, interned, and hashed by identity.

Building an equal node twice gives the same object, so an expression is a graph with each
common part stored once, and `is` compares two of them in constant time.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, dataclass_transform

_nodes: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()
_serials = itertools.count()
_lock = threading.RLock()


class _Interning(type):
    def __call__(cls, *fields: Any) -> Any:
        key = (cls, *fields)
        node = _nodes.get(key)
        if node is None:
            node = super().__call__(*fields)
            vars(node).update(serial=next(_serials), free=node.find_free())
            if node.interned:
                with _lock:
                    node = _nodes.setdefault(key, node)
        return node


@dataclass_transform(frozen_default=True, eq_default=False)
class Node(metaclass=_Interning):
    """Subclasses are dataclasses, built from positional fields."""

    interned: ClassVar[bool] = True  # False for variables: two of one name are still two
    serial: int  # the order of creation
    free: frozenset[Node]  # the index variables that occur in the node

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)

    @property
    def args(self) -> tuple[Node, ...]:
        return ()

    def rebuild(self, args: Sequence[Any]) -> Node:
        """This node with other `args`, simplified."""
        return self

    def find_free(self) -> frozenset[Node]:
        free: frozenset[Node] = frozenset()
        for arg in self.args:
            if not arg.free <= free:
                free = free | arg.free if free else arg.free
        return free
