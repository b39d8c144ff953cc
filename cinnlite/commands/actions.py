"""The commands. Each one's name and docstring are its help."""

from __future__ import annotations

import json
import platform
import shlex
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from os.path import expanduser
from pathlib import Path
from typing import Any

import numpy as np

import cinnlite as cl
from cinnlite.codegen.toolchain import Compiler
from cinnlite.commands import models
from cinnlite.commands.examples import Examples, UsageError
from cinnlite.commands.subject import arguments_of, kernel_of, opened
from cinnlite.runtime import cache as store
from cinnlite.runtime.kernel import Kernel
from cinnlite.runtime.libraries import runtime
from cinnlite.schedules.language import stored
from cinnlite.target import TARGETS, find_target
from cinnlite.tracing.function import Jitted
from cinnlite.tuning import records


def emit(options: Namespace) -> None:
    """Print a kernel's C, or export it."""
    kernel = _built(options)
    if options.out is None:
        print(kernel.source, end="")
    else:
        print(*kernel.export(options.out), sep="\n")


def explain(options: Namespace) -> None:
    """Show a kernel's loops, what was fused, and what stayed scalar."""
    print(_built(options).explain())


def bench(options: Namespace) -> None:
    """Time a kernel. It is checked against NumPy or ONNX Runtime, and timed beside that."""
    examples = Examples(options.arguments, filled=True)
    with np.errstate(all="ignore"), _timed(options, examples) as (kernel, call, args, against):
        try:
            timings = cl.benchmark(call, *args, against=against, seconds=options.seconds)
        except cl.Error as error:
            raise cl.Error(str(error).replace("pass a larger tolerance=", "use --alone")) from None
    name, target, threads = kernel.name, kernel._compilation.target.name, cl.get_num_threads()
    if options.json:
        facts = {"name": name, "target": target, "threads": threads, "seconds": timings.seconds}
        print(json.dumps(facts))
    else:
        print(f"{name} for {target}, on {threads} thread{'s' * (threads > 1)}\n{timings}")


def tune(options: Namespace) -> None:
    """Search for a faster schedule, record it, and print it as Python."""
    examples = Examples(options.arguments, filled=True)
    if "seconds" in examples.kwargs:
        raise UsageError("use --seconds for the search, and give the function's own by position.")
    if options.out is not None:
        if not (folder := Path(expanduser(options.out)).parent).is_dir():
            raise UsageError(f"--out {options.out}: there is no folder {folder}.")
        stored.check_writable(options.out)
    if models.is_model(options.subject):
        model, feed = models.loaded(options.subject, examples)
        jitted, arguments = model._bound(**feed)
        schedule = cl.tune(jitted, *arguments, seconds=options.seconds)
    else:
        with opened(options.subject) as subject:
            arguments = arguments_of(subject, examples)
            schedule = cl.tune(subject, *arguments, seconds=options.seconds, **examples.kwargs)
    print(schedule.as_python(), end="")
    if options.out is not None:
        schedule.save(options.out)


def info(options: Namespace) -> None:
    """Show the processor, the threads, the folders and the C compiler, and test that."""
    runnable = ", ".join(name for name, target in TARGETS.items() if target.runs_here)
    print(f"cinnlite   {cl.__version__}")
    print(f"Python     {platform.python_version()}, with NumPy {np.__version__}")
    print(f"processor  {records.cpu(find_target('host'))}")
    print(f"targets    {runnable}; host is {find_target('host').name}")
    print(f"threads    {cl.get_num_threads()}")
    print(f"cache      {_cache_summary()}")
    print(f"tuning     {records.directory()}")
    print(f"compiler   {shlex.join(Compiler.find().command)}", flush=True)
    runtime()


def cache(options: Namespace) -> None:
    """Show the size of the cache of compiled kernels, or clear it."""
    if options.task == "clear":
        store.trim(0)
    print(_cache_summary())


@contextmanager
def _timed(options: Namespace, examples: Examples) -> Iterator[tuple[Kernel, Any, Any, Any]]:
    """The kernel, what calls it, the arguments of that, and its rivals."""
    if models.is_model(options.subject):
        model, feed = models.loaded(options.subject, examples)
        against = {} if options.alone else models.rivals(options.subject, feed)
        yield model.kernel(**feed)._kernel, partial(model.run, None, feed), (), against
        return
    with opened(options.subject) as subject:
        kernel, against = kernel_of(subject, examples), {}
        if isinstance(subject, Jitted) and not options.alone:
            against["numpy"] = partial(subject._function, **examples.kwargs)
        yield kernel, partial(subject, **examples.kwargs), arguments_of(subject, examples), against


def _built(options: Namespace) -> Any:
    examples = Examples(options.arguments, filled=models.is_model(options.subject))
    if models.is_model(options.subject):
        model, feed = models.loaded(options.subject, examples, options.target or "host")
        return model.kernel(**feed)
    with opened(options.subject) as subject:
        return kernel_of(subject, examples, options.target and find_target(options.target))


def _cache_summary() -> str:
    sizes = store.entries().values()
    return (
        f"{store.directory()}: {len(sizes)} file{'s' * (len(sizes) != 1)}, "
        f"{sum(sizes) / 1e6:.1f} MB of at most {store.cap() // 10**6} MB"
    )
