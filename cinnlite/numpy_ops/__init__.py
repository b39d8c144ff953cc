"""NumPy's and SciPy's functions over tensors, a family to a file.

Importing this fills the tables of `cinnlite.tracing.registry`.
"""

from cinnlite.numpy_ops import (
    composed,
    counting,
    creation,
    draws,
    elementwise,
    filters,
    fourier,
    gathering,
    linalg,
    methods,
    ordering,
    products,
    quantiles,
    reductions,
    sampled,
    scalars,
    scans,
    sets,
    shapes,
    slopes,
    softmax,
    statistics,
    traits,
    ufuncs,
    writing,
)

#: The modules that implement functions, as the manual lists them.
FAMILIES = (
    elementwise,
    reductions,
    products,
    shapes,
    gathering,
    scans,
    sampled,
    statistics,
    ordering,
    quantiles,
    sets,
    counting,
    linalg,
    fourier,
    softmax,
    filters,
    writing,
)

__all__ = [
    "FAMILIES",
    "composed",
    "creation",
    "draws",
    "methods",
    "scalars",
    "slopes",
    "traits",
    "ufuncs",
]
