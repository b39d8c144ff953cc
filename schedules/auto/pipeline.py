"""What is known of each stage together with those before it, once fusion is settled."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from cinnlite.ir.graph import Stage
from cinnlite.ir.index import Axis, Poly
from cinnlite.schedules.auto.choices import Choices
from cinnlite.schedules.auto.cost import Accesses, operations
from cinnlite.schedules.auto.fusion import Access, Readers
from cinnlite.schedules.intervals import Typical
from cinnlite.schedules.plan import Plan
from cinnlite.schedules.state import State
from cinnlite.target import Target


class Pipeline:
    def __init__(
        self, state: State, stored: Readers, typical: Typical, target: Target, choices: Choices
    ) -> None:
        self.state, self.typical, self.target, self.choices = state, typical, target, choices
        #: Operations, with its share of its producers'.
        self.work: dict[Stage, float] = {}
        #: The extents of the axes along which a stencil reads a stored stage.
        self.halos: dict[Stage, set[Poly]] = {}
        #: The axis that runs down the rows of a contraction before it, which is made in blocks.
        self.rows: defaultdict[Stage, Axis | None] = defaultdict(lambda: None)
        #: The reductions that are blocks of a longer one.
        self.blocked: set[Stage] = set()

        plans = state.in_order()
        readers = Counter(source for plan in plans for source in plan.sources)
        for plan in plans:
            stage, reads = plan.stage, stored.get(plan.stage, [])
            sources = [source for source in plan.sources if not source.is_input]
            steps = operations(plan.body) + len(plan.sources) - len(sources) + (not plan.inlined)
            own = typical.volume(axis.extent for axis in plan.roots) * steps
            self.work[stage] = own + sum(self.work[s] / readers[s] for s in sources)
            self.halos[stage] = _halos(plan, reads).union(*(self.halos[s] for s in sources))
            if reads and choices.block_rows and (rows := self.rows[stage] or self._own_rows(plan)):
                for host, indices in reads:
                    axis = indices[stage.axes.index(rows)].atom
                    if isinstance(axis, Axis) and axis in host.axes:
                        self.rows[host] = axis

    def whole(self, stage: Stage) -> list[int]:
        return [max(1, self.typical(extent)) for extent in stage.shape]

    def accesses(self, stage: Stage, shape: Sequence[int]) -> Accesses:
        return Accesses(self.state, self.state.plans[stage], shape, self.typical, self.target)

    def _own_rows(self, plan: Plan) -> Axis | None:
        """Blocks spare a whole result, and cost a whole packed operand: it must be the smaller."""
        if plan.reduce is None:
            return None
        accesses = self.accesses(plan.stage, self.whole(plan.stage))
        lanes = accesses.best_axis(plan.reduce.reducer.commutative)
        rows = accesses.tile_partner(lanes) if lanes and lanes in accesses.data else None
        return rows if rows and accesses.extents[rows] >= 2 * accesses.depth else None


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
