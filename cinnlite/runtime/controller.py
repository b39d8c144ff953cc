"""The pool as threadpoolctl sees it, so that `threadpool_limits` covers kernels too."""

from __future__ import annotations

from cinnlite.runtime import threads
from cinnlite.version import VERSION


def register() -> None:
    """Tell threadpoolctl about the pool, if it is installed and takes controllers (from 3.2 on)."""
    try:
        from threadpoolctl import LibController, register
    except ImportError:
        return

    class Controller(LibController):  # type: ignore[misc]
        user_api = internal_api = "cinnlite"
        # A controller must name a loaded file. The pool's own is deleted once it is loaded, and
        # does not exist before the first build, which a limit must cover too.
        filename_prefixes = ("_cffi_backend",)

        def get_num_threads(self) -> int:
            return threads.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            threads.limit(num_threads)

        def get_version(self) -> str:
            return VERSION

    register(Controller)
