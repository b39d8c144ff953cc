"""`explain()`: the program's loops with the nests of its steps, and what became of each stage."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from cinnlite.errors import source_of
from cinnlite.ir.dtype import FLOAT32, FLOAT64
from cinnlite.ir.graph import Stage, producers
from cinnlite.ir.index import ONE, Var
from cinnlite.ir.program import Block, Let, Loop, Program, Scope, Statement, Step, blocks
from cinnlite.ir.program import steps as steps_in
from cinnlite.ir.stmt import THREADS, Body, For, Function, Produce, bodies
from cinnlite.ir.text import show
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.language.state import State
from cinnlite.schedules.report import paths
from cinnlite.schedules.report.formulas import Row
from cinnlite.schedules.report.listings import head_of
from cinnlite.schedules.report.nests import UsersNest

#: The user's lines start no further right than this.
MARGIN = 72
MAX_LISTED = 12


def explain(
    program: Program, states: Sequence[State], steps: Sequence[Function], whole: Function
) -> str:
    """`states` and `steps` have the schedule and the loop IR of each definition."""
    scratch = f"Scratch memory: {_scratch(program, whole)}"
    if program.lowered:
        return f"{_listing(list(_instructions(whole.body)))}\n\n{scratch}"
    listing, stages, notes = _Listing(program, states, whole), list[str](), list[str]()
    rows = list(listing.block(program.body, ()))
    for number, nest in sorted(listing.nests.items()):
        step = f"step {number}, " * (not program.is_one_step)
        lines = list(_stages(nest, steps[number], _destinations(program, number)))
        stages += [f"step {number}:", *(f"  {line}" for line in lines)] if step else lines
        code = paths.code_by_stage(steps[number].body)
        for site in reversed(nest.placement.sites.values()):
            own = paths.scalar_notes(site, code[site.plan.name])
            notes += [f"{step}{nest.names[site.plan.stage]}: {note}" for note in own]
    sections = [
        _listing(rows),
        _section("Stages", stages),
        scratch,
        _section("What stays scalar", notes or ["nothing"]),
        _section("Promotions", _promotions(program)),
    ]
    return "\n\n".join(filter(None, sections))


class _Listing:
    def __init__(self, program: Program, states: Sequence[State], whole: Function) -> None:
        self._program, self._states = program, states
        self._notes = whole.notes
        self.nests: dict[int, UsersNest] = {}

    def block(self, body: Block, around: tuple[Var, ...]) -> Iterator[Row]:
        """A step's nest stands where it first runs."""
        for is_shown, group in groupby(body, self._is_shown):
            if is_shown:
                yield from _again([step for step in group if isinstance(step, Step)])
                continue
            for statement in group:
                if not isinstance(statement, Step):
                    around += (statement.variable,) if isinstance(statement, Let) else ()
                    yield from self._control(statement, around)
                else:
                    number = statement.definition
                    self.nests[number] = UsersNest(self._states[number], statement, around)
                    yield from [Row(f"# step {number}")] * (not self._program.is_one_step)
                    yield from self.nests[number].rows()

    def _control(self, statement: Statement, around: tuple[Var, ...]) -> Iterator[Row]:
        around += (statement.counter,) if isinstance(statement, Loop) else ()
        inner = [list(self.block(body, around)) for body in blocks(statement)]
        if isinstance(statement, Scope):
            yield from inner[0]
            return
        yield Row(head_of(statement), statement.line)
        if isinstance(statement, Loop) and statement.counter in self._notes:
            yield Row(f"# trips run {self._notes[statement.counter]}").indented()
        for n, rows in enumerate(inner):
            yield from [Row("else:")] * bool(n and rows)
            yield from (row.indented() for row in rows or [Row("pass")] * (not n))

    def _is_shown(self, statement: Statement) -> bool:
        return isinstance(statement, Step) and statement.definition in self.nests


def _again(steps: Sequence[Step]) -> Iterator[Row]:
    """Steps that run the C of earlier ones, on other arrays."""
    for (number, line), count in Counter((step.definition, step.line) for step in steps).items():
        yield Row(f"# step {number} again{f', {count} times' * (count > 1)}", line)


def _instructions(body: Body) -> Iterator[Row]:
    """Vector instructions, in the loops that were found among them."""
    for stmt in body:
        if isinstance(stmt, Produce):
            yield Row(stmt.name)
        elif isinstance(stmt, For):
            yield Row(f"for {stmt.var.name} in range({show(stmt.stop)}):")
            yield from (row.indented() for row in _instructions(stmt.body))
        else:
            yield from (row for inner in bodies(stmt) for row in _instructions(inner))


def _listing(rows: Sequence[Row]) -> str:
    """The rows, and beside them each of the user's lines where it starts to apply."""
    width = max((len(r.text) for r in rows if r.line and len(r.text) <= MARGIN), default=0)
    lines, last = [], ""
    for text, line in rows:
        note = f"{line}  {source_of(line)}" if line not in ("", last) else ""
        lines.append(f"{text:<{width}}   {note}".rstrip())
        last = line or last
    return "\n".join(lines)


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n  ".join([f"{title}:", *lines]) if lines else ""


def _destinations(program: Program, number: int) -> dict[Stage, str]:
    """What each output of a definition is to the whole kernel, over all the steps that call it."""
    definition, count = program.definitions[number], len(program.interface.inputs)
    kinds = dict.fromkeys(program.parameters[:count], "written into an argument")
    kinds |= dict.fromkeys(program.parameters[count:], "a result")
    calls = [step for step in steps_in(program.body) if step.definition == number]
    found = {}
    for n, stage in enumerate(definition.outputs, len(definition.inputs)):
        each = (kinds.get(step.operands[n].slot, "a temporary for later steps") for step in calls)
        found[stage] = " or ".join(dict.fromkeys(each))
    return found


def _stages(nest: UsersNest, function: Function, outputs: Mapping[Stage, str]) -> Iterator[str]:
    """Each stage under its name in the listing, with the one that a schedule knows it by."""
    state, inlined = nest.state, []
    path = paths.of_step(state, function)
    for plan in state.in_order():
        label = plan.stage.label if plan.inlined else nest.names[plan.stage]
        name = plan.name if label in ("", plan.name) else f"{label} ({plan.name!r} in a schedule)"
        if plan.inlined:
            inlined.append(name)
        elif (site := nest.placement.sites.get(plan.stage)) is None:
            yield f"{name}: never read"
        else:
            where = outputs.get(plan.stage, "stored whole")
            if loops := [level for level in site.outer if level.stop is not ONE]:
                owner = nest.names[state.by_name[loops[-1].owner]]
                where = f"computed at loop {loops[-1].loop.name} of {owner}"
            window = ", in a sliding window" * (site.window is not None)
            yield f"{name}: {where}{window}, {path[plan.name]}"
    if inlined:
        more = f" and {len(inlined) - MAX_LISTED} more" * (len(inlined) > MAX_LISTED)
        yield f"inlined: {', '.join(inlined[:MAX_LISTED])}{more}"


def _scratch(program: Program, function: Function) -> str:
    text = f"{show(function.scratch)} bytes"
    if function.scratch.free:
        typical = Typical({**Typical.of(program.interface), THREADS: 1})
        sizes = ", at the estimated sizes" * (function.scratch.free != {THREADS})
        text += f" ({typical(function.scratch)} on one thread{sizes})"
    return text


def _promotions(program: Program) -> list[str]:
    """Where NumPy's promotion turns float32 work into float64."""
    notes = (
        f"{stage.line}: {stage.name} widens float32 to float64, as in NumPy. If that is "
        "not meant, make its other operand float32, or a Python float."
        for definition in program.definitions
        for stage in definition.stages
        if _widens(stage)
    )
    return list(dict.fromkeys(notes))


def _widens(stage: Stage) -> bool:
    read = {dtype for source in producers(stage.body) for dtype in source.dtypes}
    is_meant = stage.named or stage.name in ("cast", "compute")
    return stage.dtypes == (FLOAT64,) and FLOAT32 in read and not is_meant
