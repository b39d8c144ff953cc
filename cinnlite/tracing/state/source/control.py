"""Rewriting control flow, so that the trace can follow it where data decides.

    if test:                 ->    b = hooks.branch(test, ...)
        body                       with b:
    else:                              if b.runs: body
        other                      with b:
                                       if b.runs: other
    for i in range(n):       ->    with hooks.scope("break", ...) as s:
        break                          for i in hooks.loop(hooks.sequence(range)(n), ...):
                                           s.jump(); break
    while test:              ->    with hooks.scope("done", ...) as s:
                                       for _ in hooks.repeat(lambda: test, s, ...):
    a and b                  ->    hooks.choose(a, lambda _: b, lambda a: a, ...)
    [f(i) for i in items]    ->    the same loop, which appends to a list

A lambda gives the trace the cells of the variables that it names, to read and to set.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any

from cinnlite.tracing.state.source import liveness
from cinnlite.tracing.state.source.calls import CallRewriter, hook

_ROWS, _VALUE = "the list", "the value"  # variables that no source can name
_SEQUENCES = "range", "enumerate", "zip", "reversed"
_SUSPENDING = ast.Yield, ast.YieldFrom, ast.Await
_SEEING = {"locals", "eval", "exec"}  # which see all their caller's variables
_FRAMED = {*_SEEING, "super", "vars"}  # which look at its frame
_LOOPS = ast.For, ast.While


class ControlRewriter(CallRewriter):
    """A generator, and the body of a class, keep their own statements."""

    def __init__(self) -> None:
        self._live: dict[ast.AST, liveness.Live] = {}
        self._is_plain = True  # whether this is such code
        #: The variable of the scope that each kind of jump leaves, and the guards around that.
        self._scopes: dict[type, tuple[str, int]] = {}
        self._guards = 0
        self._doubtful: set[str] = set()  # the variables that may be read before they are set

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer = self._is_plain, self._scopes, self._guards, self._doubtful
        node.args, node.decorator_list = self.visit(node.args), self._all(node.decorator_list)
        self._is_plain = liveness.holds(node.body, *_SUSPENDING) or not _SEEING.isdisjoint(
            liveness.reads(node)
        )
        self._scopes, self._guards = {}, 0
        if not self._is_plain:
            _TestsInside().visit(node)
            self._live |= liveness.live_after(node.body, set(), liveness.shared(node))
            given = {x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)}
            unset = liveness.exposed(node.body, given) & liveness.stores(node.body)
            self._doubtful = self._doubtful | unset
        inner = [x for x in node.body if not isinstance(x, ast.Return)]
        if self._is_plain or not liveness.holds(inner, ast.Return):
            node.body = self._all(node.body)
        else:
            declared = {x for n in ast.walk(node) if isinstance(n, ast.Nonlocal) for x in n.names}
            kept = liveness.reads(node) - liveness.stores(node.body) | declared
            name = f"return {node.lineno}"
            self._scopes = {ast.Return: (name, 0)}
            result = ast.Attribute(_load(name), "result", ast.Load())
            node.body = [_scope(name, kept, self._all(node.body), node), ast.Return(result)]
        self._is_plain, self._scopes, self._guards, self._doubtful = outer
        return node

    def visit_ClassDef(self, node: ast.ClassDef | ast.AsyncFunctionDef) -> ast.AST:
        outer, self._is_plain, self._scopes = (self._is_plain, self._scopes), True, {}
        self.generic_visit(node)
        self._is_plain, self._scopes = outer
        return node

    visit_AsyncFunctionDef = visit_ClassDef

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        node.args, outer, self._is_plain = self.visit(node.args), self._is_plain, False
        node.body, self._is_plain = self.visit(node.body), outer
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        node.guard, node.body = node.guard and self.visit(node.guard), self._all(node.body)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_read = isinstance(node.ctx, ast.Load) and node.id in self._doubtful
        return hook("read", node, node) if is_read and not self._is_plain else node

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> ast.AST:
        given, node.value = node.value, None
        self.generic_visit(node)
        node.value = given and self._kept(given)
        return node

    visit_AnnAssign = visit_Assign

    def visit_Try(self, node: ast.AST) -> ast.AST:
        self._guards += 1
        self.generic_visit(node)
        self._guards -= 1
        return node

    visit_TryStar = visit_With = visit_Try

    def visit_If(self, node: ast.If) -> Any:
        if self._is_plain:
            return self.generic_visit(node)
        name, named = f"if {node.lineno} {node.col_offset}", _named([*node.body, *node.orelse])
        kept = named - (
            liveness.stores([node]) - self._live[node].after if node in self._live else set()
        )
        is_short = not liveness.holds([node], *_LOOPS, *liveness.JUMPS, ast.Raise, ast.Assert)
        given = self._test(node.test), ast.Constant(is_short), _closure(named), _closure(kept)
        made: list[ast.stmt] = [
            ast.Assign([ast.Name(name, ast.Store())], hook("branch", node, *given))
        ]
        for arm in (node.body, node.orelse):
            runs = ast.If(
                ast.Attribute(_load(name), "runs", ast.Load()), self._all(arm) or [ast.Pass()], []
            )
            made.append(ast.With([ast.withitem(_load(name))], [runs]))
        return [ast.copy_location(statement, node.test) for statement in made]

    def visit_Assert(self, node: ast.Assert) -> Any:
        if self._is_plain:
            return self.generic_visit(node)
        error = ast.Call(_load("AssertionError"), [node.msg] if node.msg else [], [])
        fails = ast.copy_location(ast.Raise(error), node)
        check = ast.If(ast.UnaryOp(ast.Not(), node.test), [fails], [])
        check = ast.fix_missing_locations(ast.copy_location(check, node))
        return ast.copy_location(ast.If(_load("__debug__"), self.visit_If(check), []), node)

    def visit_For(self, node: ast.For | ast.While) -> Any:
        if node not in self._live or (
            isinstance(node, ast.While) and not self._may_defer(node.test)
        ):
            outer, self._scopes = self._scopes, {ast.Return: self._scopes.get(ast.Return, ("", 0))}
            self.generic_visit(node)
            self._scopes = outer
            return node
        live, place = self._live[node], f"{node.lineno} {node.col_offset}"
        own = liveness.own_jumps(node.body)
        may_leave = ast.Break in own or liveness.holds(node.body, ast.Return)
        named, stored = _named([node]), liveness.stores([node])
        assigned = liveness.stores([node.target]) if isinstance(node, ast.For) else set()
        read = liveness.exposed([*node.body, getattr(node, "test", ast.Pass())], assigned)
        read |= liveness.reads(getattr(node, "target", ast.Pass()))
        read |= (stored & live.ended) - (set() if own or may_leave else assigned)
        read |= liveness.reads(getattr(node, "test", ast.Pass())) if own else set()
        end, ended = f"done {place}", named - (stored - live.ended)
        if isinstance(node, ast.For):
            head = self._loop(node, read, stored & live.ended, may_leave)
        else:
            test = _lambda([], self._test(node.test))
            head = hook("repeat", node.test, test, _load(end), _closure(read), _closure(ended))
        outer = self._scopes
        self._scopes = outer | {
            kind: (f"{kind.__name__.lower()} {place}", self._guards) for kind in own
        }
        body: list[ast.stmt] = self._all(node.body)
        self._scopes = outer
        if ast.Continue in own:
            body = [_scope(f"continue {place}", named - (stored - live.inside), body, node)]
        orelse = self._all(node.orelse)
        if isinstance(node, ast.For):
            made: list[ast.stmt] = [ast.For(self.visit(node.target), head, body, orelse)]
        else:
            loop = ast.copy_location(ast.For(ast.Name(_VALUE, ast.Store()), head, body, []), node)
            is_done = ast.Attribute(_load(end), "is_done", ast.Load())
            made = [_scope(end, ended, [loop], node), ast.If(is_done, orelse or [ast.Pass()], [])]
        made = [ast.copy_location(statement, node) for statement in made]
        if ast.Break not in own:
            return made
        return _scope(f"break {place}", named - (stored - live.after), made, node)

    visit_While = visit_For

    def visit_Break(self, node: ast.Break | ast.Continue) -> Any:
        if not (jump := self._jump(node)):
            return node
        return [ast.copy_location(ast.Expr(jump), node), node]

    visit_Continue = visit_Break

    def visit_Return(self, node: ast.Return) -> ast.AST:
        node.value = node.value and self._kept(node.value)
        node.value = self._jump(node, node.value or ast.Constant(None)) or node.value
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not (self._may_defer(node.body) and self._may_defer(node.orelse)):
            return self.generic_visit(node)
        read = _closure(_named([node.body, node.orelse]))
        sides = (_lambda([_VALUE], self.visit(side)) for side in (node.body, node.orelse))
        return hook("choose", node, self._test(node.test), *sides, read)

    def visit_BoolOp(self, node: ast.BoolOp, is_test: bool = False) -> ast.AST:
        if not all(map(self._may_defer, node.values[1:])):
            return self.generic_visit(node)
        names = [_named(node.values[n + 1 :]) for n in range(len(node.values))]
        *firsts, made = map(self._truth if is_test else self.visit, node.values)
        for first, later in reversed(list(zip(firsts, names, strict=False))):
            made = _either(isinstance(node.op, ast.And), first, made, later, node, is_test)
        return made

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if self._is_plain or not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return hook("negation", node, self._test(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """`a < b < c` is `(lambda x, y: x < y and y < c)(a, b)`."""
        if (
            len(node.ops) == 1
            and isinstance(node.ops[0], ast.In | ast.NotIn)
            and not self._is_plain
        ):
            found = hook("member", node, *self._all([node.left, *node.comparators]))
            return found if isinstance(node.ops[0], ast.In) else hook("negation", node, found)
        if len(node.ops) == 1 or not self._may_defer(node):
            return self.generic_visit(node)
        left, right = (f"{side} {node.lineno} {node.col_offset} {len(node.ops)}" for side in "xy")
        first = ast.Compare(_load(left), node.ops[:1], [_load(right)])
        rest = ast.Compare(_load(right), node.ops[1:], node.comparators[1:])
        both = ast.BoolOp(ast.And(), [ast.copy_location(x, node) for x in (first, rest)])
        body = self.visit(ast.copy_location(both, node))
        given = self._all([node.left, node.comparators[0]])
        return ast.copy_location(ast.Call(_lambda([left, right], body), given, []), node)

    def visit_Call(self, node: ast.Call) -> Any:
        first = node.args[0] if node.args else None
        if not isinstance(first, ast.GeneratorExp) or not self._may_defer(first):
            return super().visit_Call(node)
        if _name_of(node) in ("any", "all") and len(node.args) == 1 and not node.keywords:
            return self._search(node, first.elt, first.generators)
        if _name_of(node) == "sum" or (_name_of(node) in ("min", "max") and not node.keywords):
            items = ast.ListComp(hook("term", first, first.elt), first.generators)
            node.args[0] = ast.copy_location(items, first)
        return super().visit_Call(node)

    def _search(self, call: ast.Call, test: ast.expr, loops: list[ast.comprehension]) -> ast.expr:
        """`any(f(x) for x in xs if g(x))` is `hooks.search(any, xs, lambda x: g(x) and f(x))`."""
        loop, is_any = loops[0], _name_of(call) == "any"
        if loops[1:]:
            test = ast.Call(call.func, [ast.GeneratorExp(test, loops[1:])], [])
        for condition in reversed(loop.ifs):
            test = ast.IfExp(condition, test, ast.Constant(not is_any))
        test = self._truth(ast.fix_missing_locations(ast.copy_location(test, call)))
        one = ast.comprehension(loop.target, ast.Tuple([_load(_VALUE)], ast.Load()), [], 0)
        body = ast.Subscript(ast.ListComp(test, [one]), ast.Constant(0), ast.Load())
        function = _load(_name_of(call))
        return hook("search", call, function, self._sequence(loop.iter), _lambda([_VALUE], body))

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        """`(lambda rows: ([rows.append(item) if test else None for ...], rows)[1])([])`."""
        if not self._may_defer(node) or any(generator.is_async for generator in node.generators):
            return self.generic_visit(node)
        rows, none = _load(_ROWS), ast.Constant(None)
        read = {_ROWS} | liveness.reads(node.elt)
        made: ast.expr = ast.Call(
            ast.Attribute(rows, "append", ast.Load()), [self.visit(node.elt)], []
        )
        for loop in reversed(node.generators):
            for test in reversed(loop.ifs):
                sides, named = (_lambda([_VALUE], x) for x in (made, none)), _closure(read)
                read = read | liveness.reads(test)
                made = hook("choose", test, self._test(test), *sides, named)
            read = read - liveness.stores([loop.target])
            outer = read | liveness.reads(loop.iter)
            head = ast.comprehension(loop.target, self._loop(loop, read, set(), False), [], 0)
            made, read = _second(ast.copy_location(ast.ListComp(made, [head]), node), none), outer
        empty = _listed(node, ast.List([], ast.Load()))
        return ast.copy_location(ast.Call(_lambda([_ROWS], _second(made, rows)), [empty], []), node)

    def _kept(self, value: ast.expr) -> ast.expr:
        """A list that gets a name, or is returned, may come to be a stack."""
        if isinstance(value, ast.Tuple):
            value.elts = list(map(self._kept, value.elts))
            return value
        is_list = _makes_list(value) and not self._is_plain
        made: ast.expr = self.visit(value)
        return _listed(value, made) if is_list else made

    def _all(self, nodes: Sequence[Any]) -> list[Any]:
        made = map(self.visit, nodes)
        return [x for each in made for x in (each if isinstance(each, list) else [each])]

    def _may_defer(self, node: ast.expr) -> bool:
        """Whether it means the same inside a lambda."""
        is_framed = not _FRAMED.isdisjoint(liveness.reads(node))
        is_bound = any(isinstance(x, (ast.NamedExpr, *_SUSPENDING)) for x in ast.walk(node))
        return not (self._is_plain or is_framed or is_bound)

    def _test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        made: Any = (
            self.visit_BoolOp(node, True) if isinstance(node, ast.BoolOp) else self.visit(node)
        )
        return made  # type: ignore[no-any-return]

    def _truth(self, node: ast.expr) -> ast.expr:
        return hook("truth", node, self._test(node))

    def _jump(self, node: ast.stmt, *result: ast.expr) -> ast.expr | None:
        name, guards = self._scopes.get(type(node), ("", 0))
        jump = ast.Attribute(_load(name), "jump", ast.Load())
        call = ast.Call(jump, [ast.Constant(self._guards > guards), *result], [])
        return ast.copy_location(call, node) if name else None

    def _loop(
        self, node: ast.For | ast.comprehension, read: set[str], kept: set[str], may_leave: bool
    ) -> ast.expr:
        name = next((x.id for x in ast.walk(node.target) if isinstance(x, ast.Name)), "i")
        about = ast.Constant(name), ast.Constant(may_leave), _closure(read), _closure(kept)
        return hook("loop", node.iter, self._sequence(node.iter), *about)

    def _sequence(self, node: ast.expr) -> ast.expr:
        if not isinstance(node, ast.Call) or not _is_sequence(node.func):
            visited: ast.expr = self.visit(node)
            return visited
        node.args = list(map(self._sequence, node.args))
        node.keywords = self._all(node.keywords)
        node.func = hook("sequence", node.func, node.func)
        return node


def _either(
    is_and: bool, first: ast.expr, rest: ast.expr, read: set[str], at: ast.AST, is_test: bool
) -> ast.expr:
    sides = [
        _lambda([_VALUE], rest),
        _lambda([_VALUE], ast.Constant(not is_and) if is_test else _load(_VALUE)),
    ]
    return hook("choose", at, first, *(sides if is_and else sides[::-1]), _closure(read))


def _scope(name: str, kept: set[str], body: list[ast.stmt], at: ast.AST) -> ast.stmt:
    scope = hook("scope", at, ast.Constant(name.split()[0]), _closure(kept))
    made = ast.With([ast.withitem(scope, ast.Name(name, ast.Store()))], body)
    return ast.copy_location(made, at)


def _second(first: ast.expr, second: ast.expr) -> ast.expr:
    return ast.Subscript(ast.Tuple([first, second], ast.Load()), ast.Constant(1), ast.Load())


def _named(nodes: Sequence[ast.AST]) -> set[str]:
    return liveness.stores(nodes).union(*map(liveness.reads, nodes))


def _closure(names: Iterable[str]) -> ast.Lambda:
    return _lambda([], ast.Tuple(list(map(_load, sorted(names))), ast.Load()))


def _lambda(parameters: list[str], body: ast.expr) -> ast.Lambda:
    return ast.Lambda(
        ast.arguments([], list(map(ast.arg, parameters)), None, [], [], None, []), body
    )


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _is_sequence(function: ast.expr) -> bool:
    """Whether it may be one of those that the trace can run over, as `numba.prange` is."""
    name = getattr(function, "id", None) or getattr(function, "attr", "")
    return name in _SEQUENCES or name.endswith("range")


def _makes_list(node: ast.expr) -> bool:
    sides = (node.left, node.right) if isinstance(node, ast.BinOp) else ()
    is_own = isinstance(node, ast.List | ast.ListComp) or _name_of(node) == "list"
    return is_own or any(map(_makes_list, sides))


def _listed(node: ast.expr, made: ast.expr) -> ast.expr:
    """A lambda stands for its place."""
    return hook("listed", node, made, _lambda([], ast.Constant(node.col_offset)))


class _TestsInside(ast.NodeTransformer):
    """`while (v := f()) > 0:` is `while True:` with a `break`, as its test cannot be a lambda."""

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        if not node.orelse and liveness.holds([node.test], ast.NamedExpr):
            ends = ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Break()], [])
            node.body.insert(0, ast.fix_missing_locations(ast.copy_location(ends, node.test)))
            node.test = ast.copy_location(ast.Constant(True), node.test)
        return node


def _name_of(node: ast.AST) -> str:
    """Of the function that it calls."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""
