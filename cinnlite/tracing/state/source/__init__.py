"""The user's source, rewritten where a stand-in cannot see enough: its `calls` and `control` flow.

A source is used only if it compiles to the live code: files get edited, and lambdas share lines.
A function with no source is traced as it stands. It cannot branch on data.
"""

from __future__ import annotations
import __future__

import ast
import copy
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from cinnlite.tracing.state.source.calls import HOOKS as HOOKS
from cinnlite.tracing.state.source.calls import CallRewriter
from cinnlite.tracing.state.source.control import ControlRewriter

#: The user's own code for each that has been rewritten.
ORIGINALS: WeakKeyDictionary[CodeType, CodeType] = WeakKeyDictionary()

#: By file name, the text that pickles have brought from other machines.
CARRIED: dict[str, str] = {}


def text_of(code: CodeType, names: dict[str, Any]) -> str:
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        return "".join(sys.orig_argv[-len(sys.argv) :][:1])
    return "".join(linecache.getlines(code.co_filename, names))


def rewritten(code: CodeType, names: dict[str, Any], with_control: bool) -> CodeType:
    """`names` are the function's globals."""
    for text in filter(None, (text_of(code, names), CARRIED.get(code.co_filename))):
        for rewriter in [ControlRewriter] * with_control + [CallRewriter]:  # blocks nest 20 deep
            if new := _rewritten(code, code.co_filename, text, rewriter):
                return new
    return code


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


@lru_cache(maxsize=4096)
def _rewritten(code: CodeType, file: str, text: str, rewriter: Any) -> CodeType | None:
    flags, statements = code.co_flags & __future__.annotations.compiler_flag, _parsed(text)
    around = tuple(s for s in statements if _first_line(s) <= code.co_firstlineno <= s.end_lineno)
    # A notebook compiles each statement alone, and a file's imports change how it calls methods.
    for whole in (around, statements):
        if code in (alike := _like(code, _compiled(whole, file, flags))):
            new = _like(code, _compiled(_changed(around, rewriter), file, flags))
            if len(new) != len(alike):
                return None
            for own in codes_in(code):
                ORIGINALS.update(dict.fromkeys(_like(own, new[alike.index(code)]), own))
            return new[alike.index(code)]
    return None


def _first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def _like(code: CodeType, module: CodeType) -> list[CodeType]:
    place = code.co_qualname, code.co_firstlineno
    return [c for c in codes_in(module) if (c.co_qualname, c.co_firstlineno) == place]


@lru_cache(maxsize=64)
def _parsed(text: str) -> tuple[Any, ...]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return tuple(ast.parse(text).body)
    except (SyntaxError, ValueError, RecursionError):
        return ()


@lru_cache(maxsize=256)
def _compiled(statements: tuple[ast.stmt, ...], file: str, flags: int) -> CodeType:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.Module(list(statements), [])
            code: CodeType = compile(module, file, "exec", flags, dont_inherit=True)
            return code
    except (SyntaxError, RecursionError):
        return compile("", file, "exec")


@lru_cache(maxsize=256)
def _changed(statements: tuple[ast.stmt, ...], rewriter: Any) -> tuple[ast.stmt, ...]:
    try:
        changed = [rewriter().visit(statement) for statement in copy.deepcopy(statements)]
        return tuple(map(ast.fix_missing_locations, changed))
    except RecursionError:
        return ()
