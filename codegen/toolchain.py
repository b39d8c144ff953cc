"""The C compiler."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from cinnlite import folders, forks
from cinnlite.errors import CompileError
from cinnlite.target import Target

#: gcc 9 cannot tell which builtins it has, so its maths goes a lane at a time, and float16 fails.
OLDEST_GCC = 10
TOO_OLD = f"cinnlite's C needs gcc {OLDEST_GCC} or later, or clang"

_FLAGS = (
    "-std=gnu11",
    "-shared",
    "-fPIC",
    "-pthread",
    "-pipe",
    "-ffp-contract=off",
    "-fno-math-errno",
)
# The runtime library finds CPython's functions in the process that loads it.
_LINKING = ("-lm", *["-undefined", "dynamic_lookup"] * (sys.platform == "darwin"))
_UNSAFE = {
    "-Ofast",
    "-ffast-math",
    "-funsafe-math-optimizations",
    "-ffinite-math-only",
    "-fassociative-math",
    "-freciprocal-math",
    "-fno-signed-zeros",
}
_WAY_OUT = (
    "Install gcc or clang, or cinnlite's extra [ziglang], "
    "or name a C compiler in the CC environment variable."
)


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]

    @classmethod
    def find(cls) -> Compiler:
        chosen = os.environ.get("CC", "").strip()
        if not chosen:
            for name in ("cc", "gcc", "clang"):
                if path := shutil.which(name):
                    return cls((path,))
            if (wheel := find_spec("ziglang")) and wheel.origin:
                zig = Path(wheel.origin).with_name("zig")
                return cls((str(zig), "cc", "-mcpu=baseline", "-g0"))
            raise CompileError(f"there is no C compiler on the PATH. {_WAY_OUT}")
        try:
            program, *flags = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        except ValueError as error:
            raise CompileError(f"CC={chosen!r} is not a command: {error}.") from None
        if (path := shutil.which(program)) is None:
            raise CompileError(f"there is no C compiler {program!r}, which CC names. {_WAY_OUT}")
        if unsafe := _UNSAFE.intersection(flags):
            raise CompileError(
                f"CC has {', '.join(sorted(unsafe))}, which would change results. Remove it."
            )
        return cls((path, *flags))

    def identity(self, target: Target) -> str:
        """What tells this compiler and its flags from another, found without running it."""
        programs = [Path(path).resolve() for word in self.command if (path := shutil.which(word))]
        stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in programs]
        return ascii((self._command_line(target), stamps))

    def compile(self, sources: Sequence[str], target: Target, *linked: str) -> bytes:
        """`sources` as a shared library, which may call the libraries at the paths `linked`."""
        try:
            with folders.temporary() as folder:
                paths = [str(folder / f"kernel{n or ''}.c") for n in range(len(sources))]
                for path, source in zip(paths, sources, strict=True):
                    Path(path).write_text(source, "utf-8")
                command, library, said = self._command_line(target), folder / "kernel.so", None
                if paths[1:]:
                    said = _run([[*command, "-c", x, "-o", f"{x}.o"] for x in paths], folder)
                    paths = [f"{x}.o" for x in paths]
                if said is None:
                    said = _run(
                        [[*command, *paths, *linked, "-o", str(library), *_LINKING]], folder
                    )
                if said is None and library.exists():
                    return library.read_bytes()
        except OSError as error:
            raise CompileError(
                f"the C compiler {self.command[0]} could not be run: {error}. Check CC and TMPDIR."
            ) from None
        said, who = said or "", f"the C compiler {shlex.join(self.command)}"
        if TOO_OLD in said:
            raise CompileError(
                f"{who} is too old: {TOO_OLD}. Name one in the CC environment variable, such as "
                f'CC="{shlex.quote(sys.executable)} -m ziglang cc" with the extra [ziglang].'
            )
        raise CompileError(f"{who} failed. {_WAY_OUT} It said:\n{said[:2000]}")

    def _command_line(self, target: Target) -> list[str]:
        level = [] if any(word.startswith("-O") for word in self.command) else ["-O2"]
        return [*self.command, *level, *_FLAGS, *(f"-m{name}" for name in target.x86_features)]


def _run(commands: Sequence[list[str]], folder: Path) -> str | None:
    """Run them at the same time. If one fails, it gives the standard error of that."""
    import subprocess  # which a warm start does without

    with ExitStack() as stack:
        processes = []
        for command in commands:
            with (
                forks.postponed
            ):  # a child would hold the pipes open, and they are read to their end
                process = subprocess.Popen(
                    command,
                    env=os.environ
                    | {"ZIG_LOCAL_CACHE_DIR": str(folder)},  # or zig keeps every kernel
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)  # if it is interrupted
        for process in processes:
            said = process.communicate()[1]
            if process.returncode:
                return said.decode(errors="replace")
    return None
