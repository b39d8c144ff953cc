"""What is known of each stage together with those before it, once fusion is settled."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cinnlite.ir.graph import Stage
from cinnlite.ir.index import Axis, Poly
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto.choices import Choices
from cinnlite.schedules.auto.cost import Accesses, operations
from cinnlite.schedules.auto.fusion import Access, Readers
from cinnlite.schedules.auto.registers import column_group, tile_shape
from cinnlite.schedules.language.plan import LoopHandle, Plan
from cinnlite.schedules.language.state import State
from cinnlite.target import Target

#: A stage with this much work, its producers' counted, must not lose its threads to a reader.
WORTH_THREADS = 400_000
FEW_TASKS, MANY_TASKS = 8, 64


class Blocks(NamedTuple):
    """How a stage's axes run through a contraction before it, which is made a block at a time."""

    rows: Axis
    columns: Axis | None  # None where whole rows are needed
    width: int  # of a tile,
    group: int  # and of a block


class Pipeline:
    def __init__(
        self, state: State, stored: Readers, typical: Typical, target: Target, choices: Choices
    ) -> None:
        self.state, self.typical, self.target, self.choices = state, typical, target, choices
        #: Operations, with its part of its producers'.
        self.work: dict[Stage, float] = {}
        #: The extents of the axes along which a stencil reads a stored stage.
        self.halos: dict[Stage, set[Poly]] = {}
        self.blocks: dict[Stage, Blocks] = {}
        #: The axes along which a reduction before the stage is broadcast.
        self.spread: defaultdict[Stage, set[Axis]] = defaultdict(set)
        #: The loops whose iterations are too short to compute a producer in.
        self.too_short: set[LoopHandle] = set()
        #: The reductions that are blocks of a longer one.
        self.blocked: set[Stage] = set()
        #: The stages that add up such blocks of a contraction, one by one.
        self.merges: set[Stage] = set()

        plans = state.in_order()
        readers = Counter(source for plan in plans for source in plan.sources)
        for plan in plans:
            stage, reads = plan.stage, stored.get(plan.stage, [])
            sources = [source for source in plan.sources if not source.is_input]
            steps = operations(plan.body) + len(plan.sources) - len(sources) + (not plan.inlined)
            own = typical.volume(axis.extent for axis in plan.roots) * steps
            self.work[stage] = own + sum(self.work[s] / readers[s] for s in sources)
            self.halos[stage] = _halos(plan, reads).union(*(self.halos[s] for s in sources))
            if reads:
                self._pass_on(plan, reads)

    def stored_before(self, stage: Stage) -> list[Stage]:
        before = (s for s in self.state.upstream([stage]) if s is not stage and not s.is_input)
        return [s for s in before if not self.state.plans[s].inlined]

    def whole(self, stage: Stage) -> list[int]:
        return [max(1, self.typical(extent)) for extent in stage.shape]

    def accesses(self, stage: Stage, shape: Sequence[int]) -> Accesses:
        return Accesses(self.state, self.state.plans[stage], shape, self.typical, self.target)

    def own_blocks(self, contraction: Accesses) -> Blocks:
        assert contraction.partner
        width = tile_shape(contraction, self.choices)[1] * contraction.lanes
        group = column_group(contraction, width)
        return Blocks(contraction.partner, contraction.axis, width, group)

    def _pass_on(self, plan: Plan, reads: list[Access]) -> None:
        """Tell the readers of a stored stage how it is best made."""
        stage, blocks = plan.stage, self.blocks.get(plan.stage)
        own = self.accesses(stage, self.whole(stage)) if plan.reduce else None
        if own and own.partner:
            needs_rows = blocks and not blocks.columns
            blocks = self.own_blocks(own)._replace(columns=None if needs_rows else own.axis)
        for host, indices in reads:
            same = {a: i.atom for a, i in zip(stage.axes, indices, strict=True)}
            onto = {a: b for a, b in same.items() if isinstance(b, Axis) and b in host.axes}
            self.spread[host].update(onto[a] for a in self.spread[stage] if a in onto)
            if own and not own.partner and self.work[stage] >= math.prod(self.whole(host)):
                self.spread[host].update(set(host.axes).difference(*(i.free for i in indices)))
            if blocks and blocks.rows in onto:
                rows, columns = onto[blocks.rows], blocks.columns and onto.get(blocks.columns)
                known = self.blocks.get(host)
                if (known and known.columns is not columns) or self.state.plans[host].reduce:
                    columns = None
                self.blocks[host] = blocks._replace(rows=rows, columns=columns)


def _halos(plan: Plan, reads: list[Access]) -> set[Poly]:
    """The extents of the axes along which one point of a reader needs several of `plan`."""
    found = set()
    for d, extent in enumerate(plan.stage.shape):
        indices = {
            (host, at[d]) for host, at in reads if any(isinstance(v, Axis) for v in at[d].free)
        }
        is_window = any(sum(isinstance(v, Axis) for v in index.free) > 1 for _, index in indices)
        if is_window or len({(host, i - i.offset) for host, i in indices}) < len(indices):
            found.add(extent)
    return found
