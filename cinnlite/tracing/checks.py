"""Adding control flow and tests to the graph, and the bounds that spare Python's ints a test."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from cinnlite.errors import DomainError, Error, Misprediction, RangeError, user_line
from cinnlite.ir.control import Blank, Control, Evaluation
from cinnlite.ir.dtype import BOOL, DType
from cinnlite.ir.expr import FALSE, TRUE, Const, Expr, Index, nonnegative
from cinnlite.ir.graph import Read, Requirement, Stage
from cinnlite.ir.index import MAX_ELEMENTS, ONE, ZERO, Poly, counters, evaluate, magnitude
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing.memory import Memory
from cinnlite.tracing.trace import current

#: No int64 is further from 0.
ANY = 2**63


class Test(NamedTuple):
    is_wrong: Expr
    error: type[Error]
    message: str


def emit(kind: type[Control], value: Stage | None = None, **fields: Any) -> Control:
    """Add control flow. Its order is held as a memory is, so a loop carries it as it does one."""
    trace, line = current(), user_line()
    if kind is not Evaluation:
        trace.loops.unmask()
    trace.loops.writes += 1
    if trace.order is None:
        trace.order = Memory(Tensor(Blank("order", (), (BOOL,), (), line)), born=0)
    old = trace.order.tensor._stage
    made = kind("order", (), (BOOL,), (), line, old=old, value=value, **fields)
    trace.order.tensor = Tensor(made)
    return made


def named(value: Expr, name: str) -> Stage:
    """A stage with memory of its own for `value`."""
    if isinstance(value, Read) and value.stage.name == "number":
        return value.stage
    return Stage(name, (), (value.dtype,), (value,), user_line())


def checked(value: Expr, *tests: Test, bound: int | None = None, is_total: bool = False) -> Expr:
    """`value` in a stage of its own, which fails where one of `tests` does.

    One that `is_total` does no harm where they would, so it may be in an arm that is masked.
    """
    line, requires = user_line(), []
    for is_wrong, error, message in tests:
        if is_wrong is not FALSE:
            check = Stage("fails", (), (BOOL,), (is_wrong & current().loops.mask(0),), line)
            requires.append(Requirement(~check.read(()), error, f"{line}: {message}"))
    stage = Stage("number", (), (value.dtype,), (value,), line, False, tuple(requires))
    if requires:
        current().may_fail(under_mask=is_total)
        emit(Evaluation, stage)
    read = stage.read(())
    if bound is not None:
        current().bounds[read] = min(bound, ANY)
    return read


def require(
    holds: Tensor, error: type[Error], message: str, raised: Exception | None = None
) -> None:
    """Fail here unless `holds`, which has no axes. Whole-array stages may fuse across the test."""
    line = user_line()
    check = Stage("fails", (), (BOOL,), (~as_expr(holds),), line)
    requires = (Requirement(~check.read(()), error, f"{line}: {message}", raised),)
    current().loops.unmask()
    current().may_fail(is_library=True)
    emit(Evaluation, Stage("tested", (), (BOOL,), (TRUE,), line, False, requires), is_barrier=False)


def may_assume(what: str) -> bool:
    """Whether no call has found it false on this line."""
    return (user_line(), what) not in current().history.mispredicted


def assume(holds: Tensor, what: str, error: type[Error] = DomainError) -> None:
    """Speculation: a call for which it does not hold is traced again, and may not assume `what`."""
    require(
        holds, error, f"this kernel assumes that {what}", Misprediction("", (user_line(), what))
    )
    current().may_mispredict()


def wariness(what: str, failure: Requirement) -> tuple[Poly, Requirement]:
    """Whether a native routine is to be *wary*, and what its failure means.

    A wary one fails where NumPy might do otherwise, and the trace then leaves the call to NumPy.
    A kernel that stands alone has no such way out, so its routines fail only with `failure`.
    """
    if current().assumptions.is_standalone:
        return ZERO, failure
    current().may_mispredict()
    return ONE, failure._replace(raised=Misprediction("", (user_line(), what)))


def bound_of(value: Expr) -> int:
    """How far from 0 an integer can be."""
    if isinstance(value, Const):
        return abs(int(value.value))
    if isinstance(value, Index):
        return min(ANY, evaluate(magnitude(value.poly), defaultdict(lambda: MAX_ELEMENTS)))
    return current().bounds.get(value) or int(max(map(abs, value.dtype.limits)))


def fitted(number: Any, dtype: DType, is_operand: bool = False) -> Any:
    """One of Python's ints as `dtype`, which NumPy insists that it fit. Anything else as it is.

    The emitters themselves test a size that `is_operand`.
    """
    is_int = isinstance(number, Scalar) and number._weak and number._expr.dtype.is_integer
    if not is_int or not dtype.is_integer or dtype == number._expr.dtype:
        return number
    value, (low, high) = number._expr, map(int, dtype.limits)
    if isinstance(value, Const) or (
        is_operand and isinstance(value, Index) and not counters(value)
    ):
        return number
    if isinstance(value, Index):
        is_wrong = nonnegative(low - 1 - value.poly)
        is_wrong |= nonnegative(value.poly - high - 1) if bound_of(value) > high else FALSE
    else:
        is_wrong = value < low if -bound_of(value) < low else FALSE
        is_wrong |= value > high if bound_of(value) > high < ANY else FALSE
    if is_wrong is FALSE:
        return Scalar(value.cast(dtype))
    test = Test(is_wrong, RangeError, f"a Python int is out of bounds for {dtype}")
    return Scalar(checked(value.cast(dtype), test))
