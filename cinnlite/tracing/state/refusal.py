"""Refusing to trace. A refusal ends the trace, even if the traced code catches it."""

from __future__ import annotations

from contextvars import ContextVar
from typing import NoReturn

from cinnlite.errors import Error, TraceError, user_line

#: Those of the trace in progress.
REFUSALS: ContextVar[list[Error] | None] = ContextVar("refusals", default=None)


class Restart(BaseException):
    """The trace has learnt that it must start again. No `except Exception` stops this."""


def refuse(message: str, line: str = "") -> NoReturn:
    """Raise `TraceError` at the user's line. The message ends with a spelling that works."""
    raise noted(TraceError(f"{line or user_line()}: {message}"))


def noted(error: Error) -> Error:
    if (refusals := REFUSALS.get()) is not None:
        refusals.append(error)
    return error
