"""AVX-512 on a processor that Bochs emulates, with no operating system: `make test-avx512`.

It needs Debian's bochs and bochs-term. The bits must be those of the same schedule on AVX2.
"""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import cinnlite as cl
from benchmarks import operators
from cinnlite import pe
from tests.codegen.standalone import STRICT, succeeds
from tests.support import DTYPES, EMITTERS, assert_same, corners, like, random_array

MACHINE = """\
cpu: model=corei7_skylake_x, reset_on_triple_fault=0
megs: 128
romimage: file=boot.rom, address=0xffff0000
vgaromimage: file=/usr/share/bochs/VGABIOS-lgpl-latest
optramimage1: file=main.bin, address=0x100000
display_library: term
sound: driver=dummy
speaker: enabled=0
com1: enabled=1, mode=file, dev=printed
log: log
"""
MAIN = """\
#include "kernel.h"
{arrays}
static void out(short port, char c) {{ __asm__ volatile("outb %0, %1" : : "a"(c), "d"(port)); }}
static void print(const void *p, long count) {{
    for (unsigned char state; count--; out(0x3f8, *(const char *)p++))
        do __asm__ volatile("inb %1, %0" : "=a"(state) : "d"((short)0x3fd)); while (~state & 64);
}}
void *malloc(unsigned long bytes) {{ return (void)bytes, (void *)0x4000000; }}
void free(void *p) {{ (void)p; }}
__attribute__((section(".init"))) void start(void) {{
    out(0x3fb, 0x83), out(0x3f8, 1), out(0x3fb, 3); /* the serial port's fastest 8-bit mode */
    int code = kernel({arguments});
    print(&code, 4);
    {prints}
    print("\\n\\n", 2);
}}
"""


def emulated(kernel, cc, folder, inputs, outputs):
    kernel.export(folder)
    arrays = [*inputs, *map(np.zeros_like, outputs)]
    text = MAIN.format(
        arrays="\n".join(
            f"_Alignas(8) static unsigned char a{n}[] = {{{str(list(a.tobytes()))[1:-1]}}};"
            for n, a in enumerate(arrays)
        ),
        arguments=", ".join(f"(void *)a{n}" for n in range(len(arrays))),
        prints="".join(f"print(a{n}, sizeof a{n});" for n in range(len(inputs), len(arrays))),
    )
    (folder / "main.c").write_text(text)
    bare = "-DCINNLITE_NO_THREADS -static -nostdlib -fno-pie -fno-math-errno -Wl,-e,start"
    # There is no libm, and the inputs are not the rare ones that would call it.
    layout = "-Wl,--section-start=.init=0x100000,--build-id=none,--unresolved-symbols=ignore-all"
    succeeds(cc, *STRICT, *bare.split(), layout, "main.c", "kernel.c", "-o", "main")
    succeeds("objcopy", "-O", "binary", "main", "main.bin")
    succeeds("gcc", "-c", Path(__file__).with_name("boot.S"), "-o", "boot.o")
    succeeds("objcopy", "-O", "binary", "-j", ".text", "boot.o", "boot.rom")
    (folder / "machine").write_text(MACHINE)
    (folder / "commands").write_text("continue\nquit\n")
    command = ["env", "TERM=vt100", "bochs", "-q", "-f", "machine", "-rc", "commands"]
    subprocess.run(command, input=b"", capture_output=True, timeout=60, check=False)
    printed = (folder / "printed").read_bytes()
    assert printed[:4] == bytes(4)
    starts = np.cumsum([4, *(a.nbytes for a in outputs)])
    return [
        np.frombuffer(printed, a.dtype, a.size, start).reshape(a.shape)
        for a, start in zip(outputs, starts, strict=False)
    ]


def exact(dtype):
    def outputs(a, b):
        both = [pe.maximum(a, b), a < b, a * b, a.astype("float32"), a.astype("int64")]
        if a.dtype.kind == "f":
            return [*both, *(f(a) for f in (pe.floor, pe.ceil, pe.trunc, pe.round, pe.sqrt))]
        return [*both, a >> b, a // 7, a.astype("float64")]

    # Bochs 2.7 rounds a tie between two float16 values the wrong way, so these make none.
    halves = [0, -0.0, 0.5, -1, 3, 7.5, 1024, -(2**15), 2**-14, np.inf, np.nan]
    values = np.array(halves, dtype) if dtype == "float16" else corners(dtype)
    return [np.resize(grid, 283) for grid in np.meshgrid(values, values)], outputs


def maths(dtype):
    values = np.random.default_rng(0).uniform(0.1, 9, 203).astype(dtype)
    return [values], lambda x: [f(x) for f in (pe.exp, pe.log, pe.sin, pe.tanh)]


def loops(x):
    return [operators.softmax(EMITTERS, x), x @ x.T, x.T + 1, operators.blur(pe, x), x[::-1, ::2]]


CASES = {
    **{dtype: exact(dtype) for dtype in [*DTYPES[1:], "float16"]},
    **{f"maths_{dtype}": maths(dtype) for dtype in ("float32", "float64")},
    "loops": ([random_array(np.random.default_rng(0), (37, 83))], loops),
}


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("name", CASES)
def test_the_bits_are_those_of_avx2(name, cc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arrays, function = CASES[name]
    inputs = like(*arrays)
    outputs = function(*inputs)
    expected = cl.build(inputs, outputs, target="wide")(*arrays)
    kernel = cl.build(inputs, outputs, name="kernel", target="avx512")
    for got, wanted in zip(emulated(kernel, cc, tmp_path, arrays, expected), expected, strict=True):
        assert_same(got, wanted)
    assert b"%zmm" in succeeds("objdump", "-d", "main")
