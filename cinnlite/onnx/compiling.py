"""A model as a jitted function."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from keyword import iskeyword
from typing import Any, TypeVar

import numpy as np

from cinnlite.driver import Compilation
from cinnlite.errors import DTypeError, TraceError, user_line
from cinnlite.ir.definition import fresh_name
from cinnlite.onnx.constants import Prepared
from cinnlite.onnx.files import Source
from cinnlite.onnx.graphs import Evaluator
from cinnlite.onnx.kernels import ModelKernel
from cinnlite.onnx.layouts import TARGET
from cinnlite.onnx.values import UnknownError, as_results, dtype_of
from cinnlite.programs.assembly import Recorded, assemble
from cinnlite.target import Target
from cinnlite.tracing.function import Jitted
from cinnlite.tracing.state.functions import Wrapper
from cinnlite.tracing.state.journal import EMPTY, Journal
from cinnlite.tracing.state.world import ACTIVE
from cinnlite.tracing.trace import current
from cinnlite.tracing.variants import Variant

T = TypeVar("T")


class FixError(Exception):
    """It holds a node's title, and the inputs whose values that needs."""


class Compiled(Jitted):
    """The kernels of one choice of the inputs that are data."""

    def __init__(self, forward: Forward) -> None:
        super().__init__(forward, (), None, False)
        self._forward = forward

    def attempt(self, *inputs: Any) -> Any:
        """Its results, if the last kernel takes these inputs. They then need no other checks."""
        if ACTIVE.get() is not None:
            return None
        run, kernel = self._last
        results = run(inputs, {}, EMPTY, kernel)
        return None if type(results) is Journal else results

    def bound(self, *inputs: Any) -> tuple[Jitted, Any]:
        self._standalone(inputs, {})
        return self, inputs

    def with_weights(self, *inputs: Any) -> ModelKernel:
        variant, every = self._standalone(tuple(np.asarray(x, order="C") for x in inputs), {})
        return ModelKernel(variant.kernel, len(inputs), every[len(inputs) :])

    def _compilation(self, traced: Recorded) -> Compilation:
        return Compilation(assemble(traced), self._name, self._forward.target, is_modest=True)

    def _trace(self, *given: Any) -> Variant:
        """A refusal of the trace's own speaks of Python, so the node is named before it."""
        try:
            return super()._trace(*given)
        except TraceError as error:
            if not (title := self._forward.failed_at) or title in str(error):
                raise
            raise TraceError(
                f"{user_line()}: {title} cannot be compiled. A branch or a loop on data must keep "
                "its shapes, and most operators need a shape that data does not decide."
            ) from error

    def _advice(self) -> str:
        return "One of its operators needs that as a constant. Pad the inputs to a few shapes."

    def _fail_as_python(self, error: BaseException, args: Any, kwargs: Any) -> Any:
        """A model never falls back on NumPy."""
        raise error


class Forward(Wrapper):
    """What is traced. `free` names its arguments, and `fixed` has the values of other inputs."""

    def __init__(
        self, source: Source, target: Target, prepared: Prepared, free: Sequence[str], fixed: Any
    ) -> None:
        self._source, self.target, self._prepared = source, target, prepared
        self._free, self._fixed, self.failed_at = free, fixed, ""
        # It wraps no function of the user's, so any will do.
        self._function, self.__name__, self.__qualname__ = print, source.name, source.name
        self.__signature__ = Signature(
            [Parameter(x, Parameter.POSITIONAL_ONLY) for x in _titles(free)]
        )

    def _around(self, function: Any) -> Any:
        return self

    def __call__(self, /, *inputs: Any) -> tuple[Any, ...]:
        current().assumptions.is_counted = True  # the evaluator has a limit of its own
        evaluator = Evaluator(self._source)
        given = dict(zip(self._free, inputs, strict=True)) | self._fixed
        try:
            results = on(self.target, evaluator.run, *self._prepared, given)
        except UnknownError as error:
            raise FixError(*error.args, evaluator.origins(error.value)) from None
        finally:
            self.failed_at = evaluator.failed_at
        for y, wanted in zip(results, self._source.proto.graph.output, strict=True):
            if (code := wanted.type.tensor_type.elem_type) and y.dtype != dtype_of(code):
                raise DTypeError(
                    f"{user_line()}: the output {wanted.name!r} is declared {dtype_of(code)}, "
                    f"and its nodes give {y.dtype}."
                )
        return as_results(results, inputs)


def _titles(names: Sequence[str]) -> list[str]:
    """What a kernel calls the inputs of those names."""
    found = list[str]()
    for name in names:
        word = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        found.append(
            fresh_name(word if word.isidentifier() and not iskeyword(word) else "input", found)
        )
    return found


def on(target: Target, function: Callable[..., T], *arguments: Any) -> T:
    token = TARGET.set(target)
    try:
        return function(*arguments)
    finally:
        TARGET.reset(token)
