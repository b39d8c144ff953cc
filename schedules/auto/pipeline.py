"""What is known of each stage together with those before it, once fusion is settled."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from cinnlite.ir.graph import Stage
from cinnlite.ir.index import Axis, Poly
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto.accesses import SHORT, Accesses
from cinnlite.schedules.auto.candidates import Candidates
from cinnlite.schedules.auto.choices import Choices
from cinnlite.schedules.auto.cost import operations
from cinnlite.schedules.auto.fusion import Access, Readers
from cinnlite.schedules.auto.model import Packing
from cinnlite.schedules.language.plan import LoopHandle, Plan
from cinnlite.schedules.language.state import State
from cinnlite.target import Target

#: A stage with this much work, its producers' counted, must not lose its threads to a reader.
WORTH_THREADS = 400_000
FEW_TASKS = 8
FEW_TILES = 4  # of rows, that repay a pass over some weights


class Blocks(NamedTuple):
    """How a stage's axes run through a contraction before it, which is made a block at a time."""

    rows: Axis
    columns: Axis | None  # None where whole rows are needed
    height: int  # of a task,
    width: int
    strip: int  # and the rows of that which are made at a time
    whole_rows: int  # the rows of a task, if they must be whole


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
        #: The axes along which a reduction before the stage is broadcast, or its parts stacked.
        self.spread: defaultdict[Stage, set[Axis]] = defaultdict(set)
        #: The loops whose iterations are too short to compute a producer in.
        self.too_short: set[LoopHandle] = set()
        #: The reductions that are blocks of a longer one, each with the stage that merges them.
        self.blocked: dict[Stage, Stage] = {}
        #: The loops at which the packed operands of contractions must be computed.
        self.hosts: dict[Stage, LoopHandle] = {}
        self._candidates: dict[Hashable, Candidates] = {}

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

    def candidates(
        self,
        stage: Stage,
        shape: Sequence[int] = (),
        is_root: bool = True,
        lanes: Axis | None = None,
    ) -> Candidates:
        """For a region of `shape`, or else for all of it."""
        plan, shape = self.state.plans[stage], shape or self.whole(stage)
        if (key := (stage, plan.body, *shape, is_root, lanes)) not in self._candidates:
            accesses = Accesses(self.state, plan, shape, self.typical, self.target)
            own = self._candidates[key] = Candidates(accesses, self.choices, is_root, lanes)
            if plan.reduce and not is_root and (whole := self.candidates(stage)).partner:
                own.keep(whole.model.tile)
        return self._candidates[key]

    def own_blocks(self, contraction: Candidates) -> Blocks:
        """A task that packs for itself makes all its rows at once, so as to pack just once."""
        assert contraction.partner
        model, (height, width, _, steps, packing) = contraction.model, contraction.blocking()
        strip = -(-self.choices.block_rows // model.tile.height) * model.tile.height
        is_at_once = packing is Packing.OWN or steps < model.depth
        tall = min(max(1, model.batch * model.rows // (2 * FEW_TASKS * strip)), FEW_TASKS) * strip
        whole_rows = strip if contraction.may_share else tall
        if model.is_in_panels and model.weights <= self.target.caches.l3 // 8:
            fit = self.target.caches.l2 // 2 * model.rows // (model.bytes - model.weights)
            whole_rows = min(strip, max(fit // model.tile.height, FEW_TILES) * model.tile.height)
        rows = height if is_at_once else min(strip, height)
        return Blocks(contraction.partner, contraction.lanes, height, width, rows, whole_rows)

    def may_host_outputs(self, stage: Stage) -> bool:
        """Whether it is a last output, and folds rows, whose blocks another output could share."""
        plans, outputs = self.state.plans, self.state.definition.outputs
        if stage not in outputs or len(outputs) < 2:
            return False
        if not plans[stage].reduce or plans[stage].filled:
            return False
        is_read = any(stage in plan.sources for plan in plans.values())
        return not is_read and self.candidates(stage).lanes in stage.axes

    def whole_rows(self, stage: Stage) -> int:
        """The rows of a task, if they must be whole for a contraction before it. Else 0."""
        blocks = self.blocks.get(stage)
        if blocks is None or blocks.columns:
            return 0
        rows = stage.axes.index(blocks.rows) + 1
        is_tall = math.prod(self.whole(stage)[:rows]) >= FEW_TASKS * blocks.whole_rows
        return blocks.whole_rows * is_tall

    def _pass_on(self, plan: Plan, reads: list[Access]) -> None:
        """Tell the readers of a stored stage how it is best made."""
        stage, blocks = plan.stage, self.blocks.get(plan.stage)
        own = self.candidates(stage) if plan.reduce and not plan.filled else None
        if own and own.parts > 1:
            blocks = None
        elif own and own.partner:
            before, blocks = blocks, self.own_blocks(own)
            if before and not before.columns:
                height = max(before.whole_rows, blocks.whole_rows)
                blocks = blocks._replace(columns=None, whole_rows=height)
        for host, indices in reads:
            same = {a: i.atom for a, i in zip(stage.axes, indices, strict=True)}
            onto = {a: b for a, b in same.items() if isinstance(b, Axis) and b in host.axes}
            self.spread[host].update(onto[a] for a in self.spread[stage] if a in onto)
            along = set(host.axes).difference(*(i.free for i in indices))
            is_stacked = self.typical.volume(axis.extent for axis in along) <= SHORT
            if (plan.reduce or is_stacked) and not (own and own.partner):
                is_costly = self.work[stage] >= math.prod(self.whole(host))
                self.spread[host].update(along if is_costly else ())
            if blocks and blocks.rows in onto:
                rows, columns = onto[blocks.rows], blocks.columns and onto.get(blocks.columns)
                known = self.blocks.get(host)
                mixes = self.state.plans[host].reduce or sum(h is host for h, _ in reads) > 1
                if (known and known.columns is not columns) or mixes:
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
