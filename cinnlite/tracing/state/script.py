"""The Python that a call runs in place of the traced function.

Its text holds only variables, numbers and operators. Every other value, the user's names among
them, is a constant of its namespace.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any

from cinnlite.errors import TraceError

#: A quick test of an array, which may stand before a guard. It fails until there is a library.
IS_LIKE = "is_like"


class Script:
    """Its prologue gives up, by returning the call's journal, where a guard fails."""

    def __init__(self, **given: Any) -> None:
        """`given` has the arguments of the call that is traced."""
        self.prologue: list[str] = []
        self._values, self._evaluated = given, 0
        self._names: dict[str, Any] = {"__name__": __name__, "TraceError": TraceError}
        self._names[IS_LIKE] = lambda array, likeness: False
        self._constants: dict[int, str] = {}
        self._variables = count(1)
        self._guards: set[str] = set()

    def constant(self, value: Any) -> str:
        if value is None or (type(value) in (int, bool) and 0 <= value < 2**31):
            return repr(value)
        name = self._constants.setdefault(id(value), f"c{len(self._constants)}")
        self._names[name] = value
        return name

    def is_constant(self, code: str) -> bool:
        return code in self._names

    def variable(self) -> str:
        return f"v{next(self._variables)}"

    def let(self, code: str, lines: list[str] | None = None) -> str:
        """A variable with the value of `code`, in the prologue unless other `lines` are given."""
        if code.isidentifier():
            return code
        name = self.variable()
        (self.prologue if lines is None else lines).append(f"{name} = {code}")
        return name

    def unpack(self, code: str, length: int) -> list[str]:
        """A variable for each item of `code`, which must have `length` of them."""
        names = [self.variable() for _ in range(length)]
        self.prologue.append(f"[{', '.join(names)}] = {code}")
        return names

    def guard(self, condition: str) -> None:
        if condition not in self._guards:
            self._guards.add(condition)
            self.prologue.append(f"if not ({condition}): return journal")

    def evaluate(self, code: str) -> Any:
        """What `code` is in the call that is traced, at the present end of the prologue."""
        lines, self._evaluated = self.prologue[self._evaluated :], len(self.prologue)
        exec("\n".join(x for x in lines if not x.startswith("if ")), self._names, self._values)
        return eval(code, self._names, self._values)

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.constant(function)}({', '.join(arguments)})"

    def function(self, body: Sequence[str]) -> Callable[..., Any]:
        """`run(args, kwargs, journal, kernel)`. An error in its prologue is a guard that fails."""
        lines = ["try:", *indented(self.prologue or ["pass"])]
        lines += ["except TraceError:", "    raise", "except Exception:", "    return journal"]
        text = "\n".join(["def run(args, kwargs, journal, kernel):", *indented([*lines, *body])])
        names = dict(self._names)
        exec(compile(text, "<cl.jit>", "exec"), names)
        run: Callable[..., Any] = names.pop("run")
        return run


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def listed(codes: Iterable[str]) -> str:
    """The code of a tuple."""
    return f"({''.join(f'{code}, ' for code in codes)})"
