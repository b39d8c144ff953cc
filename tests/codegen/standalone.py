"""An exported kernel in a C program of its own, which may be sanitized or emulated."""

import platform
import struct
import subprocess

import numpy as np
import pytest

from cinnlite.ir.expr import Temp

STRICT = ["-O2", "-Wall", "-Wextra", "-Werror"]
ARM_COMPILERS = {
    "gcc": ["aarch64-linux-gnu-gcc"],
    "clang": ["clang", "--target=aarch64-linux-gnu"],
}
ARM_EMULATOR = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"] * (platform.machine() != "aarch64")

# Each argument comes as its length and its bytes, and goes back after the call.
_MAIN = """\
#include <stdio.h>
#include <stdlib.h>
#include "{header}"
int main(void) {{
    void *a[{count}];
    size_t bytes[{count}];
    for (int n = 0; n < {count}; n++) {{
        if (!fread(&bytes[n], 8, 1, stdin) || !(a[n] = malloc(bytes[n]))) return 1;
        if (fread(a[n], 1, bytes[n], stdin) != bytes[n]) return 1;
    }}
    int code = {name}({values});
    fwrite(&code, 4, 1, stdout);
    for (int n = 0; n < {count}; n++) fwrite(a[n], 1, bytes[n], stdout), free(a[n]);
    return 0;
}}
"""


on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")
needs = pytest.mark.needs


def with_each_compiler(*values):
    """A case for gcc and one for clang. Each needs only its own."""
    return [pytest.param(cc, *values, marks=needs(cc)) for cc in ("gcc", "clang")]


each_compiler = pytest.mark.parametrize("cc", with_each_compiler())


def succeeds(*command, given=b""):
    """What a command prints. It must end well, and warn of nothing."""
    run = subprocess.run(command, input=given, capture_output=True, check=False)
    assert run.returncode == 0 and not run.stderr, run.stderr.decode()[:4000]
    return run.stdout


class Standalone:
    def __init__(self, kernel, folder, *compiler, emulator=(), compiled=None):
        source, header = kernel.export(folder)
        arguments = [
            a for a in kernel._compilation.printer().arguments if not isinstance(a.thing, Temp)
        ]
        values = [
            f"a[{n}]" if a.type.endswith("*") else f"*({a.type}*)a[{n}]"
            for n, a in enumerate(arguments)
        ]
        fields = {"header": header.name, "name": header.stem, "count": len(values)}
        (folder / "main.c").write_text(_MAIN.format(**fields, values=", ".join(values)))
        files = folder / "main.c", compiled or source
        succeeds(*compiler, *files, "-lm", "-pthread", "-o", folder / "main")
        self.kernel, self.command = kernel, [*emulator, folder / "main"]

    def call(self, *arguments):
        """The C function's code, and its arguments as it left them. A size is an int."""
        arrays = [np.asarray(argument) for argument in arguments]
        given = b"".join(struct.pack("q", a.nbytes) + a.tobytes() for a in arrays)
        printed = succeeds(*self.command, given=given)
        starts = np.cumsum([4, *(a.nbytes for a in arrays)])
        return struct.unpack_from("i", printed)[0], [
            np.frombuffer(printed, a.dtype, a.size, start).reshape(a.shape).copy()
            for a, start in zip(arrays, starts, strict=False)
        ]

    def __call__(self, *arguments):
        """The results of a kernel from `cl.build`, as a list."""
        inputs, _, sizes = self.kernel._signature.bind(arguments)
        outputs = list(map(np.zeros, sizes.outputs, self.kernel._signature.output_dtypes))
        code, arrays = self.call(*sizes.ordered, *inputs, *outputs)
        if code:
            raise self.kernel._failure(code, sizes)
        return arrays[-len(outputs) :]
