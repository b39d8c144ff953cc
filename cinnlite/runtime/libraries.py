"""Loaded libraries: a program's own, and the one that all kernels share. Both are cached."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any

from cinnlite import mkl
from cinnlite.codegen.loader import load
from cinnlite.codegen.toolchain import Compiler
from cinnlite.ir.program import Program
from cinnlite.runtime import cache
from cinnlite.target import TARGETS, Target, cpu_features

_process: dict[str, Any] = {}  # holds the one runtime library


def of_program(
    program: Program, key: object, target: Target, source: Callable[[], list[str]]
) -> Any:
    """`key` covers all that `source` depends on, which is called only if the cache lacks it."""
    linked = [str(mkl.load())] if any(map(mkl.is_used, program.definitions)) else []
    if any(extern.routine.draws and extern.routine.native for extern in program.externs):
        linked.append(str(import_module("numpy.random._generator").__file__))
    with ExitStack() as helpers:

        def on_a_miss() -> list[str]:
            if "runtime" not in _process:  # which the cache may lack too
                with suppress(RuntimeError):  # no thread can start once Python has begun to exit
                    from concurrent.futures import ThreadPoolExecutor

                    helpers.enter_context(ThreadPoolExecutor(1)).submit(runtime)
            return source()

        library = _compiled(key, target, on_a_miss, *linked)
    runtime()
    loaded = load(library)
    for n, loop in enumerate(extern.routine.loop for extern in program.externs):
        if loop:
            loaded.cinnlite_loops[2 * n : 2 * n + 2] = compiled_loop(loop.ufunc, loop.types)
    return loaded


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, which is in NumPy's ABI."""

    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_ssize_t)),
        ("data", ctypes.POINTER(ctypes.c_ssize_t)),
    )


def compiled_loop(ufunc: Any, types: str) -> list[int]:
    """The addresses of its function and of that's data. The first is 0 if it has none."""
    its, n = _Ufunc.from_address(id(ufunc)), ufunc.types.index(types)
    return [table[n] if table else 0 for table in (its.functions, its.data)]


def runtime() -> Any:
    """The library that all kernels share: the thread pool, call backs, and the replay of calls."""

    def source() -> list[str]:
        from cinnlite.codegen.source import runtime_source

        return [runtime_source()]

    if "runtime" not in _process:
        library = _compiled("runtime", TARGETS["portable"], source)
        _process.setdefault("runtime", load(library, is_shared=True))
    return _process["runtime"]


def _compiled(key: object, target: Target, source: Callable[[], list[str]], *linked: str) -> bytes:
    compiler = Compiler.find()
    return cache.fetch(
        (key, sorted(cpu_features()), linked, compiler.identity(target)),
        lambda: compiler.compile(source(), target, *linked),
    )
