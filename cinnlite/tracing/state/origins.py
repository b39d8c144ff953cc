"""Where code comes from, and which library code is known to depend on its arguments alone.

Whatever is not listed here is called again on every call, so a gap costs time and never a result.
"""

from __future__ import annotations

import builtins
import inspect
import os
import sys
import sysconfig
from typing import Any

import numpy as np

_PURE_MODULES = """
    abc bisect builtins cmath collections contextlib copy dataclasses enum fractions functools heapq
    inspect itertools json keyword math numbers operator re statistics string struct textwrap tqdm
    types typing cinnlite ml_dtypes en_dtypes numpy scipy.constants scipy.fft scipy.integrate
    scipy.interpolate scipy.linalg scipy.ndimage scipy.signal scipy.spatial.distance scipy.special
"""
_IMPURE_MODULES = "numpy.random", "numpy.matlib", "numpy.ctypeslib", "scipy.linalg.interpolative"
_NOT_NUMERIC = "numpy.ctypeslib", "numpy.testing", "numpy.f2py", "scipy.io", "scipy.datasets"
_IMPURE_NAMES = """
    open input breakpoint load loadtxt genfromtxt fromfile fromregex save savetxt savez
    savez_compressed memmap open_memmap save_npz load_npz tofile DataSource datetime64 geterr seterr
    seterrcall getbufsize get_printoptions set_printoptions shares_memory may_share_memory chdir
    dump clarkson_woodruff_transform qmc_quad get_num_threads set_num_threads NormalDist dispatch
"""
_PURE, _IMPURE = frozenset(_PURE_MODULES.split()), frozenset(_IMPURE_NAMES.split())
_LOGGING = {"debug", "info", "warning", "warn", "error", "exception", "critical", "log", "pprint"}
_READING = {"getenv", "getpid", "exit", "dispatch", "bool", "list", "asarray", "__getitem__"}
_READING |= {"__contains__", "__len__", "__eq__", "__ne__", "__hash__", "__getattr__", "getattr"}
_STANDARD = sysconfig.get_path("stdlib")


def module_of(value: Any) -> str:
    """The module whose code `value` is, for a function or a class."""
    names = getattr(value, "__globals__", None)
    module = names.get("__name__") if type(names) is dict else getattr(value, "__module__", None)
    if isinstance(module, str) and module.startswith("scipy._lib"):  # one of its decorators
        module = value.__module__
    if module == "builtins" and isinstance(value, type) and _is_from_exec(value):
        return ""
    return module if isinstance(module, str) else ""


def _is_from_exec(kind: type) -> bool:
    """A class says that it is a built-in if it was defined among globals with no `__name__`."""
    is_python = any({"__weakref__", "__slots__"} & vars(base).keys() for base in kind.__mro__)
    return is_python and getattr(builtins, kind.__name__, None) is not kind


def is_standard(module: str) -> bool:
    """Whether it is of the standard library, and not the user's own of such a name."""
    package = module.partition(".")[0]
    path = getattr(sys.modules.get(package), "__file__", None) or _STANDARD
    return package in sys.stdlib_module_names and path.startswith(_STANDARD)


def is_library(module: str, own_package: str) -> bool:
    """Whether it is installed code, other than the package of the jitted function."""
    package = module.partition(".")[0]
    if package in ("cinnlite", "numpy", "scipy") or is_standard(package):
        return True
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return package not in (own_package, "__main__") and "-packages" in path


def is_pure(value: Any) -> bool:
    """Whether a library's function or class reads and changes nothing but its arguments."""
    if isinstance(value, np.ufunc):
        return any("O" not in loop for loop in value.types)  # not from np.frompyfunc
    module = module_of(getattr(value, "__objclass__", value)).lstrip("_")
    parts = module.replace("collections_abc", "collections").split(".")
    return (
        any(".".join(parts[:n]) in _PURE for n in (1, 2, 3))
        and not module.startswith(_IMPURE_MODULES)
        and getattr(value, "__name__", None) not in _IMPURE
    )


def is_numeric(function: Any) -> bool:
    """Whether it is code of NumPy or SciPy that reads and writes no file and no setting."""
    owner = getattr(function, "__self__", None)
    owner = function if owner is None or inspect.ismodule(owner) else owner
    is_code = inspect.isroutine(owner) or isinstance(owner, type | type(np.sum))
    module = module_of(getattr(owner, "__objclass__", owner) if is_code else type(owner))
    if isinstance(owner, np.ufunc):
        return is_pure(owner)
    return (
        module.partition(".")[0] in ("numpy", "scipy")
        and not module.startswith(_NOT_NUMERIC)
        and getattr(function, "__name__", None) not in _IMPURE
    )


def is_pure_callable(value: Any) -> bool:
    """Whether it is a pure function, or one of NumPy's objects that are used as functions."""
    if isinstance(owner := getattr(value, "__self__", None), type | np.ufunc):
        return is_pure(owner)
    if type(value).__module__ == "numpy.lib._index_tricks_impl":  # np.r_, np.mgrid
        return not hasattr(value, "__next__")
    is_function = inspect.isroutine(value) or type(value) in (np.ufunc, type(np.sum))
    return is_function and (owner is None or inspect.ismodule(owner)) and is_pure(value)


def only_reads(function: Any) -> bool:
    """Whether it is impure code that does no harm if it is called once too often."""
    owner = getattr(function, "__self__", None)
    return (
        module_of(owner if isinstance(owner, type) else function) in ("time", "datetime")
        or (owner is os.environ and function.__name__ == "get")
        or getattr(function, "__name__", None) in _READING
        or hasattr(type(function), "cache_info")
    )


def is_logging(value: Any) -> bool:
    module, name = module_of(value).lstrip("_"), getattr(value, "__name__", None)
    return module in ("logging", "warnings", "pprint") and name in _LOGGING
