"""What rewritten source calls for its control flow, its lists and its searches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from cinnlite.tracing import prelude
from cinnlite.tracing.constants import first_traced
from cinnlite.tracing.flow import branches
from cinnlite.tracing.flow.items import sequence
from cinnlite.tracing.flow.iteration import FOREIGN, iterate, repeat
from cinnlite.tracing.flow.lists import Rows
from cinnlite.tracing.flow.scopes import Scope
from cinnlite.tracing.flow.stacks import Stack
from cinnlite.tracing.flow.values import is_data
from cinnlite.tracing.sites import way_to
from cinnlite.tracing.state.origins import module_of
from cinnlite.tracing.state.proxy import (
    class_of,
    handler_of,
    leaves,
)
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import Trace
from cinnlite.tracing.traced import (
    Traced,
    value_of,
)


class Hooks(Trace):
    FOLLOWS_CONTROL = True
    loop, repeat, scope = staticmethod(iterate), staticmethod(repeat), Scope
    branch, choose = staticmethod(branches.branch), staticmethod(branches.choose)
    truth, negation = staticmethod(branches.truth), staticmethod(branches.negation)

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._visits = Counter[Hashable]()  # of each place that makes a list

    def read(self, value: Any) -> Any:
        """The value of a variable that some paths do not set."""
        if type(value) is not Traced or value._is_set is None:
            return value
        return Traced(value_of(value), value._class)

    def term(self, value: Any) -> Any:
        """An item for `sum`, which would add it before the next is made and may change it."""
        return copy(value) if class_of(value) in (np.ndarray, list) else value

    def listed(self, items: Any, closure: Any) -> Any:
        """A new list, as the source makes it where `closure` stands."""
        if type(items) not in (list, Rows):
            return items
        place = self.list_places[id(items)] = way_to(closure)
        self._visits[place] += 1
        layout = self.assumptions.lists.layout(place, self._visits[place])
        is_rows = type(items) is Rows
        if not layout:
            return items
        kind = items._kind() if is_rows else None
        return Stack(layout, items._stacked() if is_rows else items, kind)

    def search(self, function: Any, items: Any, test: Callable[[Any], Any]) -> Any:
        """`any` or `all` of a generator."""
        if function is not any and function is not all:
            refuse("cl.jit takes `any` and `all` of a generator for Python's own. Pass it a list.")
        return self.followed(prelude.some if function is any else prelude.every)(items, test)

    def member(self, wanted: Any, items: Any) -> Any:
        """`wanted in items`."""
        if class_of(items) is np.ndarray and first_traced((wanted, items)) is not None:
            return branches.truth(np.any(items == wanted))
        is_int = type(wanted) is Traced and issubclass(class_of(wanted), int | np.integer)
        if is_int and type(items) is range and items.step == 1:
            return branches.truth((items.start <= wanted) & (wanted < items.stop))
        is_plain = type(items) in (tuple, list, range, set, frozenset)
        given = list(leaves((wanted, [*items] if is_plain and type(items) is not range else ())))
        is_numbers = all(is_data(x) and class_of(x) is not np.ndarray for x in given)
        if type(items) is Stack or (is_plain and is_numbers and Traced in map(type, given)):
            return self.followed(prelude.contains)(items, wanted)
        return wanted in items

    def sequence(self, function: Any) -> Any:
        original = handler.value if (handler := handler_of(function)) else function
        is_numbas = module_of(original).startswith("numba.") if type(original) is type else False
        function = range if is_numbas and original.__name__ == "prange" else function
        return partial(sequence, self.callee(function))

    def before_foreign_call(self) -> None:
        for loop in self.loops.open[:1]:
            loop.site.unroll(FOREIGN)
        if self.loops.guarded_since:
            self.blame_conditions()
            refuse(
                "data decides whether this library code is called, and cl.jit calls it before the "
                "kernel runs. Call it before the branch."
            )
