"""The errors that cinnlite raises, and where in the user's code they point."""

import linecache
import os
import sys
from functools import cache, lru_cache
from types import FrameType
from typing import Any

#: Under cl.jit, these stand between the user and us.
_BETWEEN = {"cinnlite", "numpy", "scipy", "copy", "functools", "contextlib", "statistics", "json"}
#: A global of each function that cl.jit traces: whether it is a library's.
LIBRARY_FRAME = "__cinnlite_library__"
MAX_SOURCE = 80  # characters of a line that are shown


class Error(Exception):
    """The base of every error that cinnlite raises."""

    #: Whether a kernel met it on its way, in data or at a loop's counter. Others precede writes.
    is_from_data = False
    #: The exception of the user's own `raise` that it stands for, if it does.
    raised: BaseException | None = None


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
    """What cannot be compiled, such as a use of a value that only the kernel will have."""


class OutOfMemoryError(Error, MemoryError):
    """A kernel's results or scratch memory could not be allocated."""


class DivisionError(Error, ZeroDivisionError):
    """One of Python's ints is divided by zero."""


class RangeError(Error, OverflowError):
    """One of Python's ints passes 64 bits, or does not fit the dtype that it is to have."""


class DomainError(Error, ValueError):
    """A number that Python would not take, such as a NaN for `int`."""


class UnsetError(Error, UnboundLocalError):
    """A variable is used that the path taken has not set."""


class Misprediction(TraceError):
    """The data is not as the trace has assumed at `site`, where it has been `seen` otherwise.

    A jitted function takes back what its kernel has done, and traces again.
    """

    site: Any = None
    seen: Any = None

    def __init__(self, message: str, site: Any = None, seen: Any = None) -> None:
        super().__init__(message)
        self.site, self.seen = site, seen


class CalledFrom(str):
    """The note on what a call back has raised, which names the user's line."""


def is_from_data(error: BaseException) -> bool:
    """Whether a kernel has met it on its way, itself or in a call back."""
    notes = getattr(error, "__notes__", ())
    return getattr(error, "is_from_data", False) or CalledFrom in map(type, notes)


def also(error: Error, kind: type[BaseException]) -> Error:
    """`error` as one that is also of `kind`, such as the class that NumPy would raise."""
    return error if isinstance(error, kind) else _of_both(type(error), kind, str(error))


def _of_both(ours: Any, theirs: Any, message: str) -> Error:
    error: Error = _both(ours, theirs)(message)
    return error


@cache
def _both(ours: Any, theirs: Any) -> Any:
    def reduced(error: Error) -> Any:
        return _of_both, (ours, theirs, str(error))

    own = {"__init__": Error.__init__, "__str__": Error.__str__, "__reduce__": reduced}
    return type(ours.__name__, (ours, theirs), own | {"__module__": ours.__module__})


def user_frame() -> FrameType:
    """The innermost caller outside this package and the libraries that it traces."""
    frame = sys._getframe(1)
    while frame.f_back and (
        str(frame.f_globals.get("__name__")).partition(".")[0] in _BETWEEN
        or frame.f_globals.get(LIBRARY_FRAME)
    ):
        frame = frame.f_back
    return frame


def user_line() -> str:
    frame = user_frame()
    return _line(frame.f_code.co_filename, frame.f_lineno)


def source_of(line: str) -> str:
    """The code at a `user_line()`, if its file can be read."""
    text = linecache.getline(*line.place).strip() if isinstance(line, _Line) else ""
    return text if len(text) <= MAX_SOURCE else f"{text[: MAX_SOURCE - 4]} ..."


class _Line(str):
    """A file's name and a line's number, as messages show them. `place` has the whole path."""

    place: tuple[str, int]


@lru_cache(maxsize=4096)
def _line(path: str, number: int) -> str:
    line = _Line(f"{os.path.basename(path)}:{number}")
    line.place = path, number
    return line
