"""The graph: pure stages, with no loop order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple, TypeVar

from cinnlite.errors import Error
from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import Expr, Temp
from cinnlite.ir.index import ONE, Axis, Poly, poly, product, twins
from cinnlite.ir.node import Node
from cinnlite.ir.walk import find

#: Rows of an input up to this length, such as pixels, lie end to end: vectors can span them.
MAX_DENSE_ROW = 16


#: Serials lie far apart, so that stages can be put between them, and others between those.
_LEVEL, _DEPTH = 40, 8  # in bits; how many times
next_serial = count(2 ** (_LEVEL * _DEPTH), 2 ** (_LEVEL * _DEPTH)).__next__
_next_offset = count(1).__next__


S = TypeVar("S", bound="Stage")


class Requirement(NamedTuple):
    """Something that must hold of the sizes, and the error for a call where it does not."""

    condition: Expr
    error: type[Error]
    message: str
    raised: BaseException | None = None  # by the user's own code


@dataclass(frozen=True, eq=False, repr=False)
class Stage:
    """A tensor: an input, or `body` at every point of `axes`.

    A body has several values where a reducer keeps a tuple. It holds at most one `Reduce`.
    """

    name: str
    axes: tuple[Axis, ...]
    dtypes: tuple[DType, ...]
    body: tuple[Expr, ...]
    line: str  # the user's file and line
    named: bool = False  # whether the user chose the name
    requires: tuple[Requirement, ...] = ()
    #: The user's variable that held it. C and reports show it, and nothing else goes by it.
    label: str = field(default="", kw_only=True)
    serial: int = field(default_factory=next_serial, init=False)  # the order of creation

    @property
    def is_input(self) -> bool:
        return not self.body

    @property
    def shape(self) -> tuple[Poly, ...]:
        return tuple(axis.extent for axis in self.axes)

    @property
    def points(self) -> Poly:
        """Its elements, times the steps of its reduction."""
        return product([*self.shape, *(x.extent for r in find(Reduce, self.body) for x in r.axes)])

    @cached_property
    def strided_axes(self) -> tuple[int, ...]:
        """The axes whose strides come with the argument. Along the others it must be dense."""
        rows = [product(self.shape[d + 1 :]).constant for d in range(len(self.axes))]
        return tuple(
            d
            for d, row in enumerate(rows)
            if self.is_input and self.shape[d] is not ONE and (row is None or row > MAX_DENSE_ROW)
        )

    def read(self, indices: Sequence[Node], part: int = 0) -> Read:
        return Read(self.dtypes[part], self, tuple(map(poly, indices)), part)

    def copy(self, name: str, part: int = 0) -> Stage:
        """A plain stage that reads one value of this one."""
        axes = twins(self.axes)
        return Stage(name, axes, (self.dtypes[part],), (self.read(axes, part),), self.line)

    def like(self, axes: Sequence[Axis], body: Sequence[Expr]) -> Stage:
        """A plain stage with the same names and line."""
        dtypes = tuple(expr.dtype for expr in body)
        return Stage(self.name, tuple(axes), dtypes, tuple(body), self.line, label=self.label)

    def one_for_each_value(self) -> list[Stage]:
        parts = range(len(self.dtypes))
        return [self.copy(self.name, part) for part in parts] if parts[1:] else [self]


def backdated(stage: S, serial: int, is_before: bool = False) -> S:
    """A new stage, put just after that serial or just before. Several keep their own order."""
    level = min(((serial & -serial).bit_length() - 1) // _LEVEL, _DEPTH) - 1
    vars(stage)["serial"] = serial + (
        _next_offset() - 2 ** (_LEVEL - 1) * is_before << _LEVEL * level
    )
    return stage


class Read(Expr):
    stage: Stage
    indices: tuple[Poly, ...]
    part: int

    @property
    def args(self) -> tuple[Poly, ...]:
        return self.indices

    def rebuild(self, args: Sequence[Poly]) -> Read:
        return self.stage.read(args, self.part)


class Reducer(Node):
    """A fold: from `initial`, each item turns `state` into `combined`."""

    name: str
    state: tuple[Temp, ...]
    item: tuple[Temp, ...]
    combined: tuple[Expr, ...]
    initial: tuple[Expr, ...]
    commutative: bool  # and associative, with `initial` its identity: any order will do
    needs_items: bool  # whether folding nothing is an error
    #: What is true of a state that no later item can change, if there are such states.
    is_settled: Expr | None = None
    #: A cheaper `combined`, for an item that comes after all those in the state.
    in_order: tuple[Expr, ...] = ()

    @property
    def for_any_order(self) -> Reducer:
        if not self.in_order:
            return self
        flags = self.commutative, self.needs_items, self.is_settled
        return Reducer(self.name, self.state, self.item, self.combined, self.initial, *flags)

    @property
    def is_float_sum(self) -> bool:
        return self.name == "sum" and self.state[0].dtype.is_float


class Reduce(Node):
    """`items` folded over `axes`, at the points where no polynomial of `where` is negative."""

    reducer: Reducer
    items: tuple[Expr, ...]
    axes: tuple[Axis, ...]
    where: tuple[Poly, ...]

    @property
    def args(self) -> tuple[Node, ...]:
        return self.items + self.where

    def rebuild(self, args: Sequence[Any]) -> Reduce:
        count = len(self.items)
        return Reduce(self.reducer, tuple(args[:count]), self.axes, tuple(args[count:]))

    @property
    def parts(self) -> tuple[Expr, ...]:
        return tuple(Part(old.dtype, self, part) for part, old in enumerate(self.reducer.state))


class ScanOrScatter(Reduce):
    """A fold that fills whole axes of its stage, those of the numbers `along`.

    It begins from `start`, in place of the reducer's `initial`. Each step writes at `places` on
    those axes, so they have no loops that a schedule could move. It is the whole of a body.
    """

    start: tuple[Expr, ...]
    along: tuple[int, ...]
    places: tuple[Poly, ...]

    @property
    def args(self) -> tuple[Node, ...]:
        return self.start + self.places + self.items + self.where

    def rebuild(self, args: Sequence[Any]) -> ScanOrScatter:
        rest = iter(args)
        start, places, items = (
            tuple(islice(rest, len(old))) for old in (self.start, self.places, self.items)
        )
        return type(self)(self.reducer, items, self.axes, tuple(rest), start, self.along, places)


class Scatter(ScanOrScatter):
    """Each element begins as `start`, and an item is folded into the element at its place."""


class Scan(ScanOrScatter):
    """One state goes through all the items, and its value after each is the element there."""


class Part(Expr):
    """One value of a reduction's result."""

    reduce: Reduce
    part: int

    @property
    def args(self) -> tuple[Reduce]:
        return (self.reduce,)

    def rebuild(self, args: Sequence[Reduce]) -> Expr:
        return args[0].parts[self.part]


def reduction_of(body: Sequence[Expr]) -> Reduce | None:
    return next(iter(find(Reduce, body)), None)


def filled_axes(body: Sequence[Expr]) -> tuple[int, ...]:
    reduce = reduction_of(body)
    return reduce.along if isinstance(reduce, ScanOrScatter) else ()


def open_axes(node: Node) -> set[Axis]:
    """The axes in `node` that no reduction inside it runs over."""
    bound = {axis for reduce in find(Reduce, [node]) for axis in reduce.axes}
    return {var for var in node.free if isinstance(var, Axis)} - bound


def producers(body: Sequence[Expr]) -> list[Stage]:
    """The stages that `body` reads."""
    return list(dict.fromkeys(read.stage for read in find(Read, body)))
