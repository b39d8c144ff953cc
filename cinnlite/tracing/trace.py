"""The trace in progress: the arrays that it has captured, and what it has refused."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from cinnlite import pe
from cinnlite.errors import TraceError, user_line
from cinnlite.ir.definition import fresh_name
from cinnlite.ir.graph import Stage
from cinnlite.lang.compute import placeholder
from cinnlite.lang.convert import as_dtype
from cinnlite.lang.tensor import Tensor

if TYPE_CHECKING:
    from cinnlite.tracing.memory import Memory
    from cinnlite.tracing.scope import Scope

MAX_OPERATIONS = 20_000
#: A captured array of up to this many elements is printed into the C. A larger one is an input.
MAX_PRINTED = 64

ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)


class StandIn:
    """What a function holds in place of an array or a number."""

    __slots__ = ()

    def _is_traced(self) -> bool:
        """Whether its value is unknown until the kernel runs."""
        return True

    def _now(self) -> Any:
        """What is traced, or else NumPy's own array."""
        return self

    def _writable(self) -> Any:
        """It as a traced array, for data to be written to."""
        return self


class Trace:
    def __init__(self, twins: Sequence[int] = ()) -> None:
        """`twins` has for each input the number of the first that is the same array."""
        self.twins = twins
        self.memories: list[Memory] = []  # of each input
        #: The stand-ins of array arguments by id, each with its input's number and transposition.
        self.arrays: dict[int, tuple[Any, int, Any]] = {}
        self.held: set[Stage] = set()  # the stages that are some array's already
        self.scope: Scope
        self.parameters: dict[Tensor, str] = {}  # the parameter that each input comes from
        self.hidden: dict[Tensor, Any] = {}  # the inputs that captured arrays became
        self.refusal: TraceError | None = None
        self._captured: dict[Any, Tensor] = {}
        self.operations = 0
        self.is_busy = False  # inside an operation

    @contextmanager
    def active(self) -> Iterator[None]:
        """A refusal ends the trace, even if NumPy or the function catches it."""
        token = ACTIVE.set(self)
        try:
            yield
        except Exception as error:
            if self.refusal is None or isinstance(error, TraceError):
                raise
        finally:
            ACTIVE.reset(token)
        if self.refusal:
            raise self.refusal

    def capture(self, array: Any) -> Tensor:
        """A tensor with the values that `array` has now."""
        dtype = as_dtype(array.dtype).numpy
        is_zeros = array.flags.c_contiguous and not array.reshape(-1).view(np.uint8).any()
        data = b"" if is_zeros else array.astype(dtype, copy=False).tobytes()
        key = dtype, array.shape, data
        if key not in self._captured:
            values = np.frombuffer(data, dtype).reshape(array.shape) if data else array
            if data == data[: dtype.itemsize] * values.size:
                tensor = pe.full(values.shape, values.flat[0] if data else 0, dtype)
            elif values.size <= MAX_PRINTED:
                tensor = pe.assign_value(values, dtype)
            else:
                name = self.scope.names.get(id(array), "captured")
                taken = {x.name for x in (*self.parameters, *self.hidden)}
                tensor = placeholder(values.shape, dtype, fresh_name(name, taken))
                self.hidden[tensor] = values
            self._captured[key] = tensor
            self.held.add(tensor._stage)
        return self._captured[key]


def current() -> Trace:
    trace = ACTIVE.get()
    assert trace
    return trace


def one_operation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Count a call of `function` against the limit, and not the operations that it is made of."""

    @wraps(function)
    def counted(*args: Any, **kwargs: Any) -> Any:
        if (trace := ACTIVE.get()) is None or trace.is_busy:
            return function(*args, **kwargs)
        trace.operations += 1
        if trace.operations > MAX_OPERATIONS:
            refuse_length()
        trace.is_busy = True
        try:
            return function(*args, **kwargs)
        finally:
            trace.is_busy = False

    return counted


def refuse_length() -> NoReturn:
    refuse(
        f"a trace takes at most {MAX_OPERATIONS:,} operations, and it unrolls Python's loops. "
        "Work on whole arrays, or jit some trips of the loop and call that again and again."
    )


def refuse(message: str, line: str = "") -> NoReturn:
    """Raise `TraceError` at the user's line. The message ends with a spelling that works."""
    error = TraceError(f"{line or user_line()}: {message}")
    if trace := ACTIVE.get():
        trace.refusal = error
    raise error
