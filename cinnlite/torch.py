"""A NumPy function as a differentiable operation of PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, update_wrapper
from importlib import import_module
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, DTypeError, user_line
from cinnlite.gradients.functions import vjp
from cinnlite.tracing.function import jit


def function(f: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`f` on CPU tensors, which it sees as arrays. It gives one tensor, or a tuple of them.

    Its backward pass is `cl.vjp(f)`, and can be differentiated in turn. The `options` are those of
    `cl.jit`.
    """
    torch: Any = import_module("torch")

    forward = jit(f, **options)

    @cache
    def backward(argnums: tuple[int, ...], count: int) -> Callable[..., Any]:
        pull = vjp(lambda *args: _each(forward(*args)), argnums)
        return function(lambda *given: pull(given[:count], *given[count:])[1])

    class Operation(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, *args: Any) -> Any:
            results = forward(*map(_array, args))
            tensors = tuple(torch.from_numpy(_own(x)) for x in _each(results))
            context.others = {n: x for n, x in enumerate(args) if not torch.is_tensor(x)}
            context.save_for_backward(*(x if torch.is_tensor(x) else None for x in args))
            return tensors if isinstance(results, tuple | list) else tensors[0]

        @staticmethod
        def backward(context: Any, *cotangents: Any) -> Any:
            args = [context.others.get(n, x) for n, x in enumerate(context.saved_tensors)]
            argnums = tuple(n for n, is_needed in enumerate(context.needs_input_grad) if is_needed)
            found = iter(backward(argnums, len(cotangents))(*cotangents, *args))
            return tuple(next(found) if n in argnums else None for n in range(len(args)))

    def _array(x: Any) -> Any:
        """Autograd needs its arguments as they were, so the function cannot write to them."""
        if not torch.is_tensor(x):
            return x
        try:
            array = x.detach().resolve_conj().resolve_neg().numpy()
        except TypeError as error:
            raise DTypeError(f"{user_line()}: this tensor is no array: {error}") from None
        array.flags.writeable = False
        return array

    def call(*args: Any) -> Any:
        if any(isinstance(x, tuple | list | dict) and _holds(x, torch.Tensor) for x in args):
            raise ArgumentError(f"{user_line()}: give each tensor as an argument of its own.")
        return Operation.apply(*args)

    return update_wrapper(call, f, updated=())


def _each(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _own(result: Any) -> Any:
    """An array that a tensor can stand on: no view of an argument, nor one that runs backwards."""
    array = np.asarray(result)
    is_fit = array.flags.writeable and min(array.strides, default=0) >= 0
    return array if is_fit else array.copy()


def _holds(value: Any, kind: type) -> bool:
    if not isinstance(value, tuple | list | dict):
        return isinstance(value, kind)
    return any(_holds(x, kind) for x in (value.values() if isinstance(value, dict) else value))
