"""Which stages to inline: those that cost little more recomputed than stored."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from operator import floordiv

from cinnlite.ir.expr import Call, NonNegative, Op
from cinnlite.ir.graph import Read, Stage
from cinnlite.ir.index import IndexOp, Poly
from cinnlite.ir.walk import find
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto.accesses import panel_of
from cinnlite.schedules.auto.choices import Choices
from cinnlite.schedules.auto.cost import operations
from cinnlite.schedules.language.inlining import at_point
from cinnlite.schedules.language.plan import Plan
from cinnlite.schedules.language.primitives import StageSchedule
from cinnlite.schedules.language.state import State

# Limits on what is inlined into one stage, which keep the C compiler's time linear.
MAX_COPIES = 32
MAX_OPERATIONS = 200
MAX_INDEX_WEIGHT = 32
#: The operations of an index that wraps around, where a fold's loop cannot be cut at the seam.
WRAP = 8

Access = tuple[Stage, tuple[Poly, ...]]  # the stored stage that reads, and where
Readers = dict[Stage, list[Access]]


def fuse(state: State, typical: Typical, choices: Choices) -> Readers:
    """Inline what should be, and return the stages that are left, with where each is read.

    A first round takes each stage to cost as much as all before it. The second knows which of
    those are stored anyway.
    """
    fuser = _Fuser(state, typical, choices)
    first = fuser.stored(longest := fuser.chains({}))
    chains = fuser.chains(first)
    stored = first if chains == longest else fuser.stored(chains)
    for plan in reversed(fuser.plans):
        if plan.stage not in stored:
            StageSchedule(state, plan.stage).compute_inline()
    return stored


class _Fuser:
    def __init__(self, state: State, typical: Typical, choices: Choices) -> None:
        self.plans, self.roots, self.choices = state.in_order(), state.definition.roots, choices
        self.own = {plan.stage: operations(plan.body) for plan in self.plans}
        self.wraps = {plan.stage: WRAP * _wraps(plan) for plan in self.plans}
        self.folds = {plan.stage: plan.reduce.axes for plan in self.plans if plan.reduce}
        self.by_panels = {
            p.stage
            for p in self.plans
            if p.reduce
            and p.reduce.axes
            and p.stage.axes
            and any(r.stage.is_input and panel_of(r, p.stage.axes[-1]) for r in find(Read, p.body))
        }
        self.points = {p.stage: typical.volume(axis.extent for axis in p.roots) for p in self.plans}

    def chains(self, stored: Readers) -> dict[Stage, int]:
        """The operations of each stage, back to inputs, reductions and the costly of `stored`."""
        chain, passed_on = dict[Stage, int](), Counter[Stage]()
        for plan in self.plans:
            stage = plan.stage
            upstream = sum(passed_on[read.stage] for read in find(Read, plan.body))
            chain[stage] = min(self.own[stage] + upstream, MAX_OPERATIONS)
            if not plan.reduce and self._is_cheap(stage, chain[stage], stored.get(stage, ())):
                passed_on[stage] = chain[stage]
        return chain

    def stored(self, chains: dict[Stage, int]) -> Readers:
        accesses: defaultdict[Stage, dict[Access, None]] = defaultdict(dict)
        size, stored, with_maths = Counter[Stage](), Readers(), set[Stage]()
        for plan in reversed(self.plans):
            stage, reads = plan.stage, list(accesses.pop(plan.stage, ()))
            own, hosts, is_maths = (
                self.own[stage],
                [h for h, _ in reads],
                bool(find(Call, plan.body)),
            )
            # Only a short pass has the registers to interleave several vectors.
            is_crowded = is_maths and any(
                host in with_maths and size[host] + own > self.choices.longest_chain
                for host in hosts
            )
            wraps = self.wraps[stage] * (not self.folds.keys().isdisjoint(hosts))
            wraps += WRAP * any(self._hinders(plan, *access) for access in reads)
            joins = max(1, _joins(plan))  # a reader's loop is written out again for each
            if (
                plan.reduce is not None
                or stage in self.roots
                or is_crowded
                or (
                    own + wraps
                    and not (
                        len(reads) <= MAX_COPIES
                        and self._is_cheap(stage, chains[stage] + wraps, reads)
                    )
                )
                or any(size[host] * joins >= MAX_OPERATIONS for host in hosts)
                or any(index.weight > MAX_INDEX_WEIGHT for _, indices in reads for index in indices)
            ):
                stored[stage], reads = reads, [(stage, stage.read(stage.axes).indices)]
            for host, indices in reads:
                size[host] += own
                with_maths.update([host] * is_maths)
                for read in find(Read, at_point(plan, indices)):
                    accesses[read.stage][host, read.indices] = None
        return stored

    def _hinders(self, plan: Plan, host: Stage, indices: tuple[Poly, ...]) -> bool:
        """Whether a product that packs nothing would have to step down its columns."""
        if host not in self.by_panels or plan.reduce:
            return False
        step = self.folds[host][-1]
        outer = (i for read in find(Read, at_point(plan, indices)) for i in read.indices[:-1])
        return any(step in index.free for index in outer) and step in indices[-1].free

    def _is_cheap(self, stage: Stage, chain: int, reads: Collection[Access]) -> bool:
        repeats = sum(self.points[host] for host, _ in reads) / self.points[stage]
        return repeats < 1.1 or chain * (repeats - 1) <= self.choices.store_and_load


def _joins(plan: Plan) -> int:
    """How often `plan` chooses by its indices between one tensor and another."""
    return sum(
        isinstance(op.operands[0], NonNegative) and all(find(Read, [e]) for e in op.operands[1:])
        for op in find(Op, plan.body)
        if op.name == "select"
    )


def _wraps(plan: Plan) -> int:
    """Its remainders that have no quotient beside them, as those of a reshape have."""
    ops = find(IndexOp, plan.body)
    return sum(op.name == "mod" and floordiv(*op.operands).atom not in ops for op in ops)
