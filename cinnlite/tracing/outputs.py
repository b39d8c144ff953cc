"""The arrays that leave a trace: which are the kernel's outputs, and which are views of others."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from cinnlite.lang.tensor import Tensor
from cinnlite.tracing.constants import ConstantArray
from cinnlite.tracing.memory import Memory
from cinnlite.tracing.operands import array
from cinnlite.tracing.selection import Selection
from cinnlite.tracing.state.proxy import StandIn, class_of
from cinnlite.tracing.state.spelling import Speller, refuse_to_keep
from cinnlite.tracing.trace import Trace
from cinnlite.tracing.traced import Origin, Traced, value_of


class Outputs:
    """Call it for the code of each array. Then `define` gives those their values."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.script = trace, trace.script
        self.tensors: list[Tensor] = []
        self.codes: list[str] = []  # the variable of each of those
        self.lines: list[str] = []
        #: Whether a standalone kernel gives a copy, where the function gives a view.
        self.has_copies = False
        self._wanted: list[tuple[Any, str]] = []
        self._defined: dict[int, tuple[Any, str]] = {}
        self._shared: set[int] = set()

    def __call__(self, value: Any) -> str:
        if type(value) is Selection:
            value._refuse()
        if not issubclass(type(value), StandIn | np.ndarray):
            return refuse_to_keep(value)
        self._wanted.append((value, self.script.variable()))
        return self._wanted[-1][1]

    def define(self) -> None:
        arrays = {id(x): x for x, _ in self._wanted if type(x) is ConstantArray}
        roots = Counter(id(x if x._root is None else x._root) for x in arrays.values())
        for x in arrays.values():
            root = x if x._root is None else x._root
            if x is not root and (roots[id(root)] > 1 or root._original):
                x._writable()
        wanted = [
            (x._now() if type(x) is ConstantArray and x._is_traced() else x, name)
            for x, name in self._wanted
        ]
        held = (getattr(x._held, "memory", None) for x, _ in wanted if type(x) is Traced)
        self._memories = {memory for memory in held if memory}
        roots = Counter(id(_root(x)) for x, _ in wanted if isinstance(x, np.ndarray))
        self._shared = {root for root, count in roots.items() if count > 1} | set(self.trace.given)
        for value, name in wanted:
            self.lines.append(f"{name} = {self._code(value)}")

    def _code(self, value: Any) -> str:
        if class_of(value) is not np.ndarray:
            return self._output(value)
        if type(value) is Traced:
            value_of(value)  # which refuses a view that may be stale
            self._check_copy(value._held.memory)  # type: ignore[union-attr]
        is_shared = id(_root(value)) in self._shared
        given = self.trace.given.get(id(value))
        is_written = given and type(value) is Traced and value._held.memory.written_at  # type: ignore[union-attr]
        if self.trace.assumptions.is_standalone and not is_written:
            self.has_copies |= is_shared
            return self._output(value)
        if given:
            return given[1]
        if type(value) is not Traced or not is_shared:
            return self._define(value, None)
        views = [value]  # each is of the next, and there may be too many for recursion
        while (origin := views[-1]._origin) and id(origin.source) not in self._defined:
            views.append(origin.source)
        for view in reversed(views[1:-1]):
            self._define(view, view._origin)
        return self._define(value, value._origin)

    def _check_copy(self, memory: Memory) -> None:
        """The caller must not be able to tell a copy from the array that Python would give."""
        others = {x for other in self._memories - {memory} for x in (other, *other.sources)}
        if memory.remedy and any(x.is_argument or x in others for x in memory.sources):
            if not self.trace.assumptions.is_standalone:
                memory.remedy()
            self.has_copies = True

    def _define(self, value: Any, origin: Origin | None) -> str:
        if id(value) not in self._defined:
            if origin is None:
                code = self._output(value)
            else:
                speller = Speller(self.trace, self.lines, self._code)
                code = speller.call(origin.function, origin.args, origin.kwargs)
                code += "" if origin.item is None else f"[{origin.item}]"
            self._defined[id(value)] = value, self.script.let(code, self.lines)
        return self._defined[id(value)][1]

    def _output(self, value: Any) -> str:
        if type(value) is Traced:
            tensor = array(value_of(value))
        elif (known := np.asanyarray(value)).dtype.kind in "OSUMm" or known.dtype.names:
            return f"{self.script.constant(known.copy())}.copy()"
        else:
            tensor = array(known)
        self.tensors.append(tensor)
        self.codes.append(code := self.script.variable())
        if tensor._stage in self.trace.of_lists:
            return f"({code} if len({code}) else {self.script.call(np.array, '[]')})"
        if isinstance(value, np.ndarray):
            return code if tensor.ndim else self.script.call(np.array, code)
        return code if isinstance(value, np.generic) else f"{code}.item()"


def _root(value: Any) -> Any:
    while type(value) is Traced and value._origin:
        value = value._origin.source
    return value
