"""The helpers that have an intrinsic on 64-bit Arm. The others keep their portable form."""

from __future__ import annotations

from cinnlite.ir.dtype import DType

HEADER = "#include <arm_neon.h>"

# `{n}` ends an intrinsic's name with its type, as in `q_f32`. Arm's own minimum and maximum of
# floats treat NaNs and zeros in another way than `lesser` and `greater` do.
_ROUNDINGS = {"rint": "n", "floor": "m", "ceil": "p", "trunc": ""}
_FLOATS = {
    "lesser": "vbsl{n}(vclt{n}(a, b), a, b)",
    "greater": "vbsl{n}(vcgt{n}(a, b), a, b)",
    "muladd": "vfma{n}(c, a, b)",
    "sqrt": "vsqrt{n}(a)",
    **{name: f"vrnd{mode}{{n}}(a)" for name, mode in _ROUNDINGS.items()},
    "from_half": "vcvt_f32_f16((float16x4_t)a)",
    "to_half": "(uint16x4_t)vcvt_f16_f32(a)",
}
_INTEGERS = {
    "mul_halves": "vmull_u32(vmovn_u64(a), vmovn_u64(b))",
    "any": "vmaxv{q}_u32(({words})m) != 0",
}
_UP_TO_32_BITS = {"lesser": "vmin{n}(a, b)", "greater": "vmax{n}(a, b)"}
_EVERY_TYPE = {"select": "vbsl{n}(({unsigned})m, a, b)"}


def intrinsic(operation: str, dtype: DType) -> str | None:
    """A helper's body, if its vectors fill a register or half of one."""
    width = dtype.bits * dtype.lanes
    rows = _FLOATS if dtype.is_float else _INTEGERS | (_UP_TO_32_BITS if dtype.bits < 64 else {})
    row = (rows | _EVERY_TYPE).get(operation)
    if row is None or dtype.lanes == 1 or width not in (64, 128):
        return None
    q = "q" * (width == 128)
    unsigned, words = _type(dtype.with_kind("u")), _type(DType("u", 32, width // 32))
    return f"return {row.format(n=f'{q}_{_letters(dtype)}', q=q, unsigned=unsigned, words=words)};"


def cast_step(source: DType, dtype: DType) -> DType:
    """What to cast to first. An instruction changes the kind, or halves or doubles the bits."""
    if source.bits == dtype.bits or (source.is_float and dtype.is_float):
        return source
    if source.is_float != dtype.is_float:
        return (source if source.bits < dtype.bits else dtype)._replace(
            bits=max(source.bits, dtype.bits)
        )
    bits = 2 * source.bits if source.bits < dtype.bits else source.bits // 2
    return source if bits == dtype.bits else source._replace(bits=bits)


def resizing(source: DType, dtype: DType, c_type: str) -> str:
    """The body of a cast that halves or doubles the bits. Short vectors are padded for it."""
    if source.is_float:
        return f"return vcvt_{_letters(dtype)}_{_letters(source)}(a);"
    widens, letters = source.bits < dtype.bits, _letters(source)
    move = f"vmov{'l' if widens else 'n'}_{letters}"
    if max(source.bits, dtype.bits) * source.lanes == 128:
        return f"return ({c_type}){move}(a);"
    half = _type(source.with_lanes(64 // source.bits))
    moved = (
        f"vget_low_{_letters(source._replace(bits=dtype.bits))}({move}(h))"
        if widens
        else f"{move}(vcombine_{letters}(h, h))"
    )
    return (
        f"{half} h = ({half})(uint64_t)(uint{source.bits * source.lanes}_t)a;\n"
        f"    return ({c_type})(uint{dtype.bits * dtype.lanes}_t)(uint64_t){moved};"
    )


def _letters(dtype: DType) -> str:
    return f"{dtype.kind if dtype.kind in 'fu' else 's'}{dtype.bits}"


def _type(dtype: DType) -> str:
    word = {"f": "float", "u": "uint"}.get(dtype.kind, "int")
    return f"{word}{dtype.bits}x{dtype.lanes}_t"
