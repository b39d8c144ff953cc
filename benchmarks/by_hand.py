"""Schedules written by hand, from the public primitives."""

from __future__ import annotations

import cinnlite as cl
from cinnlite.target import find_target

VECTOR_BYTES = find_target("host").vector_bytes


def matmul(a: cl.Tensor, b: cl.Tensor) -> cl.Schedule:
    k = cl.reduce_axis(a.shape[1], name="k")
    c = cl.compute(
        (a.shape[0], b.shape[1]), lambda i, j: cl.sum(a[i, k] * b[k, j], axis=k), name="c"
    )
    width = VECTOR_BYTES // 16 * VECTOR_BYTES // a.dtype.itemsize  # 2 vectors of AVX2, 4 of AVX-512
    s = cl.Schedule([a, b], c)
    i, j, k = s[c].loops
    io, jo, ii, ji = s[c].tile(i, j, 6, width)
    ko, ki = s[c].split(k, 4)
    pair, jo = s[c].split(jo, 2)  # two panels of b for each pass over a
    s[c].reorder(pair, io, jo, ko, ki, ii, ji)
    s[c].parallel(pair)
    s[c].unroll(ki)
    s[c].unroll(ii)
    s[c].vectorize(ji)
    columns = s[s[c].cache_read(b, layout=[1, 0, (1, width)])]
    columns.compute_at(c, pair)
    columns.vectorize(columns.loops[-1])
    rows = s[s[c].cache_read(a, layout=[0, 1, (0, 6)])]
    rows.parallel(rows.loops[0])
    rows.unroll(rows.loops[-1])
    return s


def transpose_add(a: cl.Tensor, b: cl.Tensor) -> cl.Schedule:
    c = cl.compute(b.shape, lambda i, j: a[j, i] + b[i, j], name="c")
    lanes = VECTOR_BYTES // a.dtype.itemsize
    s = cl.Schedule([a, b], c)
    i, j = s[c].loops
    io, _ = s[c].split(i, 32)
    s[c].parallel(io)
    s[c].vectorize(j, 2)
    panel = s[c].cache_read(a, layout=[1, 0])
    s[panel].compute_at(c, io)
    rows, columns, row, column = s[panel].tile(*s[panel].loops, lanes, lanes)
    s[panel].reorder(columns, rows)
    s[panel].unroll(row)
    s[panel].vectorize(column)
    return s


def blur(im: cl.Tensor) -> cl.Schedule:
    n, m = im.shape
    h = cl.compute(
        (n, m - 2), lambda i, j: (im[i, j] + im[i, j + 1] + im[i, j + 2]) * (1 / 3), name="h"
    )
    v = cl.compute(
        (n - 2, m - 2), lambda i, j: (h[i, j] + h[i + 1, j] + h[i + 2, j]) * (1 / 3), name="v"
    )
    s = cl.Schedule([im], v)
    i, j = s[v].loops
    strip, row = s[v].split(i, 64)
    s[v].parallel(strip)
    s[v].vectorize(j, 2)
    s[h].compute_at(v, row)
    s[h].store_at(v, strip)
    s[h].vectorize(s[h].loops[-1], 2)
    s[h].prefetch(im, row)
    s[v].prefetch(v, row)
    return s
