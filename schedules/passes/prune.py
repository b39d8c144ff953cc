"""Simplification: use the ranges of the enclosing loops to simplify indices and drop dead code.

    for i in range(8):
        if i < 10: y[i % 8] = x[min(i, 9)]   ->   for i in range(8): y[i] = x[i]

It also removes empty loops and loops of one iteration, and notes bounds on the others' lengths.
"""

from __future__ import annotations

from dataclasses import replace

from cinnlite.ir.expr import FALSE, TRUE
from cinnlite.ir.index import ONE, ZERO, poly
from cinnlite.ir.stmt import Body, For, If, Produce, Stmt, own_nodes, substitute_in, with_nodes
from cinnlite.schedules.analysis.facts import Facts


def prune(body: Body, facts: Facts) -> Body:
    return tuple(new for stmt in body for new in _statement(stmt, facts))


def _statement(stmt: Stmt, facts: Facts) -> Body:
    stmt = with_nodes(stmt, facts.simplify_all(own_nodes(stmt)))
    match stmt:
        case For():
            return _loop(stmt, facts)
        case If(condition, body, otherwise):
            if condition is TRUE or condition is FALSE:
                return prune(body if condition is TRUE else otherwise, facts)
            body = prune(body, facts.assuming(condition))
            otherwise = prune(otherwise, facts.assuming(~condition))
            return (If(condition, body, otherwise),) if body or otherwise else ()
        case Produce(name, body, label):
            return (Produce(name, prune(body, facts), label),)
    return (stmt,)


def _loop(loop: For, facts: Facts) -> Body:
    bounds = (bound for bound in (loop.most, facts.greatest(loop.stop)) if bound is not None)
    stop, most = loop.stop, min(bounds, default=None)
    if most is not None and most <= 0:
        return ()
    least = stop.offset if stop.constant is not None else 0
    if stop.constant is None and (loop.kind in ("vector", "unrolled") or most == 1):
        least = max(0, -(facts.greatest(-stop) or 0))
        stop = poly(least) if least == most else stop
    body = substitute_in(loop.body, {loop.var: ZERO}) if stop is ONE else loop.body
    body = prune(body, facts.inside(loop.var, stop))
    if not body or (stop is ONE and not (loop.reduces and len(body) > 1)):  # see `as_one_reduction`
        return body
    kind = "serial" if stop is ONE else loop.kind
    return (replace(loop, stop=stop, body=body, kind=kind, least=least, most=most),)
