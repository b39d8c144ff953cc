"""The user's source, rewritten where a stand-in cannot see enough.

    float(t)       ->    hooks.callee(float)(t)        `__float__` must give a real float

A source is used only if it compiles to the live code: files get edited, and lambdas share lines.
A function with no source is traced as it stands, with the same results.
"""

from __future__ import annotations
import __future__

import ast
import copy
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

#: The global name under which rewritten code finds the trace.
HOOKS = "__cinnlite__"

#: By file name, the text that pickles have brought from other machines.
CARRIED: dict[str, str] = {}


def text_of(code: CodeType, names: dict[str, Any]) -> str:
    return "".join(linecache.getlines(code.co_filename, names))


def rewritten(code: CodeType, names: dict[str, Any]) -> CodeType:
    """`names` are the function's globals."""
    for text in filter(None, (text_of(code, names), CARRIED.get(code.co_filename))):
        if new := _rewritten(code, code.co_filename, text):
            return new
    return code


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


@lru_cache(maxsize=4096)
def _rewritten(code: CodeType, file: str, text: str) -> CodeType | None:
    flags, statements = code.co_flags & __future__.annotations.compiler_flag, _parsed(text)
    around = tuple(s for s in statements if _first_line(s) <= code.co_firstlineno <= s.end_lineno)
    # A notebook compiles each statement alone, and a file's imports change how it calls methods.
    for whole in (around, statements):
        if code in (alike := _like(code, _compiled(whole, file, flags))):
            new = _like(code, _compiled(_changed(around), file, flags))
            return new[alike.index(code)] if len(new) == len(alike) else None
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
def _changed(statements: tuple[ast.stmt, ...]) -> tuple[ast.stmt, ...]:
    try:
        changed = [_Rewriter().visit(statement) for statement in copy.deepcopy(statements)]
        return tuple(map(ast.fix_missing_locations, changed))
    except RecursionError:
        return ()


def _hook(name: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), at)


class _Rewriter(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.func = _hook("callee", node.func, node.func)
        return node
