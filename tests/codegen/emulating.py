"""A plugin for pytest, by which the tests of each target take in neon, under qemu."""

import os
import tempfile
from pathlib import Path

import cinnlite as cl
from tests.codegen.standalone import ARM_COMPILERS, ARM_EMULATOR, STRICT, Standalone
from tests.support import RUNNABLE

COMPILER = ARM_COMPILERS[os.environ.get("ARM_CC", "gcc")]


def replace_call():
    natively = cl.Kernel.__call__

    def call(kernel, *arguments, **options):
        if not kernel._compilation.target.is_arm:
            return natively(kernel, *arguments, **options)
        if not hasattr(kernel, "program"):
            kernel.folder = tempfile.TemporaryDirectory()
            folder = Path(kernel.folder.name)
            kernel.program = Standalone(kernel, folder, *COMPILER, *STRICT, emulator=ARM_EMULATOR)
        emulate = in_place if kernel._program.lowered else with_results
        return emulate(kernel, *arguments, **options)

    cl.Kernel.__call__ = call


def with_results(kernel, *arguments, out=None):
    results = kernel.program(*arguments)
    if out is None:
        return tuple(r[()] for r in results) if kernel._program.several else results[0][()]
    for array, result in zip(out if isinstance(out, tuple | list) else [out], results, strict=True):
        array[...] = result
    return out


def in_place(kernel, *arguments):
    arrays, *_ = kernel._signature.bind(arguments)
    code, results = kernel.program.call(*arrays)
    assert code == 0
    for number in kernel._program.written:
        arguments[number][...] = results[number]


if "neon" not in RUNNABLE:
    RUNNABLE.append("neon")
    replace_call()
