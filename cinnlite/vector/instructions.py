"""The instructions. Each checks its arguments, and adds its access patterns to the trace."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from cinnlite.errors import ArgumentError, BoundsError, DTypeError, TraceError, user_line
from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import Temp
from cinnlite.ir.graph import Read
from cinnlite.ir.index import MAX_ELEMENTS
from cinnlite.ir.stmt import Load
from cinnlite.ir.walk import find
from cinnlite.lang.convert import as_number
from cinnlite.lang.tensor import Scalar
from cinnlite.pe import scalars as emitters
from cinnlite.vector.masks import as_mask, lane_bits, total
from cinnlite.vector.patterns import BLOCK_BYTES, BLOCKS, AccessPattern, UnaryRepeatParams, repeated
from cinnlite.vector.tensor import LocalTensor
from cinnlite.vector.trace import Instruction, Operation, Trace, active_trace, int_from

MAX_REPEATS = 255

_DENSE = UnaryRepeatParams()
_COUNT_FORM = ("count", "is_set_mask")
_MASK_FORM = ("mask", "repeat_times", "repeat_params", "is_set_mask")
_FORMS = """After `scalar` come `count`, or else `mask, repeat_times, repeat_params`, \
and last `is_set_mask=True`."""

#: An access pattern, and where it starts in dst and in src.
PatternAt = tuple[AccessPattern, tuple[int, int]]


class ScalarInstruction(Protocol):
    def __call__(
        self, dst: LocalTensor, src: LocalTensor, scalar: Any, *form: Any, **named: Any
    ) -> None: ...


def _instruction(emitter: Callable[..., Any], shifts: bool = False) -> ScalarInstruction:
    who = emitter.__name__

    def instruction(
        dst: Any = None, src: Any = None, scalar: Any = None, *form: Any, **named: Any
    ) -> None:
        trace = active_trace(who)
        dtype = _common_dtype(trace, who, dst, src)
        if shifts and dtype.is_integer:
            scalar = int_from(0, dtype.bits, scalar, who, "scalar", f", the width of {dtype}")
        operation = _operation(trace, emitter, dtype, scalar)
        is_same_memory = dst._memory is src._memory
        distance = (is_same_memory and abs(dst._start - src._start)) or MAX_ELEMENTS
        parts = _parts(trace, who, dtype, _bound(who, form, named), distance)
        _check_bounds(who, parts, dst, src)
        if dst._argument is not None and dst._argument not in trace.written:
            trace.written[dst._argument] = f"{user_line()}: {who}"
        for pattern, (into, out_of) in parts:
            starts = dst._start + into, src._start + out_of
            if is_same_memory and pattern.clashes(starts[0] - starts[1]):
                raise ArgumentError(
                    f"{user_line()}: {who} has a partial overlap of dst and src: within a repeat, "
                    "a lane writes an element that another reads. A lane may read only what it "
                    "writes itself, or what its repeat does not write. Go through a vector.local."
                )
            trace.add(Instruction(operation, pattern, dst._memory, src._memory, starts))

    instruction.__name__ = instruction.__qualname__ = who
    instruction.__doc__ = f"Write `pe.{who}(src, scalar)` into `dst`.\n\n{_FORMS}"
    return instruction


adds = _instruction(emitters.adds)
muls = _instruction(emitters.muls)
maxs = _instruction(emitters.maxs)
mins = _instruction(emitters.mins)
leaky_relu = _instruction(emitters.leaky_relu)
shift_left = _instruction(emitters.shift_left, shifts=True)
shift_right = _instruction(emitters.shift_right, shifts=True)


def _common_dtype(trace: Trace, who: str, dst: Any, src: Any) -> DType:
    for name, tensor in (("dst", dst), ("src", src)):
        if not isinstance(tensor, LocalTensor) or tensor._trace is not trace:
            got = repr(tensor) if isinstance(tensor, LocalTensor) else type(tensor).__name__
            raise ArgumentError(
                f"{user_line()}: {who} got {got} as {name}. It takes a LocalTensor of this call: "
                "an array among the function's arguments, a vector.local, or a slice of either."
            )
    dtype: DType = dst._memory.dtype
    if src._memory.dtype != dtype:
        raise DTypeError(
            f"{user_line()}: {who} got dst of {dst.dtype} and src of {src.dtype}. "
            "They must have the same dtype."
        )
    return dtype


def _operation(trace: Trace, emitter: Callable[..., Any], dtype: DType, scalar: Any) -> Operation:
    who = emitter.__name__
    if not isinstance(scalar, Scalar | int | float | complex | np.generic):
        raise DTypeError(
            f"{user_line()}: {who} got scalar = {reprlib.repr(scalar)}. It takes a number."
        )
    number = int(scalar) if isinstance(scalar, np.integer) else as_number(scalar)
    key = who, dtype, (number._expr, number._weak) if isinstance(number, Scalar) else repr(number)
    if key not in trace.operations:
        element = Temp(dtype, "element")
        value = emitter(Scalar(element), number)._expr
        foreign = [load for load in find(Load, [value]) if load.buffer not in trace.scalars]
        if foreign or value.free or find(Read, [value]):
            raise TraceError(
                f"{user_line()}: {who} got scalar = {scalar!r}, which has no value in this call. "
                "It takes a number, or an expression of the function's float arguments."
            )
        trace.operations[key] = Operation(who, element, value)
    return trace.operations[key]


def _bound(who: str, form: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    """The arguments after `scalar` by name, in whichever form they take."""
    counts = all(isinstance(value, bool | np.bool_) for value in form[1:2]) and len(form) < 3
    names = _COUNT_FORM if counts and named.keys() <= set(_COUNT_FORM) else _MASK_FORM
    given = dict(zip(names, form, strict=False)) | named
    needed = names[: 1 if names is _COUNT_FORM else 2]
    if len(given) != len(form) + len(named) or not set(needed) <= given.keys() <= set(names):
        got = [*map(reprlib.repr, form), *(f"{k}={reprlib.repr(v)}" for k, v in named.items())]
        raise ArgumentError(
            f"{user_line()}: {who} got (dst, src, {', '.join(['scalar', *got])}). "
            + _FORMS.replace("`", "")
        )
    if not isinstance(flag := given.setdefault("is_set_mask", True), bool | np.bool_):
        raise ArgumentError(
            f"{user_line()}: {who} got is_set_mask = {reprlib.repr(flag)}. It takes True or False."
        )
    return given


def _parts(
    trace: Trace, who: str, dtype: DType, given: dict[str, Any], distance: int
) -> list[PatternAt]:
    """What the call does. It also sets the current mask."""
    block = BLOCK_BYTES // dtype.bytes
    lanes, what = BLOCKS * block, "mask" if given["is_set_mask"] else "the current mask"
    if "count" in given and given["is_set_mask"]:
        trace.mask, trace.counting = None, False
        count = int_from(0, MAX_ELEMENTS, given["count"], who, "count")
        return _counted(count, _DENSE, block, distance)
    if "count" in given:
        if not trace.counting:
            raise ArgumentError(
                f"{user_line()}: {who} got a count and is_set_mask = False, so it uses the current "
                "counter mask. Call set_mask_count() and set_vector_mask(count) first."
            )
        return _counted(total(trace.mask, who, what), _DENSE, block, distance)
    if dtype.bits == 8:
        raise DTypeError(
            f"{user_line()}: {who} got a mask for {dtype}. An 8-bit type takes only count."
        )
    params = _params(who, given.get("repeat_params", _DENSE))
    if given["is_set_mask"]:
        trace.mask = as_mask(given["mask"], who, lanes)
    if trace.counting:
        return _counted(total(trace.mask, who, what), params, block, distance)
    bits = lane_bits(trace.mask, lanes, f"{who} on {dtype}", what)
    repeats = int_from(0, MAX_REPEATS, given["repeat_times"], who, "repeat_times")
    if not repeats or bits.bit_count() == lanes:
        return _counted(repeats * lanes, params, block, distance)
    return [(repeated(bits, repeats, params, block), (0, 0))]


def _params(who: str, params: Any) -> UnaryRepeatParams:
    if not isinstance(params, UnaryRepeatParams):
        raise ArgumentError(
            f"{user_line()}: {who} got repeat_params = {reprlib.repr(params)}. "
            "It takes a vector.UnaryRepeatParams."
        )
    strides = [
        int_from(int(name == "dst_blk_stride"), MAX_ELEMENTS, stride, who, name)
        for name, stride in zip(params._fields, params, strict=True)
    ]
    return UnaryRepeatParams(*strides)


def _counted(count: int, params: UnaryRepeatParams, block: int, distance: int) -> list[PatternAt]:
    """`count` elements are full repeats, and then one for the rest.

    Dense ones need no order, unless one writes what another reads, `distance` elements away.
    """
    if params == _DENSE and 0 < count <= distance:
        return [(AccessPattern.dense(count), (0, 0))]
    (whole, rest), parts = divmod(count, BLOCKS * block), list[PatternAt]()
    if whole:
        parts.append((repeated((1 << BLOCKS * block) - 1, whole, params, block), (0, 0)))
    if rest:
        starts = whole * block * params.dst_rep_stride, whole * block * params.src_rep_stride
        parts.append((repeated((1 << rest) - 1, 1, params, block), starts))
    return parts


def _check_bounds(who: str, parts: list[PatternAt], *tensors: LocalTensor) -> None:
    for side, (name, tensor) in enumerate(zip(("dst", "src"), tensors, strict=True)):
        reach = max((starts[side] + pattern.reach(side) for pattern, starts in parts), default=0)
        if reach > tensor.size:
            has = f"elements 0 to {tensor.size - 1}" if tensor.size else "no elements"
            raise BoundsError(
                f"{user_line()}: {who} reaches element {reach - 1} of {name}, {tensor!r}, which "
                f"has {has}. Lower the count, mask, repeat_times or strides."
            )
