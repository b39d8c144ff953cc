"""C identifiers that resemble the user's names, and can never be anything but identifiers."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from cinnlite.ir.definition import fresh_name

MAX_LENGTH = 64

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if imaginary inline int long mutable namespace new noexcept noreturn not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile wchar_t while xor xor_eq
"""
_MACROS = "I errno i386 linux mips sparc stderr stdin stdout sun unix"
_OURS = "args begin checked_index end floordiv floormod imax imin parallel_for wrap"
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS} {_OURS}".split())

# Macros, the names of types, and our own helpers, such as `load_f32x8`.
_RESERVED_FORM = re.compile(r"[A-Z][A-Z0-9_]{2,}|.*_t|(.*_)?[fiu](8|16|32|64)(x\d+)?|cinnlite_.*")

# The C library's functions that a kernel might well be named after, or that its pool needs.
_LIBRARY = re.compile(
    r"""(a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p|b)?|erfc?|[lt]?gamma|pow|sqrt|cbrt
    |hypot|ceil|floor|trunc|l*round|l*rint|nearbyint|f(abs|dim|ma|max|min|mod)|remainder|remquo|modf
    |frexp|ldexp|scalbl?n|copysign|nan|nextafter|[jy][01n]|c(abs|arg|exp|imag|log|pow|real|sqrt)|conj)[fl]?
    |is(nan|inf|finite|normal)|signbit|l*abs|l*div|main|[cm]alloc|realloc|aligned_alloc|free|abort|exit
    |s?rand(om)?|qsort|bsearch|getenv|system|atoi|mem(cpy|move|set|cmp|chr)|str(len|cpy|cmp|cat|tol)
    |r?index|f?(open|close|read|write|printf|scanf|puts)|remove|rename|time|clock|signal|raise|kill|wait
    |sleep|pause|select|poll|fork|pipe|dup|link|sync|stat|bind|send|connect|accept|listen|access|alarm
    |v[sd][A-Z]\w+|MKL_\w+|nice|step|advance|error|sysconf|(pthread|sched|clock)_.*|sig\w*set
    |fe([gs]et(env|round)|(clear|raise|test)except)|defined""",
    re.VERBOSE,
)


def identifier(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    plain = re.sub(r"[\W_]+", "_", plain).strip("_")
    if len(plain) > MAX_LENGTH:
        plain = _with_digest(plain, name)
    if not plain[:1].isalpha():
        plain = f"v{plain}"
    return f"{plain}_" if plain in _RESERVED or _RESERVED_FORM.fullmatch(plain) else plain


def public_identifier(name: str) -> str:
    """The name of an exported function, and of its files.

    `blur` stays `blur`, `exp` becomes `exp_`, and `größe` becomes `groe_` and a digest.
    """
    plain = identifier(name)
    if not name.isascii():
        plain = identifier(_with_digest(plain, name))
    return f"{plain}_" if _LIBRARY.fullmatch(plain) else plain


def _with_digest(plain: str, name: str) -> str:
    """`plain` has lost a part of `name`. A digest tells it from others that lost another."""
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:10]
    return f"{plain[: MAX_LENGTH - len(digest) - 2].rstrip('_')}_{digest}"


class Names:
    """The identifiers in scope, by what they stand for."""

    def __init__(self) -> None:
        self._of: dict[object, str] = {}
        self._taken: set[str] = set()
        self.used: set[object] = set()

    def declare(self, thing: object, name: str) -> str:
        return self.alias(thing, fresh_name(identifier(name), self._taken))

    def alias(self, thing: object, text: str) -> str:
        """From here to the end of the scope, `thing` is written as `text`."""
        self._of[thing] = text
        self._taken.add(text)
        return text

    def __getitem__(self, thing: object) -> str:
        self.used.add(thing)
        return self._of[thing]

    @contextmanager
    def scope(self) -> Iterator[None]:
        count = len(self._of)
        yield
        while len(self._of) > count:
            self._taken.remove(self._of.popitem()[1])
