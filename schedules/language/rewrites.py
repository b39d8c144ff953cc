"""The steps that add a stage. Each returns the old stage's plan, changed, and the new one's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from cinnlite.ir.definition import fresh_name
from cinnlite.ir.dtype import FLOAT32, FLOAT64
from cinnlite.ir.expr import Expr, conjunction, nonnegative, select
from cinnlite.ir.graph import Read, Reduce, Scatter, Stage
from cinnlite.ir.index import ZERO, Axis, Poly, maximum, poly, twins
from cinnlite.ir.node import Node
from cinnlite.ir.walk import rewrite, substitute_all
from cinnlite.lang.reducers import jointly, simple_reducer
from cinnlite.schedules.language.plan import LoopHandle, Partial, Plan, Split

#: One axis of a layout: an axis of the source, and the size of the block if it runs within one.
CacheAxes = Sequence[tuple[int, int | None]]


def rfactor(plan: Plan, loop: LoopHandle, name: str) -> tuple[Plan, Plan]:
    """A stage that merges partial results, and one with one of those for each step of `loop`."""
    reduce, stage = plan.reduce, plan.stage
    assert reduce is not None
    unfolded = plan.unfold(stage.shape)
    axes = {k: Axis(k.name, maximum(unfolded.extents[k], 0)) for k in plan.loops if k.reduces}
    own = twins(stage.axes)
    in_axes = {k._var: axis for k, axis in axes.items()}
    values: dict[Node, Node] = dict(zip(stage.axes, own, strict=True))
    values.update(
        zip(
            reduce.axes,
            substitute_all([unfolded.values[k] for k in reduce.axes], in_axes),
            strict=True,
        )
    )
    limits = substitute_all([p for p, reduces in unfolded.limits if reduces], in_axes)
    others = {axis: k for k, axis in axes.items() if k is not loop}
    where = substitute_all(reduce.where, values) + limits
    reducer, terms = reduce.reducer, substitute_all(reduce.items, values)
    is_ordered = plan.is_in_order and loop is next(iter(axes))  # each result is of later steps
    reducer = reducer if is_ordered else reducer.for_any_order
    partial = Reduce(reducer, terms, tuple(others), where)
    # The new axis goes last if its loop was innermost, as for lanes; else first, as for threads.
    is_last = loop is plan.loops[-1] and bool(others)
    if isinstance(reduce, Scatter):
        along = tuple(d + (not is_last) for d in reduce.along)
        places = substitute_all(reduce.places, values)
        partial = Scatter(reducer, terms, tuple(others), where, reducer.initial, along, places)

    def placed(data: Sequence[Axis], k: Axis) -> tuple[Axis, ...]:
        return (*data, k) if is_last else (k, *data)

    new = _stage(name, placed(own, axes[loop]), partial.parts, stage, "partial")
    k = Axis(loop.name, axes[loop].extent)
    items: list[Expr] = [new.read(placed(stage.axes, k), part) for part in range(len(new.dtypes))]
    # Only the partial results that a range reaches are merged.
    spans = substitute_all(reduce.where, {a: values[a] for a in reduce.axes})
    begins = {**dict.fromkeys(others, ZERO), axes[loop]: poly(k)}
    reached = substitute_all([p for p in spans if all(_falls(p, a) for a in begins)], begins)
    if reducer.is_float_sum and items[0].dtype == FLOAT32:  # the merge then adds no error
        sums = jointly((simple_reducer("sum", FLOAT64),) * len(items))
        wide = Reduce(sums, tuple(item.cast(FLOAT64) for item in items), (k,), reached)
        merged: Sequence[Expr] = [part.cast(FLOAT32) for part in wide.parts]
    else:
        merged = Reduce(reducer, tuple(items), (k,), reached).parts
    if isinstance(reduce, Scatter):
        given = zip(reducer.state + reducer.item, (*reduce.start, *merged), strict=True)
        merged = substitute_all(reducer.combined, dict(given))
    body = substitute_all(plan.body, dict(zip(reduce.parts, merged, strict=True)))
    data, kept = _without_reduction(plan, body), sum(not other.reduces for other in plan.loops)
    merge = replace(
        data,
        roots={**data.roots, k: loop},
        loops=(*(x for x in plan.loops if x is loop or not x.reduces), *data.loops[kept:]),
    )
    blocks = Partial(axes[loop], _runs(plan, loop)) if is_ordered else None
    return merge, replace(Plan.plain(new, name, others), marks=plan.marks, partial=blocks)


def fold_together(plans: Sequence[Plan], name: str) -> tuple[Plan, ...]:
    """Stages that only finish their results, and last the one that folds all their items."""
    reduces = [plan.reduce for plan in plans if plan.reduce]
    own, folded, items = twins(plans[0].stage.axes), twins(reduces[0].axes), list[Expr]()
    for plan, reduce in zip(plans, reduces, strict=True):
        given = zip(plan.stage.axes + reduce.axes, own + folded, strict=True)
        items += substitute_all(reduce.items, dict(given))
    joint = Reduce(jointly(tuple(reduce.reducer for reduce in reduces)), tuple(items), folded, ())
    new, parts, changed = _stage(name, own, joint.parts, plans[0].stage, "folds"), count(), []
    for plan, reduce in zip(plans, reduces, strict=True):
        results = {part: new.read(plan.stage.axes, next(parts)) for part in reduce.parts}
        changed.append(_without_reduction(plan, substitute_all(plan.body, results)))
    return *changed, Plan.plain(new, name)


def cache_write(plan: Plan, name: str) -> tuple[Plan, Plan]:
    """A stage that does the work, reduction loops and all, and a stage that copies its result."""
    own = twins(plan.stage.axes)
    body = substitute_all(plan.body, dict(zip(plan.stage.axes, own, strict=True)))
    new = _stage(name, own, body, plan.stage, "local")
    work = Plan.plain(new, name, {axis: k for axis, k in plan.roots.items() if k.reduces})
    work = replace(
        work,
        loops=work.loops[: len(own) - len(plan.filled)] + tuple(k for k in plan.loops if k.reduces),
        cuts=tuple(cut for cut in plan.cuts if cut.whole.reduces),
        marks=plan.marks,
        prefetches=plan.prefetches,
    )
    copy = [new.read(plan.stage.axes, part) for part in range(len(body))]
    return replace(_without_reduction(plan, copy), prefetches=()), work


def cache_read(plan: Plan, source: Stage, layout: CacheAxes, name: str) -> tuple[Plan, Plan]:
    """A copy of `source` in `layout`, its last blocks padded with zeros, for `plan` to read."""
    blocks = {d: size for d, size in layout if size}
    own, indices = [], [ZERO] * len(source.axes)
    for d, size in layout:
        axis, step = source.axes[d], 1 if size else blocks.get(d, 1)
        suffix = "i" if size else "o" if d in blocks else ""
        own.append(Axis(axis.name + suffix, poly(size) if size else axis.extent.ceildiv(step)))
        indices[d] += poly(own[-1]) * step
    inside = conjunction([nonnegative(source.shape[d] - 1 - indices[d]) for d in blocks])
    body = [select(inside, source.read(indices, part), 0) for part in range(len(source.dtypes))]
    new = replace(_stage(name, own, body, source, "cache"), line=plan.stage.line)

    def packed(at: Sequence[Poly]) -> list[Poly]:
        return [at[d] % size if size else at[d] // blocks.get(d, 1) for d, size in layout]

    def redirect(node: Node) -> Node:
        is_source = isinstance(node, Read) and node.stage is source
        return (
            new.read(packed(node.indices), node.part)
            if isinstance(node, Read) and is_source
            else node
        )

    return replace(plan, body=rewrite(plan.body, redirect)), Plan.plain(new, name)


def _runs(plan: Plan, loop: LoopHandle) -> tuple[Poly, int] | None:
    extents = {own: axis.extent for axis, own in plan.roots.items()}
    cuts = (c for c in plan.cuts if isinstance(c, Split) and c.outer is loop and c.whole in extents)
    return next(((extents[cut.whole], cut.factor) for cut in cuts), None)


def _falls(limit: Poly, axis: Axis) -> bool:
    slope = limit.slope(axis)
    return slope is not None and (-slope).is_nonnegative


def _stage(
    name: str, axes: Sequence[Axis], body: Sequence[Expr], origin: Stage, role: str
) -> Stage:
    dtypes, label = tuple(value.dtype for value in body), origin.label and f"{origin.label}_{role}"
    return Stage(name, tuple(axes), dtypes, tuple(body), origin.line, label=label)


def _without_reduction(plan: Plan, body: Sequence[Expr]) -> Plan:
    """The axes that a scan or a scatter filled get loops, inside the others."""
    filled: dict[Axis, LoopHandle] = {}
    for axis in (plan.stage.axes[d] for d in plan.filled):
        taken = [loop.name for loop in (*plan.every_loop, *filled.values())]
        filled[axis] = LoopHandle(fresh_name(axis.name, taken), reduces=False)
    return replace(
        plan,
        body=tuple(body),
        roots={axis: filled.get(axis) or plan.roots[axis] for axis in plan.stage.axes},
        loops=(*(loop for loop in plan.loops if not loop.reduces), *filled.values()),
        cuts=tuple(cut for cut in plan.cuts if not cut.whole.reduces),
    )
