"""The types and small functions that the printed C uses. Each is defined on its first use."""

from __future__ import annotations

from collections.abc import Callable
from string import Formatter

from cinnlite.codegen import neon
from cinnlite.codegen.isa import with_builtin
from cinnlite.ir.dtype import INT32, DType
from cinnlite.ir.expr import C_LIBRARY, OVERFLOWS
from cinnlite.ir.stmt import PERIOD
from cinnlite.target import Target

_INDEX_HELPERS = {
    "imin": "return a < b ? a : b;",
    "imax": "return a > b ? a : b;",
    "checked_index": "return __builtin_expect((uint64_t)a < (uint64_t)b, 1) ? a "
    ": a < 0 && a >= -b ? a + b : 0;",
    "wrap": "return a >= b ? a - b : a < 0 ? a + b : a;",
    "floordiv": "return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));",
    "floormod": "return 0 <= a && a < b ? a : b == 0 ? 0 "
    ": a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);",
}
ALLOCATE = """\
/* Much fresh memory comes several times sooner in huge pages. */
static void *cinnlite_allocate(uint64_t bytes) {
    char *p = __builtin_malloc(bytes);
#ifdef __linux__
    enum { HUGE_PAGE = 1 << 21, ADVICE = 14 };
    int madvise(void *start, __SIZE_TYPE__ bytes, int advice);
    if (p && bytes > 2 * HUGE_PAGE)
        madvise(p + -(uintptr_t)p % HUGE_PAGE, bytes - HUGE_PAGE, ADVICE);
#endif
    return p;
}"""
_MACROS = {
    "SHUFFLE": """\
#ifdef __clang__
#define SHUFFLE(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...) __builtin_shuffle(a, b, (type){__VA_ARGS__})
#endif""",
    "WITH": "#define WITH(setting, ...) { const int64_t setting; __VA_ARGS__; }",
    "LIKELY": "#define LIKELY(condition) __builtin_expect(condition, 1)",
    "RARELY": "#define RARELY(condition) __builtin_expect_with_probability(condition, 1, 0)",
    "cinnlite_allocate": ALLOCATE,
    "cinnlite_borrow": "void *cinnlite_borrow(uint64_t), cinnlite_return(void *, uint64_t);",
    "RESERVE": """\
/* Room for n elements in a. If there is none, a is freed. */
#define RESERVE(a, room, n) (__builtin_expect((n) <= room, 1) \\
        || (a = cinnlite_grow(a, room = (n) > 2 * room ? (n) + 64 : 2 * room, sizeof *a)))
static void *cinnlite_grow(void *old, int64_t count, int64_t bytes) {
    void *p = count < INT64_MAX / bytes ? __builtin_realloc(old, count * bytes) : 0;
    if (!p) __builtin_free(old);
    return p;
}""",
    "cinnlite_in_order": """\
/* The pool of a task, which has only its own thread. */
static void cinnlite_in_order(cinnlite_task *f, const void *args, int64_t n, int64_t w, int64_t t) {
    (void)w, (void)t, f(args, 0, n, 0);
}""",
    "cinnlite_lower": """\
static void cinnlite_lower(int64_t *least, int64_t value) {
    int64_t old = INT64_MAX;
    while (value < old && !__atomic_compare_exchange_n(least, &old, value, 1, 0, 0)) {}
}""",
    "cinnlite_call_back": "int cinnlite_call_back(int64_t number, int64_t *words);",
    "POLLS": f"""\
/* Only one thread of a call hears of an interruption. The others read `is_over`. */
struct cinnlite_watch {{ cinnlite_poll *poll; _Atomic int is_over; }};
static __attribute__((cold, noinline)) int cinnlite_is_over(int64_t watch) {{
    struct cinnlite_watch *w = (struct cinnlite_watch *)(intptr_t)watch;
    if (!w->is_over && w->poll()) w->is_over = 1;
    return w->is_over;
}}
#define POLLS __attribute__((unused)) int64_t cinnlite_left = {PERIOD - 1}
#define INTERRUPTED(watch, work) (__builtin_expect((cinnlite_left -= (work)) < 0, 0) \\
        && (cinnlite_left = {PERIOD - 1}, cinnlite_is_over(watch)))""",
    "NEAR": """\
/* &a[i], where a mask or a prefetch lets i be outside the array. */
#define NEAR(a, i) ((void *)((uintptr_t)(a) + (uintptr_t)(i) * sizeof *(a)))""",
}
# The helpers, in C that any target can run: a result, parameters and a body.
# `{t}` is the type, `{e}` that of its lanes, `{m}` its mask, and `{u}` where its arithmetic wraps.
_TWO, _THREE = "{t} a, {t} b", "{t} a, {t} b, {t} c"
# fmt: off
_PORTABLE = {
    "add": ("{t}", _TWO, "return ({t})(({u})a + ({u})b);"),
    "sub": ("{t}", _TWO, "return ({t})(({u})a - ({u})b);"),
    "mul": ("{t}", _TWO, "return ({t})(({u})a * ({u})b);"),
    "shl": ("{t}", _TWO, "return ({t})(({u})a << ({u})b);"),
    **{name: ("_Bool", _TWO, f"return __builtin_{name[:-1]}(a, b, &a);") for name in OVERFLOWS},
    "mul_halves": ("{t}", _TWO, "return (a & 0xffffffffu) * (b & 0xffffffffu);"),
    "power": ("{t}", _TWO, "{t} r = a - a + 1; for (; {any}(({m})(b != 0)); a *= a, b >>= 1) "
        "{{ r *= ((a - 1) & -(b & 1)) + 1; }} return r;"),
    "lesser": ("{t}", _TWO, "return {select}(a < b, a, b);"),
    "greater": ("{t}", _TWO, "return {select}(a > b, a, b);"),
    "select": ("{t}", "{m} m, " + _TWO, "return ({t})(({bits} & ({w})a) | (~{bits} & ({w})b));"),
    "muladd": ("{t}", _THREE, "{each} {{ a[l] = __builtin_fma{f}(a[l], b[l], c[l]); }} return a;"),
    "div_shared": ("{t}", _TWO, """\
{t} y = 1 / b, q = a * y, size = {greater}(y, -y), never = {splat}(__builtin_nan{f}(""));
    {t} least = {select}(size >= {tiny}, {greater}(size, {splat}(1)) * {tiny}, never);
    q = {muladd}({muladd}(b, q, -a), -y, q); /* which is a / b, unless: */
    {m} unsure = ~(({t})(({m})q & {largest}) >= least) & (a != {select}(y >= {tiny}, y * 0, never));
    return __builtin_expect_with_probability({any}(unsure), 1, 0) ? a / b : q;"""),
    "accumulate": ("{t}", _THREE, "return {muladd}(a, b, c);"),
    **{name: ("{t}", "{t} a", f"{{each}} {{{{ a[l] = __builtin_{name}{{f}}(a[l]); }}}} return a;")
        for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
    "from_half": ("{t}", "{h} a",
        "_Float16 h[{lanes}]; {t} r = {{0}}; __builtin_memcpy(h, &a, sizeof a); "
        "{each} {{ r[l] = h[l]; }} return r;"),
    "to_half": ("{h}", "{t} a", "_Float16 h[{lanes}]; {h} r; {each} {{ h[l] = a[l]; }} "
        "__builtin_memcpy(&r, h, sizeof r); return r;"),
    "splat": ("{t}", "{e} a", "return a - ({t}){{0}};"),
    "ramp": ("{t}", "int64_t base, int64_t stride",
        "return ({t})(({n})base + ({n})stride * ({u}){iota});"),
    "prefix": ("{t}", "int64_t n", "return {iota} < ({e})(n < 0 ? 0 : n > {lanes} ? {lanes} : n);"),
    "any": ("_Bool", "{t} m", "{e} r = 0; {each} {{ r |= m[l]; }} return r != 0;"),
    "load": ("{t}", "const {e} *p", "{t} v; __builtin_memcpy(&v, p, sizeof v); return v;"),
    "load_strided": ("{t}", "const {e} *p, int64_t stride", "return ({t}){{{gathered}}};"),
    "load_masked": ("{t}", "const {e} *p, {m} m",
        "{e} v[{lanes}] = {{0}}; {each} {{ if (m[l]) v[l] = p[l]; }} return {load}(v);"),
    "load_strided_masked": ("{t}", "const {e} *p, int64_t stride, {m} m",
        "{e} v[{lanes}] = {{0}}; {each} {{ if (m[l]) v[l] = p[l * stride]; }} return {load}(v);"),
    "store": ("void", "{e} *p, {t} v", "__builtin_memcpy(p, &v, sizeof v);"),
    "stream": ("void", "{e} *p, {t} v", "{store}(p, v);"),
    "store_first": ("void", "{e} *p, int n, {t} v", "__builtin_memcpy(p, &v, n * sizeof *p);"),
    "store_strided": ("void", "{e} *p, int64_t stride, {t} v", "{each} p[l * stride] = v[l];"),
    "store_masked": ("void", "{e} *p, {m} m, {t} v", "{each} if (m[l]) p[l] = v[l];"),
    "store_strided_masked": ("void", "{e} *p, int64_t stride, {m} m, {t} v",
        "{each} if (m[l]) p[l * stride] = v[l];"),
}
# fmt: on
_SCALAR_BODIES = {
    "lesser": "return a < b ? a : b;",
    "greater": "return a > b ? a : b;",
    "power": "{u} r = 1, s = a; for (; b; s *= s, b >>= 1) r *= b & 1 ? s : 1; return ({t})r;",
}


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

    def each(self, count: int) -> str:
        """A macro that repeats statements, with a variable counting from 0."""
        steps = " ".join(f"WITH(u = {n}, __VA_ARGS__)" for n in range(count))
        self.macro("WITH")
        self.functions[f"EACH{count}"] = f"#define EACH{count}(u, ...) {steps}"
        return f"EACH{count}"

    def each_lane(self, operation: str, source: DType, dtype: DType, names: str, value: str) -> str:
        """A function of the vectors `names`, whose result has `value` in lane `l`."""
        name = f"{operation}_lanes_{suffix(dtype)}" + f"_from_{suffix(source)}" * (source != dtype)
        parameters = ", ".join(f"{self.type(source)} {each}" for each in names)
        body = self._filled("{t} r = {{0}}; {each} {{ r[l] = ", dtype) + f"{value}; }} return r;"
        kind = "static __attribute__((cold, noinline))" if operation in C_LIBRARY else "INLINE"
        return self._define(name, self.type(dtype), parameters, body, kind)

    def routine(self, name: str, dtype: DType) -> str:
        """A routine of MKL, kept on the thread that calls it."""
        t, threads = scalar_type(dtype), "MKL_Set_Num_Threads_Local"
        self.functions[threads] = f"int {threads}(int count);"
        self.functions[name] = f"void {name}(int n, const {t} *x, {t} *y);"
        body = f"if (n > 0) {{ int old = {threads}(1); {name}((int)n, x, y); {threads}(old); }}"
        parameters = f"int64_t n, const {t} *x, {t} *y"
        return self._define(f"cinnlite_{name}", "void", parameters, body)

    def convert(self, source: DType, dtype: DType) -> str:
        """A vector cast, in the steps that C compilers turn into few instructions."""
        by_neon = self.target.is_arm and max(source.bits, dtype.bits) * dtype.lanes <= 128
        if by_neon:
            step = neon.cast_step(source, dtype)
        elif source.bits > 2 * dtype.bits:
            step = source._replace(bits=source.bits // 2)
        else:
            step = INT32.with_lanes(dtype.lanes) if dtype.is_float and source.bits < 32 else source
        t = self.type(dtype)
        if step != source:
            body = f"return {self.convert(step, dtype)}({self.convert(source, step)}(a));"
        elif by_neon and source.bits != dtype.bits:
            body = self._on_arm(neon.resizing(source, dtype, t))
        elif source.bits < dtype.bits:
            body = f"return ({t}){{{', '.join(f'a[{n}]' for n in range(dtype.lanes))}}};"
        else:
            body = f"return __builtin_convertvector(a, {t});"
        return self._define(f"{t}_from_{suffix(source)}", t, f"{self.type(source)} a", body)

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
            *head, body = _PORTABLE[operation]
            body = _SCALAR_BODIES.get(operation, body) if dtype.lanes == 1 else body
            result, parameters = (self._filled(text, dtype) for text in head)
            if not self.target.is_arm:
                portable = self._filled(body, dtype)
                body = with_builtin(operation, dtype, self.type(dtype), self.target, portable)
            elif intrinsic := neon.intrinsic(operation, dtype):
                body = self._on_arm(intrinsic)
            else:
                body = self._filled(body, dtype)
            self._define(name, result, parameters, body)
        return name

    def _on_arm(self, body: str) -> str:
        """`body`, after the header of its intrinsics. It is slow to read, and not always needed."""
        self.types["neon"] = neon.HEADER
        return body

    def _define(
        self, name: str, result: str, parameters: str, body: str, kind: str = "INLINE"
    ) -> str:
        head = f"{kind} {result} {name}({parameters})"
        if "\n" in body or len(head) + len(body) > 110:
            self.functions[name] = f"{head} {{\n{'    ' * (body[0] != '#')}{body}\n}}"
        else:
            self.functions[name] = f"{head} {{ {body} }}"
        return name

    def _filled(self, template: str, dtype: DType) -> str:
        """Only the fields that are used are made, as making one may define a type or a helper."""
        lanes = dtype.lanes
        # gcc 12 can crash on a selection of two 64-bit lanes under SSE2.
        halved = dtype.bits == 64 and not self.target.features
        wide = INT32.with_lanes(2 * lanes) if halved else dtype.mask
        fields: dict[str, Callable[[], object]] = {
            "t": lambda: self.type(dtype),
            "e": lambda: scalar_type(dtype),
            "m": lambda: self.type(dtype.mask),
            "u": lambda: self.type(DType("u", max(dtype.bits, 32 if lanes == 1 else 8), lanes)),
            "n": lambda: scalar_type(dtype.with_kind("u")),
            "h": lambda: self.type(DType("u", 16, lanes)),
            "w": lambda: self.type(wide),
            "bits": lambda: f"({self.type(wide)})m" if halved else "m",
            "f": lambda: "f" if dtype.bits == 32 else "",
            "lanes": lambda: lanes,
            "largest": lambda: f"INT{dtype.bits}_MAX",
            "tiny": lambda: "0x1p-76f" if dtype.bits == 32 else "0x1p-914",  # a residual is normal
            "any": lambda: self("any", dtype.mask),
            "each": lambda: f"for (int l = 0; l < {lanes}; l++)",
            "iota": lambda: f"({self.type(dtype)}){{{', '.join(map(str, range(lanes)))}}}",
            "gathered": lambda: ", ".join(f"p[{n} * stride]" for n in range(lanes)),
        }
        used = [name for _, name, _, _ in Formatter().parse(template) if name]
        return template.format_map(
            {n: fields[n]() if n in fields else self(n, dtype) for n in used}
        )
