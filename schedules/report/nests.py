"""The loop nest of one step, with the expression that each stage stores."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cinnlite.ir.definition import fresh_name
from cinnlite.ir.expr import Const, Temp, conjunction, nonnegative
from cinnlite.ir.graph import Read, Reduce, Scan, ScanOrScatter, Stage, reduction_of
from cinnlite.ir.index import (
    ONE,
    ZERO,
    Poly,
    Var,
    counters,
    dense_strides,
    likely,
    poly,
    product,
    total,
)
from cinnlite.ir.node import Node
from cinnlite.ir.program import Operand, Step
from cinnlite.ir.text import show_all
from cinnlite.ir.update import Window
from cinnlite.ir.walk import substitute, substitute_all
from cinnlite.schedules.language.inlining import inlined_values
from cinnlite.schedules.language.plan import LoopHandle
from cinnlite.schedules.language.state import State
from cinnlite.schedules.passes.layout import Layout
from cinnlite.schedules.placement.regions import Placement, Site
from cinnlite.schedules.report.formulas import Formulas, Row

#: A longer statement shows only its first and its last rows.
MAX_ROWS = 12

Renamed = Mapping[Any, Node]


class Nest:
    """Every loop, and every stage under its own name: what a schedule is written in terms of."""

    def __init__(self, state: State) -> None:
        self.state, self.placement, self.names = state, Placement.of(state), state.names

    def rows(self) -> list[Row]:
        return list(self._stages_in(None, {}))

    def _is_left_out(self, stop: Poly) -> bool:
        return False

    def _element(self, read: Read) -> tuple[str, Sequence[Poly]] | Const:
        return self.names[read.stage], read.indices

    def _variables(self, site: Site) -> dict[Node, Stage]:
        return {}

    def _stages_in(self, loop: LoopHandle | None, renamed: Renamed) -> Iterator[Row]:
        """`renamed` has the loops around, under names that tell them apart."""
        stored, computed = self.placement.stored_in[loop], self.placement.computed_in[loop]
        yield from (self._allocation(site, renamed) for site in stored if site not in computed)
        for site in computed:
            if site in stored and site.plan.stage.axes:
                yield self._allocation(site, renamed)
            yield from self._loops(site, 0, renamed)

    def _allocation(self, site: Site, renamed: Renamed) -> Row:
        window = f"  # slides along axis {site.window.axis}" if site.window else ""
        shape = show_all(substitute_all(Layout.of_site(site).shape, renamed))
        return Row(f"allocate {self.names[site.plan.stage]}[{shape}]{window}")

    def _loops(self, site: Site, depth: int, renamed: Renamed) -> Iterator[Row]:
        if depth == len(site.levels):
            yield from self._statement(site, renamed)
        else:
            yield from self._loop(site, depth, renamed)
        if depth == site.first_reduction:
            yield from self._finish(site, renamed)

    def _loop(self, site: Site, depth: int, renamed: Renamed) -> Iterator[Row]:
        level, heads = site.levels[depth], list[str]()
        name, (kind, vectors) = _unlike(level.loop.name, renamed), level.mark
        is_left_out = self._is_left_out(level.stop)
        renamed = {**renamed, level.loop._var: ZERO if is_left_out else Var(name)}
        if not is_left_out:
            mark = "" if kind == "serial" else f"{kind}{f' x{vectors}' * ((vectors or 1) > 1)} "
            heads.append(f"{mark}for {name} in range({self._inline(level.stop, renamed)}):")
        if level.guards:
            guard = conjunction([nonnegative(p) for p in level.guards])
            heads.append(f"if {self._inline(guard, renamed)}:")
        yield from (Row(head).indented(n) for n, head in enumerate(heads))
        inside = (*self._stages_in(level.loop, renamed), *self._loops(site, depth + 1, renamed))
        yield from (row.indented(len(heads)) for row in inside)

    def _inline(self, node: Node, renamed: Renamed) -> str:
        formulas, node = Formulas(self._element, {}, ()), substitute(node, renamed)
        return "..." if formulas.rows([node]) else formulas.texts[node].text

    def _statement(self, site: Site, renamed: Renamed) -> Iterator[Row]:
        yield from [Row(f"stream {self.names[site.plan.stage]}")] * site.plan.streams
        yield from [Row(f"subtotals of {self.names[site.plan.stage]}")] * site.plan.has_subtotals
        for source, loop, distance in site.plan.prefetches:
            along = getattr(renamed.get(loop._var), "name", loop.name)
            yield Row(f"prefetch {self.names[source]}, {distance} ahead in {along}")
        if (reduce := reduction_of(site.body)) is None:
            yield from self._assignment(site, renamed, "=", site.body)
            return
        reducer = reduce.reducer
        if isinstance(reduce, Scan):
            names = [f"state{n or ''}" for n in range(len(reducer.state))]
            state = [Temp(old.dtype, name) for old, name in zip(reducer.state, names, strict=True)]
            yield from self._assignment(site, renamed, "=", _step(reduce, state), ", ".join(names))
            values = substitute_all(site.body, dict(zip(reduce.parts, state, strict=True)))
            yield from self._assignment(site, renamed, "=", values)
        elif reducer.name == "sum":
            yield from self._assignment(site, renamed, "+=", reduce.items)
        elif len(reducer.state) > 1:
            yield from self._assignment(site, renamed, f"{reducer.name}=", reduce.items)
        else:
            yield from self._assignment(site, renamed, "=", _step(reduce, [_so_far(site, reduce)]))

    def _finish(self, site: Site, renamed: Renamed) -> Iterator[Row]:
        """What becomes of a reduction's result, as a sum becomes a mean."""
        reduce = reduction_of(site.body)
        is_single = reduce and len(reduce.parts) == 1 and not isinstance(reduce, ScanOrScatter)
        if reduce and is_single and site.body != reduce.parts:
            heads = []
            for level in site.data_levels[site.first_reduction :]:
                name, is_left_out = _unlike(level.loop.name, renamed), self._is_left_out(level.stop)
                heads += [f"for {name} in range({self._inline(level.stop, renamed)}):"] * (
                    not is_left_out
                )
                renamed = {**renamed, level.loop._var: ZERO if is_left_out else Var(name)}
            values = substitute_all(site.body, {reduce.parts[0]: _so_far(site, reduce)})
            yield from (Row(head).indented(n) for n, head in enumerate(heads))
            yield from (
                r.indented(len(heads)) for r in self._assignment(site, renamed, "=", values)
            )

    def _assignment(
        self, site: Site, renamed: Renamed, sign: str, values: Sequence[Node], to: str = ""
    ) -> list[Row]:
        stage, facts = site.plan.stage, site.levels[-1].facts if site.levels else site.facts
        variables = self._variables(site)
        given = facts.simplify_all([stage.read(site.point), *values, *variables])
        target, *shown = substitute_all(given, renamed)
        values, named = shown[: len(values)], shown[len(values) :]
        taken = {*self.names.values(), *(v.name for v in renamed.values() if isinstance(v, Var))}
        formulas = Formulas(self._element, dict(zip(named, variables.values(), strict=True)), taken)
        rows = formulas.rows([target, *values])
        right = ", ".join(formulas.texts[value].text for value in values)
        lines = [
            its.line for node, its in zip(named, variables.values(), strict=True) if node in values
        ]
        rows.append(
            Row(f"{to or formulas.texts[target].text} {sign} {right}", (*lines, stage.line)[0])
        )
        if len(rows) > MAX_ROWS:
            kept = MAX_ROWS // 3
            rows[kept:-kept] = [Row(f"... {len(rows) - 2 * kept} more")]
        return rows


class UsersNest(Nest):
    """The nest of `step` in the user's terms: their variables and arrays, and no loop of one trip.

    `around` has the counters of the program's loops.
    """

    def __init__(self, state: State, step: Step, around: Sequence[Var]) -> None:
        super().__init__(state)
        definition = state.definition
        self._sizes: dict[Any, Node] = {counter: counter for counter in around}
        self._sizes |= zip(definition.sizes, step.sizes, strict=True)
        pairs = zip(definition.inputs + definition.outputs, step.operands, strict=True)
        self._operands = {
            stage: operand for stage, operand in pairs if operand.slot.data or operand.region
        }
        self.names, arrays = {}, dict[object, str]()
        for stage, (slot, offset, region) in self._operands.items():
            if region:  # a variable's old array and its new one are told apart
                name = fresh_name(region.label, arrays.values())
                self.names[stage] = arrays.setdefault((slot, offset - region.offset), name)
        taken = set(self.names.values())
        for stage, name in sorted(state.names.items(), key=lambda pair: not pair[0].is_input):
            if stage not in self.names:
                is_inlined = not stage.is_input and state.plans[stage].inlined
                title = stage.label or name
                self.names[stage] = name if is_inlined else fresh_name(title, taken)
                taken.add(self.names[stage])

    def rows(self) -> list[Row]:
        return list(self._stages_in(None, self._sizes))

    def _is_left_out(self, stop: Poly) -> bool:
        return stop is ONE

    def _variables(self, site: Site) -> dict[Node, Stage]:
        plan = site.plan
        values = inlined_values(plan, self.state.plans)
        found = {
            v: read.stage for read, v in values.items() if read.stage.label or read.stage.named
        }
        axes = plan.stage.axes + (plan.reduce.axes if plan.reduce else ())
        at = dict(zip(axes, site.point + site.folded, strict=True))
        return dict(zip(substitute_all(list(found), at), found.values(), strict=True))

    def _element(self, read: Read) -> tuple[str, Sequence[Poly]] | Const:
        stage, indices = read.stage, read.indices
        operand: Operand | None = self._operands.get(stage)
        if operand and not operand.region:  # a constant that differs among like steps
            start = operand.offset.offset * read.dtype.bytes
            return Const(read.dtype, operand.slot.data[start : start + read.dtype.bytes])
        if operand and operand.region and isinstance(stage, Window):
            shape, strides = operand.region.shape, substitute_all(stage.strides, self._sizes)
            moves = [_unravelled(stride, shape) for stride in strides]
            indices = tuple(
                start + total(move[d] * index for move, index in zip(moves, indices, strict=True))
                for d, start in enumerate(_unravelled(operand.region.offset, shape))
            )
        return self.names[stage], indices


def _unlike(name: str, renamed: Renamed) -> str:
    while any(isinstance(var, Var) and var.name == name for var in renamed.values()):
        name += "'"
    return name


def _so_far(site: Site, reduce: Reduce) -> Read:
    return Read(reduce.parts[0].dtype, site.plan.stage, site.point, 0)


def _step(reduce: Reduce, state: Sequence[Node]) -> Sequence[Node]:
    given = zip(reduce.reducer.state + reduce.reducer.item, (*state, *reduce.items), strict=True)
    return substitute_all(reduce.reducer.combined, dict(given))


def _unravelled(offset: Poly, shape: Sequence[Poly]) -> list[Poly]:
    """Indices of the element at `offset` in C order: 101 * k + 1 is [k, k + 1] in rows of 100."""
    indices = []
    for stride in dense_strides(shape):
        if length := stride.constant:
            whole = total(product(map(poly, m)) * int(c / length) for m, c in offset.terms)
            rest = offset - whole * length
            if rest.free <= set(counters(rest)) and all(isinstance(a, Var) for a in rest.args):
                whole += likely(rest, 0) // length
        else:
            whole, _ = offset.divided(stride)
        indices.append(whole)
        offset -= whole * stride
    return indices
