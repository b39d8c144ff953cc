"""A jitted function pickles as a plain one would: by name, or by value where a pickler can.

`pickle` finds a function of `__main__` by its name, and cloudpickle takes it by value. A jitted one
cannot tell which of them asks, so it gives them plain functions of its module, its *handles*.
"""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

from cinnlite.tracing.state import source


def handles(function: Any, module: str, name: str) -> SimpleNamespace:
    """Apart, because `function` may lead back to the jitted one, which must exist by then."""
    made = SimpleNamespace(identity=lambda: None, contents=lambda: function)
    for title, handle in vars(made).items():
        handle.__module__, handle.__qualname__ = module, f"{name}._handles.{title}"
    return made


def reduced(jitted: Any) -> Any:
    name, module = getattr(jitted, "__qualname__", ""), getattr(jitted, "__module__", "")
    function, identity, contents = jitted._function, None, None
    if _find(module, name) is jitted:
        if module != "__main__":
            return name
        function, identity, contents = None, jitted._handles.identity, jitted._handles.contents
    code, texts = getattr(jitted._function, "__code__", None), {}
    if code:
        texts[code.co_filename] = source.text_of(code, jitted._function.__globals__)
    state = function, contents, jitted._options, texts
    return _found_or_blank, (type(jitted), identity), state, None, None, _filled


def _found_or_blank(kind: Any, identity: Any) -> Any:
    if identity:
        own = _find(identity.__module__, identity.__qualname__.removesuffix("._handles.identity"))
        if type(own) is kind and own._handles.identity is identity:
            return own
    return object.__new__(kind)


def _filled(jitted: Any, state: Any) -> None:
    function, contents, options, texts = state
    if not vars(jitted):
        source.CARRIED |= {file: text for file, text in texts.items() if text}
        jitted.__init__(contents() if contents else function, *options)


def _find(module: str, name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found
