"""What many tests use: targets, corner values, comparisons, and arrays beside unreadable pages."""

import ctypes
import linecache
import mmap
import os
import subprocess
import sys
import textwrap
import zlib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from cinnlite.target import TARGETS, Target, find_target

ROOT = Path(__file__).parent.parent

# 512-bit vectors without AVX-512's instructions, so that every width runs on every machine.
TARGETS.setdefault("wide", Target("wide", 64, 32, find_target("host").features[:2]))
RUNNABLE = [name for name, target in TARGETS.items() if target.runs_here]
if "avx512" in RUNNABLE:
    RUNNABLE.remove("wide")

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
NARROW = [
    np.dtype(t)
    for t in (np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)
]
if find_spec("en_dtypes"):  # the reference for hifloat8, which has no wheel from Python 3.13 on
    NARROW.append(np.dtype(import_module("en_dtypes").hifloat8))
#: The emitters under NumPy's names, for the benchmarks' functions.
EMITTERS = SimpleNamespace(exp=pe.exp, tanh=pe.tanh, max=pe.reduce_max, sum=pe.reduce_sum)
COMPLEX = ["complex64", "complex128"]


def long(*values):
    """A case of a parametrized test that is left to the long suite."""
    return pytest.param(*values, marks=pytest.mark.long)


def long_except(quick, values):
    """The cases of a parametrized test, of which the quick suite takes only those in `quick`."""
    return [value if value in quick else long(value) for value in values]


def corners(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [
            0,
            info.smallest_subnormal,
            info.tiny,
            0.1,
            0.5,
            1,
            2,
            3,
            7.5,
            1e6,
            info.max,
            np.inf,
        ]
        return np.array([*sizes, *(-np.array(sizes, dtype)), np.nan], dtype)
    info = np.iinfo(dtype)
    values = {
        info.min,
        info.min + 1,
        -7,
        -3,
        -1,
        0,
        1,
        2,
        3,
        7,
        info.bits - 1,
        info.bits,
        90,
        info.max - 1,
        info.max,
    }
    return np.array(sorted(v for v in values if v >= info.min), dtype)


def random_array(rng, shape, dtype="float32"):
    if np.dtype(dtype).kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    return np.asarray(
        rng.integers(
            0 if np.dtype(dtype).kind == "b" else -100, 2 if dtype == "bool" else 100, shape
        )
    ).astype(dtype)


def like(*arrays):
    """A placeholder for each array."""
    return [cl.placeholder(np.shape(a), a.dtype, name=f"x{n}") for n, a in enumerate(arrays)]


def run(function, *arrays, **options):
    """`function` of placeholders, built and called on `arrays`."""
    inputs = like(*arrays)
    return cl.build(inputs, function(*inputs), **options)(*arrays)


def assert_same(got, expected):
    """The same dtype, shape and bits, but for the signs and payloads of NaNs."""
    got, expected = np.asarray(got), np.asarray(expected)
    if got.dtype in NARROW or got.dtype.kind == "c":
        assert got.dtype == expected.dtype
        got, expected = (
            np.stack([x.real, x.imag]) if x.dtype.kind == "c" else x.astype("float32")
            for x in (got, expected)
        )
    np.testing.assert_array_equal(got, expected, strict=True)
    if got.dtype.kind == "f":
        numbers = ~np.isnan(got)
        np.testing.assert_array_equal(np.signbit(got)[numbers], np.signbit(expected)[numbers])


def steps_apart(a, b):
    """How many floats lie from each of `a` to each of `b`."""
    ints = [x.view(f"i{x.itemsize}").astype(np.int64) for x in (a, b)]
    low = np.iinfo(f"i{a.itemsize}").min
    distance = np.abs(np.subtract(*(np.where(i < 0, low - i, i) for i in ints)))
    return np.where(
        np.isnan(a) | np.isnan(b), np.where(np.isnan(a) == np.isnan(b), 0, 2**62), distance
    )


def fenced(array, at_end=True):
    """A copy of `array` that ends, or starts, at a page that cannot be touched."""
    page = mmap.PAGESIZE
    room = -(-max(array.nbytes, 1) // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        assert (
            ctypes.CDLL(None).mprotect(
                ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0
            )
            == 0
        )
    start = page + (room - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def start_python(code, *prefix, **environment):
    """`code` in a process of its own, with `cl`, `pe` and `np` imported."""
    imports = "import numpy as np\nimport cinnlite as cl\nfrom cinnlite import pe\n"
    return subprocess.Popen(
        [*prefix, sys.executable, "-c", imports + textwrap.dedent(code)],
        env={k: str(v) for k, v in {**os.environ, **environment}.items() if v is not None},
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    """What a process printed. It must end well."""
    try:
        output = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output.strip()


def python(code, *prefix, **environment):
    return finish(start_python(code, *prefix, **environment))


def define(source, name, **names):
    """The function `name` of `source`, which cl.jit can read as it would a file's."""
    file = f"<program {zlib.crc32(source.encode())}>"
    linecache.cache[file] = 0, None, f"{source}\n".splitlines(True), file
    exec(compile(source, file, "exec"), names)
    return names[name]


def mostly_long(cases):
    """As parameters, of which one in three is in the quick suite."""
    return [long(x) if n % 3 else x for n, x in enumerate(cases)]
