"""NumPy's and SciPy's functions over tensors, a family to a file.

Importing this fills the tables of `cinnlite.tracing.registry`.
"""

from cinnlite.numpy_ops import (
    creation,
    elementwise,
    gathering,
    methods,
    products,
    reductions,
    sampled,
    scalars,
    scans,
    shapes,
    statistics,
    traits,
    ufuncs,
    writing,
)

#: The modules that implement functions, as the manual lists them.
FAMILIES = elementwise, reductions, products, shapes, gathering, scans, sampled, statistics, writing

__all__ = ["FAMILIES", "creation", "methods", "scalars", "traits", "ufuncs"]
