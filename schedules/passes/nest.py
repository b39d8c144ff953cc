"""Build the loop nests: from placed stages to the first loop IR, with flat loads and stores.

    c[i] = sum(a[i, k], axis=k)   ->   for i in range(n):
                                           c[i] = 0
                                           for k in range(m): c[i] += a[i * a_stride + k]

A stage that is computed at a loop of another goes at the start of that loop's body.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import (
    TRUE,
    Call,
    CheckedIndex,
    Const,
    Expr,
    NonNegative,
    Routine,
    Temp,
    conjunction,
    from_parts,
    index_value,
    nonnegative,
    parts,
    select,
    within,
)
from cinnlite.ir.graph import Read, Reduce, Reducer, Scan, ScanOrScatter, reduction_of
from cinnlite.ir.guards import guarded_reads
from cinnlite.ir.index import ONE, ZERO, IndexOp, Poly, Size, Var, evaluate, poly, unclamped
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Allocate,
    Body,
    Fail,
    For,
    If,
    Load,
    Parameter,
    Produce,
    Store,
    Write,
    map_nodes,
    own_nodes,
    statements,
)
from cinnlite.ir.update import Window
from cinnlite.ir.walk import N, find, rebuilt, rewrite, substitute, substitute_all
from cinnlite.maths import division, exact
from cinnlite.schedules.analysis.facts import Facts
from cinnlite.schedules.language.plan import LoopHandle, Mark
from cinnlite.schedules.passes.exits import has_exit, with_exit
from cinnlite.schedules.passes.layout import Layout, accumulators, cells
from cinnlite.schedules.placement.regions import Level, Levels, Placement, Site

#: Where strides are constants, loads that lie this many elements apart are rows of a stencil.
ROW_LENGTHS = range(64, 2**16)


class Nester:
    def __init__(self, placement: Placement) -> None:
        definition, self.placement = placement.state.definition, placement
        streamed = {stage for stage, plan in placement.state.plans.items() if plan.streams}
        self.layouts = {
            stage: Layout.of_argument(stage, definition, stage in streamed)
            for stage in definition.inputs + definition.outputs
        }
        self.parameters = tuple(
            Parameter(
                layout.buffers[0], stage.shape, layout.strides, 1 + stage.dtypes[0].is_complex
            )
            for stage, layout in self.layouts.items()
        )
        self.layouts.update({t: Layout.of_table(t, definition.names[t]) for t in definition.tables})
        self.tables = tuple(self.layouts[table].buffers[0] for table in definition.tables)
        for sites in placement.stored_in.values():
            self.layouts.update({site.plan.stage: Layout.of_site(site) for site in sites})

    def stages_in(self, loop: LoopHandle | None) -> Body:
        """The stages that are stored or computed at `loop`, or at the root."""
        kept, computed = self.placement.stored_in[loop], self.placement.computed_in[loop]
        here = set(kept).intersection(computed)
        body = tuple(stmt for site in kept if site not in here for stmt in self._allocate(site))
        for site in computed:
            body += (
                *(self._allocate(site) if site in here else ()),
                Produce(
                    site.plan.name, _unless_empty(site, self._stage(site)), site.plan.stage.label
                ),
                *self._verdict(site),
            )
        return body

    def _verdict(self, site: Site) -> Body:
        """After a stage that tests indices, the error if it has found one out of range."""
        requirement = self.placement.state.definition.checks.get(site.plan.stage)
        found = self.layouts[site.plan.stage].buffers[0].at().ne(0)
        return () if requirement is None else (If(found, (Fail(requirement),)),)

    def _allocate(self, site: Site) -> Body:
        return tuple(map(Allocate, self.layouts[site.plan.stage].buffers))

    def _loops(self, levels: Sequence[Level], body: Body, hosts: bool = True) -> Body:
        for level in reversed(levels):
            body = (*self.stages_in(level.loop), *body) if hosts else body
            if level.guards:
                body = (If(self._condition(level.guards), body),)
            (kind, vectors), var, stop = level.mark, level.loop._var, self._bound(level.stop)
            if kind == "vector" and _has_range_from_data(body, var):
                kind = "serial"
            body = (For(var, stop, body, kind, level.loop.reduces, vectors=vectors),)
        return body

    def _stage(self, site: Site) -> Body:
        reduce, first = reduction_of(site.body), site.first_reduction
        facts = site.data_levels[-1].facts if site.data_levels else site.facts
        targets = facts.simplify_all(self._cells(site, site.point))
        if reduce is None:
            return self._loops(site.levels, (self._store(site, targets, site.body, facts),))
        if isinstance(reduce, ScanOrScatter):
            return self._scan_or_scatter(site, reduce, targets, facts)

        is_innermost = len(site.data_levels) == first
        body = self._reduction(
            _with_wide_masks(site, reduce) if is_innermost else site, targets, facts
        )
        if not has_exit(site):
            return self._loops(site.levels[:first], body)
        own = [loaded(part.dtype, t) for part, t in zip(reduce.parts, targets, strict=True)]
        (loop,) = self._loops(site.levels[first - 1 : first], body)
        start = Store((Write(targets, stored(reduce.reducer.initial)),))
        return self._loops(site.levels[: first - 1], with_exit(loop, start, reduce.reducer, own))

    def _reduction(self, site: Site, targets: tuple[Load, ...], facts: Facts) -> Body:
        """A result that needs no finishing accumulates in place, unless a variable is better."""
        reduce, inner = reduction_of(site.body), site.data_levels[site.first_reduction :]
        assert reduce
        in_place = site.body == reduce.parts and (bool(inner) or targets[0].buffer.size is None)
        sums = targets if in_place else tuple(cell for (cell,) in accumulators(site, reduce))
        reducer = _in_storage_types(reduce.reducer, site)
        body = (
            *self._loops(inner, (Store((Write(sums, reducer.initial),)),), hosts=False),
            *self._fold(site, reduce, sums, reduce.items, reducer),
        )
        if in_place:
            return body
        results = {p: loaded(p.dtype, load) for p, load in zip(reduce.parts, sums, strict=True)}
        finish = self._store(site, targets, substitute_all(site.body, results), facts)
        allocations = (Allocate(load.buffer) for load in sums)
        return *allocations, *body, *self._loops(inner, (finish,), hosts=False)

    def _scan_or_scatter(
        self, site: Site, reduce: ScanOrScatter, targets: Sequence[Load], facts: Facts
    ) -> Body:
        """Its steps are plain assignments, which no pass takes out of their order."""
        first, reducer = site.first_reduction, reduce.reducer
        inner, allocations = site.data_levels[first:], list[Allocate]()
        if isinstance(reduce, Scan):
            state = accumulators(site, reduce)
            starts = [cell for own in state for cell in own]
            allocations, targets = [Allocate(own[0].buffer) for own in state], [*starts, *targets]
        else:
            state, point = [list(targets)], list(site.point)
            for d, level in zip(reduce.along, site.fill_levels, strict=True):
                point[d] = poly(level.loop._var)
            starts, inner = self._cells(site, point), _filling(site, reduce)
        old = [loaded(part.dtype, *own) for part, own in zip(reduce.parts, state, strict=True)]
        given = dict(zip(reducer.state + reducer.item, (*old, *reduce.items), strict=True))
        values = substitute_all(rewrite(reducer.combined, _without_routine), given)
        if isinstance(reduce, Scan):
            values += substitute_all(site.body, dict(zip(reduce.parts, values, strict=True)))
        start = self._loops(inner, (self._store(site, starts, reduce.start, facts),), hosts=False)
        body = (
            *allocations,
            *(() if isinstance(site.plan.stage, Window) else start),
            *self._fold(site, reduce, targets, values),
        )
        return self._loops(site.levels[:first], body)

    def _fold(
        self,
        site: Site,
        reduce: Reduce,
        targets: Sequence[Load],
        values: Sequence[Expr],
        reducer: Reducer | None = None,
    ) -> Body:
        """The loops from the first reduction loop inward."""
        facts = site.levels[-1].facts if site.levels else site.facts
        step: Body = (self._store(site, targets, values, facts, reducer),)
        if levels := site.levels[site.first_reduction :]:
            return self._loops(levels, step)
        return (If(self._condition(reduce.where), step),)  # no loop has tested these

    def _condition(self, limits: Sequence[Poly]) -> Expr:
        return conjunction([nonnegative(self._bound(limit)) for limit in limits])

    def _bound(self, bound: Poly) -> Poly:
        """A loop's bound, with loads for what it reads."""
        return self._loaded([bound], set(), Facts())[0]

    def _cells(self, site: Site, point: Sequence[Poly]) -> list[Load]:
        layout = self.layouts[site.plan.stage]
        pairs = zip(layout.buffers, site.body, strict=True)
        return [c for b, value in pairs for c in cells(b, layout.offset(point), value.dtype)]

    def _loaded(self, roots: Sequence[N], unguarded: Set[Read], facts: Facts) -> tuple[N, ...]:
        """`roots` with a load for each read."""
        loads: dict[Any, Node] = {}
        for read in find(Read, roots):  # one that an index needs comes first
            # A guarded read is in bounds wherever it is used, so it may skip wherever it is not.
            indices, shape = read.indices, read.stage.shape
            indices = substitute_all(indices, {r: loads[r] for r in find(Read, indices)})
            bounds = [within(i, unclamped(n)) for i, n in zip(indices, shape, strict=True)]
            bounds = [] if read in unguarded else bounds
            bounds += [nonnegative(checked.extent - 1) for checked in find(CheckedIndex, indices)]
            layout = self.layouts[read.stage]
            own = cells(layout.buffers[read.part], layout.offset(indices), read.dtype)
            own = [load.where(conjunction(bounds)) for load in own]
            loads[read] = loaded(read.dtype, *facts.simplify_all(own))
        return substitute_all(roots, loads)

    def _store(
        self,
        site: Site,
        targets: Sequence[Load],
        values: Sequence[Expr],
        facts: Facts,
        reducer: Reducer | None = None,
    ) -> Store:
        roots: Sequence[Any] = facts.simplify_all([*targets, *values])
        unguarded = {read for read, guard in guarded_reads(roots).items() if guard is TRUE}
        roots = self._loaded(roots, unguarded, facts)
        roots = rewrite(roots, _opaque) if find(CheckedIndex, roots) else roots
        targets, values = roots[: len(targets)], stored(roots[len(targets) :])
        around = {level.loop for level in site.outer + site.levels}
        loads_here = find(Load, [*values, *targets])
        ahead = [
            load.buffer.at(_ahead(load.offset, loop, distance, site))
            for source, loop, distance in site.plan.prefetches
            if source in self.layouts and loop in around
            for load in loads_here
            if load.buffer in self.layouts[source].buffers
            and loop._var in load.offset.free
            and not find(CheckedIndex, [load])
            and not any(_is_a_row_on(other, load) for other in loads_here)
        ]
        writes = [Write(tuple(targets), values, reducer, is_subtotal=site.plan.has_subtotals)]
        if site.plan.filled:  # the targets of one write move alike, and a scan's state stands still
            writes = [Write((t,), (value,)) for t, value in zip(targets, values, strict=True)]
        return Store(tuple(writes), tuple(ahead))


def _ahead(offset: Poly, loop: LoopHandle, distance: int, site: Site) -> Poly:
    """Along lanes it goes straight on: a new quotient would have their loop's range split."""
    if site.plan.mark(loop).kind == "vector":
        return offset + offset.divided(poly(loop._var))[0] * distance
    levels = site.outer + site.levels
    inner = levels[[level.loop for level in levels].index(loop) + 1 :]
    return substitute(_spread(offset, inner), {loop._var: poly(loop._var) + distance})


def _spread(offset: Poly, inner: Levels) -> Poly:
    """Where a loop reads a dense run again and again, each of its trips asks for a part of it."""
    serial = [n for n, x in enumerate(inner) if x.mark.kind == "serial" and x.stop is not ONE]
    again = [inner[n] for n in serial if inner[n].loop._var not in offset.free]
    if not again or again[-1].loop.reduces or not inner[serial[-1]].loop.reduces:
        return offset
    steps, *within = run = [x for x in inner[serial[-1] :] if x.loop._var in offset.free]
    if offset.slope(steps.loop._var) is not poly(width := math.prod(map(_first_trips, within))):
        return offset
    start = substitute(offset, {x.loop._var: ZERO for x in run})
    trips = again[-1].stop if find(Size, [again[-1].stop]) else poly(_first_trips(again[-1]))
    share = (trips + width - 1) // trips
    return start + (steps.stop * again[-1].loop._var + steps.loop._var) * share


def _first_trips(level: Level) -> int:
    """Far from any edge."""
    values = {x: 2**20 * isinstance(x, Size) for x in level.stop.free}
    return 1 if find(CheckedIndex, [level.stop]) else max(1, evaluate(level.stop, values))


def _is_a_row_on(other: Load, load: Load) -> bool:
    """Then what `load` reads next is in the cache, as `other` has read it."""
    gap = other.offset - load.offset
    is_row = isinstance((gap - gap.offset).atom, Temp) or (gap.constant or 0) in ROW_LENGTHS
    return other.buffer is load.buffer and is_row


def _has_range_from_data(body: Body, var: Var) -> bool:
    """Whether data decides for each value of `var` how far a loop runs, which lanes cannot do."""
    bounds = (n for s in statements(body) if isinstance(s, For | If) for n in own_nodes(s))
    return any(var in end.free for end in find(CheckedIndex, bounds))


def _filling(site: Site, scatter: ScanOrScatter) -> Levels:
    """The loops that start a scatter. A plain copy or fill is left to the C compiler."""
    inner = site.data_levels[site.first_reduction :]
    if len(site.point) - 1 not in scatter.along:
        return site.fill_levels + inner
    *outer, last = site.fill_levels
    is_plain = isinstance(scatter.start[0], Read | Const)
    return (*inner, *outer, last if is_plain else last._replace(mark=Mark("vector")))


def _without_routine(node: Node) -> Node:
    """A library's routine takes a strip at a time, and a step has only the state before it."""
    return Call(node.dtype, node.function, node.operands) if isinstance(node, Routine) else node


def _opaque(node: Node) -> Node:
    """What asks about an index from data, as a plain value: passes would move it out of loops."""
    if isinstance(node, Poly):
        return rebuilt(node, [_opaque(a) if isinstance(a, IndexOp) else a for a in node.args])
    if not isinstance(node, NonNegative | IndexOp) or not find(CheckedIndex, [node]):
        return node
    if isinstance(node, NonNegative):
        return index_value(node.poly) >= 0
    values = [index_value(operand) for operand in node.operands]
    if node.name in ("min", "max"):
        return functools.reduce(exact.minimum if node.name == "min" else exact.maximum, values)
    return division.downward(*values)[node.name == "mod"]


def _unless_empty(site: Site, body: Body) -> Body:
    """An empty tensor takes no time, however long its other axes are."""
    inner = () if site.outer else site.region[1:]
    return (If(conjunction([nonnegative(span.extent - 1) for span in inner]), body),)


def loaded(dtype: DType, *stored: Expr) -> Expr:
    """A value from memory, where a bool is any byte."""
    if dtype.is_complex:
        return from_parts(*stored)
    return stored[0].ne(0) if dtype.is_bool else stored[0].bitcast(dtype.kind)


def stored(values: Sequence[Expr]) -> tuple[Expr, ...]:
    reals = (real for v in values for real in (parts(v) if v.dtype.is_complex else [v]))
    return tuple(v.bitcast("u") if v.dtype.is_narrow else v.cast(v.dtype.storage) for v in reals)


def expand_calls(body: Body) -> Body:
    """Replace each maths function with its definition."""
    return map_nodes(body, _expanded)


def _expanded(values: Sequence[N]) -> tuple[N, ...]:
    def rule(node: Node) -> Node:
        while isinstance(node, Call):  # twice for a routine that has no strip, as in a reducer
            node = node.function(*node.operands)
        return node

    return rewrite(values, rule)


def _in_storage_types(reducer: Reducer, site: Site) -> Reducer:
    """The same reducer over values as they are stored, for the order that `site` has."""
    new = {old: Temp(old.dtype.storage, old.name) for old in reducer.state + reducer.item}
    given = {old: loaded(old.dtype, new[old]) for old in new}
    kinds = [level.mark.kind for level in site.levels if level.loop.reduces]
    in_order = reducer.in_order * (site.plan.is_in_order and "vector" not in kinds[:-1])
    combined, initial, in_order = (
        _expanded(stored(substitute_all(values, given)))
        for values in (reducer.combined, reducer.initial, in_order)
    )
    state, item = (tuple(new[old] for old in group) for group in (reducer.state, reducer.item))
    flags = reducer.commutative, reducer.needs_items
    return Reducer(reducer.name, state, item, combined, initial, *flags, None, in_order)


def _with_wide_masks(site: Site, reduce: Reduce) -> Site:
    """An `any` or an `all` of comparisons keeps their width, so that no step packs a mask."""
    bits = max((read.dtype.part.bits for read in find(Read, reduce.items)), default=8)
    if reduce.reducer.name not in ("any", "all") or not reduce.items[0].dtype.is_bool or bits == 8:
        return site
    a, b = (Temp(DType("i", bits), name) for name in ("state", "item"))
    combined, start = (a | b, 0) if reduce.reducer.name == "any" else (a & b, -1)
    reducer = Reducer(reduce.reducer.name, (a,), (b,), (combined,), (a.like(start),), True, False)
    wide = Reduce(reducer, (select(reduce.items[0], a.like(-1), 0),), reduce.axes, reduce.where)
    return replace(site, body=substitute_all(site.body, {reduce.parts[0]: wide.parts[0].ne(0)}))
