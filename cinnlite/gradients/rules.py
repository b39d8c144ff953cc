"""The derivative of each scalar operation. At a kink it is JAX's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cinnlite.ir.expr import Call, Expr, constant_value, op, select
from cinnlite.maths import complexes, division, exponential, logarithm, powers, trigonometry


class Rule(NamedTuple):
    #: From the result and the operands, the partial derivative by each operand.
    slopes: Callable[..., Sequence[Expr | float]]
    #: Whether one may be infinite or NaN where the result is a number.
    is_singular: bool = False


def absorbing(cotangent: Expr, slope: Expr) -> Expr:
    """Their product, in which a cotangent of zero absorbs even an infinity or a NaN."""
    return select(cotangent.eq(0), 0, cotangent * slope)


def mutually_absorbing(cotangent: Expr, x: Expr) -> Expr:
    """Either zero does. A square has this, so that the norm of zeros has the gradient 0."""
    return select(cotangent.eq(0) | x.eq(0), 0, cotangent * x)


PRODUCTS = absorbing, mutually_absorbing


def call(function: Callable[..., Expr], *operands: Expr) -> Expr:
    return Call(operands[0].dtype, function, operands)


def _over(top: float, bottom: Expr) -> Expr:
    known = constant_value(bottom)
    return bottom.like(top / known) if known else bottom.like(top) / bottom


def _root(x: Expr) -> Expr:
    return op("sqrt", x)


def _shared(wins: Expr, loses: Expr, like: Expr) -> list[Expr]:
    return [select(a, 1, select(b, 0, like.like(0.5))) for a, b in ((wins, loses), (loses, wins))]


def _power(z: Expr, x: Expr, y: Expr) -> list[Expr]:
    known = constant_value(y)
    lower = y * powers.power(x, y - 1 if known is None else y.like(known - 1))
    by_exponent = select(x.eq(0), 0, z * call(logarithm.log, x))
    return [select(y.eq(0), 0, lower) if known is None else lower, by_exponent]


def _smooth(slope: Callable[[Expr, Expr], Expr]) -> Rule:
    return Rule(lambda y, x: [slope(y, x)])


def _singular(slope: Callable[[Expr, Expr], Expr]) -> Rule:
    return Rule(lambda y, x: [slope(y, x)], is_singular=True)


#: By the name of a primitive, or by a maths function.
RULES: dict[Any, Rule] = {
    "add": Rule(lambda z, x, y: [1, 1]),
    "sub": Rule(lambda z, x, y: [1, -1]),
    "neg": Rule(lambda y, x: [-1]),
    **dict.fromkeys(["mul", *PRODUCTS], Rule(lambda z, x, y: [y, x])),
    "div": Rule(lambda z, x, y: [_over(1, y), -z * _over(1, y)], is_singular=True),
    "muladd": Rule(lambda z, a, b, c: [b, a, 1]),
    "greater": Rule(lambda z, x, y: _shared(x > y, x < y, z)),
    "lesser": Rule(lambda z, x, y: _shared(x < y, x > y, z)),
    "sqrt": _singular(lambda y, x: _over(1, y) * 0.5),
    "erfc": _smooth(lambda y, x: call(exponential.exp, -x * x) * (-2 / math.sqrt(math.pi))),
    complexes.dot: Rule(lambda z, a, b, c, d: [b, a, d, c]),
    division.fmod: Rule(lambda z, x, y: [1, -call(division.truncated_quotient, x, y)]),
    division.floored_rest: Rule(lambda z, x, y: [1, -call(division.floored_quotient, x, y)]),
    exponential.exp: _singular(lambda y, x: y),
    exponential.exp2: _singular(lambda y, x: y * math.log(2)),
    exponential.expm1: _singular(lambda y, x: call(exponential.exp, x)),
    exponential.sinh: _singular(lambda y, x: call(exponential.cosh, x)),
    exponential.cosh: _singular(lambda y, x: call(exponential.sinh, x)),
    exponential.tanh: _smooth(lambda y, x: (-y + 1) * (y + 1)),
    exponential.erf: _smooth(lambda y, x: call(exponential.exp, -x * x) * (2 / math.sqrt(math.pi))),
    exponential.sigmoid: _smooth(lambda y, x: y * (-y + 1)),
    logarithm.log: _singular(lambda y, x: _over(1, x)),
    logarithm.log2: _singular(lambda y, x: _over(1 / math.log(2), x)),
    logarithm.log10: _singular(lambda y, x: _over(1 / math.log(10), x)),
    logarithm.log1p: _singular(lambda y, x: _over(1, x + 1)),
    logarithm.asinh: _smooth(lambda y, x: _over(1, call(powers.hypot, x, x.like(1)))),
    logarithm.acosh: _singular(lambda y, x: _over(1, _root(x - 1) * _root(x + 1))),
    logarithm.atanh: _singular(lambda y, x: _over(1, (-x + 1) * (x + 1))),
    powers.rsqrt: _singular(lambda y, x: y * y * y * -0.5),
    powers.cbrt: _singular(lambda y, x: _over(1 / 3, y * y)),
    powers.hypot: Rule(lambda z, *sides: [select(z.eq(0), 0, x / z) for x in sides]),
    powers.general_power: Rule(_power, is_singular=True),
    trigonometry.sin: _smooth(lambda y, x: call(trigonometry.cos, x)),
    trigonometry.cos: _smooth(lambda y, x: -call(trigonometry.sin, x)),
    trigonometry.tan: _smooth(lambda y, x: y * y + 1),
    trigonometry.asin: _singular(lambda y, x: _over(1, _root((-x + 1) * (x + 1)))),
    trigonometry.acos: _singular(lambda y, x: _over(-1, _root((-x + 1) * (x + 1)))),
    trigonometry.atan: _smooth(lambda y, x: _over(1, x * x + 1)),
    trigonometry.atan2: Rule(
        lambda z, a, b: [side / (a * a + b * b) for side in (b, -a)], is_singular=True
    ),
}
#: These are constant between their steps.
STEPS = {"floor", "ceil", "trunc", "rint", division.truncated_quotient, division.floored_quotient}
