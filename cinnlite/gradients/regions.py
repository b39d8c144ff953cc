"""The part of a trace that is differentiated: its loops, its blocks, and what moves with what."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from cinnlite.gradients.expressions import leaves_of
from cinnlite.ir.control import (
    Binding,
    Blank,
    Branch,
    Extern,
    Join,
    Jump,
    Landing,
    Otherwise,
    Result,
    Target,
)
from cinnlite.ir.graph import Read, Stage, backdated
from cinnlite.ir.index import LoopIndex, Poly, counters, magnitude, maximum, upper
from cinnlite.ir.update import Entry, Exit, Recurrence, Update, depends_on, needs
from cinnlite.ir.walk import postorder


@dataclass(eq=False)
class Block:
    """Stages and loops that run together. Data decides whether they do, if it `is_guarded`."""

    start: int  # a serial just after which it begins
    is_guarded: bool
    around: tuple[Loop, ...]  # the outermost first
    items: list[Stage | Loop] = field(default_factory=list)


@dataclass(eq=False)
class Loop:
    recurrence: Recurrence
    block: Block  # which it stands in
    blocks: list[Block] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)  # all, from its entries to its exits
    exits: list[Exit] = field(default_factory=list)
    may_leave: bool = False  # whether a jump may end it

    @property
    def counter(self) -> LoopIndex:
        return self.recurrence.counter


class Region:
    """What `roots` need from the serial `begin` on."""

    def __init__(self, begin: int, roots: Sequence[Stage]) -> None:
        def inside(stages: Sequence[Stage]) -> list[Stage]:
            return [stage for stage in stages if stage.serial >= begin and not _is_open(stage)]

        found = postorder(inside(roots), lambda stage: inside(depends_on(stage)))
        had = {(x.extern, x.output) for x in found if isinstance(x, Result)}
        for call in [x for x in found if isinstance(x, Extern) and x.routine.adjoint]:
            for y in (y for y in call.outputs if (call, y) not in had):  # which its rule may need
                result = Result(y.name, y.axes, y.dtypes, (), y.line, extern=call, output=y)
                found.append(backdated(result, call.serial))
        self.stages = sorted(found, key=attrgetter("serial"))
        self.bindings = {x.variable: x for x in self.stages if isinstance(x, Binding)}
        self.blocks = [Block(begin, False, ())]
        self._block_of: dict[Stage, Block] = {}
        self._arrange()
        #: Those whose memory a later stage takes over.
        self.taken = {
            x.old if isinstance(x, Update) else x.initial
            for x in self.stages
            if isinstance(x, Update | Entry)
        }

    def block_of(self, stage: Stage) -> Block:
        return self._block_of.get(stage, self.blocks[0])

    def active(self, seeds: Collection[Stage], results: Sequence[Stage]) -> set[Stage]:
        """The stages that move with the `seeds`, and that the `results` move with."""
        sources = {stage: self._sources(stage) for stage in self.stages if stage not in seeds}
        readers = defaultdict[Stage, list[Stage]](list)
        for stage, own in sources.items():
            for source in own:
                readers[source].append(stage)
        return {*postorder(seeds, readers.__getitem__)} & {
            *postorder(results, lambda x: sources.get(x, ()))
        }

    def room(self, extent: Poly, only_from_data: bool = False) -> Poly:
        """A bound on it that holds on every path, and on every trip unless `only_from_data`."""
        while inner := [
            x
            for x in counters(extent)
            if self._is_local(x) and (x in self.bindings or not only_from_data)
        ][-1:]:
            extent = maximum(upper(extent, [(inner[0], inner[0].trips)]) or magnitude(extent), 0)
        return extent

    def _is_local(self, size: LoopIndex) -> bool:
        if size in self.bindings:
            block = self.block_of(self.bindings[size])
            return block.is_guarded or bool(block.around)
        return size in self._counters

    def _sources(self, stage: Stage) -> list[Stage]:
        if isinstance(stage, Result) and stage.dtypes[0].is_inexact:
            calls = [stage.extern]
            if getattr(
                stage.extern.routine.callback, "takes_objects", False
            ):  # of any earlier call
                calls = [
                    x for x in self.stages if isinstance(x, Extern) and x.serial <= stage.serial
                ]
                calls = [
                    x
                    for x in calls
                    if x is stage.extern or getattr(x.routine.callback, "has_objects", False)
                ]
            return [x for call in calls for x in call.inputs if x.dtypes[0].is_inexact]
        if isinstance(stage, Update | Entry | Exit) and stage.dtypes[0].is_inexact:
            return depends_on(stage)
        return [x.stage for x in leaves_of(stage.body) if isinstance(x, Read)]

    def _arrange(self) -> None:
        """Control only goes forward in a body, so its blocks can be undone in the reverse order."""
        self._counters: set[LoopIndex] = set()
        loops: dict[Recurrence, Loop] = {}
        around, depths, jumps = list[Loop](), [0], [set[Target]()]

        def blocks() -> list[Block]:
            return around[-1].blocks if around else self.blocks

        def begin(start: int) -> None:
            blocks().append(Block(start, bool(depths[-1] or jumps[-1]), (*around,)))

        for stage in self.stages:
            if isinstance(stage, Entry) and stage.loop not in loops:
                loop = loops[stage.loop] = Loop(stage.loop, blocks()[-1])
                loop.block.items.append(loop)
                self._counters.add(loop.counter)
                around, depths, jumps = [*around, loop], [*depths, 0], [*jumps, set()]
                begin(stage.loop.span[0])
            elif isinstance(stage, Exit) and around[-1:] == [loop := loops[stage.entry.loop]]:
                loop.may_leave = bool(escaping := jumps.pop())
                around, depths, jumps[-1] = around[:-1], depths[:-1], jumps[-1] | escaping
                begin(stage.entry.loop.span[1])
            self._block_of[stage] = blocks()[-1]
            for loop in around:
                loop.stages.append(stage)
            if isinstance(stage, Exit):
                loops[stage.entry.loop].exits.append(stage)
            elif isinstance(stage, Jump):
                jumps[-1].add(stage.target)
            elif isinstance(stage, Branch | Otherwise | Join | Landing):
                depths[-1] += isinstance(stage, Branch) - isinstance(stage, Join)
                jumps[-1].discard(getattr(stage, "target", None))
                begin(stage.serial)
            elif not isinstance(stage, Entry):
                blocks()[-1].items.append(stage)
        for stage in reversed(
            self.stages
        ):  # memory that holds nothing belongs where it is first used
            if isinstance(stage, Update | Entry) and isinstance(first := needs(stage)[0], Blank):
                own = loops[stage.loop].block if isinstance(stage, Entry) else self._block_of[stage]
                self._block_of[first] = own


def _is_open(stage: Stage) -> bool:
    """Whether it is the entry of a loop that the whole region stands in."""
    return isinstance(stage, Entry) and not stage.loop.exits
