"""Jump threading: a branch on what the branch before it has just set moves into that one's arms.

    if j > 0: both = x[j - 1] > v
    else: both = False                   ->      if j > 0:
    if both: body                                    if x[j - 1] > v: body

That is how `and` and `or` end up, and the range analysis then knows of `j > 0` in the body.
"""

from __future__ import annotations

from dataclasses import replace

from cinnlite.ir.expr import Const, Expr, Op, constant_value
from cinnlite.ir.stmt import (
    Block,
    Body,
    For,
    If,
    Let,
    Load,
    Stmt,
    Store,
    Write,
    map_bodies,
    statements,
)
from cinnlite.schedules.scalar.flow import falls_through, is_variable, written

MAX_COPIED = 8  # statements


def thread_jumps(body: Body) -> Body:
    """`body` has its values numbered, and must have that done again."""
    made: list[Stmt] = []
    for stmt in body:
        made.append(map_bodies(stmt, thread_jumps))
        start = max((n for n, x in enumerate(made[:-1]) if not isinstance(x, Let)), default=0)
        first, *lets, second = made[start:] if made[1:] else made * 2
        if first is not second and isinstance(first, If) and isinstance(second, If):
            made[start:] = _threaded(first, tuple(lets), second) or made[start:]
    return tuple(made)


def _threaded(first: If, lets: Body, second: If) -> Body:
    """The `lets` between the two must do no more than test one variable."""
    values = {let.name: let.value for let in lets if isinstance(let, Let)}
    test, is_negated = second.condition, False
    while test in values:
        match test := values.pop(test):
            case Op(name="not", operands=(test,)):
                is_negated = not is_negated
            case Op(name="ne", operands=(test, Const(value=0))):
                pass
    if values or not isinstance(test, Load) or not is_variable(test):
        return ()
    outcomes = _outcomes((first,), test)
    sides = [
        second.body if x != is_negated else second.otherwise for x in outcomes if x is not None
    ]
    sides += [(second,)] * outcomes.count(None)
    copied = sorted((list(statements(side)) for side in sides), key=len)
    is_small = sum(map(len, copied[:-1])) <= MAX_COPIED
    is_plain = not any(isinstance(x, For | Block) for side in copied[:-1] for x in side)
    if set(outcomes) <= {None} or test.buffer in written((second,)) or not (is_small and is_plain):
        return ()
    return *_extended((first,), (*lets, second)), *lets


def _outcomes(body: Body, variable: Load) -> list[bool | None]:
    """For each way out of its end, the truth of the variable if that is known."""
    match body[-1:]:
        case _ if not falls_through(body):
            return []
        case (If(_, then, otherwise),):
            return _outcomes(then, variable) + _outcomes(otherwise, variable)
        case (Store((Write((target,), (Expr() as value,)),)),) if target is variable:
            return [None if (known := constant_value(value)) is None else bool(known)]
    return [None]


def _extended(body: Body, tail: Body) -> Body:
    """With `tail` on each way out of its end."""
    if body and isinstance(last := body[-1], If):
        then, otherwise = (_extended(arm, tail) for arm in (last.body, last.otherwise))
        return *body[:-1], replace(last, body=then, otherwise=otherwise)
    return body + tail * falls_through(body)
