"""The types and small functions that the printed C uses. Each is defined on its first use."""

from __future__ import annotations

from cinnlite.codegen.isa import find_builtin
from cinnlite.ir.dtype import INT32, DType
from cinnlite.target import Target

_INDEX_HELPERS = {
    "imin": "return a < b ? a : b;",
    "imax": "return a > b ? a : b;",
    "floordiv": "return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));",
    "floormod": "return b == 0 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);",
}
_MACROS = {
    "SHUFFLE": """\
#ifdef __clang__
#define SHUFFLE(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...) __builtin_shuffle(a, b, (type){__VA_ARGS__})
#endif""",
    "NEAR": """\
/* &a[i], where a mask or a prefetch lets i be outside the array. */
#define NEAR(a, i) ((void *)((uintptr_t)(a) + (uintptr_t)(i) * sizeof *(a)))""",
}
_WRAPPING = {"add": "+", "sub": "-", "mul": "*", "shl": "<<"}


def suffix(dtype: DType) -> str:
    """`f32`, `u8x16` and so on. A mask is a vector of signed integers."""
    return f"{dtype.kind.replace('b', 'i')}{dtype.bits}" + f"x{dtype.lanes}" * (dtype.lanes > 1)


def scalar_type(dtype: DType) -> str:
    if dtype.is_float:
        return "float" if dtype.bits == 32 else "double"
    if dtype.is_bool and dtype.lanes == 1:
        return "_Bool"
    return f"{'u' * (dtype.kind == 'u')}int{dtype.bits}_t"


def libm(name: str, dtype: DType) -> str:
    return f"__builtin_{name}{'f' * (dtype.bits == 32)}"


class Helpers:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.types: dict[str, str] = {}
        self.functions: dict[str, str] = {}

    def type(self, dtype: DType) -> str:
        if dtype.lanes == 1:
            return scalar_type(dtype)
        name, size = suffix(dtype), dtype.bytes * dtype.lanes
        self.types[name] = (
            f"typedef {scalar_type(dtype)} {name} __attribute__((vector_size({size})));"
        )
        return name

    def index(self, name: str) -> str:
        return self._define(name, "int64_t", "int64_t a, int64_t b", _INDEX_HELPERS[name])

    def macro(self, name: str) -> str:
        self.functions[name] = _MACROS[name]
        return name

    def convert(self, source: DType, dtype: DType) -> str:
        """A vector cast, in the steps that C compilers turn into few instructions."""
        if source.bits > 2 * dtype.bits:
            step = source._replace(bits=source.bits // 2)
        else:
            step = INT32.with_lanes(dtype.lanes) if dtype.is_float and source.bits < 32 else source
        if step != source:
            value = f"{self.convert(step, dtype)}({self.convert(source, step)}(a))"
        elif source.bits < dtype.bits:
            value = f"({self.type(dtype)}){{{', '.join(f'a[{n}]' for n in range(dtype.lanes))}}}"
        else:
            value = f"__builtin_convertvector(a, {self.type(dtype)})"
        name = f"{suffix(dtype)}_from_{suffix(source)}"
        return self._define(name, self.type(dtype), f"{self.type(source)} a", f"return {value};")

    def bitcast(self, source: DType, dtype: DType) -> str:
        t = self.type(dtype)
        body = f"{t} r; __builtin_memcpy(&r, &a, sizeof r); return r;"
        return self._define(
            f"bits_as_{suffix(dtype)}_from_{suffix(source)}", t, f"{self.type(source)} a", body
        )

    def __call__(self, operation: str, dtype: DType) -> str:
        """The name of the function that does `operation` on `dtype`."""
        name = f"{operation}_{suffix(dtype)}"
        if name not in self.functions:
            result, parameters, body = self._portable(operation, dtype)
            if (builtin := find_builtin(operation, dtype, self.target)) is not None:
                function = f"__builtin_ia32_{builtin.name}"
                raw = (
                    f"typedef {builtin.element} raw "
                    f"__attribute__((vector_size({dtype.bytes * dtype.lanes})));\n    "
                )
                use = raw * bool(builtin.element) + builtin.use.format(
                    f=function, t=self.type(dtype)
                )
                body = (
                    f"#if {builtin.test or f'HAS_BUILTIN({function})'}\n    {use}\n#else\n  "
                    f"  {body}\n#endif"
                )
            self._define(name, result, parameters, body)
        return name

    def _define(self, name: str, result: str, parameters: str, body: str) -> str:
        head = f"INLINE {result} {name}({parameters})"
        if body.startswith("#") or len(head) + len(body) > 110:
            self.functions[name] = f"{head} {{\n{'    ' * (body[0] != '#')}{body}\n}}"
        else:
            self.functions[name] = f"{head} {{ {body} }}"
        return name

    def _portable(self, operation: str, dtype: DType) -> tuple[str, str, str]:
        """The result type, parameters and body of a helper, in C that any target can run."""
        t, e, lanes = self.type(dtype), scalar_type(dtype), dtype.lanes
        each = f"for (int l = 0; l < {lanes}; l++)"
        iota = f"({t}){{{', '.join(map(str, range(lanes)))}}}"
        one, two = f"{t} a", f"{t} a, {t} b"
        match operation:
            case (
                "add" | "sub" | "mul" | "shl"
            ):  # unsigned, and never promoted to int, so that it wraps
                u = self.type(DType("u", dtype.bits if lanes > 1 else max(dtype.bits, 32), lanes))
                return t, two, f"return ({t})(({u})a {_WRAPPING[operation]} ({u})b);"
            case "lesser" | "greater":
                test = "a < b" if operation == "lesser" else "a > b"
                if lanes == 1:
                    return t, two, f"return {test} ? a : b;"
                return t, two, f"return {self('select', dtype)}({test}, a, b);"
            case "muladd":
                return (
                    t,
                    f"{two}, {t} c",
                    f"{each} {{ a[l] = {libm('fma', dtype)}(a[l], b[l], c[l]); }} return a;",
                )
            case "accumulate":
                return t, f"{two}, {t} c", f"return {self('muladd', dtype)}(a, b, c);"
            case "sqrt" | "floor":
                return t, one, f"{each} {{ a[l] = {libm(operation, dtype)}(a[l]); }} return a;"
            case "fmod" | "pow":
                return (
                    t,
                    two,
                    f"{each} {{ a[l] = {libm(operation, dtype)}(a[l], b[l]); }} return a;",
                )
            case "splat":
                return t, f"{e} a", f"return a - ({t}){{0}};"
            case "ramp":
                return t, "int64_t base, int64_t stride", f"return base + stride * {iota};"
            case "prefix":
                count = f"({e})(n < 0 ? 0 : n > {lanes} ? {lanes} : n)"
                return t, "int64_t n", f"return {iota} < {count};"
            case "any":
                return "_Bool", f"{t} m", f"{e} r = 0; {each} {{ r |= m[l]; }} return r != 0;"
            case "load":
                return t, f"const {e} *p", f"{t} v; __builtin_memcpy(&v, p, sizeof v); return v;"
            case "store":
                return "void", f"{e} *p, {t} v", "__builtin_memcpy(p, &v, sizeof v);"
            case "select":
                m = w = self.type(dtype.mask)
                if dtype.bits == 64 and not self.target.features:  # gcc 12 can crash on these
                    w = self.type(INT32.with_lanes(2 * lanes))
                bits = "m" if w == m else f"({w})m"
                return t, f"{m} m, {two}", f"return ({t})(({bits} & ({w})a) | (~{bits} & ({w})b));"
        verb, *ways = operation.split("_")
        stride, element = (
            (", int64_t stride", "p[l * stride]") if "strided" in ways else ("", "p[l]")
        )
        mask, test = (
            (f", {self.type(dtype.mask)} m", " if (m[l])") if "masked" in ways else ("", "")
        )
        if verb == "store":
            return "void", f"{e} *p{stride}{mask}, {t} v", f"{each}{test} {element} = v[l];"
        if not mask:
            return (
                t,
                f"const {e} *p{stride}",
                f"return ({t}){{{', '.join(f'p[{n} * stride]' for n in range(lanes))}}};",
            )
        return (
            t,
            f"const {e} *p{stride}{mask}",
            f"{e} v[{lanes}] = {{0}}; {each} {{{test} v[l] = {element}; }} return "
            f"{self('load', dtype)}(v);",
        )
