"""Loading compiled libraries, through cffi.

`_ffi.py` holds `DECLARATIONS` already parsed, so that no start pays for a C parser.
`python -m cinnlite.codegen.loader` writes it again.
"""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

from cinnlite import forks
from cinnlite.codegen._ffi import ffi
from cinnlite.errors import CompileError

DECLARATIONS = """
int cinnlite_entry(const char *args, void *parallel_for, int64_t threads, void *poll);
extern intptr_t cinnlite_loops[];
void *cinnlite_get_pool(void);
void *cinnlite_get_poll(void);
void cinnlite_free(void *handed);
void cinnlite_serve_by(void *function);
void cinnlite_in_threads(void *function, int64_t count, int64_t threads);
void *cinnlite_replayer(void *plans, void *numpy_capsule, intptr_t head_bytes);
"""


def load(library: bytes, is_shared: bool = False) -> Any:
    """Load from a private file, which nothing can change or cut short under the process.

    The file has no folder of its own. NFS keeps a deleted file under another name for as long as it
    is mapped, so that folder could not be removed. A library that `is_shared` stays for ever, and
    those loaded after it can call its functions.
    """
    try:
        with forks.postponed:  # tempfile takes a lock on its first use
            descriptor, path = tempfile.mkstemp(".so", "cinnlite-")
        try:
            with open(descriptor, "wb") as file:
                file.write(library)
            return ffi.dlopen(
                path, ffi.RTLD_NOW | (ffi.RTLD_NODELETE | ffi.RTLD_GLOBAL) * is_shared
            )
        finally:
            os.unlink(path)
    except OSError as error:
        raise CompileError(
            f"a compiled kernel could not be loaded: {error}. Check that CC compiles for this "
            "machine, and that TMPDIR names a folder that can be written to and run from."
        ) from None


def owned(address: int, size: int, free: Any) -> Any:
    """A buffer of `size` bytes at `address`, which `free` gets once nothing uses it."""
    return ffi.buffer(ffi.gc(ffi.cast("void *", address), free, size), size)


def write_declarations(path: Path) -> None:
    import cffi

    builder = cffi.FFI()
    builder.cdef(DECLARATIONS)
    builder.set_source("cinnlite.codegen._ffi", None)
    builder.emit_python_code(str(path))


if __name__ == "__main__":
    write_declarations(Path(__file__).with_name("_ffi.py"))
