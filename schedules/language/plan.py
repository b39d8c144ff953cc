"""What a schedule has decided for one stage."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from cinnlite.ir.definition import fresh_name
from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import Expr
from cinnlite.ir.graph import Reduce, Stage, filled_axes, producers, reduction_of
from cinnlite.ir.index import ONE, ZERO, Axis, Poly, Var, maximum, minimum, poly, unclamped
from cinnlite.ir.stmt import Kind

#: Up to this factor an inner loop has a constant extent, which a fuse with it then runs in full.
MAX_PADDED = 4096


class LoopHandle:
    """A handle on one loop of a schedule. It goes stale when the loop is split or fused."""

    def __init__(self, name: str, reduces: bool) -> None:
        self.name = name
        self.reduces = reduces
        self._var = Var(name)

    def __repr__(self) -> str:
        return f"<loop {self.name!r}>"


class Split(NamedTuple):
    whole: LoopHandle
    outer: LoopHandle
    inner: LoopHandle
    factor: int


class Fuse(NamedTuple):
    outer: LoopHandle
    inner: LoopHandle
    whole: LoopHandle


class KindOfFold(NamedTuple):
    extents: tuple[Sequence[Poly], Sequence[Poly]]  # of the data, and of the reduction
    float_sum: DType | None


class Mark(NamedTuple):
    kind: Kind = "serial"
    vectors: int | None = None


class Prefetch(NamedTuple):
    source: Stage
    loop: LoopHandle
    distance: int


class Partial(NamedTuple):
    """How a stage that `rfactor` has made divides the steps of a reduction."""

    axis: Axis  # its own, along which the results are merged
    #: If each result is of a run of steps along one axis, the extent of that and the run's length.
    runs: tuple[Poly, int] | None


class Unfolded(NamedTuple):
    """A stage's axes in terms of its loops."""

    values: dict[Axis, Poly]
    extents: dict[LoopHandle, Poly]
    limits: list[tuple[Poly, bool]]  # each must not be negative; with whether it is of a reduction
    implied: list[Poly]  # these then are not negative either


@dataclass(frozen=True)
class Plan:
    """One stage's loops, their marks, and where the stage is computed and stored."""

    stage: Stage
    name: str
    body: tuple[Expr, ...]  # the stage's own, unless a step has rewritten it
    roots: Mapping[Axis, LoopHandle]  # the loop that each axis began as
    loops: tuple[LoopHandle, ...]
    cuts: tuple[Split | Fuse, ...] = ()
    marks: Mapping[LoopHandle, Mark] = field(default_factory=dict)
    prefetches: tuple[Prefetch, ...] = ()
    streams: bool = False
    has_subtotals: bool = False
    partial: Partial | None = None
    inlined: bool = False
    computed_at: LoopHandle | None = None
    partner: Stage | None = None  # of an output: the one whose loop it is computed at
    stored_at: LoopHandle | Literal["root"] | None = None

    @classmethod
    def plain(cls, stage: Stage, name: str, kept: Mapping[Axis, LoopHandle] = {}) -> Plan:
        """A serial loop for each axis but the `filled` ones. Those in `kept` have theirs."""
        reduce, roots, filled = (
            reduction_of(stage.body),
            dict[Axis, LoopHandle](),
            filled_axes(stage.body),
        )
        data = tuple(axis for d, axis in enumerate(stage.axes) if d not in filled)
        for axis in data + (reduce.axes if reduce else ()):
            taken = [loop.name for loop in (*roots.values(), *kept.values())]
            roots[axis] = kept.get(axis) or LoopHandle(
                fresh_name(axis.name, taken), axis not in stage.axes
            )
        return cls(stage, name, stage.body, roots, tuple(roots.values()))

    @cached_property
    def reduce(self) -> Reduce | None:
        return reduction_of(self.body)

    @cached_property
    def filled(self) -> tuple[int, ...]:
        """The axes that a scan or a scatter writes along by itself, so they have no loops."""
        return filled_axes(self.body)

    @cached_property
    def sources(self) -> list[Stage]:
        return producers(self.body)

    @property
    def kind_of_fold(self) -> KindOfFold | None:
        """What reductions have in common if they can be folded together."""
        reduce, is_plain = self.reduce, not (self.cuts or self.marks or self.computed_at)
        if reduce is None or not reduce.axes or reduce.where or self.filled or not is_plain:
            return None
        extents = self.stage.shape, tuple(axis.extent for axis in reduce.axes)
        return KindOfFold(extents, reduce.items[0].dtype if reduce.reducer.is_float_sum else None)

    @property
    def is_in_order(self) -> bool:
        """Whether its reduction loops take the steps in the order of the definition."""
        loops = [loop for loop in self.roots.values() if loop.reduces]
        for cut in (cut for cut in self.cuts if cut.whole.reduces):
            old, new = [cut.outer, cut.inner], [cut.whole]
            old, new = (new, old) if isinstance(cut, Split) else (old, new)
            if loops[(at := loops.index(old[0])) : at + len(old)] != old:
                return False
            loops[at : at + len(old)] = new
        return loops == [loop for loop in self.loops if loop.reduces]

    @property
    def every_loop(self) -> list[LoopHandle]:
        """The loops that it has, and those that it had."""
        made = [loop for cut in self.cuts for loop in cut if isinstance(loop, LoopHandle)]
        return list(dict.fromkeys([*self.roots.values(), *made]))

    def mark(self, loop: LoopHandle) -> Mark:
        return self.marks.get(loop, Mark())

    def unfold(self, shape: Sequence[Poly]) -> Unfolded:
        """The loops that run over a box of `shape`."""
        given = dict(zip(self.stage.axes, shape, strict=True))
        extents = {
            loop: unclamped(given.get(axis, axis.extent)) for axis, loop in self.roots.items()
        }
        for cut in self.cuts:
            if isinstance(cut, Split):
                whole = extents[cut.whole]
                extents[cut.outer] = whole.ceildiv(cut.factor)
                is_fixed = whole.constant is None and cut.factor <= MAX_PADDED
                extents[cut.inner] = poly(cut.factor) if is_fixed else minimum(whole, cut.factor)
            else:
                extents[cut.whole] = maximum(extents[cut.outer], 0) * maximum(extents[cut.inner], 0)
        value = {loop: ZERO if extents[loop] is ONE else poly(loop._var) for loop in self.loops}
        limits, implied = [], []
        for cut in reversed(self.cuts):
            if isinstance(cut, Split):
                value[cut.whole] = value[cut.outer] * cut.factor + value[cut.inner]
                limits.append((extents[cut.whole] - 1 - value[cut.whole], cut.whole.reduces))
            else:
                width = maximum(extents[cut.inner], 0)
                value[cut.outer], value[cut.inner] = (
                    value[cut.whole] // width,
                    value[cut.whole] % width,
                )
                implied += [extents[part] - 1 - value[part] for part in (cut.outer, cut.inner)]
        values = {axis: value[loop] for axis, loop in self.roots.items()}
        return Unfolded(values, {loop: extents[loop] for loop in self.loops}, limits, implied)
