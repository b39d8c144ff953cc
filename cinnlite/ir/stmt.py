"""The loop IR. It knows nothing of C. A body is a tuple of statements, run in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal

from cinnlite.ir.control import Target
from cinnlite.ir.dtype import UINT8, DType
from cinnlite.ir.expr import TRUE, Const, Expr, Op, Temp
from cinnlite.ir.graph import Reducer, Requirement
from cinnlite.ir.index import ONE, ZERO, Poly, Var, poly, total
from cinnlite.ir.node import Node
from cinnlite.ir.routine import Routine
from cinnlite.ir.walk import find, substitute_all

Kind = Literal["serial", "unrolled", "vector", "parallel"]


@dataclass(frozen=True, eq=False, repr=False)
class Buffer:
    """A run of elements in memory or, with no size, a variable.

    One whose role is "least" is an int64 that threads share. It keeps the least that is stored.
    One that is "growing" has no room but what a `Reserve` makes, and one that is "lent" is
    wherever the last `Extern` that has it for an output has put it.
    """

    name: str
    dtype: DType
    size: Poly | None
    role: Literal["in", "out", "inout", "local", "least", "growing", "lent"] = "local"
    data: bytes | None = None  # the elements of a constant table
    streamed: bool = False  # whether its whole vectors are written past the caches
    overlaps: bool = False  # whether it may share memory with another that says the same
    #: Of such an input: how far into the output it starts, if that is fixed.
    shift: int | None = None
    is_named: bool = False  # whether it has the name of one of the user's variables

    def at(self, offset: Poly = ZERO, predicate: Expr = TRUE) -> Load:
        return Load(self.dtype, self, offset, ZERO, predicate)


class Load(Expr):
    """The elements at `offset + stride * lane`. Where `predicate` is false, none is touched."""

    buffer: Buffer
    offset: Poly
    stride: Poly
    predicate: Expr

    @property
    def args(self) -> tuple[Poly, Poly, Expr]:
        return (self.offset, self.stride, self.predicate)

    def rebuild(self, args: Sequence[Any]) -> Load:
        return Load(self.dtype, self.buffer, *args)

    @property
    def first_lanes(self) -> int | None:
        """How many lanes it has, if its mask is a constant prefix."""
        match self.predicate:
            case Op(name="prefix", operands=(Const() as count,)):
                return max(0, min(int(count.value), self.dtype.lanes))
        return None

    def where(self, condition: Expr) -> Load:
        return self.rebuild([self.offset, self.stride, self.predicate & condition])


@dataclass(frozen=True)
class Write:
    """`targets = values` or, with a reducer, `values` folded into `targets`.

    Vectors folded into scalars are folded across their lanes.
    """

    targets: tuple[Load, ...]
    values: tuple[Expr, ...]
    reducer: Reducer | None = None
    slot: int = 0  # writes to one target from different slots may keep separate accumulators
    is_subtotal: bool = False  # whether an accumulator may start from the reducer's identity


@dataclass(frozen=True)
class Store:
    """Independent writes, which may be interleaved: every value is read before any is written."""

    writes: tuple[Write, ...]
    prefetches: tuple[Load, ...] = ()


@dataclass(frozen=True)
class For:
    """`for var in range(stop)`."""

    var: Var
    stop: Poly
    body: Body
    kind: Kind = "serial"
    reduces: bool = False  # whether its iterations fold into the same elements
    lanes: int = 1  # of a vector loop: the lanes in a vector,
    vectors: int | None = None  # and how many vectors are interleaved, if the schedule says
    least: int = 0  # bounds on the number of iterations, as far as they are known
    most: int | None = None
    is_whole: bool = False  # whether each iteration must run as it stands, and to its end


@dataclass(frozen=True)
class If:
    condition: Expr
    body: Body
    otherwise: Body = ()
    is_lopsided: bool = True  # whether an `otherwise` is known to be the rarer way


@dataclass(frozen=True)
class Block:
    """A `Goto` of its target goes on after it."""

    target: Target
    body: Body


@dataclass(frozen=True)
class Goto:
    target: Target


@dataclass(frozen=True)
class Produce:
    """The statements that compute one stage."""

    name: str
    body: Body
    label: str = ""  # the user's variable


@dataclass(frozen=True)
class Let:
    """Names a value for the rest of the body."""

    name: Temp | Var
    value: Expr


@dataclass(frozen=True)
class Allocate:
    """Makes a buffer for the rest of the body: on the stack, or at a byte of the scratch memory."""

    buffer: Buffer
    place: Poly | None = None


@dataclass(frozen=True)
class Reserve:
    """Makes room in a growing buffer for the elements before `end`, which may move the others."""

    end: Load


@dataclass(frozen=True)
class Hand:
    """Gives a growing buffer to the caller, as its address in `address`."""

    start: Load
    address: Load


@dataclass(frozen=True)
class Fail:
    """Ends the function with the error of `requirement`."""

    requirement: Requirement


class Code(Expr):
    """The number that a back end gives to a failure."""

    requirement: Requirement


@dataclass(frozen=True)
class Launch:
    """Runs the iterations of `loop` on the thread pool, as a function of `captures`."""

    name: str
    loop: For
    captures: tuple[Buffer | Temp | Var, ...]
    work: Poly  # roughly how many cycles one iteration takes


@dataclass(frozen=True)
class Outlined:
    """Runs `loop` as a function of `captures`, which has every register to itself."""

    name: str
    loop: For
    captures: tuple[Buffer | Temp | Var, ...]


@dataclass(frozen=True)
class Invoke:
    """Calls a routine of MKL on the `count` elements from `source` on, if there are any."""

    name: str
    count: Poly
    source: Load
    target: Load


@dataclass(frozen=True)
class Run:
    """Calls one of the function's steps, and ends the function if that fails.

    There is an argument for each of its parameters, and last for its scratch memory if it has any.
    """

    step: int
    sizes: tuple[Poly, ...]
    arguments: tuple[Load, ...]
    status: Load | None = None  # a variable that gets the `Code` of its failure, which ends nothing


@dataclass(frozen=True)
class Extern:
    """Calls a routine. A call back goes by its `number`, and ends the function if it raises."""

    routine: Routine
    sizes: tuple[Poly, ...]
    inputs: tuple[Load, ...]
    outputs: tuple[Load, ...]
    spans: tuple[Poly, ...] = ()  # how many elements of each of those it takes, if that is known
    status: Load | None = None  # a variable for what a native function returns
    number: int = 0

    @property
    def work(self) -> Poly:
        """Roughly how many operations it takes. That of a call back is Python's affair."""
        return (
            ONE if self.routine.callback else total([*self.spans, ONE]) * (*self.sizes, poly(8))[0]
        )


@dataclass(frozen=True)
class Poll:
    """Counts `work`. After each `PERIOD` of it, the caller may end the function or task here."""

    work: Poly


PERIOD = 2**23  # operations

_Plain = Store | For | If | Produce | Let | Allocate | Fail | Launch | Outlined | Invoke | Run
Stmt = _Plain | Block | Goto | Poll | Reserve | Hand | Extern
Body = tuple[Stmt, ...]

#: How many threads the call may use, and which of them runs a parallel iteration.
THREADS = Var("threads")
WORKER = Var("worker")
#: What the polls of a call share, on all of its threads.
WATCH = Var("watch")
#: The call's heap memory.
SCRATCH = Buffer("scratch", UINT8, ZERO)


@dataclass(frozen=True)
class Parameter:
    """An array argument."""

    buffer: Buffer
    shape: tuple[Poly, ...]
    strides: tuple[Poly, ...]
    cells: int = 1  # of the buffer, for each element: a complex one takes two


@dataclass(frozen=True)
class Function:
    sizes: tuple[Var, ...]
    parameters: tuple[Parameter, ...]
    checks: Body  # of the sizes, run first
    body: Body
    scratch: Poly = ZERO  # bytes of heap
    tables: tuple[Buffer, ...] = ()
    steps: tuple[Function, ...] = ()  # which have no checks of their own
    label: str = ""  # of a step: what it computes
    #: By its counter, what has become of each loop of the program.
    notes: Mapping[Var, str] = field(default_factory=dict, compare=False)

    @property
    def strides(self) -> list[Temp]:
        """The strides that are arguments."""
        return find(Temp, [stride for p in self.parameters for stride in p.strides])

    @property
    def requirements(self) -> list[Requirement]:
        failures = (stmt for stmt in self.statements() if isinstance(stmt, Fail))
        return list(dict.fromkeys(stmt.requirement for stmt in failures))

    @property
    def late_requirements(self) -> set[Requirement]:
        """Those that are tested on the way: of indices from data, or from a loop's counter."""
        early = (stmt.requirement for stmt in statements(self.checks) if isinstance(stmt, Fail))
        return set(self.requirements).difference(early)

    def statements(self) -> Iterator[Stmt]:
        """Every statement, those of the steps that it calls too."""
        called = sorted({stmt.step for stmt in statements(self.body) if isinstance(stmt, Run)})
        for function in (self, *(self.steps[number] for number in called)):
            yield from statements(function.checks + function.body)


def assign(target: Load, value: Expr) -> Store:
    return Store((Write((target,), (value,)),))


def as_one_reduction(body: Body) -> Body:
    """The subloops of a reduction loop in a loop of one iteration, to share accumulators."""
    return (For(Var("once"), ONE, body, reduces=True),)


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    match stmt:
        case If():
            return stmt.body, stmt.otherwise
        case For() | Produce() | Block():
            return (stmt.body,)
        case Launch() | Outlined():
            return ((stmt.loop,),)
    return ()


def statements(body: Body) -> Iterator[Stmt]:
    """Every statement in `body`, each before those inside it."""
    for stmt in body:
        yield stmt
        for inner in bodies(stmt):
            yield from statements(inner)


def writes(body: Body) -> list[Write]:
    return [write for stmt in statements(body) if isinstance(stmt, Store) for write in stmt.writes]


def own_nodes(stmt: Stmt) -> list[Node]:
    """The expressions of `stmt`, without those of the statements inside it."""
    match stmt:
        case Store():
            return [*(e for w in stmt.writes for e in w.values + w.targets), *stmt.prefetches]
        case For():
            return [stmt.stop]
        case If():
            return [stmt.condition]
        case Let():
            return [stmt.value]
        case Allocate(place=Poly() as place) | Launch(work=place) | Poll(work=place):
            return [place]
        case Invoke():
            return [stmt.count, stmt.source, stmt.target]
        case Run():
            return [*stmt.sizes, *stmt.arguments, *([] if stmt.status is None else [stmt.status])]
        case Extern():
            status = [] if stmt.status is None else [stmt.status]
            return [*stmt.sizes, *stmt.inputs, *stmt.outputs, *stmt.spans, *status]
        case Reserve():
            return [stmt.end]
        case Hand():
            return [stmt.start, stmt.address]
    return []


def all_nodes(body: Body) -> list[Node]:
    return [node for stmt in statements(body) for node in own_nodes(stmt)]


def with_nodes(stmt: Stmt, new: Sequence[Any]) -> Stmt:
    """`stmt` with `new` in place of its `own_nodes`."""
    match stmt:
        case Store():
            rest = iter(new)
            changed = [
                replace(
                    write,
                    values=tuple(next(rest) for _ in write.values),
                    targets=tuple(next(rest) for _ in write.targets),
                )
                for write in stmt.writes
            ]
            return Store(tuple(changed), tuple(rest))
        case For():
            return replace(stmt, stop=new[0])
        case If():
            return replace(stmt, condition=new[0])
        case Let():
            return replace(stmt, value=new[0])
        case Allocate(place=Poly()):
            return replace(stmt, place=new[0])
        case Invoke():
            return Invoke(stmt.name, *new)
        case Reserve() | Hand():
            return type(stmt)(*new)
        case Run():
            count, end = len(stmt.sizes), len(stmt.sizes) + len(stmt.arguments)
            sizes, arguments, status = tuple(new[:count]), tuple(new[count:end]), (*new, None)[end]
            return replace(stmt, sizes=sizes, arguments=arguments, status=status)
        case Extern():
            rest, names = iter(new), ("sizes", "inputs", "outputs", "spans")
            own: Any = {name: tuple(islice(rest, len(getattr(stmt, name)))) for name in names}
            return replace(stmt, **own, status=next(rest, None))
    return stmt


def map_bodies(stmt: Stmt, change: Callable[[Body], Body]) -> Stmt:
    match stmt:
        case If():
            return replace(stmt, body=change(stmt.body), otherwise=change(stmt.otherwise))
        case For() | Produce() | Block():
            return replace(stmt, body=change(stmt.body))
    return stmt


def transform(body: Body, rule: Callable[[Stmt], Body]) -> Body:
    """Replace each statement with what `rule` makes of it, from the inside out."""
    inner = (map_bodies(stmt, lambda inside: transform(inside, rule)) for stmt in body)
    return tuple(new for stmt in inner for new in rule(stmt))


def map_nodes(body: Body, change: Callable[[Sequence[Node]], Sequence[Node]]) -> Body:
    return transform(body, lambda stmt: (with_nodes(stmt, change(own_nodes(stmt))),))


def substitute_in(body: Body, values: Mapping[Any, Node]) -> Body:
    return map_nodes(body, lambda roots: substitute_all(roots, values))
