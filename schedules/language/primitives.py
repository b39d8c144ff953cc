"""The scheduling primitives. Each checks first, and changes the schedule only if all is well."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cinnlite.ir.definition import fresh_name
from cinnlite.ir.graph import ScanOrScatter, Stage
from cinnlite.ir.index import MAX_ELEMENTS
from cinnlite.ir.text import show
from cinnlite.lang.tensor import Tensor
from cinnlite.schedules.language import rewrites
from cinnlite.schedules.language.handle import (
    LoopLike,
    StageHandle,
    TensorLike,
    abridged,
    find_stage,
)
from cinnlite.schedules.language.inlining import expand
from cinnlite.schedules.language.plan import Fuse, LoopHandle, Mark, Plan, Prefetch, Split

MAX_FACTOR = 2**24
MAX_LOOPS = 48  # in one stage
MAX_UNROLL = 256  # copies of a loop's body, those of the unrolled loops inside it multiplied in
MAX_VECTORS = 16


class StageSchedule(StageHandle):
    """The loops of one stage: `s[tensor]`. Loops and tensors may be given by name."""

    def split(self, loop: LoopLike, factor: int) -> tuple[LoopHandle, LoopHandle]:
        """Cut `loop` in two. The factor need not divide the extent.

        for i in range(n):   ->   for io in range(ceil(n / 8)):
                                      for ii in range(min(8, n - 8 * io)):
        """
        whole, factor = self._cuttable("split", loop, factor)
        parts = self._split(whole, factor)
        self._record("split", whole, factor)
        return parts

    def tile(
        self, x: LoopLike, y: LoopLike, x_factor: int, y_factor: int
    ) -> tuple[LoopHandle, LoopHandle, LoopHandle, LoopHandle]:
        """Split two loops, and put the four in the order `xo, yo, xi, yi`."""
        (x, x_factor), (y, y_factor) = (
            self._cuttable("tile", x, x_factor),
            self._cuttable("tile", y, y_factor),
        )
        if x is y:
            self._refuse(
                "tile", x, "it is given twice. Tile two different loops, or split this one"
            )
        halves = [loop for loop in self.loops for _ in range(1 + (loop in (x, y)))]
        tiled = iter([x, y, x, y])
        self._keep_fold_order(
            "tile", halves, [next(tiled) if loop in (x, y) else loop for loop in halves]
        )
        (xo, xi), (yo, yi) = self._split(x, x_factor), self._split(y, y_factor)
        self._change(loops=self._reordered([xo, yo, xi, yi]))
        self._record("tile", x, y, x_factor, y_factor)
        return xo, yo, xi, yi

    def fuse(self, outer: LoopLike, inner: LoopLike) -> LoopHandle:
        """Make one loop of two neighbours.

        for i in range(n):         ->   for i_j in range(n * m):
            for j in range(m):              i, j = divmod(i_j, m)
        """
        plan, a, b = self._plan, self._loop("fuse", outer), self._loop("fuse", inner)
        at = plan.loops.index(a)
        if plan.loops[at + 1 : at + 2] != (b,):
            self._refuse(
                "fuse",
                a,
                f"{b.name!r} is not directly inside it. The loops are {self._loop_names}: "
                "reorder them first",
            )
        if a.reduces != b.reduces:
            self._refuse(
                "fuse",
                a,
                f"just one of it and {b.name!r} is a reduction loop. Fuse two of a kind, "
                "or rfactor first",
            )
        marks = {plan.mark(a), plan.mark(b)} - {Mark()}
        if len(marks) > 1:
            self._refuse(
                "fuse",
                a,
                f"it is {plan.mark(a).kind} and {b.name!r} is {plan.mark(b).kind}. "
                "Make one of them serial",
            )
        whole = self._new_loop(f"{a.name}_{b.name}", a)
        self._change(
            loops=(*plan.loops[:at], whole, *plan.loops[at + 2 :]),
            cuts=(*plan.cuts, Fuse(a, b, whole)),
            marks={**plan.marks, whole: next(iter(marks), Mark())},
        )
        self._forward({a: whole, b: whole})
        self._record("fuse", a, b)
        return whole

    def reorder(self, *loops: LoopLike) -> None:
        """Put `loops` in this order, outermost first, in the places that they hold between them."""
        chosen = [self._loop("reorder", loop) for loop in loops]
        for loop in chosen:
            if chosen.count(loop) > 1:
                self._refuse(
                    "reorder",
                    loop,
                    f"it is given twice. Name each of {self._loop_names} once at most",
                )
        order = self._reordered(chosen)
        self._keep_fold_order("reorder", self.loops, order)
        self._change(loops=order)
        self._record("reorder", *chosen)

    def unroll(self, loop: LoopLike) -> None:
        """Write out the body once for each iteration. The extent must have a constant bound."""
        plan, loop = self._plan, self._loop("unroll", loop)
        extent = plan.unfold(self._stage.shape).extents[loop]
        # A producer's extents shrink once it is computed at a loop, so those are judged at `build`.
        is_final = (
            self._is_output
            or loop.reduces
            or any(isinstance(c, Split) and c.inner is loop for c in plan.cuts)
        )
        is_bounded = extent.constant is not None or any(
            x.constant is not None for op, _ in extent.extrema() for x in op.operands
        )
        if is_final and (not is_bounded or (extent.constant or 0) > MAX_UNROLL):
            self._refuse(
                "unroll",
                loop,
                f"its extent is {show(extent)}, and the limit is {MAX_UNROLL}. Split it, "
                "and unroll the inner loop",
            )
        self._mark("unroll", loop, Mark("unrolled"))

    def vectorize(self, loop: LoopLike, vectors: int | None = None) -> None:
        """Run the iterations of `loop` in the lanes of vectors, and interleave `vectors` of them.

        Any loop of any extent will do. On a reduction loop each lane keeps its own accumulator.
        By default a loop of up to 8 vectors is written out, and a longer one takes one at a time.
        """
        loop = self._loop("vectorize", loop)
        if vectors is not None:
            vectors = self._count("vectorize", loop, "the number of vectors", vectors, MAX_VECTORS)
        for other in self.loops:
            if other is not loop and self._plan.mark(other).kind == "vector":
                self._refuse(
                    "vectorize",
                    loop,
                    f"{other.name!r} has the lanes already. Unroll one of the two, fuse them, "
                    f"or make {other.name!r} serial",
                )
        if loop.reduces:
            self._need_any_order("vectorize", loop)
        if loop.reduces and self._plan.filled:
            self._refuse(
                "vectorize",
                loop,
                "two lanes could meet at one element. Vectorize another loop, or rfactor this one",
            )
        self._mark("vectorize", loop, Mark("vector", vectors), *([vectors] if vectors else []))

    def parallel(self, loop: LoopLike) -> None:
        """Divide the iterations of `loop` among threads, in calls that have enough work."""
        loop = self._loop("parallel", loop)
        if loop.reduces and self._plan.filled:
            self._need_any_order("parallel", loop)
        if loop.reduces:
            others = [other.name for other in self.loops if not other.reduces]
            self._refuse(
                "parallel",
                loop,
                "it is a reduction loop, so threads would race for one result. rfactor it and make "
                f"the new stage's loop parallel{f', or choose from {others}' if others else ''}",
            )
        self._mark("parallel", loop, Mark("parallel"))

    def serial(self, loop: LoopLike) -> None:
        """Undo `unroll`, `vectorize` or `parallel`."""
        self._mark("serial", self._loop("serial", loop), Mark())

    def prefetch(self, tensor: TensorLike, loop: LoopLike, distance: int = 1) -> None:
        """With each access to `tensor`, prefetch the one `distance` iterations of `loop` later.

        The tensor is one that the stage reads, or its own. The loop is one of this stage's, or one
        that the stage is computed in.
        """
        source, around = find_stage(self._state, tensor), self._enclosing_loops()
        if source not in self._state.upstream([self._stage]):
            self._refuse(
                "prefetch",
                None,
                f"it does not read {self._state.names[source]!r}. It reads {self._source_names}",
            )
        found = [other for other in around if other is loop or self._path(other) == loop]
        loop = found[0] if found else self._loop("prefetch", loop)
        distance = self._count("prefetch", loop, "the distance", distance, MAX_FACTOR)
        self._change(prefetches=(*self._plan.prefetches, Prefetch(source, loop, distance)))
        self._record("prefetch", source, self._path(loop) if found else loop, distance)

    def stream(self) -> None:
        """Write the output past the caches, which spares reading its memory first.

        It pays where the output is too large to stay in them, and its vectors are aligned.
        """
        if self._stage not in self._state.definition.outputs:
            self._refuse(
                "stream", None, "it is not an output, so it is read again. Stream an output"
            )
        self._change(streams=True)
        self._record("stream")

    def subtotal(self) -> None:
        """Start each run of the innermost reduction loops afresh, and fold its result in after it.

        for ko: for i: for ki: c[i] += ...   ->   for ko: for i: t = 0
                                                                 for ki: t += ...
                                                                 c[i] += t
        """
        loops = [loop for loop in self.loops if loop.reduces]
        if not loops or self._plan.filled:
            self._refuse("subtotal", None, "it is no plain reduction. Choose a stage that is")
        self._need_any_order("subtotal", loops[-1])
        self._change(has_subtotals=True)
        self._record("subtotal")

    def compute_inline(self) -> None:
        """Store nothing: compute each element where it is read."""
        self._need_producer("compute_inline")
        if self._plan.reduce is not None:
            self._refuse(
                "compute_inline",
                None,
                "it is a reduction. Use compute_at, with its reader's innermost loop",
            )
        self._change(inlined=True, computed_at=None, stored_at=None)
        self._record("compute_inline")

    def compute_root(self) -> None:
        """Compute the whole tensor before its readers, as in a plain schedule."""
        self._change(inlined=False, computed_at=None, stored_at=None, partner=None)
        self._record("compute_root")

    def compute_at(self, consumer: TensorLike, loop: LoopLike) -> None:
        """In each iteration of the consumer's `loop`, compute and store just what that one reads.

        for i: for j: p[i, j] = ...          ->   for i:
        for i: for j: c[i, j] = p[i, j]...            for j: p[j] = ...
                                                      for j: c[i, j] = p[j]...
        """
        host, loop = self._place("compute_at", consumer, loop)
        self._change(inlined=False, computed_at=loop)
        self._record("compute_at", host, loop)

    def compute_with(self, other: TensorLike, loop: LoopLike) -> None:
        """Compute this output a block at a time in `loop` of another, so they share what they read.

        for i: for j: a[i, j] = ...   ->   for i:
        for i: for j: b[i, j] = ...            for j: a[i, j] = ...
                                               for j: b[i, j] = ...
        """
        state, host = self._state, find_stage(self._state, other)
        partials = [s for s, plan in state.plans.items() if plan.partial and plan.partial.runs]
        earlier = state.before([self._stage])
        hosts = [s for s in (*state.definition.outputs, *partials) if s not in earlier]
        if self._stage not in state.definition.outputs:
            self._refuse("compute_with", None, "it is not an output. Use compute_at")
        if host not in hosts:
            choices = abridged([state.names[stage] for stage in hosts])
            reason = f"{state.names[host]!r} is not an output that can come after it"
            self._refuse("compute_with", None, f"{reason}. Choose from {choices}")
        loop = StageSchedule(state, host)._loop(f"compute_with of {self.name!r}", loop)
        self._change(computed_at=loop, partner=host)
        self._record("compute_with", host, loop)

    def store_at(self, consumer: TensorLike, loop: LoopLike) -> None:
        """Keep the storage at `loop`, outside the loop of `compute_at`.

        Where the region moves steadily along one axis, each iteration then computes only what is
        new, into a ring of rows: a sliding window.
        """
        host, loop = self._place("store_at", consumer, loop)
        self._change(stored_at=loop)
        self._record("store_at", host, loop)

    def store_root(self) -> None:
        """As `store_at`, outside every loop."""
        self._need_producer("store_root")
        self._change(stored_at="root")
        self._record("store_root")

    def cache_read(
        self, tensor: TensorLike, layout: Sequence[int | tuple[int, int]] | None = None
    ) -> Tensor:
        """Read `tensor` through a copy, and return the copy, to be scheduled in turn.

        `layout` lists the copy's axes, outermost first: `d` is axis `d` of the tensor, and
        `(d, size)` runs within a block of it, `d` then counting blocks. With `[1, 0, (1, 16)]`:

        b[k, j]   ->   b_cache[j // 16, k, j % 16]
        """
        plan, source = self._plan, find_stage(self._state, tensor)
        if source not in plan.sources:  # it may be read through stages that are inlined
            plan = replace(plan, body=expand(plan, self._state.plans))
        if source not in plan.sources:
            self._refuse(
                "cache_read",
                None,
                f"its body does not read {self._state.names[source]!r}. "
                f"Choose from {self._source_names}",
            )
        axes = self._layout(layout, len(source.axes))
        name = self._state.new_name(f"{self._state.names[source]}_cache")
        self._record(
            "cache_read",
            source,
            *([] if layout is None else [[(d, n) if n else d for d, n in axes]]),
        )
        return self._add(*rewrites.cache_read(plan, source, axes, name))

    def cache_write(self) -> Tensor:
        """Compute into a new tensor, which takes the reduction loops along, and copy from that."""
        self._record("cache_write")
        return self._add(
            *rewrites.cache_write(self._plan, self._state.new_name(f"{self.name}_local"))
        )

    def rfactor(self, loop: LoopLike) -> Tensor:
        """Make a tensor of partial results, one for each iteration of the reduction loop `loop`.

        for ko: for ki: c += x[8 * ko + ki]   ->   for ko: for ki: c_partial[ko] += x[8 * ko + ki]
                                                   for ko: c += c_partial[ko]

        It takes the other reduction loops along. Its new axis is first, or last if `loop` was
        innermost. Partial sums of float32 are merged in float64.
        """
        loop = self._loop("rfactor", loop)
        if not loop.reduces:
            choices = [other.name for other in self.loops if other.reduces]
            self._refuse(
                "rfactor",
                loop,
                "it is not a reduction loop. "
                f"{f'Choose from {choices}' if choices else 'This stage has none'}",
            )
        self._need_any_order("rfactor", loop)
        self._record("rfactor", loop)
        return self._add(
            *rewrites.rfactor(self._plan, loop, self._state.new_name(f"{self.name}_partial"))
        )

    def fold_with(self, *others: TensorLike) -> Tensor:
        """Make one reduction of this and `others`, which then share their loops and their reads.

        for k: a += x[k]              ->   for k: a_folds += (x[k], x[k] * x[k])
        for k: b += x[k] * x[k]            a, b = a_folds
        """
        state, stages = self._state, [find_stage(self._state, other) for other in others]
        stages = list(dict.fromkeys([self._stage, *stages]))
        for stage in sorted(stages, key=lambda stage: not stage.is_input):
            if (kind := None if stage.is_input else state.plans[stage].kind_of_fold) is None:
                reason = "is no reduction over plain extents, or has been scheduled"
            elif (own := self._plan.kind_of_fold) and kind.extents != own.extents:
                reason = "has other extents"
            elif kind != own:
                reason = "cannot join it, as a float sum joins only sums of its own dtype"
            elif len({*state.before([stage])}.intersection(stages)) > 1:
                reason = "needs the result of another of them"
            else:
                continue
            self._refuse("fold_with", None, f"{state.names[stage]!r} {reason}. Leave it out")
        if len(stages) < 2:
            self._refuse("fold_with", None, "it is given no other stage. Name one")
        self._record("fold_with", *stages[1:])
        plans, name = [state.plans[stage] for stage in stages], f"{self.name}_folds"
        return self._add(*rewrites.fold_together(plans, state.new_name(name)))

    def _mark(self, primitive: str, loop: LoopHandle, mark: Mark, *arguments: int) -> None:
        self._change(marks={**self._plan.marks, loop: mark})
        self._record(primitive, loop, *arguments)

    def _add(self, *plans: Plan) -> Tensor:
        """The last is that of a new stage."""
        self._state.update(*plans)
        return Tensor(plans[-1].stage)

    def _new_loop(self, name: str, like: LoopHandle) -> LoopHandle:
        return LoopHandle(
            fresh_name(name, [loop.name for loop in self._plan.every_loop]), like.reduces
        )

    def _split(self, whole: LoopHandle, factor: int) -> tuple[LoopHandle, LoopHandle]:
        plan, stem = (
            self._plan,
            whole.name if re.fullmatch(r".\d*[oi]*", whole.name) else f"{whole.name}_",
        )
        outer, inner = self._new_loop(f"{stem}o", whole), self._new_loop(f"{stem}i", whole)
        at, mark = plan.loops.index(whole), plan.mark(whole)
        self._change(
            loops=(*plan.loops[:at], outer, inner, *plan.loops[at + 1 :]),
            cuts=(*plan.cuts, Split(whole, outer, inner, factor)),
            marks={**plan.marks, outer if mark.kind == "parallel" else inner: mark},
        )
        self._forward({whole: inner})
        return outer, inner

    def _forward(self, successors: Mapping[Any, LoopHandle]) -> None:
        """Move what hangs on loops that are gone to the loops that took their place."""
        for plan in list(self._state.plans.values()):
            if plan.computed_at in successors or plan.stored_at in successors or plan.prefetches:
                prefetches = tuple(
                    p._replace(loop=successors.get(p.loop, p.loop)) for p in plan.prefetches
                )
                computed_at = successors.get(plan.computed_at, plan.computed_at)
                stored_at = successors.get(plan.stored_at, plan.stored_at)
                self._state.update(
                    replace(
                        plan, computed_at=computed_at, stored_at=stored_at, prefetches=prefetches
                    )
                )

    def _reordered(self, chosen: Sequence[LoopHandle]) -> tuple[LoopHandle, ...]:
        rest = iter(chosen)
        return tuple(next(rest) if loop in chosen else loop for loop in self.loops)

    def _cuttable(self, primitive: str, key: LoopLike, factor: int) -> tuple[LoopHandle, int]:
        loop = self._loop(primitive, key)
        if len(self._plan.cuts) + len(self._plan.roots) >= MAX_LOOPS:
            self._refuse(
                primitive, loop, f"a stage's axes, splits and fuses may come to {MAX_LOOPS} at most"
            )
        factor = self._count(primitive, loop, "the factor", factor, MAX_FACTOR)
        earlier = math.prod(cut.factor for cut in self._plan.cuts if isinstance(cut, Split))
        if earlier * factor > MAX_ELEMENTS:
            self._refuse(primitive, loop, "a stage's factors may multiply to 2**48 at most")
        return loop, factor

    def _keep_fold_order(
        self, primitive: str, before: Sequence[LoopHandle], after: Sequence[LoopHandle]
    ) -> None:
        for old, new in zip(*([k for k in ks if k.reduces] for ks in (before, after)), strict=True):
            if old is not new:
                self._need_any_order(primitive, new)

    def _need_any_order(self, primitive: str, loop: LoopHandle) -> None:
        reduce = self._plan.reduce
        if isinstance(reduce, ScanOrScatter) and not reduce.reducer.commutative:
            others = [other.name for other in self.loops if not other.reduces]
            self._refuse(
                primitive,
                loop,
                f"this {type(reduce).__name__.lower()} takes its steps in order. "
                f"Split or unroll the loop{f', or choose from {others}' if others else ''}",
            )
        if reduce is not None and not reduce.reducer.commutative:
            self._refuse(
                primitive,
                loop,
                "its reducer folds in order. Schedule the other loops or, if any order will do, "
                "pass commutative=True to cl.reduce",
            )

    def _need_producer(self, primitive: str) -> None:
        if self._is_output:
            self._refuse(
                primitive,
                None,
                "it is an output, so all of it is stored. Use compute_with, or cache_write "
                "and schedule the new tensor",
            )

    def _place(
        self, primitive: str, consumer: TensorLike, loop: LoopLike
    ) -> tuple[Stage, LoopHandle]:
        self._need_producer(primitive)
        state, host = self._state, find_stage(self._state, consumer)
        if host is self._stage or self._stage not in state.before([host]):
            readers = [p.name for p in state.in_order() if self._stage in p.sources]
            self._refuse(
                primitive,
                None,
                f"{state.names[host]!r} does not read it. Choose {abridged(readers)}, "
                "or a reader of those",
            )
        return host, StageSchedule(state, host)._loop(f"{primitive} of {self.name!r}", loop)

    def _layout(self, layout: Any, rank: int) -> rewrites.CacheAxes:
        if layout is None:
            return [(d, None) for d in range(rank)]
        axes: list[tuple[Any, int | None]] = [
            (item[0], self._count("cache_read", None, "a block's size", item[1], MAX_FACTOR))
            if isinstance(item, tuple | list) and len(item) == 2
            else (item, None)
            for item in (layout if isinstance(layout, tuple | list) else [None])
        ]
        whole, blocked = (
            [d for d, size in axes if bool(size) == is_block] for is_block in (False, True)
        )
        if (
            not all(isinstance(d, int | np.integer) and 0 <= d < rank for d, _ in axes)
            or sorted(whole) != list(range(rank))
            or len(set(blocked)) < len(blocked)
        ):
            self._refuse(
                "cache_read",
                None,
                f"the layout {layout!r} must list each axis of {list(range(rank))} once, and may "
                "list one (axis, block size) for each",
            )
        return [(int(d), size) for d, size in axes]


PRIMITIVES = [
    name for name, member in vars(StageSchedule).items() if callable(member) and name[0] != "_"
]
