"""The errors that cinnlite raises, and where in the user's code they point."""

import sys
from pathlib import Path

_OURS = "cinnlite", "numpy"  # under cl.jit, NumPy stands between the user and us


class Error(Exception):
    """The base of every error that cinnlite raises."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument that is missing, surplus or of the wrong kind."""


class ShapeError(Error, ValueError):
    """Shapes or sizes that do not fit together."""


class DTypeError(Error, TypeError):
    """A dtype that an operation or a kernel does not take."""


class BoundsError(Error, IndexError):
    """A read outside a tensor."""


class ScheduleError(Error):
    """A schedule step that cannot be applied."""


class CompileError(Error):
    """The C compiler is missing or failed, or its output cannot run here."""


class TraceError(Error):
    """Python needed the value of something that has none until the kernel runs."""


class OutOfMemoryError(Error, MemoryError):
    """A kernel's results or scratch memory could not be allocated."""


def user_line() -> str:
    """The `file:line` of the innermost caller outside this package and NumPy."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OURS:
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
