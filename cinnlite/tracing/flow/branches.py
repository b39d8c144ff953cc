"""An `if` on data. Both arms are traced, each from the variables as they were before it.

A short one on scalars is *masked*: it leaves selects and no control flow, so its loop can still
become whole-array stages.
"""

from __future__ import annotations

import dis
from collections.abc import Callable
from types import TracebackType
from typing import Any

from cinnlite.errors import LIBRARY_FRAME, Error, user_line
from cinnlite.ir import control
from cinnlite.ir.expr import FALSE, Const, Expr
from cinnlite.ir.graph import Requirement
from cinnlite.ir.index import ONE
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Tensor
from cinnlite.tracing.checks import checked, emit, named
from cinnlite.tracing.constants import ConstantArray
from cinnlite.tracing.flow.merging import Merge, check_stores
from cinnlite.tracing.flow.stacks import Stack
from cinnlite.tracing.flow.variables import Closure, Variables, title
from cinnlite.tracing.operands import array
from cinnlite.tracing.sites import Region
from cinnlite.tracing.state.proxy import MARK, leaves
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.values import is_constant
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced, number_of, value_of

#: A masked branch has at most this many operations, and branches nest at most this deep.
MAX_MASKED, MAX_DEPTH = 40, 40


class Left(BaseException):
    """The path that is being traced has jumped or failed. It unwinds to where another goes on."""


class Decided:
    """An `if` whose test is known. `with` it twice, and see each time whether that arm `runs`."""

    def __init__(self, test: bool) -> None:
        self.runs = not test
        self.result: Any = None

    def __enter__(self) -> None:
        self.runs = not self.runs

    def __exit__(self, *error: Any) -> None:
        pass


class Branch:
    """`read` has every variable that it names, and `kept` those that matter after it."""

    runs = True

    def __init__(self, test: Expr, may_mask: bool, read: Closure, kept: Closure) -> None:
        trace = self._trace = current()
        trace.stop_counting()
        if sum(region.since > 0 for region in trace.loops.regions) > MAX_DEPTH:
            refuse("cl.jit does not support recursion on data. Write it as a loop.")
        self._site, self._test, self._arms = trace.loops.site(kept), test, 0
        self._is_masked = may_mask and self._site.may_mask
        trace.hold_back(self._site.stored)
        trace.loops.tests.append((test, [*trace.loops.open]))
        self._read, self._kept = Variables(trace, [read, kept]), Variables(trace, [kept])
        self._before, self._operations = self._read.snapshot(), trace.operations
        self._merge = Merge(self._site, self._kept, trace.loops.tick())

    @property
    def result(self) -> Any:
        return self._kept.result.cell_contents

    @result.setter
    def result(self, value: Any) -> None:
        self._kept.result.cell_contents = value

    def __enter__(self) -> None:
        loops, is_first = self._trace.loops, not self._arms
        self._read.restore(self._before)
        loops.epoch += not is_first
        if not self._is_masked:
            emit(control.Branch, named(self._test, "test")) if is_first else emit(control.Otherwise)
        test = self._test if is_first else ~self._test
        loops.regions.append(Region(loops.tick(), test, self._site if self._is_masked else None))

    def __exit__(self, kind: Any, error: BaseException | None, at: TracebackType | None) -> bool:
        loops = self._trace.loops
        if not end_path(error, at):
            return False
        if error is None:
            self._merge.arrive(self._is_masked)
        check_stores(self._before, self._read.snapshot(), self._site)
        for path, items in self._before.containers.items():
            if type(items) is list and len(items) != len(self._before.contents[path]):
                self._trace.let_grow(items, title(path))
        loops.check_constants()
        if self._trace.operations - self._operations > MAX_MASKED:
            loops.unmask()
        self._arms += 1
        if self._arms == 2 and self._is_masked:
            loops.regions[-1] = Region(0, None, self._site)
            self._merge.land(self._test)
        loops.regions.pop()
        if self._arms == 2 and not self._is_masked:
            emit(control.Join)
            if not self._merge.arrivals:
                raise Left
            self._merge.land()
        return True


def end_path(error: BaseException | None, at: TracebackType | None) -> bool:
    """Whether the trace goes on with another path. The user's own `raise` is left to the kernel."""
    trace = current()
    if error is None or isinstance(error, Left):
        trace.loops.check()
        return True
    if not isinstance(error, Exception) or trace.refusals:
        return False
    trace.blame_conditions()
    trace.loops.unsets += isinstance(error, NameError)
    if not _is_raised_by_user(error, at):
        refuse(f"{error!r} would be raised on a path that data chooses. Mend it, or test for it.")
    if not all(is_constant(x) and MARK not in repr(x) for x in leaves((error.args, vars(error)))):
        refuse("this error shows a value that only the kernel has. Leave it out of the message.")
    trace.loops.check()
    trace.may_fail()
    message = f"{_line_of(at)}: {error!r} was raised"
    trace.loops.jumps += 1
    raised = error.with_traceback(None)
    emit(control.Failure, requirement=Requirement(FALSE, Error, message, raised))
    return True


def _innermost(at: Any) -> Any:
    while at.tb_next:
        at = at.tb_next
    return at


def _is_raised_by_user(error: Exception, at: TracebackType | None) -> bool:
    """Whether the plain function would raise it too, and no stand-in can be the cause."""
    frame = (last := _innermost(at)).tb_frame
    is_raise = dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    is_plain = isinstance(error, ArithmeticError | LookupError | NameError)
    return (is_raise or is_plain) and LIBRARY_FRAME in frame.f_globals


def _line_of(at: TracebackType | None) -> str:
    return f"{user_line().rpartition(':')[0]}:{_innermost(at).tb_lineno}"


def truth(value: Any) -> Any:
    """`bool(value)`, which is traced if only the kernel will know it."""
    test = _test_of(value)
    return test if isinstance(test, bool) else number_of(test)


def negation(value: Any) -> Any:
    test = _test_of(value)
    return not test if isinstance(test, bool) else number_of(~test)


def _test_of(value: Any) -> Expr | bool:
    value = value._now() if type(value) is ConstantArray else value
    value = value._length() > 0 if type(value) is Stack else value
    if type(value) is not Traced or current().assumptions.unrolls_all:
        return bool(value)
    tensor = value_of(value)
    if any(extent is not ONE for extent in array(tensor)._stage.shape if tensor.ndim):
        if all(isinstance(extent, int) for extent in tensor.shape):
            raise ValueError(
                "The truth value of an array of several elements, or none, is ambiguous."
            )
        return bool(value)
    element = tensor[(0,) * tensor.ndim] if isinstance(tensor, Tensor) else tensor
    test = as_expr(element if element.dtype == bool else element != 0)
    return (
        bool(test.value)
        if isinstance(test, Const)
        else checked(test)
        if element is not tensor
        else test
    )


def _early_test(value: Any) -> Expr | bool:
    """One of lengths alone is the script's."""
    test = _test_of(value)
    outcome = None if isinstance(test, bool) else current().resizer.decided(test)
    return test if outcome is None else outcome


def ending(value: Any, read: Closure) -> Branch | Decided:
    """The branch whose first arm ends a `while`."""
    test = _test_of(negation(value))
    return Decided(test) if isinstance(test, bool) else Branch(test, False, read, read)


def branch(value: Any, may_mask: bool, read: Closure, kept: Closure) -> Branch | Decided:
    test = _early_test(value)
    return Decided(test) if isinstance(test, bool) else Branch(test, may_mask, read, kept)


def choose(
    value: Any, then: Callable[..., Any], otherwise: Callable[..., Any], read: Closure
) -> Any:
    """`then(value) if value else otherwise(value)`, as `and`, `or` and `if` expressions are."""
    if isinstance(test := _early_test(value), bool):
        return then(value) if test else otherwise(value)
    both = Branch(test, True, read, read)
    for side in (then, otherwise):
        with both:
            both.result = side(value)
    return both.result
