"""A loaded model: its inputs and outputs, and its kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
import onnx

from cinnlite.errors import ArgumentError, DTypeError, ShapeError, TraceError, user_line
from cinnlite.onnx import operators  # noqa: F401, which fills the table
from cinnlite.onnx.compiling import Compiled, FixError, Forward, on
from cinnlite.onnx.constants import Prepared, prepare
from cinnlite.onnx.files import Source
from cinnlite.onnx.kernels import ModelKernel
from cinnlite.onnx.values import dtype_of
from cinnlite.target import Target, find_target
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.world import ACTIVE

#: An input whose values decide a shape has at most so many, and so many sets of them keep a kernel.
MAX_FIXED, MAX_KEPT = 64, 32


class Argument(NamedTuple):
    """An input or an output. An extent is an int, a name, or None if the model does not say."""

    name: str
    shape: list[int | str | None] | None
    type: str  # as in "tensor(float)"
    dtype: np.dtype[Any] | None


def load(model: Any, *, target: str = "host") -> Model:
    """The model in a file, in bytes or in a `ModelProto`. Its first call builds its kernel.

    `target` is as in `cl.build`.
    """
    own = find_target(target)
    return Model(Source(model), own)


class Model:
    def __init__(self, source: Source, target: Target) -> None:
        self._source, self._target, graph = source, target, source.proto.graph
        given = [x for x in graph.input if x.name not in source.weights.keys() - source.defaults]
        self._arguments = {x.name: _argument(x) for x in given}
        self._inputs = [x for x in self._arguments.values() if x.name not in source.defaults]
        self._outputs = [*map(_argument, graph.output)]
        self._fixed = frozenset[str]()  # the inputs whose values are constants of a kernel
        self._jitted, self._prepared = lru_cache(MAX_KEPT)(self._new), cache(self._prepare)
        self._names = [x.name for x in self._inputs]
        self._last: Compiled | None = None  # which takes those inputs, in that order
        self._prepared(frozenset())

    def get_inputs(self) -> list[Argument]:
        return list(self._inputs)

    def get_outputs(self) -> list[Argument]:
        return list(self._outputs)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """The outputs of those names, or all of them, for the inputs by name."""
        is_usual = not output_names and type(input_feed) is dict and [*input_feed] == self._names
        if results := is_usual and self._last and self._last.attempt(*input_feed.values()):
            return [*results]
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
        results = not named and self._last and self._last.attempt(*inputs)
        results = results or self._call("__call__", self._feed(inputs, named))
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

    def __deepcopy__(self, memo: Any) -> Model:
        return self  # as nothing in it changes what it gives

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            f"{user_line()}: a model cannot be pickled. Send its path, and load that."
        )

    def __repr__(self) -> str:
        return f"<model {self._source.name!r} of {', '.join(x.name for x in self._inputs)}>"

    def _feed(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        feed = {x.name: value for x, value in zip(self._inputs, inputs, strict=False)}
        if len(feed) < len(inputs) or not feed.keys().isdisjoint(named):
            raise ArgumentError(f"{user_line()}: {self!r} takes each of its inputs once.")
        return feed | {**named}

    def _arrays(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        """Checked, and in the model's order."""
        if ACTIVE.get() is not None:
            refuse("a model is compiled by itself. Call it outside the jitted function.")
        missing = [x.name for x in self._inputs if x.name not in feed]
        if missing or not feed.keys() <= self._arguments.keys():
            raise ArgumentError(
                f"{user_line()}: the model's inputs are {self._names}. It is given {[*feed]}."
            )
        return {
            name: _checked(x, feed[name]) for name, x in self._arguments.items() if name in feed
        }

    def _call(self, method: str, feed: Mapping[str, Any]) -> Any:
        arrays = self._arrays(feed)
        while True:
            fixed = {
                name: arrays[name]
                for name in arrays
                if name in self._fixed and arrays[name].size <= MAX_FIXED
            }
            free = {name: x for name, x in arrays.items() if name not in fixed}
            key = tuple((name, x.dtype, x.shape, x.tobytes()) for name, x in fixed.items())
            try:
                result = getattr(jitted := self._jitted((*free,), key), method)(*free.values())
            except FixError as error:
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
            else:
                self._last = jitted if [*free] == self._names and not fixed else self._last
                return result

    def _prepare(self, replaced: frozenset[str]) -> Prepared:
        """The weights as they were read are kept only if a call may replace some."""
        weights = self._source.weights
        if self._source.defaults:
            weights = {name: x for name, x in weights.items() if name not in replaced}
        return on(self._target, prepare, self._source, weights)

    def _new(self, free: tuple[str, ...], fixed: Any) -> Compiled:
        constants = {
            name: np.frombuffer(text, dtype).reshape(shape) for name, dtype, shape, text in fixed
        }
        prepared = self._prepared(frozenset(self._source.defaults & {*free, *constants}))
        return Compiled(Forward(self._source, self._target, prepared, free, constants))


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
    dtype, title = wanted.dtype, f"the input {wanted.name!r}"
    is_pythons = isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic)
    try:
        x = np.asarray(value)
        if dtype is not None and x.dtype != dtype:
            is_whole = not x.size or (x.dtype.kind == "i" and dtype.kind == "u")
            rule: Any = ("unsafe" if is_whole else "same_kind") if is_pythons else "equiv"
            x = np.asarray(value, dtype) if np.can_cast(x.dtype, dtype, rule) else x
    except (ValueError, OverflowError) as error:
        raise ArgumentError(f"{user_line()}: {title} is no array of {dtype}: {error}") from None
    if dtype is not None and x.dtype != dtype:
        raise DTypeError(
            f"{user_line()}: {title} takes {dtype}, not {x.dtype}. Convert it with .astype."
        )
    if (shape := wanted.shape) is not None and (
        len(shape) != x.ndim
        or any(type(n) is int and n != m for n, m in zip(shape, x.shape, strict=True))
    ):
        raise ShapeError(f"{user_line()}: {title} takes the shape {shape}, not {[*x.shape]}.")
    return x
