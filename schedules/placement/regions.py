"""Where each stage runs, and over which region: inferred from its readers, last stage first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NoReturn

from cinnlite.errors import ScheduleError
from cinnlite.ir.expr import CheckedIndex, Expr, nonnegative
from cinnlite.ir.graph import Read, ScanOrScatter, Stage, reduction_of
from cinnlite.ir.guards import guarded_reads
from cinnlite.ir.index import ONE, ZERO, Poly, Var, maximum, minimum, poly, unclamped, upper
from cinnlite.ir.text import show
from cinnlite.ir.walk import find, substitute, substitute_all
from cinnlite.lang.ranges import FARTHEST
from cinnlite.schedules.analysis.facts import Facts
from cinnlite.schedules.language.inlining import expand
from cinnlite.schedules.language.plan import LoopHandle, Mark, Plan, Unfolded
from cinnlite.schedules.language.primitives import MAX_UNROLL
from cinnlite.schedules.language.state import State
from cinnlite.schedules.placement.partners import block_shape

MAX_DEPTH = 64  # of loops in loops, through all the stages


class Level(NamedTuple):
    """One loop, in its place."""

    loop: LoopHandle
    owner: str
    mark: Mark
    stop: Poly
    guards: tuple[Poly, ...]  # the body runs where none is negative
    facts: Facts  # what holds in the body


Levels = tuple[Level, ...]


class Interval(NamedTuple):
    """The indices from `first` to `last`, both included."""

    first: Poly
    last: Poly

    @property
    def extent(self) -> Poly:
        return self.last - self.first + 1


Box = tuple[Interval, ...]


class SlidingWindow(NamedTuple):
    """Storage that keeps what the last iteration computed and this one needs again."""

    axis: int  # that it slides along
    needed: Box
    fresh: Box  # the part that the last iteration has not left behind


class Use(NamedTuple):
    """A read, in terms of the loops around it."""

    reader: str
    read: Read
    levels: Levels
    reach: int  # how many of `levels` a producer can be computed in
    uncut: Site | None = None  # the reader with a loop for each axis, whose bounds are tighter


@dataclass(frozen=True, eq=False)
class Site:
    """A stage in its place. `body` and `point` are in terms of loops."""

    plan: Plan
    outer: Levels  # of other stages
    levels: Levels
    data_levels: Levels  # the same without the reduction, to start and to finish one
    fill_levels: Levels  # over the axes that a scatter fills, to start it
    facts: Facts  # what holds outside its own loops
    region: Box  # what it computes each time
    point: tuple[Poly, ...]
    folded: tuple[Poly, ...]  # the same for the axes of its reduction
    body: tuple[Expr, ...]
    window: SlidingWindow | None
    store_depth: int
    uncut: Site | None = None

    @property
    def needed(self) -> Box:
        """What must be in storage each time."""
        return self.window.needed if self.window else self.region

    @property
    def first_reduction(self) -> int:
        return next(
            (d for d, level in enumerate(self.levels) if level.loop.reduces), len(self.levels)
        )

    @cached_property
    def uses(self) -> list[Use]:
        name, reduce = self.plan.name, reduction_of(self.body)
        inside = self.outer + self.levels
        start, places = (
            (reduce.start, reduce.places) if isinstance(reduce, ScanOrScatter) else ((), ())
        )
        steps = find(Read, reduce.items + places if reduce else ())
        levels = self.outer + self.data_levels + self.fill_levels
        reach = len(self.outer) + self.first_reduction
        return [
            *(Use(name, read, inside, len(inside), self.uncut) for read in steps),
            *(
                Use(name, read, levels, reach, self.uncut)
                for read in guarded_reads(self.body + start)
            ),
            # Passes move a loop's bounds about, so what those read must be there from the first.
            *(Use(name, read, inside, 0) for read in find(Read, reduce.where if reduce else ())),
        ]


def ranges(levels: Sequence[Level]) -> list[tuple[Var, Poly]]:
    return [(level.loop._var, level.stop) for level in levels]


class Placement:
    """The sites of the stages placed so far. A stage is placed after all of its readers."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.facts = Facts([r.condition for r in state.definition.requirements])
        self.sites: dict[Stage, Site] = {}
        #: The sites in each loop, or at the root, in order. Outputs need no storage.
        self.computed_in: defaultdict[LoopHandle | None, list[Site]] = defaultdict(list)
        self.stored_in: defaultdict[LoopHandle | None, list[Site]] = defaultdict(list)
        self.uses: defaultdict[Stage, list[Use]] = defaultdict(list)
        self._unslid_uses: defaultdict[Stage, list[Use]] = defaultdict(list)

    @classmethod
    def of(cls, state: State) -> Placement:
        placement = cls(state)
        for plan in reversed(state.in_order()):
            if not plan.inlined:
                placement.place(plan)
        return placement

    def shared_levels(self, stage: Stage) -> Levels:
        """The loops that are around every read of `stage`: where it can be computed."""
        first, *others = self.uses[stage]
        shared = first.levels[: first.reach]
        for use in others:
            same = [a is b for a, b in zip(shared, use.levels[: use.reach], strict=False)]
            shared = shared[: [*same, False].index(False)]
        return shared

    def region(self, stage: Stage, outer: Levels) -> Box:
        """The box around what is read of `stage` in one iteration of the last of `outer`."""
        return _hull(self.state.plans[stage], self.uses[stage], outer)

    def partner_region(self, stage: Stage, partner: Stage, outer: Levels) -> Box:
        """The box of an output that falls to an iteration of `outer`, which are `partner`'s."""
        host, facts = self.sites[partner], outer[-1].facts
        blocks = block_shape(host.plan, [level.loop for level in outer])

        def refuse(reason: str) -> NoReturn:
            raise ScheduleError(
                f"{self.state.names[stage]!r} cannot be computed with loop {outer[-1].loop.name!r} "
                f"of {host.plan.name!r}: {reason}. Choose another loop, or compute_root."
            )

        if blocks is None or any(level.mark.kind == "vector" for level in outer):
            refuse("its iterations are not blocks of the data, one after another")
        box = [Interval(ZERO, unclamped(extent) - 1) for extent in stage.shape]
        inner = {level.loop._var: ZERO for level in host.levels[len(outer) :]}
        for d, axis in enumerate(partner.axes):
            if axis in blocks and d == 0 and _has_runs_of(host.plan, stage):
                assert host.plan.partial and host.plan.partial.runs
                run, first = host.plan.partial.runs[1], substitute(host.point[d], inner)
                last = minimum((first + blocks[axis]) * run - 1, box[d].last)
                box[d] = Interval(first * run, facts.simplify(last))
            elif axis in blocks and stage.shape[d : d + 1] == (axis.extent,):
                first = substitute(host.point[d], inner)
                box[d] = Interval(
                    first, facts.simplify(minimum(first + blocks[axis] - 1, box[d].last))
                )
            elif axis in blocks and axis.extent is not ONE:
                refuse(f"the two differ along axis {d}, which the loop runs through")
            elif stage.shape[d : d + 1] != (axis.extent,) and not facts.proves(axis.extent - 1):
                refuse(f"axis {d} may be empty where the other output is not")
        for use in self.uses[stage]:
            is_inside = (
                use.reach >= len(outer) and use.levels[len(outer) - 1].loop is outer[-1].loop
            )
            read = zip(_hull(self.state.plans[stage], [use], outer), box, strict=True)
            if not is_inside or not all(
                facts.proves(interval.first - own.first) and facts.proves(own.last - interval.last)
                for interval, own in read
            ):
                refuse(f"{use.reader!r} reads it outside the part that an iteration computes")
        return tuple(box)

    def window(self, stage: Stage, outer: Levels) -> SlidingWindow | None:
        """How `stage` can slide along the last of `outer`.

        Behind other windows it follows what those would read if they did not slide, which keeps
        a few more rows but keeps the bounds simple.
        """
        read = self.region(stage, outer)
        whole = _hull(self.state.plans[stage], self._unslid_uses[stage], outer)
        margins = (
            margin
            for inner, interval in zip(read, whole, strict=True)
            for margin in (inner.first - interval.first, interval.last - inner.last)
        )
        return _slide(whole if all(map(outer[-1].facts.proves, margins)) else read, outer[-1])

    def place(self, plan: Plan) -> None:
        stage = plan.stage
        if stage not in self.uses and stage not in self.state.definition.roots:
            return  # it is read only by a side of a select that is never taken
        outer = self._partner_levels(plan) if plan.partner else self._outer_levels(plan)
        if len(outer) + len(plan.loops) > MAX_DEPTH:
            raise ScheduleError(
                f"{plan.name!r} would be inside more than {MAX_DEPTH} loops. "
                "Compute it further out."
            )
        store_depth = self._store_depth(plan, outer)
        window = self.window(stage, outer) if store_depth < len(outer) else None
        body = expand(plan, self.state.plans)
        if plan.partner:
            region = self.partner_region(stage, plan.partner, outer)
        else:
            region = window.fresh if window else self.region(stage, outer)
        site = unslid = self._site(plan, body, outer, region, window, store_depth)
        self.sites[stage] = site
        places = [None, *(level.loop for level in outer)]
        self.computed_in[places[-1]].insert(0, site)
        if stage not in self.state.definition.outputs:
            self.stored_in[places[store_depth]].insert(0, site)
        if window or (outer and not plan.partner and self._unslid_uses[stage] != self.uses[stage]):
            uses = self._unslid_uses[stage]
            outer = uses[0].levels[: len(outer)]
            unslid = self._site(plan, body, outer, _hull(plan, uses, outer), None, store_depth)
        for known, reader in ((self.uses, site), (self._unslid_uses, unslid)):
            for use in reader.uses:
                known[use.read.stage].append(use)

    def _partner_levels(self, plan: Plan) -> Levels:
        host = self.sites[plan.partner or plan.stage]
        loops = [level.loop for level in host.levels]
        if plan.computed_at not in loops or host.outer or host.plan.filled or plan.filled:
            raise ScheduleError(
                f"{plan.name!r} cannot be computed with {host.plan.name!r}, which must be a plain "
                "compute at the root, and still have that loop. Use compute_root."
            )
        return host.levels[: loops.index(plan.computed_at) + 1]

    def _outer_levels(self, plan: Plan) -> Levels:
        if plan.computed_at is None:
            return ()
        shared = self.shared_levels(plan.stage)
        for depth, level in enumerate(shared, 1):
            if level.loop is plan.computed_at:
                return shared[:depth]
        host = self.state.owner(plan.computed_at)
        outside = [
            use.reader
            for use in self.uses[plan.stage]
            if not any(level.loop is plan.computed_at for level in use.levels[: use.reach])
        ]
        reason = (
            "that stage is inlined"
            if host and host.inlined
            else f"{outside[0]!r} reads it outside that loop"
        )
        raise ScheduleError(
            f"{plan.name!r} cannot be computed at loop {plan.computed_at.name!r} of "
            f"{host.name if host else ''!r}: {reason}. It can be computed {_places(shared)}."
        )

    def _store_depth(self, plan: Plan, outer: Levels) -> int:
        """How many of `outer` are around the stage's storage."""
        if plan.stored_at is None:
            return len(outer)
        places: list[object] = ["root", *(level.loop for level in outer)]
        shared = [
            d for d, level in enumerate(outer, 1) if level.mark.kind in ("parallel", "vector")
        ]
        least = max(shared, default=0)
        if plan.stored_at in places[least:]:
            return places.index(plan.stored_at)
        if plan.stored_at in places:
            level = outer[least - 1]
            reason = (
                f"the iterations of the {level.mark.kind} loop {level.loop.name!r} "
                "would race for it"
            )
        else:
            reason = "it is not computed inside that loop"
        where = "the root" if plan.stored_at == "root" else f"loop {plan.stored_at.name!r}"
        raise ScheduleError(
            f"{plan.name!r} cannot be stored at {where}: {reason}. "
            f"It can be stored {_places(outer[max(least - 1, 0) :], root=not least)}."
        )

    def _site(
        self,
        plan: Plan,
        body: Sequence[Expr],
        outer: Levels,
        region: Box,
        window: SlidingWindow | None,
        store_depth: int,
    ) -> Site:
        facts = outer[-1].facts if outer else self.facts
        unfolded = plan.unfold(facts.simplify_all([interval.extent for interval in region]))
        filled = {a: LoopHandle(a.name, False) for a in (plan.stage.axes[d] for d in plan.filled)}
        values = unfolded.values | {axis: poly(loop._var) for axis, loop in filled.items()}
        for axis, interval in zip(plan.stage.axes, region, strict=True):
            values[axis] += interval.first
        given, body = body, substitute_all(body, values)
        reduce = reduction_of(body)

        data = [p for p, reduces in unfolded.limits if not reduces]
        data_levels = _levels(plan, unfolded, [k for k in plan.loops if not k.reduces], data, facts)
        whole = Unfolded(
            {}, {loop: unclamped(axis.extent) for axis, loop in filled.items()}, [], []
        )
        within = data_levels[-1].facts if data_levels else facts
        first = next((d for d, loop in enumerate(plan.loops) if loop.reduces), len(plan.loops))
        rest, levels = plan.loops[first:], data_levels[:first]
        where = reduce.where if reduce else ()
        limits = [*(p for p, _ in unfolded.limits), *where, *_at_their_starts(where, rest)]
        levels += _levels(plan, unfolded, rest, limits, levels[-1].facts if levels else facts)
        _check_unrolling(outer + levels)
        _check_ends(levels, where)
        places = dict(
            zip(
                plan.filled, reduce.places if isinstance(reduce, ScanOrScatter) else (), strict=True
            )
        )
        point = tuple(places.get(d, values[axis]) for d, axis in enumerate(plan.stage.axes))
        folded = tuple(values[axis] for axis in (reduce.axes if reduce else ()))
        uncut = None
        if plan.cuts and outer and not filled and not find(Read, where):
            plain = replace(plan, loops=tuple(plan.roots.values()), cuts=(), marks={})
            uncut = self._site(plain, given, outer, region, window, store_depth)
        return Site(
            plan,
            outer,
            levels,
            data_levels,
            _levels(plan, whole, list(filled.values()), [], within),
            facts,
            region,
            point,
            folded,
            tuple(body),
            window,
            store_depth,
            uncut,
        )


def _has_runs_of(plan: Plan, stage: Stage) -> bool:
    """Whether its first axis counts runs of steps along what is as long as that of `stage`."""
    match plan.partial:
        case (axis, (extent, _)):
            return plan.stage.axes[0] is axis and stage.shape[:1] == (extent,)
    return False


def _levels(
    plan: Plan,
    unfolded: Unfolded,
    loops: Sequence[LoopHandle],
    limits: Sequence[Poly],
    facts: Facts,
) -> Levels:
    """`loops` in turn. Each limit goes to the first that can test it, if possible as its stop."""
    levels, pending = [], list(limits)
    unbound = {loop._var for loop in loops}
    for loop in loops:
        var, stop, guards = loop._var, unfolded.extents[loop], []
        unbound.remove(var)
        for limit in [p for p in pending if p.free.isdisjoint(unbound)]:
            pending.remove(limit)
            slope = limit.slope(var)
            if slope is not None and (slope.constant or 0) < 0:
                stop = minimum(stop, (limit - slope * var) // -slope + 1)
            else:
                guards.append(limit)
        stop = facts.simplify(stop)
        facts = facts.inside(var, stop)
        guards = [guard for guard in guards if not facts.proves(guard)]
        implied = [p for p in unfolded.implied if var in p.free and p.free.isdisjoint(unbound)]
        facts = facts.assuming(*map(nonnegative, guards + implied))
        levels.append(Level(loop, plan.name, plan.mark(loop), stop, tuple(guards), facts))
    return tuple(levels)


def _at_their_starts(limits: Sequence[Poly], loops: Sequence[LoopHandle]) -> Iterator[Poly]:
    """What `limits` imply for outer loops, where inner ones only use them up."""
    for limit in limits:
        for var in (loop._var for loop in reversed(loops) if loop._var in limit.free):
            if ((limit.slope(var) or ZERO).constant or 0) >= 0:
                break
            limit = substitute(limit, {var: ZERO})
            if any(loop._var in limit.args for loop in loops):
                yield limit


def _check_ends(levels: Levels, limits: Sequence[Poly]) -> None:
    """A range from data that no tensor bounds must end its loops, and not just guard them."""
    for limit in limits:
        ends = {end: ZERO for end in find(CheckedIndex, [limit]) if end.extent.offset > FARTHEST}
        for level in levels if ends else ():
            is_own = level.loop._var in substitute(limit, ends).free
            if is_own and not find(CheckedIndex, [level.stop]):
                raise ScheduleError(
                    f"loop {level.loop.name!r} of {level.owner!r} would never end, as its range "
                    "comes from data and no tensor bounds it. Keep it inside the loops that its "
                    "ends depend on, do not fuse it, and compute partial results at it."
                )


def _check_unrolling(levels: Levels) -> None:
    copies = 1
    for level in levels:
        if level.mark.kind == "unrolled":
            most = level.facts.greatest(level.stop)
            if (most is None and not level.facts.proves(-level.stop)) or copies * (
                most or 1
            ) > MAX_UNROLL:
                around = f", the loops around it make {copies} copies" * (copies > 1)
                raise ScheduleError(
                    f"loop {level.loop.name!r} of {level.owner!r} cannot be unrolled: "
                    f"its extent is {show(level.stop)}{around}, and the limit is {MAX_UNROLL} "
                    "copies in all. Split it, and unroll the inner loop."
                )
            copies *= most or 1


def _hull(plan: Plan, uses: Sequence[Use], outer: Levels) -> Box:
    box = []
    for d, extent in enumerate(plan.stage.shape):
        first, last = ZERO, unclamped(extent) - 1
        if outer and d not in plan.filled:
            reads = [reach for use in uses for reach in _reaches(use, d, len(outer))]
            first = -_top([(-index, loops) for index, loops in reads], -first, outer[-1].facts)
            last = _top(reads, last, outer[-1].facts)
        box.append(Interval(first, last))
    return tuple(box)


def _reaches(use: Use, d: int, depth: int) -> list[tuple[Poly, list[tuple[Var, Poly]]]]:
    """A read's index along axis `d`, with the loops inside the first `depth` that it runs over."""
    index, uncut = use.read.indices[d], use.uncut
    if uncut is None or any(
        k.loop._var in index.free for k in use.levels[len(uncut.outer) : depth]
    ):
        return [(index, ranges(use.levels[depth:]))]
    return [
        (other.read.indices[d], ranges(other.levels[min(depth, len(uncut.outer)) :]))
        for other in uncut.uses
        if other.read.stage is use.read.stage
    ]


def _top(reads: Sequence[tuple[Poly, list[tuple[Var, Poly]]]], limit: Poly, facts: Facts) -> Poly:
    """A bound on each index over its loops, and `limit` at most."""
    bounds = [upper(index, loops) for index, loops in reads]
    if None in bounds or find(CheckedIndex, filter(None, bounds)):
        return limit
    top = facts.simplify(maximum(*filter(None, bounds)))
    return top if facts.proves(limit - top) else facts.simplify(minimum(top, limit))


def _slide(needed: Box, level: Level) -> SlidingWindow | None:
    """The window, if `needed` moves forward along one axis as `level` runs, and overlaps itself."""
    var, facts = level.loop._var, level.facts
    moving = [d for d, interval in enumerate(needed) if any(var in end.free for end in interval)]
    if len(moving) != 1 or level.guards:
        return None
    (d,), later = moving, facts.assuming(nonnegative(poly(var) - 1))
    interval = needed[d]
    before = Interval(*substitute_all(interval, {var: poly(var) - 1}))
    window = facts.greatest(interval.extent)
    if window is None or window < 1 or later.proves(interval.first - before.last - 1):
        return None
    if not all(later.proves(now - then) for now, then in zip(interval, before, strict=True)):
        return None
    # Nothing is kept for the first iteration: the second term of the min sees to that.
    moved = interval.first - substitute(interval.first, {var: ZERO})
    kept = minimum(before.last + 1 - interval.first, poly(var) * window - moved)
    fresh = Interval(interval.first + facts.simplify(maximum(kept, 0)), interval.last)
    return SlidingWindow(d, needed, (*needed[:d], fresh, *needed[d + 1 :]))


def _places(levels: Sequence[Level], root: bool = True) -> str:
    loops = [f"at loop {level.loop.name!r} of {level.owner!r}" for level in levels]
    return ", or ".join(["at the root"] * root + loops)
