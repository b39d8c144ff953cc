"""A plugin for pytest, by which the tests of each target take in neon, under qemu."""

import os
import tempfile
from pathlib import Path

import cinnlite as cl
from tests.codegen.standalone import ARM_COMPILERS, ARM_EMULATOR, STRICT, Standalone
from tests.support import RUNNABLE

COMPILER = ARM_COMPILERS[os.environ.get("ARM_CC", "gcc")]
natively = cl.Kernel.__call__


def call(kernel, *arguments, out=None, **others):
    if not kernel._translation.target.is_arm:
        return natively(kernel, *arguments, out=out, **others)
    if not hasattr(kernel, "emulated"):
        kernel.folder = tempfile.TemporaryDirectory()
        folder = Path(kernel.folder.name)
        kernel.emulated = Standalone(kernel, folder, *COMPILER, *STRICT, emulator=ARM_EMULATOR)
    results = kernel.emulated(*arguments)
    if out is None:
        return tuple(r[()] for r in results) if kernel._several else results[0][()]
    for array, result in zip(out if isinstance(out, tuple | list) else [out], results, strict=True):
        array[...] = result
    return out


if "neon" not in RUNNABLE:
    RUNNABLE.append("neon")
    cl.Kernel.__call__ = call
