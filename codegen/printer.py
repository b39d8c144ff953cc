"""A function of the loop IR as C, in GCC's and Clang's vector extensions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from cinnlite.codegen.expressions import SUM, Expressions
from cinnlite.codegen.helpers import Helpers
from cinnlite.codegen.names import Names, identifier, public_identifier
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import TRUE, Const, Expr, Temp
from cinnlite.ir.index import ZERO, Poly, Var
from cinnlite.ir.stmt import (
    SCRATCH,
    THREADS,
    WORKER,
    Allocate,
    Body,
    Buffer,
    Fail,
    For,
    Function,
    If,
    Invoke,
    Launch,
    Let,
    Load,
    Produce,
    Stmt,
    Store,
    Write,
    all_nodes,
    statements,
)
from cinnlite.ir.walk import find
from cinnlite.target import Target

#: What a kernel returns: 0, this, or `FIRST_REQUIREMENT` plus the number of the one that failed.
OUT_OF_MEMORY = 1
FIRST_REQUIREMENT = 2

LINE_LENGTH = 92

Thing = Buffer | Temp | Var


class Argument(NamedTuple):
    thing: Thing
    type: str  # ends where the name begins
    name: str

    @property
    def declaration(self) -> str:
        return f"{self.type}{'restrict ' if self.type.endswith('*') else ''}{self.name}"


class Printer:
    """Prints `function` as `static int <name>_kernel(arguments, [parallel_for, threads])`."""

    def __init__(self, function: Function, name: str, target: Target) -> None:
        self.function, self.name, self.target = function, public_identifier(name), target
        self.helpers, self.names = Helpers(target), Names()
        self.expressions = Expressions(self.helpers, self.names)
        self.threaded = any(isinstance(stmt, Launch) for stmt in statements(function.body))
        self.uses_mkl = any(isinstance(stmt, Invoke) for stmt in statements(function.body))
        self._codes = {r: code for code, r in enumerate(function.requirements, FIRST_REQUIREMENT)}
        self._temporaries, self._tasks = count(1), count(1)
        self._cleanup: list[str] = []  # what must come before a return

        self.kernel = self.names.declare(self, f"{self.name}_kernel")
        buffers = [parameter.buffer for parameter in function.parameters]
        things: list[Thing] = [*function.sizes, *buffers, *function.strides]
        self.arguments = [Argument(t, self._type(t), self.names.declare(t, t.name)) for t in things]
        #: The C functions: those of the parallel loops, and last the kernel.
        self.definitions: list[str] = []
        self.definitions.append(self._kernel())

    def _kernel(self) -> str:
        function = self.function
        parameters = [argument.declaration for argument in self.arguments]
        if self.threaded:
            threads = self.names.declare(THREADS, THREADS.name)
            parameters += ["cinnlite_pool *parallel_for", f"int64_t {threads}"]
        lines = [line for table in function.tables for line in self._table(table)]
        lines += self._lines(function.checks)
        if function.scratch is not ZERO:
            heap = self.names.declare(function, "heap")
            scratch = self.names.declare(SCRATCH, SCRATCH.name)
            lines += [
                f"void *{heap} = __builtin_malloc({self.expressions.text(function.scratch + 64)});",
                f"if (!{heap}) return {OUT_OF_MEMORY};",
                f"uint8_t *{scratch} = (uint8_t *){heap} + -(uintptr_t){heap} % 64;",
            ]
            self._cleanup.append(f"__builtin_free({heap});")
        lines += [*self._lines(function.body), *self._cleanup, "return 0;"]
        unused = [f"(void){a.name};" for a in self.arguments if a.thing not in self.names.used]
        return definition(f"static int {self.kernel}", parameters, unused + lines)

    def _table(self, table: Buffer) -> list[str]:
        data, size = table.data or b"", table.dtype.bytes
        values = [Const(table.dtype, data[at : at + size]) for at in range(0, len(data), size)]
        name = self.names.declare(table, table.name)
        start = f"static const {self.helpers.type(table.dtype)} {name}[] = {{"
        return listed(start, list(map(self.expressions.text, values)), "};")

    def _type(self, thing: Thing) -> str:
        if not isinstance(thing, Buffer) or thing.size is None:
            return f"{self.helpers.type(INT64 if isinstance(thing, Var) else thing.dtype)} "
        return f"{'const ' if thing.role == 'in' else ''}{self.helpers.type(thing.dtype)} *"

    def _declared(self, thing: Thing, name: str, value: str) -> str:
        return f"{self._type(thing)}{self.names.declare(thing, name)} = {value};"

    def _lines(self, body: Body) -> Iterator[str]:
        """A variable is declared where it is first needed, with its value if it gets one there."""
        waiting: set[Buffer] = set()
        for stmt in _flattened(body):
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
            case Let(name, value):
                yield self._declared(name, f"{name.name}{next(self._temporaries)}", text(value))
            case For():
                yield from self._loop(stmt, "0", self.expressions.code(stmt.stop).at_least(SUM))
            case If(condition, (Fail(requirement),), ()):
                leave = " ".join([*self._cleanup, f"return {self._codes[requirement]};"])
                yield f"if ({text(condition)}) " + (f"{{ {leave} }}" if self._cleanup else leave)
            case If(condition, body, ()):
                yield from [f"if ({text(condition)}) {{", *self._block(body), "}"]
            case If(condition, body, otherwise):
                yield from [f"if (LIKELY({text(condition)})) {{", *self._block(body)]
                yield from ["} else {", *self._block(otherwise), "}"]
            case Produce(name):
                yield f"/* {identifier(name).rstrip('_')} */"
            case Allocate(buffer, Poly() as place):
                start = f"({self._type(buffer)}){address(SCRATCH.at(place))}"
                yield self._declared(buffer, buffer.name, start)
            case Allocate(Buffer(size=Poly() as size) as buffer):
                name_in_c = self.names.declare(buffer, buffer.name)
                yield f"_Alignas(64) {self.helpers.type(buffer.dtype)} {name_in_c}[{text(size)}];"
            case Launch():
                yield from self._launch(stmt)
            case Invoke(name, length, source, target):
                routine = self.helpers.routine(name, target.dtype)
                yield f"{routine}({text(length)}, {address(source, True)}, {address(target)});"

    def _loop(self, loop: For, start: str, stop: str) -> list[str]:
        with self.names.scope():
            var = self.names.declare(loop.var, loop.var.name)
            head = f"for (int64_t {var} = {start}; {var} < {stop}; {var}++) {{"
            return [head, *self._block(loop.body), "}"]

    def _launch(self, launch: Launch) -> list[str]:
        """The loop as a function, whose pointers can be `restrict`, and the call of it."""
        task = f"cinnlite_{identifier(launch.name).rstrip('_')}_{next(self._tasks)}"
        captures = [Argument(t, self._type(t), self.names[t]) for t in launch.captures]
        with self.names.scope():
            self.names.used.discard(WORKER)
            worker = self.names.declare(WORKER, WORKER.name)
            loop = self._loop(launch.loop, "begin", "end")
        share = ["begin", "end", worker] if WORKER in self.names.used else ["begin", "end"]
        parameters = [f"int64_t {name}" for name in share] + [c.declaration for c in captures]
        fields = listed(f"struct {task} {{ ", [f"{c.type}{c.name};" for c in captures], " };", " ")
        unpack = [
            f"const struct {task} *a = args;",
            *([] if worker in share else [f"(void){worker};"]),
            *listed(f"{task}(", share + [f"a->{c.name}" for c in captures], ");"),
        ]
        standard = ["const void *args", "int64_t begin", "int64_t end", f"int64_t {worker}"]
        self.definitions += [
            definition(f"static void {task}", parameters, loop),
            "\n".join(fields),
            definition(f"static void {task}_task", standard, unpack),
        ]
        start = f"parallel_for({task}_task, &(struct {task}){{"
        counts = map(self.expressions.text, (launch.loop.stop, launch.work, THREADS))
        return [*listed(start, [c.name for c in captures], "},"), f"        {', '.join(counts)});"]


def listed(start: str, items: Sequence[str], end: str, separator: str = ", ") -> list[str]:
    """`items` between `start` and `end`, on as many lines as it takes."""
    lines = [start]
    for n, item in enumerate(items):
        if n and len(lines[-1]) + len(item) > LINE_LENGTH:
            lines[-1:] = lines[-1].rstrip(), " " * 8
        lines[-1] += item + separator
    return [*lines[:-1], lines[-1].removesuffix(separator) + end]


def definition(head: str, parameters: Sequence[str], body: Sequence[str]) -> str:
    signature = listed(f"{head}(", parameters, ") {")
    return "\n".join([*signature, *(f"    {line}" for line in body), "}"])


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
        yield from [*_flattened(stmt.body[:own]), Produce(stmt.name, ()), *stmt.body[own:]]
