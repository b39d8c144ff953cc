"""A function of the loop IR as C, in GCC's and Clang's vector extensions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from cinnlite.codegen import natives
from cinnlite.codegen.expressions import SUM, Expressions
from cinnlite.codegen.helpers import Helpers
from cinnlite.codegen.interleave import Element, Interleaved, reroll
from cinnlite.codegen.names import Names, identifier, public_identifier
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import TRUE, Const, Expr, Named, Temp
from cinnlite.ir.index import ENDLESS, ZERO, Poly, Var
from cinnlite.ir.stmt import (
    SCRATCH,
    THREADS,
    WATCH,
    WORKER,
    Allocate,
    Block,
    Body,
    Buffer,
    Code,
    Extern,
    Fail,
    For,
    Function,
    Goto,
    Hand,
    If,
    Invoke,
    Launch,
    Let,
    Load,
    Outlined,
    Poll,
    Produce,
    Reserve,
    Run,
    Stmt,
    Store,
    Write,
    all_nodes,
)
from cinnlite.ir.walk import find
from cinnlite.target import Target

#: What a kernel returns: 0, this, or `FIRST_REQUIREMENT` plus the number of the one that failed.
OUT_OF_MEMORY = 1
FIRST_REQUIREMENT = 2
INTERRUPTED = -3  # Python has raised, in a poll or a call back

LINE_LENGTH = 92
LARGE_SCRATCH = 2**22  # bytes
#: A step that is called from more places is never inlined, so that compiling takes linear time.
MAX_INLINED = 4

Thing = Buffer | Temp | Var


class CParameter(NamedTuple):
    thing: Thing
    type: str  # ends where the name begins
    name: str

    @property
    def declaration(self) -> str:
        is_restrict = self.type.endswith("*") and not getattr(self.thing, "overlaps", False)
        return f"{self.type}{'restrict ' * is_restrict}{self.name}"


class Printer:
    """Prints `function` as `static int <name>_kernel(arguments, [parallel_for, threads])`."""

    def __init__(
        self, function: Function, name: str, target: Target, is_loaded: bool = False
    ) -> None:
        """One that `is_loaded` by Python can call the library that all kernels share."""
        self._is_loaded = is_loaded
        self.function, self.name, self.target = function, public_identifier(name), target
        self.helpers, self.names = Helpers(target), Names()
        self.expressions = Expressions(self.helpers, self.names)
        self.threaded, self.uses_mkl = _takes_pool(function), _has(function, Invoke)
        self.polls, self._in_task = _has(function, Poll), False
        self._codes = {r: code for code, r in enumerate(function.requirements, FIRST_REQUIREMENT)}
        for requirement, code in self._codes.items():
            self.names.alias(Code(INT64, requirement), str(code))
        self._temporaries, self._tasks = count(1), count(1)
        self._cleanup: list[str] = []  # what must come before a return
        #: The statement that goes to each target from the innermost loop, and the labels in use.
        self._exits: dict[object, str] = {}
        self._labels: dict[object, str] = {}
        self._ends: dict[int, object] = {}  # by the id of a loop, the target that follows it
        self._can_fail = [_has(step, Fail) or _has(step, Poll) for step in function.steps]
        self._threaded = [_has(step, Launch) for step in function.steps]

        #: The C functions, each after those that it calls. The last is the kernel.
        self.definitions: list[str] = []
        #: The numbers of those that each step with threads has. Its own function is the last.
        self.apart: list[range] = []
        self.kernel = self.names.declare(self, f"{self.name}_kernel")
        calls = Counter(stmt.step for stmt in function.statements() if isinstance(stmt, Run))
        for number in sorted(calls):
            step, first = function.steps[number], len(self.definitions)
            head = "static " + "__attribute__((noinline)) " * (calls[number] > MAX_INLINED)
            head += f"{'int' if self._can_fail[number] else 'void'} {_step_name(number, step)}"
            with self.names.scope():
                own = self._arguments(step, *[SCRATCH] * (step.scratch is not ZERO))
                self._define(step, head, own)
            self.apart += [range(first, len(self.definitions))] * self._threaded[number]
        self.arguments = self._arguments(function)
        self._define(function, f"static int {self.kernel}", self.arguments)

    def _arguments(self, function: Function, *more: Thing) -> list[CParameter]:
        buffers = [parameter.buffer for parameter in function.parameters]
        things: list[Thing] = [*function.sizes, *buffers, *function.strides, *more]
        self.names.used.difference_update(things)
        return [CParameter(t, self._type(t), self.names.declare(t, t.name)) for t in things]

    def _define(self, function: Function, head: str, arguments: Sequence[CParameter]) -> None:
        parameters = [argument.declaration for argument in arguments]
        if _takes_pool(function):
            threads = self.names.declare(THREADS, THREADS.name)
            parameters += ["cinnlite_pool *parallel_for", f"int64_t {threads}"]
        lines = [line for table in function.tables for line in self._table(table)]
        if _has(function, Poll):
            parameters.append(f"int64_t {self.names.declare(WATCH, WATCH.name)}")
            lines.append(f"{self.helpers.macro('POLLS')};")
        lines += self._lines(function.checks)
        if function.scratch is not ZERO and function is self.function:
            heap = self.names.declare(function, "heap")
            scratch = self.names.declare(SCRATCH, SCRATCH.name)
            is_small = function.scratch.constant in range(LARGE_SCRATCH)
            size, free = self.expressions.text(function.scratch + 64), f"__builtin_free({heap});"
            if is_small:
                allocate = "__builtin_malloc"
            elif self._is_loaded:
                allocate, free = (
                    self.helpers.macro("cinnlite_borrow"),
                    f"cinnlite_return({heap}, {size});",
                )
            else:
                allocate = self.helpers.macro("cinnlite_allocate")
            lines += [
                f"void *{heap} = {allocate}({size});",
                f"if (!{heap}) return {OUT_OF_MEMORY};",
                f"uint8_t *{scratch} = (uint8_t *){heap} + -(uintptr_t){heap} % 64;",
            ]
            self._cleanup.append(free)
        lines += self._lines(function.body)
        if any(parameter.buffer.streamed for parameter in function.parameters):
            lines.append("__atomic_thread_fence(__ATOMIC_SEQ_CST); /* after streaming stores */")
        lines += self._cleanup
        lines += ["return 0;"] * (head.split()[-2] == "int")
        unused = [f"(void){a.name};" for a in arguments if a.thing not in self.names.used]
        self.definitions.append(definition(head, parameters, unused + lines))

    def _table(self, table: Buffer) -> list[str]:
        data, size = table.data or b"", table.dtype.bytes
        values = [Const(table.dtype, data[at : at + size]) for at in range(0, len(data), size)]
        name = self.names.declare(table, table.name)
        start = f"static const {self.helpers.type(table.dtype)} {name}[] = {{"
        return wrapped(start, list(map(self.expressions.text, values)), "};")

    def _type(self, thing: Thing) -> str:
        if not isinstance(thing, Buffer) or thing.size is None:
            return f"{self.helpers.type(INT64 if isinstance(thing, Var) else thing.dtype)} "
        return f"{'const ' if thing.role == 'in' else ''}{self.helpers.type(thing.dtype)} *"

    def _declared(self, thing: Thing, name: str, value: str) -> str:
        return f"{self._type(thing)}{self.names.declare(thing, name)} = {value};"

    def _lines(self, body: Body) -> Iterator[str]:
        """A variable is declared where it is first needed, with its value if it gets one there."""
        waiting: set[Buffer] = set()
        for stmt in reroll(list(_flattened(body))):
            if isinstance(stmt, Allocate) and stmt.buffer.size is None:
                waiting.add(stmt.buffer)
                continue
            used = [load.buffer for load in find(Load, all_nodes((stmt,)))] if waiting else []
            assigned = _sets_afresh(stmt)
            value = None
            for buffer in dict.fromkeys(filter(waiting.__contains__, used)):
                waiting.remove(buffer)
                if assigned is not None and buffer is assigned[0]:
                    value = self.expressions.text(assigned[1])
                zero = "0" if buffer.dtype.lanes == 1 else "{0}"
                yield self._declared(buffer, buffer.name, value or zero)
            if value is None:
                yield from self._statement(stmt)

    def _block(self, body: Body) -> list[str]:
        with self.names.scope():
            return [f"    {line}" for line in self._lines(body)]

    def _statement(self, stmt: Stmt) -> Iterator[str]:
        text, address = self.expressions.text, self.expressions.address
        match stmt:
            case Store(writes, prefetches):
                for load in prefetches:
                    yield f"__builtin_prefetch({address(load, may_stray=True)});"
                for write in writes:
                    yield from map(self.expressions.store, write.targets, write.values)
            case Let(Element() as element, value):
                yield f"{text(element)} = {text(value)};"
            case Let(Named() as name, value):
                yield self._declared(name, name.name, text(value))
            case Let(name, value):
                yield self._declared(name, f"{name.name}{next(self._temporaries)}", text(value))
            case Interleaved():
                yield from self._interleaved(stmt)
            case For():
                yield from self._loop(stmt, "0", self.expressions.code(stmt.stop).at_least(SUM))
            case If(condition, (Fail(requirement),), ()):
                test, is_late = text(condition), bool(self.function.steps)
                test = f"{self.helpers.macro('RARELY')}({test})" if is_late else test
                yield f"if ({test}) {self._leave(self._codes[requirement])}"
            case Fail(requirement):
                yield self._leave(self._codes[requirement])
            case If(condition, (Goto(target),), ()):
                yield f"if ({text(condition)}) {self._goto(target)}"
            case Goto(target):
                yield self._goto(target)
            case Poll(work):
                leave = self._leave(INTERRUPTED)
                yield f"if (INTERRUPTED({self.names[WATCH]}, {text(work)})) {leave}"
            case Block():
                yield from self._labelled(stmt)
            case If(condition, body, ()):
                yield from [f"if ({text(condition)}) {{", *self._block(body), "}"]
            case If(condition, body, otherwise):
                test = text(condition)
                test = f"{self.helpers.macro('LIKELY')}({test})" if stmt.is_lopsided else test
                yield from [f"if ({test}) {{", *self._block(body)]
                yield from ["} else {", *self._block(otherwise), "}"]
            case Produce(name, _, label) if name:
                yield f"/* {identifier(label or name).rstrip('_')} */"
            case Allocate(Buffer(role="least") as buffer):
                yield f"int64_t {self.names.declare(buffer, buffer.name)}[1] = {{INT64_MAX}};"
            case Allocate(Buffer(role="growing") as buffer):
                yield self._declared(buffer, buffer.name, "0")
                room = self.names.declare((buffer, Reserve), f"{buffer.name}_room")
                yield f"int64_t {room} = -1;"
                self._cleanup.append(f"__builtin_free({self.names[buffer]});")
            case Allocate(Buffer(role="lent") as buffer):
                yield self._declared(buffer, buffer.name, "0")
            case Reserve(Load(buffer=buffer, offset=end)):
                given = f"{self.names[buffer]}, {self.names[buffer, Reserve]}, {text(end)}"
                yield f"if (!{self.helpers.macro('RESERVE')}({given})) {self._leave(OUT_OF_MEMORY)}"
            case Hand(first, word):
                yield f"{text(word)} = (intptr_t){address(first)}, {address(first)} = 0;"
            case Allocate(buffer, Poly() as place):
                start = f"({self._type(buffer)}){address(SCRATCH.at(place))}"
                yield self._declared(buffer, buffer.name, start)
            case Allocate(Buffer(size=Poly() as size) as buffer):
                name_in_c = self.names.declare(buffer, buffer.name)
                yield f"_Alignas(64) {self.helpers.type(buffer.dtype)} {name_in_c}[{text(size)}];"
            case Launch():
                yield from self._launch(stmt)
            case Outlined():
                yield from self._call_outlined(stmt)
            case Run():
                yield from self._run(stmt)
            case Extern() if stmt.routine.callback:
                yield from self._call_back(stmt)
            case Extern():
                yield from self._call_native(stmt)
            case Invoke(name, length, source, target):
                routine = self.helpers.routine(name, target.dtype)
                yield f"{routine}({text(length)}, {address(source, True)}, {address(target)});"

    def _goto(self, target: Any) -> str:
        if target not in self._exits and target not in self._labels:
            self._labels[target] = f"{identifier(target.name)}{len(self._labels) + 1}"
        return self._exits.get(target) or f"goto {self._labels[target]};"

    def _labelled(self, block: Block) -> list[str]:
        """It needs braces only if a `goto` would pass a declaration."""
        self._ends[id(block.body[-1])] = block.target
        lines = self._block(block.body)
        if block.target in self._labels:
            return ["{", *lines, "}", f"{self._labels[block.target]}:;"]
        return [line[4:] for line in lines] if len(block.body) == 1 else ["{", *lines, "}"]

    def _leave(self, code: object) -> str:
        if self._in_task:  # which only an interruption ends
            return "return;"
        leave = " ".join([*self._cleanup, f"return {code};"])
        return f"{{ {leave} }}" if self._cleanup else leave

    def _run(self, run: Run) -> list[str]:
        text, step = self.expressions.text, self.function.steps[run.step]
        scalars = {n for n, p in enumerate(step.parameters) if p.buffer.size is None}
        values = [text(size) for size in run.sizes] + [
            text(load) if n in scalars else self.expressions.address(load)
            for n, load in enumerate(run.arguments)
        ]
        if self._threaded[run.step] and self._in_task:
            values += [self.helpers.macro("cinnlite_in_order"), "1"]
        elif self._threaded[run.step]:
            values += ["parallel_for", text(THREADS)]
        values += [self.names[WATCH]] if _has(step, Poll) else []
        start = f"{_step_name(run.step, step)}("
        if not self._can_fail[run.step]:
            return wrapped(start, values, ");")
        if run.status is not None:
            status = text(run.status)
            polls = [f"if ({status} == {INTERRUPTED}) {self._leave(status)}"] * _has(step, Poll)
            return [*wrapped(f"{status} = {start}", values, ");"), *polls]
        code = self.names.declare(object(), f"code{next(self._temporaries)}")
        return [*wrapped(f"int {code} = {start}", values, ");"), f"if ({code}) {self._leave(code)}"]

    def _call_native(self, extern: Extern) -> list[str]:
        routine, text = extern.routine, self.expressions.text
        values = list(map(text, extern.sizes))
        values += map(self.expressions.address, extern.inputs + extern.outputs)
        values += ["parallel_for", text(THREADS)] if routine.is_threaded else []
        status = "" if extern.status is None else f"{text(extern.status)} = "
        return wrapped(f"{status}{natives.define(extern, self.helpers)}(", values, ");")

    def _call_back(self, extern: Extern) -> list[str]:
        """Python gets its sizes and addresses as words, and leaves there those that it lends."""
        words = self.names.declare(object(), f"words{extern.number}")
        loads, address = extern.inputs + extern.outputs, self.expressions.address
        values = list(map(self.expressions.text, extern.sizes))
        values += [f"(intptr_t){address(load)}" for load in loads]
        call = f"{self.helpers.macro('cinnlite_call_back')}({extern.number}, {words})"
        return [
            f"/* {identifier(extern.routine.title)} */",
            *wrapped(f"int64_t {words}[] = {{", values or ["0"], "};"),
            f"if ({call}) {self._leave(INTERRUPTED)}",
            *(
                f"{address(load)} = ({self._type(load.buffer)})(intptr_t){words}[{n}];"
                for n, load in enumerate(extern.outputs, len(values) - len(extern.outputs))
                if load.buffer.role == "lent"
            ),
        ]

    def _loop(self, loop: For, start: str, stop: str) -> list[str]:
        with self.names.scope():
            var = self.names.declare(loop.var, loop.var.name)
            test = f" {var} < {stop}" * (loop.stop is not ENDLESS)
            outer, self._exits, body = self._exits, {self._ends.get(id(loop)): "break;"}, loop.body
            if body and isinstance(last := body[-1], Block):
                self._exits[last.target] = "continue;"
            lines, self._exits = self._block(body), outer
            return [f"for (int64_t {var} = {start};{test}; {var}++) {{", *lines, "}"]

    def _interleaved(self, loop: Interleaved) -> list[str]:
        count, declared = loop.stop.offset, []
        for members, element in loop.arrays.items():
            name = self.names.declare(element.array, f"t{next(self._temporaries)}")
            declared.append(f"{self._type(element.array)}{name}[{count}]; ")
            for n, member in enumerate(members):
                self.names.alias(member, f"{name}[{n}]")
        with self.names.scope():
            var = self.names.declare(loop.var, loop.var.name)
            lines = [line for stmt in loop.body for line in self._statement(stmt)]
        start = f"{''.join(declared)}{self.helpers.each(count)}({var},"
        lines[-1] = f"{lines[-1][:-1]});"
        return [f"{start} {lines[0]}"] if len(lines) == 1 else [start, *(f"    {s}" for s in lines)]

    def _outlined(self, stmt: Launch | Outlined) -> tuple[str, list[CParameter]]:
        name = f"cinnlite_{identifier(stmt.name).rstrip('_')}_{next(self._tasks)}"
        return name, [CParameter(t, self._type(t), self.names[t]) for t in stmt.captures]

    def _call_outlined(self, outlined: Outlined) -> list[str]:
        name, captures = self._outlined(outlined)
        head = f"static __attribute__((noinline)) void {name}"
        loop = list(self._statement(outlined.loop))
        self.definitions.append(definition(head, [c.declaration for c in captures], loop))
        return wrapped(f"{name}(", [c.name for c in captures], ");")

    def _launch(self, launch: Launch) -> list[str]:
        """The loop as a function, whose pointers can be `restrict`, and the call of it."""
        task, captures = self._outlined(launch)
        with self.names.scope():
            self.names.used.discard(WORKER)
            worker = self.names.declare(WORKER, WORKER.name)
            self._in_task = True
            loop = self._loop(launch.loop, "begin", "end")
            self._in_task = False
        if WATCH in launch.captures:
            loop[:0] = "POLLS;", f"if (begin == end) cinnlite_is_over({self.names[WATCH]});"
        own = ["begin", "end", worker] if WORKER in self.names.used else ["begin", "end"]
        parameters = [f"int64_t {name}" for name in own] + [c.declaration for c in captures]
        fields = wrapped(f"struct {task} {{ ", [f"{c.type}{c.name};" for c in captures], " };", " ")
        unpack = [
            f"const struct {task} *a = args;",
            *([] if worker in own else [f"(void){worker};"]),
            *wrapped(f"{task}(", own + [f"a->{c.name}" for c in captures], ");"),
        ]
        standard = ["const void *args", "int64_t begin", "int64_t end", f"int64_t {worker}"]
        self.definitions += [
            definition(f"static void {task}", parameters, loop),
            "\n".join([*fields, definition(f"static void {task}_task", standard, unpack)]),
        ]
        start = f"parallel_for({task}_task, &(struct {task}){{"
        counts = map(self.expressions.text, (launch.loop.stop, launch.work, THREADS))
        return [*wrapped(start, [c.name for c in captures], "},"), f"        {', '.join(counts)});"]


def wrapped(start: str, items: Sequence[str], end: str, separator: str = ", ") -> list[str]:
    """`items` between `start` and `end`, on as many lines as it takes."""
    lines = [start]
    for n, item in enumerate(items):
        if n and len(lines[-1]) + len(item) > LINE_LENGTH:
            lines[-1:] = lines[-1].rstrip(), " " * 8
        lines[-1] += item + separator
    return [*lines[:-1], lines[-1].removesuffix(separator) + end]


def definition(head: str, parameters: Sequence[str], body: Sequence[str]) -> str:
    signature = wrapped(f"{head}(", parameters, ") {")
    return "\n".join([*signature, *(f"    {line}" for line in body), "}"])


def _has(function: Function, kind: type) -> bool:
    return any(isinstance(stmt, kind) for stmt in function.statements())


def _takes_pool(function: Function) -> bool:
    routines = (x.routine for x in function.statements() if isinstance(x, Extern))
    return _has(function, Launch) or any(routine.is_threaded for routine in routines)


def _step_name(number: int, step: Function) -> str:
    return f"cinnlite_{identifier(step.label).rstrip('_')}_step{number}"


def _sets_afresh(stmt: Stmt) -> tuple[Buffer, Expr] | None:
    """The buffer and the value, if `stmt` is one plain assignment that reads no variable's past."""
    match stmt:
        case Store((Write((target,), (value,)),)) if target.predicate is TRUE:
            if all(load.buffer is not target.buffer for load in find(Load, [value])):
                return target.buffer, value
    return None


def _flattened(body: Body) -> Iterator[Stmt]:
    """`body` with the statements of each stage after an empty one, which stands for its comment."""
    for stmt in body:
        if not isinstance(stmt, Produce):
            yield stmt
            continue
        own = max((n + 1 for n, s in enumerate(stmt.body) if isinstance(s, Produce)), default=0)
        yield from [*_flattened(stmt.body[:own]), replace(stmt, body=()), *stmt.body[own:]]
