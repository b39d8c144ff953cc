"""A NumPy function as a differentiable operation of PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial, update_wrapper
from importlib import import_module
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, DTypeError, TraceError, user_line
from cinnlite.gradients.functions import vjp
from cinnlite.tracing.flow.values import is_data
from cinnlite.tracing.function import jit
from cinnlite.tracing.state.functions import Wrapper
from cinnlite.tracing.state.proxy import class_of, leaves
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import current


def function(f: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`f` on CPU tensors, which it sees as arrays. It gives one tensor, or a tuple of them.

    Its backward pass is `cl.vjp(f)`, and can be differentiated in turn. The `options` are those of
    `cl.jit`.
    """
    torch: Any = import_module("torch")
    forward = jit(_Pure(f), **options)

    @cache
    def backward(argnums: tuple[int, ...], count: int) -> Callable[..., Any]:
        return function(_Pulled(vjp(forward, argnums), count))

    class Operation(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, *args: Any) -> Any:
            results = forward(*(_array(x) if torch.is_tensor(x) else x for x in args))
            context.others = {
                n: x.copy() if isinstance(x, np.ndarray) and any(context.needs_input_grad) else x
                for n, x in enumerate(args)
                if not torch.is_tensor(x)
            }
            context.save_for_backward(*(x if torch.is_tensor(x) else None for x in args))
            return tuple(map(torch.from_numpy, results))

        @staticmethod
        def backward(context: Any, *cotangents: Any) -> Any:
            args = [context.others.get(n, x) for n, x in enumerate(context.saved_tensors)]
            argnums = tuple(n for n, is_needed in enumerate(context.needs_input_grad) if is_needed)
            slopes = _each(backward(argnums, len(cotangents))(*cotangents, *args))
            return tuple(map(dict(zip(argnums, slopes, strict=True)).get, range(len(args))))

    def call(*args: Any, **named: Any) -> Any:
        inner = leaves([x for x in args if not torch.is_tensor(x)])
        if named or any(map(torch.is_tensor, inner)):
            raise ArgumentError(
                f"{user_line()}: give each tensor as an argument of its own, and all by position."
            )
        results = Operation.apply(*args)
        return results[0] if len(results) == 1 else results

    return update_wrapper(call, f, updated=())


class _Pure(Wrapper):
    """The backward pass runs the function again, so it must give the same and change nothing."""

    def __init__(self, function: Any) -> None:
        update_wrapper(self, function, updated=())
        self._function = function

    def __call__(self, /, *args: Any) -> Any:
        """With no trace, it is called only so that the function may fail as it does in Python."""
        self._function(*(x.copy() if isinstance(x, np.ndarray) else x for x in args))
        raise TraceError(f"{user_line()}: this cannot be traced, though it runs as plain Python.")

    def _around(self, function: Any) -> Any:
        return partial(self._traced, function)

    def _traced(self, function: Any, /, *args: Any, **defaults: Any) -> tuple[Any, ...]:
        results, trace = _each(function(*args, **defaults)), current()
        is_writing = any(x.is_written for x in trace.inputs.values()) or trace.stores()
        if is_writing or trace.draws or trace.foreign_calls or trace.late_objects:
            refuse(
                "an operation of PyTorch may not draw random numbers, change state or write to its "
                "arguments, as its backward pass runs it again. Do that outside it, "
                "or on a .copy()."
            )
        if not all(is_data(y) or issubclass(class_of(y), np.ndarray | float) for y in results):
            refuse("an operation of PyTorch returns an array or a number, or a tuple of them.")
        return tuple(trace.call_pure(np.array, (y,), {}) for y in results)  # each one its own


class _Pulled(Wrapper):
    """A `cl.vjp` that takes its `count` cotangents one by one, and gives only the gradients."""

    def __init__(self, pull: Any, count: int) -> None:
        self._function, self._settings, self.__name__ = pull, count, pull.__name__

    def __call__(self, /, *given: Any) -> Any:
        return self._around(self._function)(*given)

    def _around(self, pull: Any) -> Any:
        return lambda *given: pull(given[: self._settings], *given[self._settings :])[1]


def _array(tensor: Any) -> Any:
    try:
        return tensor.detach().resolve_conj().resolve_neg().numpy()
    except TypeError as error:
        raise DTypeError(f"{user_line()}: this tensor is no array: {error}") from None


def _each(results: Any) -> tuple[Any, ...]:
    return tuple(results) if issubclass(class_of(results), tuple | list) else (results,)
