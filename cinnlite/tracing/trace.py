"""The trace in progress: the arrays that it has captured, and what it has refused."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from cinnlite import pe
from cinnlite.errors import TraceError, user_line
from cinnlite.lang.compute import placeholder
from cinnlite.lang.convert import as_dtype
from cinnlite.lang.tensor import Tensor

MAX_OPERATIONS = 20_000
#: A captured array of up to this many elements is printed into the C. A larger one is an input.
MAX_PRINTED = 64

ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)


class Trace:
    def __init__(self) -> None:
        self.parameters: dict[Tensor, str] = {}  # the parameter that each input comes from
        self.hidden: dict[Tensor, Any] = {}  # the inputs that captured arrays became
        self.refusal: TraceError | None = None
        self._captured: dict[Any, Tensor] = {}
        self._operations = 0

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

    def count(self) -> None:
        self._operations += 1
        if self._operations > MAX_OPERATIONS:
            refuse(
                f"a trace takes at most {MAX_OPERATIONS:,} operations, and it unrolls Python's "
                "loops. Work on whole arrays, or jit the loop's body and call that from the loop."
            )

    def capture(self, array: Any) -> Tensor:
        """A tensor with the values that `array` has now."""
        dtype = as_dtype(array.dtype).numpy
        data = array.astype(dtype, copy=False).tobytes()
        key = dtype, array.shape, data
        if key not in self._captured:
            values = np.frombuffer(data, dtype).reshape(array.shape)
            if data == data[: dtype.itemsize] * values.size:
                tensor = pe.full(values.shape, values.flat[0] if data else 0, dtype)
            elif values.size <= MAX_PRINTED:
                tensor = pe.assign_value(values, dtype)
            else:
                tensor = placeholder(values.shape, dtype, "captured")
                self.hidden[tensor] = values
            self._captured[key] = tensor
        return self._captured[key]


def current() -> Trace:
    trace = ACTIVE.get()
    assert trace
    return trace


def refuse(message: str) -> NoReturn:
    """Raise `TraceError` at the user's line. The message ends with a spelling that works."""
    error = TraceError(f"{user_line()}: {message}")
    if trace := ACTIVE.get():
        trace.refusal = error
    raise error
