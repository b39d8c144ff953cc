"""A loaded model: its inputs and outputs, and its kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import onnx

from cinnlite.errors import ArgumentError, DTypeError, ShapeError, TraceError, user_line
from cinnlite.onnx import operators  # noqa: F401, which fills the table
from cinnlite.onnx.files import Source
from cinnlite.onnx.graphs import Evaluator
from cinnlite.onnx.kernels import ModelKernel
from cinnlite.onnx.values import UnknownError, dtype_of, own_array
from cinnlite.tracing.function import Jitted
from cinnlite.tracing.state.functions import Wrapper

#: An input whose values decide a shape has at most so many, and so many sets of them keep a kernel.
MAX_FIXED, MAX_KEPT = 64, 32


class Argument(NamedTuple):
    """An input or an output. An extent is an int, a name, or None if the model does not say."""

    name: str
    shape: list[int | str | None] | None
    type: str  # as in "tensor(float)"
    dtype: np.dtype[Any] | None


def load(model: Any) -> Model:
    """The model in a file, in bytes or in a `ModelProto`. Its first call builds its kernel."""
    return Model(Source(model))


class Model:
    def __init__(self, source: Source) -> None:
        self._source, graph = source, source.proto.graph
        self._arguments = {x.name: _argument(x) for x in graph.input}
        self._inputs = [x for x in self._arguments.values() if x.name not in source.weights]
        self._outputs = [*map(_argument, graph.output)]
        self._fixed = frozenset[str]()  # the inputs whose values are constants of a kernel
        self._jitted = lru_cache(MAX_KEPT)(self._new)

    def get_inputs(self) -> list[Argument]:
        return list(self._inputs)

    def get_outputs(self) -> list[Argument]:
        return list(self._outputs)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """The outputs of those names, or all of them, for the inputs by name."""
        names = [y.name for y in self._outputs]
        if isinstance(output_names, str) or not {*(output_names or ())} <= {*names}:
            raise ArgumentError(
                f"{user_line()}: give a list of some of the outputs {names}, not {output_names!r}."
            )
        if not isinstance(input_feed, Mapping):
            raise ArgumentError(f"{user_line()}: give the inputs in a dict, by their names.")
        results = self._call("__call__", input_feed)
        return (
            [results[names.index(name)] for name in output_names] if output_names else list(results)
        )

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Its one output, or a tuple of them."""
        results = self._call("__call__", self._feed(inputs, named))
        return results[0] if len(results) == 1 else results

    def kernel(self, /, *inputs: Any, **named: Any) -> ModelKernel:
        """The kernel for inputs like these, to read, time or export."""
        kernel: ModelKernel = self._call("with_weights", self._feed(inputs, named))
        return kernel

    def profile(self, /, *inputs: Any, **named: Any) -> Any:
        """The time of each step of that kernel."""
        return self._call("profile", self._feed(inputs, named))

    def _bound(self, /, *inputs: Any, **named: Any) -> Any:
        """The jitted function for such inputs, and its arguments."""
        return self._call("bound", self._feed(inputs, named))

    def __repr__(self) -> str:
        return f"<model {self._source.name!r} of {', '.join(x.name for x in self._inputs)}>"

    def _feed(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        feed = {x.name: value for x, value in zip(self._inputs, inputs, strict=False)}
        if len(feed) < len(inputs) or not feed.keys().isdisjoint(named):
            raise ArgumentError(f"{user_line()}: {self!r} takes each of its inputs once.")
        return feed | {**named}

    def _call(self, method: str, feed: Mapping[str, Any]) -> Any:
        missing = [x.name for x in self._inputs if x.name not in feed]
        if missing or not feed.keys() <= self._arguments.keys():
            raise ArgumentError(
                f"{user_line()}: the model's inputs are {[x.name for x in self._inputs]}. "
                f"It is given {[*feed]}."
            )
        arrays = {
            name: _checked(x, feed[name]) for name, x in self._arguments.items() if name in feed
        }
        while True:
            fixed = {name: arrays[name] for name in arrays if name in self._fixed}
            free = {name: x for name, x in arrays.items() if name not in fixed}
            key = tuple((name, x.dtype, x.shape, x.tobytes()) for name, x in fixed.items())
            try:
                return getattr(self._jitted((*free,), key), method)(*free.values())
            except _FixError as error:
                title, names = error.args
                if (
                    not names
                    or names <= fixed.keys()
                    or any(arrays[x].size > MAX_FIXED for x in names)
                ):
                    raise TraceError(
                        f"{user_line()}: {title} takes a shape or an axis from the values of data. "
                        f"Those may come only from inputs of up to {MAX_FIXED} elements."
                    ) from None
                self._fixed |= names

    def _new(self, free: tuple[str, ...], fixed: Any) -> Jitted:
        constants = {
            name: np.frombuffer(text, dtype).reshape(shape) for name, dtype, shape, text in fixed
        }
        return _Compiled(_Forward(self._source, free, constants), (), None, False)


class _FixError(Exception):
    """It holds a node's title, and the inputs whose values that needs."""


class _Compiled(Jitted):
    def bound(self, *inputs: Any) -> tuple[Jitted, Any]:
        self._standalone(inputs, {})
        return self, inputs

    def with_weights(self, *inputs: Any) -> ModelKernel:
        variant, every = self._standalone(tuple(np.asarray(x, order="C") for x in inputs), {})
        return ModelKernel(variant.kernel, every[len(inputs) :])

    def _fail_as_python(self, error: BaseException, args: Any, kwargs: Any) -> Any:
        """A model never falls back on NumPy."""
        raise error


class _Forward(Wrapper):
    def __init__(self, source: Source, free: Sequence[str], fixed: Mapping[str, Any]) -> None:
        self._source, self._free, self._fixed = source, free, fixed
        self._function, self.__name__, self.__qualname__ = print, source.name, source.name

    def _around(self, function: Any) -> Any:
        return self

    def __call__(self, /, *inputs: Any) -> tuple[Any, ...]:
        evaluator = Evaluator(self._source)
        try:
            results = evaluator.run(dict(zip(self._free, inputs, strict=True)) | {**self._fixed})
        except UnknownError as error:
            raise _FixError(*error.args, evaluator.origins(error.value)) from None
        return tuple(map(own_array, results))


def _argument(value: Any) -> Argument:
    tensor = value.type.tensor_type
    dims = [
        x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else x.dim_param or None
        for x in tensor.shape.dim
    ]
    kind = f"tensor({onnx.TensorProto.DataType.Name(tensor.elem_type).lower()})"
    dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    return Argument(value.name, dims if tensor.HasField("shape") else None, kind, dtype)


def _checked(wanted: Argument, value: Any) -> Any:
    """Python's own numbers take the input's dtype, if it is of their kind or a wider one."""
    x, dtype = np.asarray(value), wanted.dtype
    if dtype is not None and x.dtype != dtype:
        is_pythons = isinstance(value, list | tuple | int | float) and not isinstance(
            value, np.generic
        )
        if not np.can_cast(x.dtype, dtype, "same_kind" if is_pythons else "equiv"):
            raise DTypeError(
                f"{user_line()}: the input {wanted.name!r} takes {dtype}, not {x.dtype}. "
                "Convert it with .astype."
            )
        x = np.asarray(value, dtype)
    if (shape := wanted.shape) is not None and (
        len(shape) != x.ndim
        or any(type(n) is int and n != m for n, m in zip(shape, x.shape, strict=True))
    ):
        raise ShapeError(
            f"{user_line()}: the input {wanted.name!r} takes the shape {shape}, not {[*x.shape]}."
        )
    return x
