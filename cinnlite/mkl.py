"""Intel MKL, from the `mkl` wheel."""

from __future__ import annotations

import ctypes
from functools import cache
from pathlib import Path

from cinnlite.errors import CompileError
from cinnlite.ir.definition import Definition
from cinnlite.ir.expr import Routine
from cinnlite.ir.walk import find


def is_used(definition: Definition) -> bool:
    return bool(find(Routine, [value for stage in definition.stages for value in stage.body]))


@cache
def locate() -> Path | None:
    """Where the wheel has put libmkl_rt, which is on no loader's path."""
    from importlib import metadata

    files = [file for wheel in metadata.distributions(name="mkl") for file in wheel.files or ()]
    found = (file for file in files if file.name.startswith("libmkl_rt."))
    return next((Path(str(file.locate())).resolve() for file in found), None)


def require(who: str) -> Path:
    if (path := locate()) is None:
        raise CompileError(
            f'{who} got library="mkl", but the mkl wheel is not installed. '
            "Run pip install mkl, or leave library= out."
        )
    return path


@cache
def load() -> Path:
    """Load the library for good, so that a kernel which is linked with it finds it by name."""
    path = require("an emitter")
    try:
        ctypes.CDLL(str(path))
    except OSError as error:
        raise CompileError(f"MKL could not be loaded: {error}. Install it again.") from None
    return path
