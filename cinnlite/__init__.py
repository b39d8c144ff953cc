"""cinnlite: tensor expressions, compiled to vectorized and threaded C."""

from cinnlite import numpy_ops as numpy_ops
from cinnlite import pe
from cinnlite.building import auto_schedule, build
from cinnlite.errors import (
    ArgumentError,
    BoundsError,
    CompileError,
    DivisionError,
    DomainError,
    DTypeError,
    Error,
    OutOfMemoryError,
    RangeError,
    ScheduleError,
    ShapeError,
    TraceError,
    UnsetError,
)
from cinnlite.gradients.definitions import gradient
from cinnlite.gradients.functions import grad, value_and_grad, vjp
from cinnlite.lang.compute import compute, placeholder, var
from cinnlite.lang.reducers import (
    all,
    any,
    argmax,
    argmin,
    max,
    min,
    prod,
    reduce,
    reduce_axis,
    sum,
)
from cinnlite.lang.tensor import Tensor
from cinnlite.pe.choice import select
from cinnlite.pe.scans import scan
from cinnlite.runtime import controller as _controller
from cinnlite.runtime.kernel import Kernel
from cinnlite.runtime.threads import get_num_threads, set_num_threads
from cinnlite.schedules.schedule import Schedule
from cinnlite.tracing.function import jit
from cinnlite.tuning import tune
from cinnlite.tuning.timing import benchmark
from cinnlite.version import VERSION

__version__ = VERSION

_controller.register()

__all__ = [
    "ArgumentError",
    "BoundsError",
    "CompileError",
    "DTypeError",
    "DivisionError",
    "DomainError",
    "Error",
    "Kernel",
    "OutOfMemoryError",
    "RangeError",
    "Schedule",
    "ScheduleError",
    "ShapeError",
    "Tensor",
    "TraceError",
    "UnsetError",
    "all",
    "any",
    "argmax",
    "argmin",
    "auto_schedule",
    "benchmark",
    "build",
    "compute",
    "get_num_threads",
    "grad",
    "gradient",
    "jit",
    "max",
    "min",
    "pe",
    "placeholder",
    "prod",
    "reduce",
    "reduce_axis",
    "scan",
    "select",
    "set_num_threads",
    "sum",
    "tune",
    "value_and_grad",
    "var",
    "vjp",
]
