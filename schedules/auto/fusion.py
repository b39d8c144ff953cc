"""Which stages to inline: those that cost little more recomputed than stored."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from cinnlite.ir.expr import NonNegative, Op
from cinnlite.ir.graph import Read, Stage
from cinnlite.ir.index import Axis, Poly
from cinnlite.ir.walk import find
from cinnlite.schedules.auto.cost import operations
from cinnlite.schedules.inlining import at_point
from cinnlite.schedules.intervals import Typical
from cinnlite.schedules.plan import Plan
from cinnlite.schedules.primitives import StageSchedule
from cinnlite.schedules.state import State

#: What storing an element and loading it again is worth, in operations.
STORE_AND_LOAD = 6
# Limits on what is inlined into one stage, which keep the C compiler's time linear.
MAX_COPIES = 32
MAX_OPERATIONS = 200
MAX_INDEX_WEIGHT = 32

Access = tuple[Stage, tuple[Poly, ...]]  # the stored stage that reads, and where


@dataclass
class Pipeline:
    """What `fuse` learns of each stage together with those before it."""

    work: dict[Stage, float]  # operations, with its share of its producers'
    halos: dict[Stage, set[Poly]]  # extents of the axes along which a stencil reads a stored stage
    blocked: set[Stage] = field(default_factory=set)  # reductions that are blocks of a longer one


def fuse(state: State, typical: Typical) -> Pipeline:
    plans = state.in_order()
    own = {plan.stage: operations(plan.body) for plan in plans}
    joins = {plan.stage: _joins(plan) for plan in plans}
    points = {plan.stage: typical.volume(axis.extent for axis in plan.roots) for plan in plans}
    chain: dict[Stage, int] = {}  # operations back to the nearest inputs and reductions
    for plan in plans:
        upstream = sum(chain.get(source, 0) for source in plan.sources)
        chain[plan.stage] = 0 if plan.reduce else min(own[plan.stage] + upstream, MAX_OPERATIONS)

    accesses: defaultdict[Stage, dict[Access, None]] = defaultdict(dict)
    size: Counter[Stage] = Counter()
    halos: dict[Stage, set[Poly]] = {}
    for plan in reversed(plans):
        stage, reads = plan.stage, list(accesses.pop(plan.stage, ()))
        repeats = sum(points[host] for host, _ in reads) / points[stage]
        copies = max(1, joins[stage])  # of a reader's loop, once that is cut into pieces
        if (
            plan.reduce is None
            and stage not in state.definition.roots
            and (not own[stage] or repeats < 1.1 or chain[stage] * (repeats - 1) <= STORE_AND_LOAD)
            and (not own[stage] or len(reads) <= MAX_COPIES)
            and all(size[host] * copies < MAX_OPERATIONS for host, _ in reads)
            and all(index.weight <= MAX_INDEX_WEIGHT for _, indices in reads for index in indices)
        ):
            StageSchedule(state, stage).compute_inline()
        else:
            halos[stage] = _halos(plan, reads)
            reads = [(stage, stage.read(stage.axes).indices)]
        for host, indices in reads:
            size[host] += own[stage]
            for read in find(Read, at_point(plan, indices)):
                accesses[read.stage][host, read.indices] = None

    readers = Counter(source for plan in plans for source in plan.sources)
    work: dict[Stage, float] = {}
    for plan in plans:
        sources = [source for source in plan.sources if not source.is_input]
        loads = len(plan.sources) - len(sources) + (not plan.inlined)
        # Of the two sides of a join, one is read.
        each = max(own[plan.stage] + loads - 2 * joins[plan.stage], not plan.inlined)
        work[plan.stage] = points[plan.stage] * each + sum(work[s] / readers[s] for s in sources)
        halos[plan.stage] = halos.get(plan.stage, set()).union(*(halos[s] for s in sources))
    return Pipeline(work, halos)


def _joins(plan: Plan) -> int:
    """How often `plan` chooses by its indices between one tensor and another."""
    return sum(
        isinstance(op.operands[0], NonNegative) and all(find(Read, [e]) for e in op.operands[1:])
        for op in find(Op, plan.body)
        if op.name == "select"
    )


def _halos(plan: Plan, reads: list[Access]) -> set[Poly]:
    """The extents of the axes along which one point of a reader needs several of `plan`."""
    found = set()
    for d, extent in enumerate(plan.stage.shape):
        indices = {
            (host, at[d]) for host, at in reads if any(isinstance(v, Axis) for v in at[d].free)
        }
        is_window = any(sum(isinstance(v, Axis) for v in index.free) > 1 for _, index in indices)
        if is_window or len({(host, index - index.offset) for host, index in indices}) < len(
            indices
        ):
            found.add(extent)
    return found
