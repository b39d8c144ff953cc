"""Each level of the IR as text, for those who work on the compiler."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cinnlite.ir import stmt as ir
from cinnlite.ir.control import Control
from cinnlite.ir.definition import fresh_name
from cinnlite.ir.expr import TRUE, Op, Shuffle
from cinnlite.ir.graph import Part, Reduce, Stage
from cinnlite.ir.index import ENDLESS, ZERO, LoopIndex
from cinnlite.ir.node import Node
from cinnlite.ir.program import (
    Block,
    Extern,
    Hand,
    If,
    Leave,
    Let,
    Loop,
    Program,
    Raise,
    Scope,
    Statement,
    Step,
    blocks,
)
from cinnlite.ir.text import show, show_all, show_shape
from cinnlite.ir.update import Entry, Exit, Recurrence, Update
from cinnlite.schedules.report.formulas import Formulas, Text


def of_graph(stages: Sequence[Stage]) -> str:
    """`stages` are in the order of the trace."""
    names: dict[Stage, str] = {}
    lines, around = list[str](), list[Recurrence]()
    for stage in stages:
        name = names[stage] = fresh_name(stage.label or stage.name, set(names.values()))
        formulas = _Formulas(lambda read: (names[read.stage], read.indices), {}, ())
        if isinstance(stage, Entry) and stage.loop not in around:
            lines.append(f"{'  ' * len(around)}{_head(stage.loop.counter)}")
            around.append(stage.loop)
        elif isinstance(stage, Exit) and stage.entry.loop in around:
            around.pop()
        match stage:
            case Entry():
                text = f"{name} = entry({names[stage.initial]})"
            case Exit():
                text = f"{name} = exit({names[stage.entry]} <- {names[stage.final]})"
            case Update(value=value):
                text = (
                    f"{name} = {formulas.of(stage.target)} <- {formulas.of(value.read(value.axes))}"
                )
            case Control():
                text = f"{type(stage).__name__.lower()} {names.get(stage.value or stage.old, '')}"
            case Stage(body=()):
                text = f"{name}: {stage.dtypes[0]} {show_shape(stage.shape)}"
            case _:
                text = f"{formulas.of(stage.read(stage.axes))} = {formulas.of(*stage.body)}"
        lines.append("  " * len(around) + text)
    return "\n".join(lines)


def of_program(program: Program) -> str:
    def block(body: Block) -> Iterator[str]:
        for statement in body:
            if not isinstance(statement, Step):
                yield head_of(statement)
                for n, inner in enumerate(blocks(statement)):
                    yield from ["else:"] * n
                    yield from _indented(block(inner))
                continue
            places = [
                x.slot.name + f" + {show(x.offset)}" * (x.offset is not ZERO)
                for x in statement.operands
            ]
            count = len(program.definitions[statement.definition].inputs)
            given = ", ".join([*map(show, statement.sizes), *places[:count]])
            yield f"{', '.join(places[count:])} = definition{statement.definition}({given})"

    return "\n".join(block(program.body))


def head_of(statement: Statement) -> str:
    """The first line of what is no step."""
    match statement:
        case Loop(counter):
            return "while True:" if counter.trips is ENDLESS else _head(counter)
        case If(condition):
            return f"if {condition.slot.name}:"
        case Let(variable, value):
            return f"{variable.name} = {value.slot.name}"
        case Extern(routine, _, inputs, outputs):
            given, made = (", ".join(x.slot.name for x in each) for each in (inputs, outputs))
            how = "a call back" if routine.callback else "in C"
            return f"{made}{' = ' * bool(made)}{routine.title}({given})  # {how}"
        case Hand(array):
            return f"return {array.slot.name}"
        case Raise(requirement):
            return f"raise {type(requirement.raised).__name__}"
        case Scope(target) | Leave(target):
            return target.name + ":" * isinstance(statement, Scope)
    return ""


def of_loop_ir(body: ir.Body) -> str:
    return "\n".join(_statements(body, _Formulas(lambda read: ("", ()), {}, ())))


def _statements(body: ir.Body, formulas: _Formulas) -> Iterator[str]:
    for stmt in body:
        match stmt:
            case ir.Store():
                for write in stmt.writes:
                    yield f"{formulas.of(*write.targets)} = {formulas.of(*write.values)}"
            case ir.For():
                yield f"{stmt.kind} for {stmt.var.name} in range({show(stmt.stop)}):"
            case ir.Let():
                yield f"let {stmt.name.name} = {formulas.of(stmt.value)}"
            case ir.Allocate():
                yield f"allocate {stmt.buffer.name}: {stmt.buffer.dtype}"
            case _:
                about = getattr(stmt, "name", "") or formulas.of(*ir.own_nodes(stmt))
                yield f"{type(stmt).__name__.lower()} {about}:"
        for n, inner in enumerate(filter(None, ir.bodies(stmt))):
            yield from ["else:"] * n
            yield from _indented(_statements(inner, formulas))


class _Formulas(Formulas):
    def of(self, *roots: Node) -> str:
        rows = [f"({row.text}) " for row in self.rows(roots)]
        return "".join(rows) + ", ".join(self.texts[root].text for root in roots)

    def _text(self, node: Node) -> Text:
        parts = [self.texts[part].text for part in self._split(node)[1]]
        match node:
            case ir.Load(buffer=buffer, dtype=dtype):
                lanes = f" :{dtype.lanes}" * (dtype.lanes > 1)
                mask = f" if {parts[2]}" * (node.predicate is not TRUE)
                return Text(buffer.name + f"[{parts[0]}{lanes}{mask}]" * (buffer.size is not None))
            case Reduce():
                return Text(f"{node.reducer.name}({', '.join(parts)} over {show_all(node.axes)})")
            case Part() | Op(name="broadcast"):
                return Text(parts[0])
            case Shuffle():
                return Text(f"shuffle({', '.join(parts)}, {list(node.indices)})")
        return super()._text(node)


def _head(counter: LoopIndex) -> str:
    return f"for {counter.name} in range({show(counter.trips)}):"


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
