"""RNN, GRU and LSTM: each is a cell, which one loop runs in either direction."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from cinnlite.onnx.operators.control import scan
from cinnlite.onnx.operators.products import product
from cinnlite.onnx.registry import OPERATORS, Trait, operator
from cinnlite.onnx.values import lifted, made, own_array

Activations = Sequence[Callable[..., Any]]
#: The alpha and beta of each activation that has them, if none are given.
_DEFAULTS = {
    "Affine": (1.0, 0.0),
    "Elu": (1.0,),
    "HardSigmoid": (0.2, 0.5),
    "LeakyRelu": (0.01,),
    "ScaledTanh": (1.0, 1.0),
    "ThresholdedRelu": (1.0,),
}


def _activations(names: Sequence[str], how: dict[str, Any]) -> Iterator[Callable[[Any], Any]]:
    def apply(name: str, numbers: Sequence[float], x: Any, clips: bool = True) -> Any:
        x = np.clip(x, -how["clip"], how["clip"]) if clips and "clip" in how else x
        if name in ("Affine", "ScaledTanh"):
            return (
                numbers[0] * x + numbers[1]
                if name == "Affine"
                else numbers[0] * np.tanh(numbers[1] * x)
            )
        return OPERATORS[name].function(x, *numbers)

    every = {x.lower(): x for x in (*_DEFAULTS, "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")}
    given = iter(how.get("activation_alpha", ())), iter(how.get("activation_beta", ()))
    for name in (every[name.lower()] for name in names):
        yield partial(apply, name, [*map(next, given, _DEFAULTS.get(name, ()))])


def _layer(
    cell: Any,
    defaults: Sequence[str],
    x: Any,
    w: Any,
    r: Any,
    b: Any,
    lengths: Any,
    *firsts: Any,
    direction: str,
    layout: int = 0,
    **how: Any,
) -> Any:
    """`cell(d, activations, projected input, weights, biases, *states)` gives the next states."""
    x, ways, size = x.swapaxes(0, 1) if layout else x, len(w), r.shape[-1]
    b = np.zeros((ways, 2 * w.shape[1]), x.dtype) if b is None else b
    if lengths is not None:  # as an index, one that is negative or too long is an error
        possible = lifted(made(np.arange, x.shape[0] + 1), lengths)
        lengths = np.take(possible, np.where(lengths < 0, np.iinfo(np.int32).max, lengths))
    activations = [*_activations(how.get("activations") or [*defaults] * ways, how)]

    def one_way(d: int) -> list[Any]:
        order = -1 if direction == "reverse" or d else 1
        projected = own_array((product(x, w[d].T) + b[d, : w.shape[1]])[::order])
        own, weights = activations[d * len(defaults) :], r[d].T

        def step(t: Any, states: Sequence[Any]) -> Any:
            new = cell(d, own, projected[t], weights, b[d, w.shape[1] :], *states)
            if lengths is None:
                return new, new[:1]
            counts = ((t if order > 0 else x.shape[0] - 1 - t) < lengths)[:, None]
            pairs = zip(new, states, strict=True)
            return [np.where(counts, *pair) for pair in pairs], [np.where(counts, new[0], 0)]

        zeros = np.broadcast_to(lifted(np.zeros((), x.dtype), x.shape[1]), (x.shape[1], size))
        starts = [zeros if h is None else h[:, d] if layout else h[d] for h in firsts]
        *lasts, rows = scan(step, x.shape[0], starts)
        lasts = (
            lasts if lengths is None else [np.where((lengths > 0)[:, None], h, 0) for h in lasts]
        )
        return [rows[::order], *lasts]

    rows, *lasts = zip(*map(one_way, range(ways)), strict=True)
    y = np.stack(rows, 1)
    return np.moveaxis(y, 2, 0) if layout else y, *(np.stack(last, layout) for last in lasts)


@operator("RNN", Trait.WIDE | Trait.LOOPS)
def rnn(
    x: Any, w: Any, r: Any, b: Any = None, lengths: Any = None, h: Any = None, **how: Any
) -> Any:
    def cell(d: int, f: Activations, x: Any, r: Any, b: Any, h: Any) -> Any:
        return [f[0](x + product(h, r) + b)]

    return _layer(cell, ["Tanh"], x, w, r, b, lengths, h, **how)


@operator("GRU", Trait.WIDE | Trait.LOOPS)
def gru(
    x: Any, w: Any, r: Any, b: Any = None, lengths: Any = None, h: Any = None, **how: Any
) -> Any:
    def cell(d: int, f: Activations, x: Any, r: Any, b: Any, h: Any) -> Any:
        n = 2 * len(r)
        update, reset = np.split(f[0](x[:, :n] + product(h, r[:, :n]) + b[:n]), 2, 1)
        if how["linear_before_reset"]:
            past = reset * (product(h, r[:, n:]) + b[n:])
        else:
            past = product(reset * h, r[:, n:]) + b[n:]
        return [(1 - update) * f[1](x[:, n:] + past) + update * h]

    return _layer(cell, ["Sigmoid", "Tanh"], x, w, r, b, lengths, h, **how)


@operator("LSTM", Trait.WIDE | Trait.LOOPS)
def lstm(
    x: Any,
    w: Any,
    r: Any,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    p: Any = None,
    **how: Any,
) -> Any:
    def cell(d: int, f: Activations, x: Any, r: Any, b: Any, h: Any, c: Any) -> Any:
        def gate(n: int, state: Any) -> Any:
            return f[0](sums[n] if p is None else sums[n] + np.split(p[d], 3)[n] * state)

        sums = np.split(x + product(h, r) + b, 4, 1)  # input, output, forget, cell
        admits = gate(0, c)
        c = (1 - admits if how["input_forget"] else gate(2, c)) * c + admits * f[1](sums[3])
        return [gate(1, c) * f[2](c, clips=False), c]  # as in ONNX Runtime

    return _layer(cell, ["Sigmoid", "Tanh", "Tanh"], x, w, r, b, lengths, h, c, **how)
