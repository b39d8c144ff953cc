"""A traced graph that is one step. What the function computes twice is computed once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache

from cinnlite.ir.graph import Read, Reduce, ScanOrScatter, Stage, reduction_of
from cinnlite.ir.index import ONE, ZERO, Axis, Poly
from cinnlite.ir.node import Node
from cinnlite.ir.update import Copy, Number
from cinnlite.ir.walk import substitute_all
from cinnlite.programs.graph import Graph, rewired


def as_one_step(graph: Graph, outputs: Sequence[Stage]) -> list[Stage]:
    """The outputs, where a copy is its original, a number its formula, and a repeat the first."""
    first: dict[Stage, Stage] = {}  # what is read for each stage. It may differ in axes of extent 1
    new: dict[Stage, Stage] = {}  # what stands for it as an output, in its own shape
    by_key: dict[Hashable, Stage] = {}

    def rule(node: Node) -> Node:
        if not isinstance(node, Read) or node.stage not in first:  # or a select folded to it
            return node
        if isinstance(source := first[node.stage], Number):
            return source.body[0]
        if source.shape == node.stage.shape:
            return source.read(node.indices, node.part)
        indices = (i for i, n in zip(node.indices, node.stage.shape, strict=True) if n is not ONE)
        return source.read([ZERO if n is ONE else next(indices) for n in source.shape], node.part)

    for stage in graph.stages:
        sources = graph.needs[stage]
        if isinstance(stage, Copy):
            new[stage], first[stage] = new[sources[0]], first[sources[0]]
            continue
        is_changed = any(first[s] is not s or isinstance(s, Number) for s in sources)
        own = rewired(stage, rule) if is_changed else stage
        first[stage] = own if stage in graph.checks else by_key.setdefault(_key(own), own)
        new[stage] = first[stage] if first[stage].shape == stage.shape else own
    return [new[stage] for stage in outputs]


def _key(stage: Stage) -> Hashable:
    """Equal for two stages only if they hold the same values in the same order."""
    reduce = reduction_of(stage.body)
    if stage.is_input or isinstance(reduce, ScanOrScatter):
        return stage
    axes = [a for a in stage.axes + (reduce.axes if reduce else ()) if a.extent is not ONE]
    standard = {axis: _standard(n, axis.extent) for n, axis in enumerate(axes)}
    body = substitute_all(stage.body, {**dict.fromkeys(stage.axes, ZERO), **standard})
    if (reduce := reduction_of(body)) is not None:
        folded = tuple(standard.get(k, k) for k in reduce.axes)
        same = Reduce(reduce.reducer, reduce.items, folded, reduce.where)
        body = substitute_all(body, {reduce: same})
    return body, *standard.values(), *(r.condition for r in stage.requires)


@lru_cache(maxsize=1024)
def _standard(number: int, extent: Poly) -> Axis:
    return Axis(f"axis{number}", extent)
