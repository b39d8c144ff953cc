"""The table of processor builtins. Every helper that uses one has a portable form as well."""

from __future__ import annotations

from typing import NamedTuple

from cinnlite.ir.dtype import DType
from cinnlite.target import Target


class Builtin(NamedTuple):
    """C for a helper whose parameters are `a`, `b` and `c`, or `p`, `v` and the mask `m`."""

    feature: str | None  # what the target must have; None for any x86-64
    name: str
    use: str  # `{f}` is the builtin, and `raw` the vector type that it takes
    element: str = ""  # of `raw`
    test: str = ""  # for the preprocessor, if not whether the builtin exists


def find_builtin(operation: str, dtype: DType, target: Target) -> Builtin | None:
    found = (b for b in _candidates(operation, dtype) if b.feature in (None, *target.features))
    return next(found, None) if dtype.bits * dtype.lanes >= 128 else None


def _candidates(operation: str, dtype: DType) -> list[Builtin]:
    width = dtype.bits * dtype.lanes
    feature, size = {512: ("avx512f", "512"), 256: ("avx2", "256")}.get(width, (None, ""))
    element, letter, mode = {
        8: ("char", "b", "qi"),
        16: ("short", "w", "hi"),
        32: ("int", "d", "si"),
        64: ("long long", "q", "di"),
    }[dtype.bits]
    floats = "ps" if dtype.bits == 32 else "pd"
    bits = f"__builtin_ia32_cvt{letter}2mask{width}((raw)m)"
    match operation:
        case "lesser" | "greater" | "sqrt" | "muladd" if dtype.is_float:
            name, operands, passed = {
                "lesser": ("min", "a, b", ", a"),
                "greater": ("max", "a, b", ", a"),
                "sqrt": ("sqrt", "a", ", a"),
                "muladd": ("vfmadd", "a, b, c", ""),
            }[operation]
            if width == 512:  # every lane, in the current rounding mode
                return [
                    Builtin(
                        feature,
                        f"{name}{floats}512_mask",
                        f"return {{f}}({operands}{passed}, -1, 4);",
                    )
                ]
            return [
                Builtin(
                    "fma" if name == "vfmadd" else feature,
                    f"{name}{floats}{size}",
                    f"return {{f}}({operands});",
                )
            ]
        case (
            "accumulate"
        ):  # left to itself, gcc moves a tile's sums between registers, and spills one
            use = (
                f'__asm__("vfmadd231{floats} %2, %1, %0" : "+v"(c) : "v"(a), '
                '"vm"(b));\n    return c;'
            )
            macro = "__AVX512F__" if width == 512 else "__FMA__"
            return [
                Builtin(feature or "fma", "", use, test=f"defined({macro}) && !defined(__clang__)")
            ]
        case "floor" if width < 512:
            return [Builtin("avx2", f"round{floats}{size}", "return {f}(a, 9);")]
        case "any" if width < 512:
            return [Builtin(feature, f"pmovmskb{width}", "return {f}((raw)m) != 0;", "char")]
        case "any":
            return [Builtin("avx512bw", "cvtb2mask512", "return {f}((raw)m) != 0;", "char")]
        case "load_masked":
            masked = f"return ({{t}}){{f}}((const void *)p, (raw){{{{0}}}}, {bits});"
            plain = "return ({t}){f}((const void *)p, (raw)m);"
        case "store_masked":
            masked = f"{{f}}((void *)p, (raw)v, {bits});"
            plain = "{f}((void *)p, (raw)m, (raw)v);"
        case _:
            return []
    verb = operation.removesuffix("_masked")
    avx2 = [Builtin("avx2", f"mask{verb}{letter}{size}", plain, element)] * (
        dtype.bits >= 32 and width < 512
    )
    return [*avx2, Builtin("avx512bw", f"{verb}dqu{mode}{width}_mask", masked, element)]
