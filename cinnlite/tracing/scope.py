"""Copies of the user's functions, whose globals hold stand-ins. NumPy itself is never patched."""

from __future__ import annotations

import dis
import sys
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cinnlite.tracing.known import Known
from cinnlite.tracing.makers import STAND_INS
from cinnlite.tracing.ranges import only_calls_range, paced_range
from cinnlite.tracing.watch import codes_in, is_library


class Scope:
    """The stand-ins of one trace. `module` is that of the jitted function."""

    def __init__(self, module: str | None) -> None:
        self._package = (module or "").partition(".")[0]
        self._made: dict[int, tuple[Any, Any]] = {}  # each beside its original, which keeps the id
        self.names: dict[int, str] = {}  # of the captured arrays, by id

    def __call__(self, value: Any, name: str = "captured") -> Any:
        """What a copied function sees in place of `value`."""
        if id(value) in self._made:
            return self._made[id(value)][1]
        kind, new = type(value), STAND_INS.get(id(value), value)
        if kind is np.ndarray and value.dtype.kind not in "OSUMm":
            new, self.names[id(value)] = Known(value, is_captured=True), name
        elif kind is ModuleType and (value is np or self._is_users(value.__name__)):
            new = _module(value, self)
        elif kind is FunctionType and self._is_users(value.__globals__.get("__name__")):
            return self._copied(value)
        elif kind is MethodType:
            return MethodType(self(value.__func__), value.__self__)
        elif kind is partial:
            return partial(self(value.func), *value.args, **value.keywords)
        if new is not value:
            self._made[id(value)] = value, new
        return new

    def _is_users(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        path = getattr(sys.modules.get(package), "__file__", None) or ""
        return not is_library(package) and (package == self._package or "-packages" not in path)

    def _copied(self, function: FunctionType) -> FunctionType:
        """A variable that is rebound must stay the user's own, and so holds no stand-in."""
        code, cells = function.__code__, function.__closure__ or ()
        rebinds_globals, rebound = _rebinding(code)
        contents = {
            name: cell.cell_contents
            for name, cell in zip(code.co_freevars, cells, strict=True)
            if name not in rebound and cell != CellType()
        }
        own = {name: CellType() for name, value in contents.items() if _may_stand_in(value)}
        names = function.__globals__
        if not rebinds_globals:
            names = _Globals(names, self)
            if "range" not in function.__globals__ and only_calls_range(code):
                names["range"] = paced_range
        copy = FunctionType(
            code,
            names,
            function.__name__,
            function.__defaults__,
            tuple(own.get(name, cell) for name, cell in zip(code.co_freevars, cells, strict=True)),
        )
        copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
        self._made[id(function)] = function, copy  # first, as it may name itself
        self._made[id(copy)] = copy, copy
        for name, cell in own.items():
            cell.cell_contents = self(contents[name], name)
        return copy


def _may_stand_in(value: Any) -> bool:
    return type(value) in (np.ndarray, ModuleType, FunctionType, partial) or id(value) in STAND_INS


class _Globals(dict[str, Any]):
    def __init__(self, names: dict[str, Any], scope: Scope) -> None:
        super().__init__({name: v for name, v in names.items() if name.startswith("__")})
        self._names, self._scope = names, scope

    def __missing__(self, name: str) -> Any:
        return self._scope(self._names[name], name)


def _module(module: ModuleType, scope: Scope) -> ModuleType:
    class Module(ModuleType):
        def __getattr__(self, name: str) -> Any:
            return scope(getattr(module, name), name)

        def __setattr__(self, name: str, value: Any) -> None:
            setattr(module, name, value)

        def __eq__(self, other: object) -> bool:
            return other is self or other is module

        def __hash__(self) -> int:
            return hash(module)

    return Module(module.__name__)


@lru_cache(maxsize=1024)
def _rebinding(code: CodeType) -> tuple[bool, set[str]]:
    """Whether it rebinds a global or looks one up by its text, and the cells that it rebinds."""
    steps = [step for inner in codes_in(code) for step in dis.get_instructions(inner)]
    return (
        any(
            step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")
            or (step.opname == "LOAD_GLOBAL" and step.argval in ("globals", "eval", "exec"))
            for step in steps
        ),
        {step.argval for step in steps if step.opname in ("STORE_DEREF", "DELETE_DEREF")},
    )
