"""Adding the calls of routines to the graph, where the shapes of their results are known."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from cinnlite.errors import user_line
from cinnlite.ir.control import Binding, Blank, Extern, Result
from cinnlite.ir.graph import Read, Stage
from cinnlite.ir.index import (
    ONE,
    UNBOUNDED,
    ZERO,
    Measured,
    Poly,
    dense_strides,
    poly,
    product,
    total,
    upper,
)
from cinnlite.ir.routine import Routine, Strided
from cinnlite.ir.update import at, viewed
from cinnlite.ir.walk import substitute
from cinnlite.lang.compute import new_axes
from cinnlite.lang.convert import as_dtype, as_size
from cinnlite.lang.tensor import Tensor
from cinnlite.programs.graph import volume
from cinnlite.tracing.callbacks import (
    Branching,
    Callback,
    Hole,
    Invocation,
    Leaf,
    Outline,
    leaves_of,
)
from cinnlite.tracing.checks import emit
from cinnlite.tracing.trace import current

#: The shape and the dtype of a result.
Like = tuple[Any, Any]


def extern(
    routine: Routine,
    sizes: Sequence[Poly],
    inputs: Sequence[Tensor | tuple[Stage, Poly]],
    results: Sequence[Like],
) -> list[Tensor]:
    """An input is a whole tensor, or a stage from an offset on."""
    line, name = user_line(), routine.title.rpartition(".")[2]
    if routine.callback or routine.failure:
        current().may_fail(is_library=True)
    places = [_place(x) if isinstance(x, Tensor) else x for x in inputs]
    outputs = tuple(
        Blank(name, new_axes(_extents(shape)), (as_dtype(dtype),), (), line)
        for shape, dtype in results
    )
    call = emit(
        Extern,
        is_barrier=False,
        routine=routine,
        sizes=tuple(sizes),
        inputs=tuple(stage for stage, _ in places),
        offsets=tuple(offset for _, offset in places),
        outputs=outputs,
    )
    assert isinstance(call, Extern)
    return [
        Tensor(Result(name, y.axes, y.dtypes, (), line, extern=call, output=y)) for y in outputs
    ]


def unknown_length(estimate: int, among: int = 1) -> Measured:
    """One that a call back is to give. An array has `among` such axes."""
    return Measured("length", estimate, poly(min(UNBOUNDED, 2 ** (48 // among))))


def called_back(
    title: str,
    invocation: Invocation,
    operands: Sequence[Tensor],
    outline: Outline | None,
    shapes: Sequence[tuple[Poly, ...]],
    lengths: Sequence[Measured] = (),
    site: Hashable = None,
    draws: bool = False,
    is_dense: bool = False,
    adjoint: Any = None,
) -> list[Tensor]:
    """A tensor for each leaf of the outline that has a dtype."""
    trace = current()
    windows = [_window(x, is_dense) for x in operands]
    trace.call_backs += 1
    views = [view for _, view in windows]
    where = f"{user_line()}: {title}"
    callback = Callback(invocation, views, outline, shapes, lengths, trace.call_backs, site, where)
    extents = [n for view in views for n in (*view.shape, *view.strides)]
    extents += [n for shape in shapes for n in shape if n.atom not in lengths]
    pairs = zip(shapes, leaves_of(outline) if outline else (), strict=True)
    results = [(shape, leaf.dtype) for shape, leaf in pairs if leaf.dtype is not None]
    made = extern(
        Routine(title, callback, draws=draws, adjoint=adjoint),
        [n for n in dict.fromkeys(extents) if n.args],
        [place for place, _ in windows],
        [*results, *[((), np.int64)] * len(lengths)],
    )
    for length, value in zip(lengths, made[len(results) :], strict=True):
        emit(Binding, value._stage, is_barrier=False, variable=length)
    return made[: len(results)]


def library(
    title: str,
    function: Callable[..., Any],
    operands: Sequence[Tensor],
    results: Sequence[Like],
    /,
    adjoint: Any = None,
    **constants: Any,
) -> list[Tensor]:
    """`function(*operands, **constants)`, which gives a new array like each of `results`.

    Several come in a tuple. The rows of the operands are dense.
    """
    shapes = [_extents(shape) for shape, _ in results]
    invocation, outline = _described(function, len(operands), results, constants)
    return called_back(title, invocation, operands, outline, shapes, is_dense=True, adjoint=adjoint)


def as_callback(
    title: str, function: Callable[..., Any], operands: Sequence[Tensor], results: Sequence[Like]
) -> Callback:
    """The other form of a native routine, all of whose shapes are fixed."""
    invocation, outline = _described(function, len(operands), results, {})
    views = [Strided(x._stage.shape, dense_strides(x._stage.shape)) for x in operands]
    shapes = [_extents(shape) for shape, _ in results]
    return Callback(invocation, views, outline, shapes, (), 0, None, title)


def _described(
    function: Callable[..., Any], count: int, results: Sequence[Like], constants: dict[str, Any]
) -> tuple[Invocation, Outline]:
    parts = tuple(Leaf(np.ndarray, as_dtype(dtype).numpy, len(shape)) for shape, dtype in results)
    invocation = Invocation(function, [Hole(n, np.ndarray) for n in range(count)], constants)
    return invocation, Branching(tuple, parts) if parts[1:] else parts[0]


def _extents(shape: Sequence[Any]) -> tuple[Poly, ...]:
    return tuple(n if isinstance(n, Poly) else as_size(n) for n in shape)


def _place(x: Tensor) -> tuple[Stage, Poly]:
    place, (shape, strides) = _window(x, is_dense=True)
    pairs = zip(shape, strides, dense_strides(shape), strict=True)
    return place if all(n is ONE or own is dense for n, own, dense in pairs) else (x._stage, ZERO)


def _window(x: Tensor, is_dense: bool) -> tuple[tuple[Stage, Poly], Strided]:
    """A view is passed where it lies, if what it shows is stored anyway or is no larger."""
    stage = x._stage
    read: Read = stage.read([ZERO if a.extent is ONE else poly(a) for a in stage.axes])
    while not current().differentiating and _is_safe_view(read.stage):
        read = at(read.stage, read.indices)
    source = read.stage
    offset = total(map(Poly.__mul__, read.indices, dense_strides(source.shape)))
    strides = [offset.slope(axis) for axis in stage.axes]
    steps = tuple(step for step in strides if step is not None and step.is_nonnegative)
    is_linear = len(steps) == len(strides) and all(s.free.isdisjoint(stage.axes) for s in steps)
    is_linear &= not is_dense or strides[-1:] == [ONE]
    is_stored = source.is_input or volume(source) <= volume(stage)
    if is_linear and is_stored and len(source.dtypes) == 1 and product(stage.shape) is not ZERO:
        start = substitute(offset, dict.fromkeys(stage.axes, ZERO))
        return (source, start), Strided(stage.shape, steps)
    return (stage, ZERO), Strided(stage.shape, dense_strides(stage.shape))


def _is_safe_view(stage: Stage) -> bool:
    """Whether it needs none of the checks that a step which computed it would make."""
    if (read := viewed(stage)) is None or stage.requires:
        return False
    loops, pairs = (
        [(a, a.extent) for a in stage.axes],
        zip(read.indices, read.stage.shape, strict=True),
    )
    excesses = (upper(p, loops) for i, n in pairs for p in (-i, i + 1 - n))
    return stage.name == "reshape" or all(p is not None and (-p).is_nonnegative for p in excesses)
