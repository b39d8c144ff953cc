"""What the attempts at a trace have learnt of its lists: which are to be `Stack`s, and of what."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field


@dataclass(eq=False)
class Layout:
    """The class of each number in an item. Until it `is_known`, that is a guess."""

    name: str
    kinds: list[type] = field(default_factory=lambda: [int])
    is_tuple: bool = False
    is_known: bool = False
    is_queue: bool = False  # whether it loses items at its start
    #: Those of the lists that are made from it, each by its number.
    copies: dict[int, Layout] = field(default_factory=dict)


@dataclass
class Growing:
    """A list goes by the place in the source that makes it."""

    #: The name of each, and whether a branch changes its length. Else a loop could be unrolled.
    _stacks: dict[Hashable, tuple[str, bool]] = field(default_factory=dict)
    _layouts: dict[tuple[Hashable, int], Layout] = field(default_factory=dict)
    #: Those that stood on a line that was refused.
    suspects: dict[Hashable, str] = field(default_factory=dict)
    _given_up: set[Hashable] = field(default_factory=set)

    def layout(self, place: Hashable, visit: int) -> Layout | None:
        if place not in self._stacks:
            return None
        return self._layouts.setdefault((place, visit), Layout(self._stacks[place][0]))

    def add(self, place: Hashable, name: str, is_needed: bool) -> bool:
        """Whether it is to be a stack from now on."""
        if place is None or place in self._stacks or (place in self._given_up and not is_needed):
            return False
        self._stacks[place] = name if name.isidentifier() else "items", is_needed
        return True

    def reconsider(self) -> bool:
        """After a failure, whether some others can be stacks, or else some be plain lists again."""
        if sum(self.add(place, name, False) for place, name in self.suspects.items()):
            return True
        spared = {place for place, (_, is_needed) in self._stacks.items() if not is_needed}
        self._given_up |= spared
        self._stacks = {place: x for place, x in self._stacks.items() if place not in spared}
        return bool(spared)
