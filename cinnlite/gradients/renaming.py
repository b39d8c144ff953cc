"""A stage again, for other values of the counters in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from cinnlite.ir.expr import Expr
from cinnlite.ir.graph import Read, Reduce, ScanOrScatter, Stage
from cinnlite.ir.index import Axis, LoopIndex, Poly
from cinnlite.ir.node import Node
from cinnlite.ir.walk import nodes, rebuilt


class Renaming:
    """`size` gives the value of each counter, and `read` what stands for a read at new indices."""

    def __init__(
        self,
        size: Callable[[LoopIndex], Poly],
        read: Callable[[Read, Sequence[Poly]], Expr] | None = None,
    ) -> None:
        self._size, self._read = size, read
        self._new: dict[Node, Any] = {}

    def __call__(self, root: Any) -> Any:
        for node in nodes([root]):
            if node not in self._new:
                self._new[node] = self._node(node, [self._new[arg] for arg in node.args])
        return self._new[root]

    def all(self, roots: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(map(self, roots))

    def stage(self, stage: Stage) -> Stage:
        """A plain one with no requirements, as the first has met them."""
        return stage.like(self.all(stage.axes), self.all(stage.body))

    def _node(self, node: Node, args: Sequence[Any]) -> Any:
        if isinstance(node, LoopIndex):
            return self._size(node)
        if isinstance(node, Axis):
            return Axis(node.name, self(node.extent))
        if isinstance(node, Read) and self._read:
            return self._read(node, args)
        new = rebuilt(node, args)
        if isinstance(new, Reduce):
            rest = (new.start, new.along, new.places) if isinstance(new, ScanOrScatter) else ()
            return type(new)(new.reducer, new.items, self.all(new.axes), new.where, *rest)
        return new
