"""The primitive emitters. Elementwise ones take tensors, scalar expressions and numbers."""

from cinnlite.lang.tensor import OPERATORS as _OPERATORS
from cinnlite.pe.binary import (
    add,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    divide,
    equal,
    floor_divide,
    greater,
    greater_equal,
    left_shift,
    less,
    less_equal,
    maximum,
    minimum,
    mod,
    multiply,
    not_equal,
    pow,
    right_shift,
    subtract,
)
from cinnlite.pe.choice import cast, where
from cinnlite.pe.reduce import (
    matmul,
    reduce_all,
    reduce_any,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
)
from cinnlite.pe.shape import subscript as _subscript
from cinnlite.pe.shape import transpose
from cinnlite.pe.unary import abs, bitwise_not, exp, identity, negative, sqrt, tanh

remainder = mod
invert = bitwise_not

__all__ = [
    "abs",
    "add",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "cast",
    "divide",
    "equal",
    "exp",
    "floor_divide",
    "greater",
    "greater_equal",
    "identity",
    "invert",
    "left_shift",
    "less",
    "less_equal",
    "matmul",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "not_equal",
    "pow",
    "reduce_all",
    "reduce_any",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
    "remainder",
    "right_shift",
    "sqrt",
    "subtract",
    "tanh",
    "transpose",
    "where",
]

_OPERATORS.update({name: globals()[name] for name in __all__}, subscript=_subscript)
