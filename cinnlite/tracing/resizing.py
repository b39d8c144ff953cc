"""Lengths and ints that keep changing become sizes, so that one kernel serves all their values.

Those that are equal in the call that is traced share a size, under a guard. If anything fails with
them, in the trace, the build or a test of the sizes, the call is traced again with constants.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from cinnlite.ir.expr import Expr, NonNegative, Op
from cinnlite.ir.index import MAX_ELEMENTS, IndexOp, Poly, Size, poly
from cinnlite.ir.node import Node
from cinnlite.ir.walk import find
from cinnlite.tracing.state.numbers import Number
from cinnlite.tracing.state.script import listed
from cinnlite.tracing.state.world import World

_EXACT = operator.add, operator.sub, operator.mul, operator.neg, operator.floordiv
_REMEMBERED = 8  # values of each length
#: A `dynamic=` axis has a version for each length up to the first, and one more up to the second.
TINY, SHORT = 4, 32
MAX_SHORT_VERSIONS = 8
#: A call whose arrays have fewer elements in all gains too little by a version.
LARGE = 2**14


class FixedSizes(BaseException):
    """Starts the trace again, with constants."""


class Resizer:
    """It `may_resize` from the second time on that a trace is for new lengths."""

    def __init__(
        self, world: World, may_resize: bool, wants_versions: bool, fresh: Callable[[str], str]
    ) -> None:
        """`fresh` gives a name that no input has."""
        self._fresh = fresh
        self._world, self.may_resize = world, may_resize and world.history.resizes > 0
        #: The script's code for each size, and its value in this call. `dynamic=` has some too.
        self.sizes: dict[Node, tuple[str, int]] = {}
        self._own: dict[int, Size] = {}  # by their values
        self._polys: dict[str, Poly] = {}  # of numbers, by their code
        self._seen: dict[str, int] = {}
        self._is_new = False
        #: Whether it has made anything a run-time value, and whether that could cost an exact int.
        self.is_used = self.may_overflow = False
        self._has_versions = wants_versions and world.history.short_versions < MAX_SHORT_VERSIONS
        self._dynamic: list[str] = []  # the code of each such length
        self.is_short = False  # whether it is for short lengths of `dynamic=` axes
        self.has_risked = False  # whether a loop that unrolling would keep exact is traced once

    @property
    def is_at_risk(self) -> bool:
        """Whether an int that passes 64 bits might be exact in a trace with constants."""
        return self.has_risked or (self.is_used and self.may_overflow)

    def length(self, label: str, name: str, code: str, value: int) -> Poly | None:
        """The size of an axis, unless it is to be a constant."""
        earlier = self._world.history.lengths.get(label, set())
        self._seen[label] = value
        self._is_new |= bool(earlier) and value not in earlier
        return self._size(name, code, value) if earlier - {value} else None

    def dynamic(self, name: str, code: str, value: int, is_short: bool) -> Poly | None:
        """The size of an axis that `dynamic=` names, unless this is a version for its length."""
        self.is_short, estimate = is_short, None
        self._dynamic.append(code)
        if is_short and 1 < value <= TINY:
            return None
        if is_short and value == 1:  # as a constant it would stretch, which other calls cannot
            self._world.script.guard(f"{code} == 1")
            estimate = 1
        elif is_short and 0 < value <= SHORT:
            self._world.script.guard(f"{TINY} < {code} <= {SHORT}")
            estimate = SHORT // 2
        elif is_short:
            self._world.script.guard(f"not 0 < {code} <= {SHORT}")
        self.sizes[size := Size(self._fresh(name), estimate)] = code, value
        return poly(size)

    def is_the_right_version(self, arrays: Sequence[tuple[str, Poly]]) -> bool:
        """`arrays` has the code and the size of each input. If it is, a guard keeps it so."""
        if not (self._dynamic and self._has_versions):
            return True
        sizes = [f"{code}.size" for code, size in arrays if size.args]
        sizes.append(str(sum(size.constant or 0 for _, size in arrays)))
        lengths = " or ".join(f"0 < {code} <= {SHORT}" for code in self._dynamic)
        test = f"({lengths}) and sum({listed(sizes)}) >= {LARGE}"
        is_wanted = self._world.script.evaluate(test)
        self._world.script.guard(test if is_wanted else f"not ({test})")
        return self.is_short or not is_wanted

    @property
    def has_any_length(self) -> bool:
        """Whether it has a `dynamic=` axis, and leaves no short length to another version."""
        return bool(self._dynamic) and not self._has_versions

    def number(self, number: Any) -> Poly | None:
        """An int as a polynomial of sizes, unless it is to be a constant."""
        if type(number) is int:
            return poly(number) if abs(number) <= MAX_ELEMENTS else None
        if type(number) is not Number or number.__class__ is not int:
            return None
        if number._code in self._polys:
            return self._polys[number._code]
        function, operands = number._made_by
        if function in _EXACT and (function is not operator.floordiv or _is_positive(operands[1])):
            polys = [self.number(operand) for operand in operands]
            if all(polys):
                return function(*polys)
        self.note(number)
        return self._size(min(number._labels).rpartition(".")[2], number._code, number._value)

    def note(self, number: Number) -> None:
        """It has changed before, and is needed as a constant unless it is made a size."""
        label = f"the int {min(number._labels)}"
        self._seen[label] = number._value
        self._is_new |= number._value not in self._world.history.lengths.get(label, ())

    def has(self, value: Node) -> bool:
        """Whether it depends on some of its sizes, and on nothing else."""
        is_plain = not find(Expr, find(Poly, [value]))
        return bool(value.free) and value.free <= {*self._own.values()} and is_plain

    def in_script(self, size: Poly) -> Number:
        code = self._world.script.let(self._code(size))
        self._polys[code] = size
        return Number(self._world, self._world.script.evaluate(code), code, frozenset(["a length"]))

    def decided(self, test: Expr) -> bool | None:
        """The outcome of a test of its sizes, under a guard."""
        if not (_is_logic(test) and self.has(test)):
            return None
        outcome = bool(self._world.script.evaluate(code := self._code(test)))
        self._world.script.guard(code if outcome else f"not {code}")
        return outcome

    def check(self, has_writes: bool) -> None:
        """At the end of a trace. After a write, a call whose int overflows cannot start again."""
        is_needless = not self._is_new and self._world.history.resizes < 2
        if (self.is_used and is_needless) or (self.is_at_risk and has_writes):
            raise FixedSizes

    def remember(self) -> None:
        history = self._world.history
        history.resizes += self._is_new
        history.short_versions += self.is_short
        for label, value in self._seen.items():
            if len(earlier := history.lengths.setdefault(label, set())) < _REMEMBERED:
                earlier.add(value)

    def _size(self, name: str, code: str, value: int) -> Poly | None:
        """A length of 1 may have been stretched, and a loop of no trips has Python's own types."""
        if not self.may_resize or not 1 < value <= MAX_ELEMENTS:
            return None
        if value not in self._own:
            size = self._own[value] = Size(self._fresh(name), None)
            self.sizes[size], self.is_used = (code, value), True
            self._world.script.guard(f"0 < {code} <= {MAX_ELEMENTS}")
        elif (first := self.sizes[self._own[value]][0]) != code:
            self._world.script.guard(f"{code} == {first}")
        return poly(self._own[value])

    def _code(self, node: Node) -> str:
        inner = list(map(self._code, node.args))
        match node:
            case Poly(terms=terms):
                each = ("*".join([str(c), *map(self._code, atoms)]) for atoms, c in terms)
                return f"({' + '.join(each) or 0})"
            case IndexOp(name="min" | "max" as name):
                return f"{name}({', '.join(inner)})"
            case IndexOp(name=name):
                return f"({inner[1]} and {inner[0]} {'%' if name == 'mod' else '//'} {inner[1]})"
            case NonNegative():
                return f"({inner[0]} >= 0)"
            case Op(name=name):
                return f"(not {inner[0]})" if name == "not" else f"({f' {name} '.join(inner)})"
        return self.sizes[node][0]


def _is_positive(value: Any) -> bool:
    return type(value) is int and value > 0


def _is_logic(test: Expr) -> bool:
    if isinstance(test, Op) and test.name in ("and", "or", "not"):
        return all(map(_is_logic, test.operands))
    return isinstance(test, NonNegative)
