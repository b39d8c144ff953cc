"""The primitive emitters. Elementwise ones take tensors, scalar expressions and numbers."""

from cinnlite.lang.tensor import OPERATORS as _OPERATORS
from cinnlite.pe import (
    binary,
    broadcast,
    choice,
    compound,
    joining,
    making,
    nn,
    reduce,
    repeating,
    reshaping,
    shape,
    unary,
    windows,
)
from cinnlite.pe.binary import *
from cinnlite.pe.broadcast import *
from cinnlite.pe.choice import *
from cinnlite.pe.compound import *
from cinnlite.pe.joining import *
from cinnlite.pe.making import *
from cinnlite.pe.nn import *
from cinnlite.pe.reduce import *
from cinnlite.pe.repeating import *
from cinnlite.pe.reshaping import *
from cinnlite.pe.shape import *
from cinnlite.pe.unary import *
from cinnlite.pe.windows import *

__all__ = [
    *binary.__all__,
    *broadcast.__all__,
    *choice.__all__,
    *compound.__all__,
    *joining.__all__,
    *making.__all__,
    *nn.__all__,
    *reduce.__all__,
    *repeating.__all__,
    *reshaping.__all__,
    *shape.__all__,
    *unary.__all__,
    *windows.__all__,
]

_OPERATORS.update({name: globals()[name] for name in __all__}, subscript=shape.subscript)
