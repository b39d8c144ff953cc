"""Predicting what a library's function gives, by trying it on made-up operands.

The first probe has the caller's own arrays where it can, and else tame values. The second has ties
and zeros, and other values for the sizes. A length that follows a size in both is that size, one
that is the same in both is a constant, and any other comes from data. The kernel checks it all.
"""

from __future__ import annotations

import copy
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from cinnlite.ir.index import LoopIndex, Measured, Poly, evaluate, greatest, poly
from cinnlite.ir.node import Node
from cinnlite.lang.convert import polynomial
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing.callbacks import (
    Held,
    Invocation,
    Outline,
    Shape,
    leaves_of,
    outline_of,
    shapes_of,
)
from cinnlite.tracing.externs import unknown_length
from cinnlite.tracing.operands import is_fixed
from cinnlite.tracing.state.journal import saved
from cinnlite.tracing.state.values import has_contents
from cinnlite.tracing.trace import current

#: In each probe: what a size from data is, and what is added to any other.
_FROM_DATA, _ADDED = (48, 37), (0, 3)


class Object(NamedTuple):
    """An operand that is one of the caller's objects."""

    handle: Tensor
    value: Any


Operand = Tensor | Scalar | Object


class Probe(NamedTuple):
    outline: Outline
    shapes: list[Shape]
    objects: dict[int, Any]  # by the number of a leaf that is no array or number
    kept: list[int]  # the operands that the result holds on to


class Findings(NamedTuple):
    probes: list[Probe | None]  # which is None where the function has raised
    writes: bool  # whether it has changed an operand
    needs_copies: bool  # whether it will not take one that is read-only


class Prediction(NamedTuple):
    outline: Outline
    shapes: list[tuple[Poly, ...]]
    lengths: list[Measured]


def probed(
    invocation: Invocation, operands: Sequence[Operand], held: Mapping[Held, Any], count: int
) -> Findings:
    """`held` has an object for each probe. Another attempt at the trace takes the same findings."""
    trace, known = current(), current().assumptions.findings
    likes = [[_like(x, _sizes(operands, n)) for x in operands] for n in range(count)]
    key = invocation.key, ascii(likes), *(id(x) for each in held.values() for x in each)
    if key not in known:
        probes, writes, needs_copies = list[Probe | None](), False, False
        for n in range(count):
            inputs = [_example(x, like, n) for x, like in zip(operands, likes[n], strict=True)]
            objects = {name: each[n] for name, each in held.items()}
            with trace.suspended():
                probe, has_written, is_refused = _tried(invocation, inputs, objects)
            probes.append(probe)
            writes, needs_copies = writes or has_written, needs_copies or is_refused
        known[key] = Findings(probes, writes, needs_copies), invocation, held
    findings: Findings = known[key][0]
    return findings


def predicted(findings: Findings, operands: Sequence[Operand], site: Any) -> Prediction | None:
    """What this call has really given at `site` counts for more than any probe."""
    trace = current()
    seen = [(_sizes(operands, n), probe) for n, probe in enumerate(findings.probes) if probe]
    real = trace.journal.lessons.get(site)
    if not (seen or real):
        return None
    outline = real.outline if real else seen[0][1].outline
    seen = [(sizes, probe) for sizes, probe in seen if probe.outline == outline]
    symbols = [n for x in operands for n in _extents(x) if n.args]
    shapes, lengths = [], list[Measured]()
    for leaf, first in enumerate(real.shapes if real else seen[0][1].shapes):
        extents: list[Poly | None] = []
        for d, n in enumerate(first):
            pairs = [(sizes, probe.shapes[leaf][d]) for sizes, probe in seen]
            fits = {p for p in symbols if pairs and all(evaluate(p, s) == m for s, m in pairs)}
            is_constant = all(m == n for _, m in pairs) and not (symbols and len(pairs) < 2)
            extent = fits.pop() if len(fits) == 1 else poly(n) if is_constant else None
            extents.append(None if (site[:-1], leaf, d) in trace.history.mispredicted else extent)
        own = {d: unknown_length(n, extents.count(None)) for d, n in _unknown(extents, first)}
        shapes.append(tuple(n or poly(own[d]) for d, n in enumerate(extents)))
        lengths += own.values()
    return Prediction(outline, shapes, lengths)


def _unknown(extents: Sequence[Poly | None], shape: Shape) -> list[tuple[int, int]]:
    """The axes whose lengths come from data, each with an estimate that does not depend on data."""
    return [(d, 4096 if n > 64 else 32) for d, n in enumerate(shape) if extents[d] is None]


def _extents(operand: Operand) -> Sequence[Poly]:
    if isinstance(operand, Scalar):
        return [size] if operand.dtype.kind == "i" and (size := _size_of(operand)) else []
    return operand._stage.shape if isinstance(operand, Tensor) else []


def _size_of(number: Scalar) -> Poly | None:
    size = polynomial(number)
    return size if size and is_fixed(number) else None


def _sizes(operands: Sequence[Operand], probe: int) -> dict[Node, int]:
    def value(size: Node) -> int:
        if not isinstance(size, LoopIndex):
            return current().size_of(poly(size)) + _ADDED[probe]
        most = current().size_of(greatest(poly(size)))
        return max(0, min(_FROM_DATA[probe], most - probe))

    return {size: value(size) for x in operands for n in _extents(x) for size in n.free}


def _like(operand: Operand, sizes: Mapping[Node, int]) -> Any:
    """Its shape and its dtype, or its value if sizes alone decide that."""
    if isinstance(operand, Object):
        return id(operand.value)
    extents = [evaluate(n, sizes) for n in _extents(operand)]
    if isinstance(operand, Scalar) and extents:
        return extents[0]
    return tuple(max(n, 0) for n in extents), operand.dtype


def _example(operand: Operand, like: Any, probe: int) -> Any:
    if isinstance(operand, Object):
        with suppress(Exception):
            return copy.deepcopy(operand.value)
        return operand.value
    if type(like) is int:
        return np.array(like)
    (shape, dtype), real = like, given_value(operand)
    if real is not None and real.shape == shape and not probe:
        return real.astype(dtype)
    rng = np.random.default_rng(probe)
    if not shape:
        return np.array([2, 3][probe] if dtype.kind in "biu" else [0.5, 0.25][probe]).astype(dtype)
    if probe or dtype.kind in "biu":
        values = rng.integers(0, 3, shape, np.uint8) if probe else np.ones(shape, np.uint8)
    else:
        values = rng.random(shape, np.float32) * 0.8 + 0.1
        values = np.sort(values) if len(shape) == 1 else values
    if len(shape) > 1 and shape[-1] == shape[-2] and dtype.kind not in "biu":
        values = (values + values.mT) / 2 + np.eye(shape[-1], dtype="f") * 2 * shape[-1]
    return values.astype(dtype)


def given_value(operand: Tensor | Scalar) -> Any:
    """Its values in this call, if it is an input as that came."""
    reads = isinstance(operand, Scalar) and getattr(operand._expr, "stage", None)
    given = current().inputs.get(operand._stage if isinstance(operand, Tensor) else reads)  # type: ignore[arg-type]
    return None if given is None else np.asarray(given.value)


def _tried(
    invocation: Invocation, inputs: Sequence[Any], objects: Mapping[Any, Any]
) -> tuple[Probe | None, bool, bool]:
    """The probe, whether the function writes, and whether it needs to be able to."""
    arrays = [x for x in inputs if type(x) is np.ndarray]
    before, (restore, state) = [x.copy() for x in arrays], saved(np.random.mtrand._rand)
    probe, is_refused, holders = None, False, _holders(inputs)
    for is_writable in False, True:
        for n in range(len(arrays)):
            arrays[n].flags.writeable = is_writable
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                outline, found = _called(invocation, inputs, objects)
        except Exception as error:
            if any(word in str(error) for word in ("read-only", "writeable", "writable")):
                is_refused = True
                continue
        else:
            pairs = enumerate(zip(leaves_of(outline), found, strict=True))
            others = {n: x for n, (leaf, x) in pairs if leaf.dtype is None}
            kept = [n for n, count in enumerate(_holders(inputs)) if count > holders[n]]
            probe = Probe(outline, shapes_of(found), others, kept)
        finally:
            restore(state)
        break
    return probe, not all(map(has_contents, arrays, before)), is_refused


def _called(
    invocation: Invocation, inputs: Sequence[Any], objects: Any
) -> tuple[Outline, list[Any]]:
    (function, args, kwargs), given = invocation.filled(inputs, objects)
    found: list[Any] = []
    return outline_of(function(*args, **kwargs), given, found), found


def _holders(inputs: Sequence[Any]) -> list[int]:
    """How many references there are to each. A view of an array is one."""
    return [sys.getrefcount(x) for x in inputs]
