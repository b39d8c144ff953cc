"""The primitive emitters. Elementwise ones take tensors, scalar expressions and numbers."""

from types import FunctionType as _FunctionType

from cinnlite.lang.tensor import OPERATORS as _OPERATORS
from cinnlite.pe.binary import *
from cinnlite.pe.broadcast import *
from cinnlite.pe.choice import *
from cinnlite.pe.compound import *
from cinnlite.pe.fourier import *
from cinnlite.pe.functions import *
from cinnlite.pe.gather import *
from cinnlite.pe.joining import *
from cinnlite.pe.linear import *
from cinnlite.pe.making import *
from cinnlite.pe.nn import *
from cinnlite.pe.ordering import *
from cinnlite.pe.reduce import *
from cinnlite.pe.repeating import *
from cinnlite.pe.reshaping import *
from cinnlite.pe.scalars import *
from cinnlite.pe.scattering import *
from cinnlite.pe.slicing import *
from cinnlite.pe.slicing import subscript as _subscript
from cinnlite.pe.tables import *
from cinnlite.pe.unary import *
from cinnlite.pe.windows import *

_EMITTERS = {
    name: value
    for name, value in globals().copy().items()
    if isinstance(value, _FunctionType) and not name.startswith("_")
}
_OPERATORS.update(_EMITTERS, subscript=_subscript)
globals()["__all__"] = sorted(_EMITTERS)  # so written that type checkers follow the imports
