"""The table of x86's builtins. Every helper that uses one has another form as well.

Clang drops some builtins from one version to the next, and since 15 it denies having those that
only a pragma enables. Where the portable form would then go a lane at a time, a row has assembly.
"""

from __future__ import annotations

from typing import NamedTuple

from cinnlite.ir.dtype import DType
from cinnlite.target import Target


class Builtin(NamedTuple):
    """The body of a helper, in terms of its parameters.

    `{f}` is the builtin, `{t}` the helper's vector type and `raw` the one that the builtin takes.
    The fields of `_spellings` stand for the parts of a name that depend on the type.
    """

    operation: str
    widths: tuple[int, ...]  # of the vector, in bits
    feature: str | None  # that the target must have; None for any x86-64
    builtin: str
    body: str
    least_bits: int = 8  # of a lane
    raw_bits: int | None = None  # of a lane of `raw`, if that is not the helper's
    assembly: str = ""  # for a compiler without the builtin, if the target has AVX


SSE, AVX, AVX512 = (128,), (256,), (512,)
_ALL = "-1, 4"  # every lane, in the current rounding mode
_MASK = "__builtin_ia32_cvt{d}2mask{width}((raw)m)"
_ROUNDINGS = {"rint": 8, "floor": 9, "ceil": 10, "trunc": 11}
# Left to itself, gcc moves a tile's sums between registers, and spills one.
_IN_PLACE = '__asm__("vfmadd231{ps} %2, %1, %0" : "+v"(c) : "v"(a), "vm"(b));\n    return c;'
_IN_REGISTERS = _IN_PLACE.replace('"vm"', '"v"')  # as clang takes memory wherever it may
_UNARY = '__asm__("v%s %%1, %%0" : "=x"(a) : "x"(a)); return a;'
_MEMORY = "(*(char (*)[sizeof m])p)"
_LOAD = f'{{t}} v; __asm__("%s" : "=x"(v) : "m"{_MEMORY}, "x"(m)%s); return v;'
_STORE = f'__asm__("%s" : "+m"{_MEMORY} : "x"(v), "x"(m)%s);'
_K1 = "vpmov{d}2m %2, %%k1; vmovdqu{bits} %1, %0%{{%%k1%}}"
_IF_ALIGNED = (
    "if ((uintptr_t)p % sizeof v) __builtin_memcpy(p, &v, sizeof v);\n"
    "    else {f}((raw *)p, (raw)v);"
)

# fmt: off
_FLOATS = [
    Builtin("lesser", SSE + AVX, None, "min{ps}{size}", "return {f}(a, b);"),
    Builtin("lesser", AVX512, "avx512f", "min{ps}512_mask", f"return {{f}}(a, b, a, {_ALL});"),
    Builtin("greater", SSE + AVX, None, "max{ps}{size}", "return {f}(a, b);"),
    Builtin("greater", AVX512, "avx512f", "max{ps}512_mask", f"return {{f}}(a, b, a, {_ALL});"),
    Builtin("sqrt", SSE + AVX, None, "sqrt{ps}{size}", "return {f}(a);",
        assembly=_UNARY % "sqrt{ps}"),
    Builtin("sqrt", AVX512, "avx512f", "sqrt{ps}512_mask", f"return {{f}}(a, a, {_ALL});",
        assembly=_UNARY % "sqrt{ps}"),
    Builtin("muladd", SSE + AVX, "fma", "vfmadd{ps}{size}", "return {f}(a, b, c);",
        assembly=_IN_REGISTERS),
    Builtin("muladd", AVX512, "avx512f", "vfmadd{ps}512_mask", f"return {{f}}(a, b, c, {_ALL});",
        assembly=_IN_REGISTERS),
    Builtin("accumulate", SSE + AVX, "fma", "", _IN_PLACE),
    Builtin("accumulate", AVX512, "avx512f", "", _IN_PLACE),
    *(Builtin(name, SSE + AVX, "avx2", "round{ps}{size}", f"return {{f}}(a, {mode});",
        assembly=_UNARY % f"round{{ps}} ${mode},")
        for name, mode in _ROUNDINGS.items()),
    *(Builtin(name, AVX512, "avx512f", "rndscale{ps}_mask", f"return {{f}}(a, {mode}, a, {_ALL});",
        assembly=_UNARY % f"rndscale{{ps}} ${mode},")
        for name, mode in _ROUNDINGS.items()),
    Builtin("from_half", AVX, "f16c", "vcvtph2ps256", "return {f}((raw)a);", raw_bits=16),
    Builtin("from_half", AVX512, "avx512f", "vcvtph2ps512_mask",
        f"return {{f}}((raw)a, ({{t}}){{{{0}}}}, {_ALL});", raw_bits=16),
    Builtin("to_half", AVX, "f16c", "vcvtps2ph256", "return (u16x8){f}(a, 0);"),
    Builtin("to_half", AVX512, "avx512f", "vcvtps2ph512_mask",
        "return (u16x16){f}(a, 0, (raw){{0}}, -1);", raw_bits=16),
]
_ANY_TYPE = [
    Builtin("mul_halves", SSE + AVX, "avx2", "pmuludq{width}", "return ({t}){f}((raw)a, (raw)b);",
        raw_bits=32),
    Builtin("stream", SSE + AVX + AVX512, None, "movntdq{size}", _IF_ALIGNED, raw_bits=64),
    Builtin("any", SSE + AVX, None, "pmovmskb{width}", "return {f}((raw)m) != 0;", raw_bits=8),
    Builtin("any", AVX512, "avx512bw", "cvtb2mask512", "return {f}((raw)m) != 0;", raw_bits=8),
    Builtin("load_masked", SSE + AVX, "avx2", "maskload{d}{size}",
        "return ({t}){f}((const void *)p, (raw)m);", least_bits=32,
        assembly=_LOAD % ("vpmaskmov{d} %1, %2, %0", "")),
    Builtin("load_masked", SSE + AVX + AVX512, "avx512bw", "loaddqu{si}{width}_mask",
        "return ({t}){f}((const void *)p, (raw){{0}}, " + _MASK + ");",
        assembly=_LOAD % (_K1 + "%{{z%}}", ' : "k1"')),
    Builtin("store_masked", SSE + AVX, "avx2", "maskstore{d}{size}",
        "{f}((void *)p, (raw)m, (raw)v);", least_bits=32,
        assembly=_STORE % ("vpmaskmov{d} %1, %2, %0", "")),
    Builtin("store_masked", SSE + AVX + AVX512, "avx512bw", "storedqu{si}{width}_mask",
        "{f}((void *)p, (raw)v, " + _MASK + ");", assembly=_STORE % (_K1, ' : "k1"')),
]
# fmt: on
_INTEGERS = {8: "char b qi", 16: "short w hi", 32: "int d si", 64: "long_long q di"}


def with_builtin(operation: str, dtype: DType, c_type: str, target: Target, portable: str) -> str:
    """A helper's body: by the first row that fits where the compiler has it, else `portable`."""
    width = dtype.bits * dtype.lanes
    for row in _ANY_TYPE + _FLOATS * dtype.is_float:
        fits = row.operation == operation and width in row.widths and dtype.bits >= row.least_bits
        if fits and row.feature in (None, *target.features):
            break
    else:
        return portable
    width //= 2 if operation.endswith("_half") else 1
    spellings = _spellings(row.raw_bits or dtype.bits, width)
    builtin = f"__builtin_ia32_{row.builtin.format(**spellings)}"
    body = row.body.format(f=builtin, t=c_type, **spellings)
    if "raw" in body:
        vector = f"__attribute__((vector_size({width // 8})))"
        body = f"typedef {spellings['int']} raw {vector}; {body}"
    macro = "__AVX512F__" if width == 512 else "__FMA__"
    test = f"HAS_BUILTIN({builtin})" if row.builtin else f"defined({macro}) && !defined(__clang__)"
    has_assembly = row.assembly and "avx2" in target.features
    other = row.assembly.format(t=c_type, **spellings) if has_assembly else portable
    return f"#if {test}\n    {body}\n#else\n    {other}\n#endif"


def _spellings(bits: int, width: int) -> dict[str, str]:
    """Each key is how a part is spelled for 32-bit lanes."""
    integer, letter, mode = _INTEGERS[bits].split()
    return {
        "ps": "ps" if bits == 32 else "pd",
        "int": integer.replace("_", " "),
        "d": letter,
        "si": mode,
        "bits": str(bits),
        "width": str(width),
        "size": "" if width == 128 else str(width),
    }
