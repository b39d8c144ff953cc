"""Sizes: taking them in from sympy, and solving them from the shapes of arguments."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from cinnlite.errors import ShapeError, user_line
from cinnlite.ir import index
from cinnlite.ir.index import IndexOp, Poly, Size, evaluate, poly, unclamped
from cinnlite.ir.node import Node
from cinnlite.ir.walk import find, substitute


def is_sympy(value: object) -> bool:
    return "sympy" in sys.modules and isinstance(value, sys.modules["sympy"].Expr)


def from_sympy(expr: Any) -> Poly:
    sympy = import_module("sympy")
    if expr.is_Integer:
        return poly(int(expr))
    if expr.is_Symbol:
        return poly(Size(expr.name, None))
    if expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp <= 8:
        return index.product([from_sympy(expr.base)] * int(expr.exp))
    if expr.func in (sympy.floor, sympy.ceiling):
        top, bottom = map(from_sympy, sympy.fraction(sympy.together(expr.args[0])))
        return top // bottom if expr.func is sympy.floor else -(-top // bottom)
    combiners: dict[Any, Callable[[list[Poly]], Poly]] = {
        sympy.Add: index.total,
        sympy.Mul: index.product,
        sympy.Min: lambda args: index.minimum(*args),
        sympy.Max: lambda args: index.maximum(*args),
        sympy.Mod: lambda args: args[0] % args[1],
    }
    combine = combiners.get(expr.func)
    if combine is None:
        raise ShapeError(
            f"{user_line()}: {expr} need not be an integer. An extent may use +, -, *, //, %, "
            "Min and Max."
        )
    return combine([from_sympy(arg) for arg in expr.args])


def solve(equations: Sequence[tuple[Poly, int]], known: dict[Node, int]) -> None:
    """Add to `known` each size that the equations `extent == length` determine.

    Nothing is checked here: the caller compares the shapes that result.
    """
    while True:
        open_ = [
            (substitute(unclamped(extent), {s: poly(v) for s, v in known.items()}), length)
            for extent, length in equations
            if not extent.free <= known.keys()
        ]
        found = _solve_each(open_) or _solve_together(open_)
        if not found:
            return
        known.update(found)


def _solve_each(equations: Sequence[tuple[Poly, int]]) -> dict[Node, int]:
    """The equations that are linear in one size. Most are, and they need no sympy."""
    found: dict[Node, int] = {}
    # An extent that stops at zero says least when it is zero, so those come last.
    for extent, length in sorted(equations, key=lambda e: e[1] == 0 and not e[0].is_nonnegative):
        if len(extent.free) == 1:
            (size,) = extent.free
            if (slope := extent.slope(size)) is not None:
                found.setdefault(size, max(0, (length - extent.offset) // slope.offset))
    return found


def _solve_together(equations: Sequence[tuple[Poly, int]]) -> dict[Node, int]:
    """Linear equations in several sizes, and powers of one. sympy can hang on any others."""
    plain = [(e, length) for e, length in equations if e.free and not find(IndexOp, [e])]
    powers = [(e, length) for e, length in plain if len(e.free) == 1]
    equations = powers[:1] or [(e, n) for e, n in plain if all(len(m) <= 1 for m, _ in e.terms)]
    if not equations:
        return {}
    sympy = import_module("sympy")
    sizes = find(Size, [extent for extent, _ in equations])
    symbols: dict[Node, Any] = {size: sympy.Dummy(integer=True, nonnegative=True) for size in sizes}
    system = [
        sum(c * math.prod(symbols[size] for size in monomial) for monomial, c in extent.terms) - n
        for extent, n in equations
    ]
    if powers:
        roots = sympy.Poly(system[0], symbols[sizes[0]]).ground_roots()
        solutions = [{symbols[sizes[0]]: root} for root in roots if root.is_Integer and root >= 0]
    else:
        solutions = sympy.solve(system, list(symbols.values()), dict=True)
    if len(solutions) != 1:
        return {}
    values = {size: solutions[0].get(symbol, symbol) for size, symbol in symbols.items()}
    return {size: int(value) for size, value in values.items() if value.is_Integer}


def concrete(shape: Sequence[Poly], sizes: dict[Node, int]) -> tuple[int, ...]:
    return tuple(evaluate(extent, sizes) for extent in shape)
