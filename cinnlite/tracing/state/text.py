"""The text of a value that only the kernel will have. It can be printed, and not looked into."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NoReturn

from cinnlite.errors import LIBRARY_FRAME
from cinnlite.tracing.state.refusal import refuse

_READING = """
    __eq__ __ne__ __lt__ __le__ __gt__ __ge__ __contains__ __getitem__ __iter__ count endswith find
    index isdecimal isdigit isnumeric partition rfind rindex rpartition rsplit split startswith
"""


class Text(str):
    __slots__ = ()

    def refuse(self) -> NoReturn:
        refuse(
            f"the text {self!r} shows a value that is not known until the kernel has run. "
            "Return the value, and format it outside the function."
        )


def _only_for_libraries(method: Callable[..., Any]) -> Callable[..., Any]:
    def own(self: Text, *args: Any, **kwargs: Any) -> Any:
        if LIBRARY_FRAME in sys._getframe(1).f_globals:
            self.refuse()
        return method(self, *args, **kwargs)

    return own


for _name in _READING.split():
    setattr(Text, _name, _only_for_libraries(getattr(str, _name)))
