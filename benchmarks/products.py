"""Matrix products of many shapes and layouts. For a triangular one, NumPy is SciPy's BLAS."""

from scipy.linalg import blas

import cinnlite as cl


def plain(xp, a, b):
    return a @ b


def left_transposed(xp, a, b):
    return a.T @ b


def right_transposed(xp, a, b):
    return a @ b.T


def symmetric(xp, a):
    return a.T @ a


def triangular(xp, a, b):
    """The lower triangle of `a` times `b`, in the order of memory that BLAS has."""
    return blas.strmm(1, a.T, b.T, side=1, lower=0).T


def triangular_schedule(a, b):
    """The automatic schedule, as NumPy has no spelling for `cl.jit` to trace."""

    def element(i, j):
        k = cl.reduce_axis((0, i + 1))
        return cl.sum(a[i, k] * b[k, j], axis=k)

    return cl.auto_schedule([a, b], cl.compute(b.shape, element))
