"""`cl.benchmark`, and the race by which the tuner tells which of two kernels is faster."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, Error

ROUNDS = 5

LAPS, LAP_SECONDS = 20, 0.005
#: A lap is won in less than this share of the rival's time, and lost beyond hope in more than that.
WON, HOPELESS = 0.98, 1.5


@dataclass(frozen=True)
class Timings:
    """The median seconds of a call, by name. The function under test comes first."""

    seconds: dict[str, float]

    def __repr__(self) -> str:
        ours, width = next(iter(self.seconds.values())), max(map(len, self.seconds))
        return "\n".join(
            f"{name:<{width}}  {seconds * 1e3:10.4f} ms"
            + f"  {seconds / ours:6.2f}x as long" * (n > 0)
            for n, (name, seconds) in enumerate(self.seconds.items())
        )


def benchmark(
    f: Callable[..., Any],
    *arguments: Any,
    against: Mapping[str, Callable[..., Any]] | None = None,
    seconds: float = 0.5,
    tolerance: float | None = None,
) -> Timings:
    """Check that `f` and the functions `against` agree on `arguments`, then time them in turn.

    Each runs for about `seconds`. Floats agree within `tolerance` of the largest finite value, by
    default the square root of their epsilon; other dtypes must be equal.
    """
    against = {} if against is None else against
    if (
        not isinstance(against, Mapping)
        or "cinnlite" in against
        or not all(map(callable, [f, *against.values()]))
    ):
        raise ArgumentError(
            'call cl.benchmark(f, *arguments, against={"name": function}), '
            'with names other than "cinnlite".'
        )
    ours = f(*arguments)
    for name, other in against.items():
        check_agreement(ours, other(*arguments), str(name), tolerance)
    functions = {"cinnlite": f, **{str(name): other for name, other in against.items()}}
    samples: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(ROUNDS):
        for name, function in functions.items():
            samples[name] += _sample(function, arguments, seconds / ROUNDS)
    return Timings({name: float(np.median(times)) for name, times in samples.items()})


def race(
    f: Callable[..., Any], rival: Callable[..., Any], arguments: tuple[Any, ...], seconds: float
) -> float:
    """How many times as long as `rival` a call of `f` takes, over laps that they run in turn.

    Noise must not pass for a gain, so this is below 1 only if `f` wins three laps in four. The race
    ends early when that is out of reach, or when three laps have run and `seconds` have passed.
    """
    ratios, deadline = list[float](), time.perf_counter() + seconds
    for lap in range(LAPS):
        order = (f, rival) if lap % 2 else (rival, f)
        times = {g: float(np.median(_sample(g, arguments, LAP_SECONDS))) for g in order}
        ratios.append(times[f] / times[rival])
        lost = sum(ratio >= WON for ratio in ratios)
        is_late = time.perf_counter() > deadline
        is_hopeless = min(ratios) > HOPELESS and (lap >= 1 or is_late)
        if lost > LAPS // 4 or is_hopeless or (is_late and lap >= 2):
            break
    ratio = float(np.median(ratios))
    return ratio if lost <= len(ratios) // 4 else max(ratio, 1.0)


def check_agreement(ours: Any, theirs: Any, name: str, tolerance: float | None = None) -> None:
    ours, theirs = _leaves(ours), _leaves(theirs)
    if len(ours) != len(theirs):
        raise Error(f"{name} gives {len(theirs)} results, not {len(ours)}.")
    for a, b in zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True):
        if a.shape != b.shape:
            raise Error(f"{name} gives a result of shape {b.shape}, not {a.shape}.")
        agree = a == b
        if epsilons := [_epsilon(x.dtype) for x in (a, b) if x.dtype.kind in "fcV"]:
            a, b = (x.astype(complex if x.dtype.kind == "c" else float) for x in (a, b))
            scale = float(np.abs(b[np.isfinite(b)]).max(initial=0))
            slack = max(epsilons) ** 0.5 if tolerance is None else tolerance
            agree = np.isclose(a, b, rtol=0, atol=slack * scale, equal_nan=True)
        if not agree.all():
            at = tuple(map(int, np.argwhere(~agree)[0]))
            raise Error(
                f"the results differ, so nothing was timed: at {at}, {name} gives {b[at]}, "
                f"not {a[at]}. If that is only rounding, pass a larger tolerance=."
            )


def _leaves(result: Any) -> list[Any]:
    """What is in a result of nested tuples, lists and dicts."""
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result, key=repr)]
    if not isinstance(result, tuple | list):
        return [result]
    return [leaf for item in result for leaf in _leaves(item)]


def _epsilon(dtype: np.dtype[Any]) -> float:
    """The gap after 1, found by trial, as `np.finfo` does not know the dtypes of other packages."""
    gaps = 2.0 ** -np.arange(53)
    return float(gaps[(1 + gaps).astype(dtype).real.astype(float) == 1 + gaps].min())


def _sample(
    function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float
) -> list[float]:
    times, deadline = [], time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        result = function(*arguments)
        for array in result if isinstance(result, tuple | list) else (result,):
            np.asarray(array)  # an asynchronous engine has finished only now
        end = time.perf_counter()
        del result, array
        times.append(end - start)
        if end > deadline:
            return times
