"""What is asked again and again of a traced graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

from cinnlite.ir.control import Control, Extern, Result
from cinnlite.ir.expr import Const, Op
from cinnlite.ir.graph import Read, Requirement, Stage, producers, reduction_of
from cinnlite.ir.index import LoopIndex, Poly, counters, likely, product
from cinnlite.ir.node import Node
from cinnlite.ir.update import Copy, Entry, Exit, Update, depends_on, needs, viewed
from cinnlite.ir.walk import postorder, rewrite, substitute_all

_A_LONG_AXIS = 1024
_NEEDED = {Update: ["value"], Entry: ["initial"], Exit: ["entry", "final"], Result: ["extern"]}


class Graph:
    """The stages that `roots` need."""

    def __init__(self, roots: Sequence[Stage]) -> None:
        self.needs: dict[Stage, list[Stage]] = {}

        def sources(stage: Stage) -> list[Stage]:
            found = self.needs[stage] = needs(stage)
            return depends_on(stage) if isinstance(stage, Entry) else found

        reached = postorder(roots, sources)
        #: In the order of the trace.
        self.stages = sorted(reached, key=attrgetter("serial"))
        self.updates = [stage for stage in self.stages if isinstance(stage, Update)]
        self.exits = [stage for stage in self.stages if isinstance(stage, Exit)]
        self.controls = [stage for stage in self.stages if isinstance(stage, Control)]
        self.externs = [stage for stage in self.controls if isinstance(stage, Extern)]
        #: Each before those inside it.
        self.loops = sorted({x.entry.loop for x in self.exits}, key=attrgetter("span"))

    @cached_property
    def origins(self) -> dict[Stage, Stage]:
        """For each stage that is made in place, the first stage in that memory."""
        found: dict[Stage, Stage] = {}
        for stage in self.stages:
            if isinstance(stage, Update):
                found[stage] = found.get(stage.old, stage.old)
            elif isinstance(stage, Result):
                found[stage] = stage.output
            elif isinstance(stage, Entry) and (after := stage.loop.exits[stage]).is_in_place:
                found[stage] = found[after] = found.get(stage.initial, stage.initial)
        return found

    @cached_property
    def views(self) -> dict[Stage, Read]:
        return {stage: read for stage in self.stages if (read := viewed(stage)) is not None}

    @cached_property
    def checks(self) -> set[Stage]:
        """The stages that test indices from data."""
        return set(producers([r.condition for stage in self.stages for r in stage.requires]))

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        """Those on sizes alone."""
        every = {r.condition: r for stage in reversed(self.stages) for r in stage.requires}
        return tuple(r for r in reversed(every.values()) if is_on_sizes(r))

    @cached_property
    def free(self) -> set[Stage]:
        """The stages that cost less to find again for each reader than to store."""
        return {*self.views, *self.checks, *filter(self._spreads, self.stages)}

    def _spreads(self, stage: Stage) -> bool:
        """Whether it is a constant, or a primitive of far smaller tensors, as `x - x[:, None]`."""
        match stage.body:
            case (Const(),):
                return True
            case (Op(operands=operands),) if all(isinstance(x, Read | Const) for x in operands):
                return 8 * sum(map(volume, self.needs[stage])) < volume(stage)
        return False


def volume(stage: Stage) -> int:
    """How many elements it has, or is likely to."""
    return _volume(stage.shape)


@lru_cache(maxsize=1024)
def _volume(shape: tuple[Poly, ...]) -> int:
    return likely(product(shape), _A_LONG_AXIS)


def is_on_sizes(requirement: Requirement) -> bool:
    """Whether no data and no loop's counter has a say in it."""
    return not producers([requirement.condition]) and not counters(requirement.condition)


def rewired(stage: Stage, rule: Callable[[Any], Node]) -> Stage:
    """A stage like this one, with `rule` applied to each node of it."""
    requires = (r._replace(condition=rewrite([r.condition], rule)[0]) for r in stage.requires)
    return replace(stage, body=rewrite(stage.body, rule), requires=tuple(requires))


def reading(new: Mapping[Stage, Stage]) -> Callable[[Any], Node]:
    """The rule that reads from `new` stages in place of the old."""
    return lambda node: (
        new[node.stage].read(node.indices, node.part)
        if isinstance(node, Read) and node.stage in new
        else node
    )


def remade(stage: Stage, new: Mapping[Stage, Stage]) -> Stage:
    """A stage like this one, of any kind, that needs the `new` stages in place of the old."""
    fields = _NEEDED.get(type(stage), [])
    changes: dict[str, Any] = {n: new.get(getattr(stage, n), getattr(stage, n)) for n in fields}
    if isinstance(stage, Control):
        changes = {"old": new.get(stage.old, stage.old)}
        changes["value"] = stage.value and new.get(stage.value, stage.value)
    if isinstance(stage, Extern):
        changes["inputs"] = tuple(new.get(x, x) for x in stage.inputs)
    if isinstance(stage, Update):
        changes["target"] = reading(new)(stage.target)
    return replace(stage, **changes) if changes else rewired(stage, reading(new))


def counters_of(stage: Stage) -> list[LoopIndex]:
    """The counters that it has in its own shape, body or requirements."""
    written = [stage.offset, stage.target] if isinstance(stage, Update) else []
    written += [*stage.sizes, *stage.offsets] if isinstance(stage, Extern) else []
    conditions = [requirement.condition for requirement in stage.requires]
    return counters(*extents_of(stage), *stage.body, *written, *conditions)


def extents_of(stage: Stage) -> list[Poly]:
    """Its shape, and that of its reduction."""
    reduce = reduction_of(stage.body)
    return [axis.extent for axis in stage.axes + (reduce.axes if reduce else ())]


def are_equal(first: Stage, second: Stage) -> bool:
    """Whether two stages are found in the same way from the same values."""
    pending, seen = [(first, second)], set()
    while pending:
        a, b = pair = tuple(map(_original, pending.pop()))
        if a is b or pair in seen:
            continue
        seen.add(pair)
        ours, theirs = producers(a.body), producers(b.body)
        if a.is_input or (a.shape, a.dtypes, len(ours)) != (b.shape, b.dtypes, len(theirs)):
            return False
        body = substitute_all(b.body, dict(zip(b.axes, a.axes, strict=True)))
        pairs = list(zip(ours, theirs, strict=True))
        if any(p.dtypes != q.dtypes for p, q in pairs):
            return False
        if rewrite(body, reading({q: p for p, q in pairs})) != a.body:
            return False
        pending += pairs
    return True


def _original(stage: Stage) -> Stage:
    while isinstance(stage, Copy):
        (stage,) = producers(stage.body)
    return stage
