"""The command line: its options, and how it ends.

actions.py   what each command does
subject.py   file.py:name
examples.py  the example arguments
"""

from __future__ import annotations

import argparse
import io
import math
import os
import sys
from collections.abc import Callable, Sequence

from cinnlite.commands import actions
from cinnlite.commands.examples import UsageError
from cinnlite.errors import Error, user_line
from cinnlite.target import TARGETS
from cinnlite.version import VERSION

FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

_EXAMPLES = """\
examples:
  cinnlite explain model.py:softmax 'float32[512,768]'
  cinnlite emit model.py:softmax 'float32[512,768]' --target avx2 --out build
  cinnlite bench model.py:softmax logits.npy temperature=0.7 --json

The exit status is 0 on success, 1 if the work failed, and 2 if the command was mistyped."""

_ARGUMENTS = """\
Each ARGUMENT is one of these, by position or as name=ARGUMENT:
  'float32[512,768]'   a random array: floats from 0 to 1, integers 0 or 1
  data.npy             an array that np.save wrote
  3, 0.5, True, "'a'"  a Python literal

A kernel or a schedule needs none, except to bench or tune one with symbolic sizes."""


def main(words: Sequence[str] | None = None) -> int:
    options = _parse(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may be in any script
    try:
        options.action(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return PIPE_CLOSED
    except (Error, OSError, MemoryError) as error:
        # Where no line of the user's is at fault, an error points at the one that called this.
        print(f"cinnlite: {str(error).removeprefix(f'{user_line()}: ')}", file=sys.stderr)
        return MISUSED if isinstance(error, UsageError) else FAILED
    return 0


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="cinnlite",
        description="Compile tensor expressions and NumPy functions to C.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"cinnlite {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(action: Callable[..., None], on_file: bool = True) -> argparse.ArgumentParser:
        own = commands.add_parser(
            action.__name__,
            help=action.__doc__,
            description=action.__doc__,
            epilog=_ARGUMENTS if on_file else None,
            formatter_class=parser.formatter_class,
            allow_abbrev=False,
        )
        own.set_defaults(action=action, parser=own)
        if on_file:
            own.add_argument(
                "subject", metavar="FILE.py:NAME", help="a kernel, a schedule or a function"
            )
            own.add_argument(
                "arguments", metavar="ARGUMENT", nargs="*", default=[], help="an example: see below"
            )
        return own

    emit, explain, bench, tune = map(
        command, (actions.emit, actions.explain, actions.bench, actions.tune)
    )
    for own in (emit, explain):
        own.add_argument("--target", type=_word, choices=["host", *TARGETS], help="the processor")
    emit.add_argument("--out", metavar="FOLDER", help="write a .c and a .h that compile alone")
    bench.add_argument("--seconds", type=_seconds, default=1, help="of timing (default: 1)")
    bench.add_argument("--alone", action="store_true", help="do not compare with NumPy")
    bench.add_argument("--json", action="store_true", help="print the result as JSON")
    tune.add_argument("--seconds", type=_seconds, default=30, help="of searching (default: 30)")
    tune.add_argument("--out", metavar="FILE.json", help="save the schedule, for Schedule.load")
    command(actions.info, on_file=False)
    cache = command(actions.cache, on_file=False)
    cache.add_argument("task", nargs="?", type=_word, choices=["size", "clear"], default="size")

    # argparse leaves over the arguments that follow an option, and numbers such as -1e-3.
    options, rest = parser.parse_known_args(words)
    rest = [word for word in rest if word != "--"]
    if unknown := [word for word in rest if word.startswith("--") or "arguments" not in options]:
        options.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    options.arguments = [*vars(options).get("arguments", []), *rest]
    return options


def _word(text: str) -> str:
    return text.strip().lower()


def _seconds(text: str) -> float:
    try:
        if 0 <= (seconds := float(text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"takes a number from 0 up, such as 2.5, not {text!r}")
