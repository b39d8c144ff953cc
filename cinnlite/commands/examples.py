"""Example arguments, from the words of a command."""

from __future__ import annotations

import ast
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cinnlite.errors import DTypeError, Error
from cinnlite.lang.convert import as_dtype
from cinnlite.runtime.arguments import Array

_ARRAY = re.compile(r"(\w+)\s*\[([^\[\]]*)\]")
_KEYWORD = re.compile(r"([^\W\d][\w.:]*)\s*=\s*(.*)", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "-inf": -math.inf}


class UsageError(Error):
    """A command that was mistyped."""


class Examples:
    """With `filled=False` only shapes and dtypes matter, and arrays take no memory."""

    def __init__(self, words: Sequence[str], filled: bool) -> None:
        self._random = np.random.default_rng(0) if filled else None
        self.args: list[Any] = []
        self.kwargs: dict[str, Any] = {}
        for word in _rejoined(words):
            named = None if os.path.isfile(word) else _KEYWORD.fullmatch(word)
            if named is None:
                self.args.append(self._value(word))
            elif named[1] in self.kwargs:
                raise UsageError(f"{named[1]}= is given twice.")
            else:
                self.kwargs[named[1]] = self._value(named[2])

    def array(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        """Its values suit a logarithm, or an index into any axis longer than 1."""
        try:
            if self._random is None:
                return np.broadcast_to(np.zeros((), dtype), shape)
            if dtype.kind in "biu":
                return self._random.integers(0, 2, shape, np.uint8).astype(dtype)
            return self._random.random(shape, np.float32).astype(dtype, copy=False)
        except (ValueError, MemoryError) as error:
            raise Error(f"an array of {dtype}{list(shape)} cannot be made: {error}") from None

    def _value(self, word: str) -> Any:
        if word.lower().endswith(".npy"):
            return self._loaded(word)
        if match := _ARRAY.fullmatch(word):
            extents = [text.strip() for text in match[2].strip().removesuffix(",").split(",")]
            if extents != [""] and not all(map(str.isdecimal, extents)):
                raise UsageError(f"{word}: a shape is whole numbers, as in float32[512,768].")
            try:
                dtype = as_dtype(match[1]).numpy
            except DTypeError as error:
                raise UsageError(str(error)) from None
            array = self.array([int(text) for text in extents if text], dtype)
            return array if array.ndim else array[()]
        if word.lower() in _WORDS:
            return _WORDS[word.lower()]
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            value = ast.literal_eval(word)
            if not isinstance(value, tuple) or word.startswith("("):  # not 0,5 for a half
                return value
        raise UsageError(
            f"{word!r} is not an array such as float32[512,768], a .npy file, or a Python literal "
            """such as 0.5, (2, 3) or "'text'"."""
        )

    def _loaded(self, word: str) -> Any:
        try:
            mapped = np.lib.format.open_memmap(os.path.expanduser(word), "r")
        except OSError as error:
            raise UsageError(f"{word} cannot be read: {error.strerror}.") from None
        except Exception as error:  # NumPy's parser of headers raises all sorts
            raise UsageError(f"{word} is not an array of numbers from np.save: {error}") from None
        dtype = mapped.dtype.newbyteorder("=")
        if mapped.ndim and self._random is None:
            return self.array(mapped.shape, dtype)
        return np.array(mapped, dtype, order="C")[()]  # the order that exported C takes


def _rejoined(words: Sequence[str]) -> Iterator[str]:
    """Without quotes, a shell cuts `float32[512, 768]` in two."""
    pending = ""
    for word in words:
        pending = f"{pending} {word}".strip()
        if pending.count("[") <= pending.count("]") or os.path.isfile(pending):
            yield pending
            pending = ""
    if pending:
        yield pending
