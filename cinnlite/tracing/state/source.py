"""The user's source, rewritten where a stand-in cannot see enough.

    float(t)             ->    hooks.callee(float)(t)        `__float__` must give a real float
    for i in range(n):   ->    for i in hooks.loop(hooks.sequence(range)(n), ..., lambda: (s, x)):
    [f(i) for i in a]    ->    the same loop, which appends to a list

A lambda gives the trace the cells of the variables that it names, to read and to set.

A source is used only if it compiles to the live code: files get edited, and lambdas share lines.
A function with no source is traced as it stands, with the same results.
"""

from __future__ import annotations
import __future__

import ast
import copy
import linecache
import sys
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from cinnlite.tracing.state import liveness

#: The global name under which rewritten code finds the trace.
HOOKS = "__cinnlite__"

_ROWS = "the list"  # a variable that no source can name
_SEQUENCES = "range", "enumerate", "zip", "reversed"
_SUSPENDING = ast.Yield, ast.YieldFrom, ast.Await
_FRAMED = {"super", "locals", "vars", "eval"}  # which look at their caller's frame

#: By file name, the text that pickles have brought from other machines.
CARRIED: dict[str, str] = {}


def text_of(code: CodeType, names: dict[str, Any]) -> str:
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        return "".join(sys.orig_argv[-len(sys.argv) :][:1])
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


def _closure(names: Iterable[str]) -> ast.Lambda:
    return _lambda([], ast.Tuple([ast.Name(n, ast.Load()) for n in sorted(names)], ast.Load()))


def _lambda(parameters: list[ast.arg], body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], parameters, None, [], [], None, []), body)


def _holds(node: ast.AST, *kinds: type) -> bool:
    return any(isinstance(inner, kinds) for inner in ast.walk(node))


def _name_of(node: ast.AST) -> str:
    """Of the function that it calls."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


class _Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._live: dict[ast.For, set[str]] = {}  # after each loop that is a function's
        self._in_class = False

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> ast.AST:
        outer, self._in_class = self._in_class, isinstance(node, ast.ClassDef)
        if not self._in_class:
            shared = liveness.shared(node)
            self._live |= {x: live | shared for x, live in liveness.live_after(node.body, set())}
        self.generic_visit(node)
        self._in_class = outer
        return node

    visit_ClassDef = visit_FunctionDef

    def visit_Call(self, node: ast.Call) -> ast.Call:
        if (
            _name_of(node) == "sum"
            and node.args
            and type(first := node.args[0]) is ast.GeneratorExp
        ):
            node.args[0] = ast.copy_location(ast.ListComp(first.elt, first.generators), first)
        self.generic_visit(node)
        node.func = _hook("callee", node.func, node.func)
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        if node not in self._live or _holds(node, *_SUSPENDING):
            return self.generic_visit(node)
        read = liveness.exposed(node.body, liveness.stores([node.target]))
        kept = liveness.stores([node]) & self._live[node]
        may_leave = _holds(node, ast.Break, ast.Return, ast.Raise)
        head = self._loop(node, read | liveness.reads(node.target), kept, may_leave)
        node.iter = ast.Constant(None)
        self.generic_visit(node)
        node.iter = head
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        """`(lambda rows: ([rows.append(item) for ...], rows)[1])([])`."""
        names = {_ROWS, *liveness.reads(node), *liveness.stores([node])}
        is_async = any(generator.is_async for generator in node.generators)
        if (
            self._in_class
            or is_async
            or names & _FRAMED
            or _holds(node, ast.NamedExpr, *_SUSPENDING)
        ):
            return self.generic_visit(node)
        for n, generator in enumerate(node.generators):
            inside = [node.elt, *generator.ifs, *node.generators[n + 1 :]]
            read = {_ROWS}.union(*map(liveness.reads, inside))
            read -= liveness.stores(later.target for later in node.generators[n:])
            generator.iter = self._loop(generator, read, set(), may_leave=False)
            generator.ifs = list(map(self.visit, generator.ifs))
        rows = ast.Name(_ROWS, ast.Load())
        node.elt = ast.Call(ast.Attribute(rows, "append", ast.Load()), [self.visit(node.elt)], [])
        last = ast.Subscript(ast.Tuple([node, rows], ast.Load()), ast.Constant(1), ast.Load())
        call = ast.Call(_lambda([ast.arg(_ROWS)], last), [ast.List([], ast.Load())], [])
        return ast.copy_location(call, node)

    def _loop(
        self, node: ast.For | ast.comprehension, read: set[str], kept: set[str], may_leave: bool
    ) -> ast.expr:
        name = next((x.id for x in ast.walk(node.target) if isinstance(x, ast.Name)), "i")
        about = ast.Constant(name), ast.Constant(may_leave), _closure(read), _closure(kept)
        return _hook("loop", node.iter, self._sequence(node.iter), *about)

    def _sequence(self, node: ast.expr) -> ast.expr:
        if not isinstance(node, ast.Call) or _name_of(node) not in _SEQUENCES:
            visited: ast.expr = self.visit(node)
            return visited
        node.args = list(map(self._sequence, node.args))
        node.keywords = list(map(self.visit, node.keywords))
        node.func = _hook("sequence", node.func, node.func)
        return node
