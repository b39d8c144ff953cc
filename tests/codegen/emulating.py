"""A plugin for pytest, by which the tests of each target take in neon, under qemu."""

import os
import tempfile
from pathlib import Path

import cinnlite as cl
from cinnlite.vector.kernel import VectorKernel
from tests.codegen.standalone import ARM_COMPILERS, ARM_EMULATOR, STRICT, Standalone
from tests.support import RUNNABLE

COMPILER = ARM_COMPILERS[os.environ.get("ARM_CC", "gcc")]


def replace_call(kind, emulate):
    natively = kind.__call__

    def call(kernel, *arguments, **options):
        if not kernel._translation.target.is_arm:
            return natively(kernel, *arguments, **options)
        if not hasattr(kernel, "program"):
            kernel.folder = tempfile.TemporaryDirectory()
            folder = Path(kernel.folder.name)
            kernel.program = Standalone(kernel, folder, *COMPILER, *STRICT, emulator=ARM_EMULATOR)
        return emulate(kernel, *arguments, **options)

    kind.__call__ = call


def with_results(kernel, *arguments, out=None):
    results = kernel.program(*arguments)
    if out is None:
        return tuple(r[()] for r in results) if kernel._several else results[0][()]
    for array, result in zip(out if isinstance(out, tuple | list) else [out], results, strict=True):
        array[...] = result
    return out


def in_place(kernel, *arguments):
    arrays = list(map(kernel._array, kernel._arguments, arguments))
    code, results = kernel.program.call(*arrays)
    assert code == 0
    for number in kernel._writers:
        arrays[number][...] = results[number]


if "neon" not in RUNNABLE:
    RUNNABLE.append("neon")
    replace_call(cl.Kernel, with_results)
    replace_call(VectorKernel, in_place)
