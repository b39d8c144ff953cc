"""What `file.py:name` names, and the kernel of it."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cinnlite as cl
from cinnlite.commands.examples import Examples, UsageError
from cinnlite.errors import Error
from cinnlite.runtime.kernel import Kernel
from cinnlite.target import Target
from cinnlite.tracing.function import Jitted
from cinnlite.vector.decorator import VectorFunction

Subject = Kernel | Jitted | VectorFunction

_MODULE = "__script__"  # not "__main__", so that what is under that guard does not run


@contextmanager
def opened(text: str) -> Iterator[Subject]:
    """Run the file. While this is open, what it prints goes to standard error, and what it raises
    becomes an `Error` at its line.
    """
    file, colon, name = (part.strip() for part in text.rpartition(":"))
    if not colon or not name.isidentifier():
        file, name = text.strip().removesuffix(":"), ""
    path = Path(os.path.expanduser(file)).absolute()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}. Give file.py:name.") from None
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__, sys.argv = str(path), [file]
    sys.path.insert(0, str(path.resolve().parent))
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            yield _chosen(vars(module), file, name)
    except (Error, BrokenPipeError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        if isinstance(error, SyntaxError) and error.filename in (str(path), None):
            raise Error(f"{file}:{error.lineno or 1}: SyntaxError: {error.msg}") from None
        if not lines:
            raise
        raise Error(f"{file}:{lines[-1]}: {type(error).__name__}: {error}") from None


def _chosen(names: dict[str, Any], file: str, name: str) -> Subject:
    value = names.get(name)
    if isinstance(value, Subject):
        return value
    if isinstance(value, cl.Schedule):
        return cl.build(value, name=name)
    if callable(value) and not isinstance(value, type):
        return cl.jit(value)
    choices = [
        key
        for key, other in names.items()
        if isinstance(other, Subject | cl.Schedule)
        or (isinstance(other, FunctionType) and other.__module__ == _MODULE)
    ]
    problem = f"{file} has no {name!r}" if name else f"give {file}:name"
    if name in names:
        problem = f"{name!r} ({type(value).__name__}) is not a kernel, a schedule or a function"
    raise UsageError(f"{problem}. It has {', '.join(choices) or 'nothing to compile'}.")


def kernel_of(subject: Subject, examples: Examples, target: Target | None = None) -> Kernel:
    if isinstance(subject, VectorFunction) and target:
        subject = VectorFunction(subject._function, subject._static, target)
    kernel = subject
    if not isinstance(kernel, Kernel):
        kernel = kernel.kernel(*examples.args, **examples.kwargs)
    if target is None or target == kernel._compilation.target:
        return kernel
    if kernel._program.lowered:
        raise UsageError(f"--target takes the function from vector.jit, not {kernel!r}.")
    return Kernel(replace(kernel._compilation, target=target))


def arguments_of(subject: Subject, examples: Examples) -> list[Any]:
    """Those given by position. A kernel with fixed shapes that is given none gets random ones."""
    if isinstance(subject, Kernel) and examples.kwargs:
        raise UsageError(f"{subject!r} takes its arguments by position.")
    if examples.args or not isinstance(subject, Kernel):
        return examples.args
    definition = subject._program.interface
    if definition.sizes:
        raise UsageError(
            f"{subject!r} has symbolic sizes, so give an example of each argument, "
            "such as 'float32[512,768]'."
        )
    return [
        examples.array([n.offset for n in x.shape], x.dtypes[0].numpy) for x in definition.inputs
    ]
