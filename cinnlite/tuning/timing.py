"""`cl.benchmark`, and the race by which the tuner tells which of two kernels is faster."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, Error
from cinnlite.tracing.state.values import is_number
from cinnlite.tuning.snapshot import Snapshot, array_of, reached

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
    default the square root of their epsilon; other dtypes must be equal. What the functions write
    is compared too. Each starts from the same state, which is put back afterwards.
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
    functions = {"cinnlite": f, **{str(name): other for name, other in against.items()}}
    samples: dict[str, list[float]] = {name: [] for name in functions}
    snapshot = Snapshot([arguments, *functions.values()])
    try:
        for name, other in against.items():
            shared = _shared_state(f, other, arguments)
            ours, theirs = (_outcome(g, arguments, shared, snapshot) for g in (f, other))
            check_agreement(ours[0], theirs[0], str(name), tolerance)
            if differing := ours[1].keys() ^ theirs[1].keys():
                raise Error(f"only one of {name} and cinnlite leaves a value in {min(differing)}.")
            for path, value in ours[1].items():
                check_agreement(value, theirs[1][path], f"in {path}, {name}", tolerance)
        f(*arguments)  # which may build it
        for _ in range(ROUNDS):
            for name, function in functions.items():
                snapshot.restore()
                samples[name] += _sample(function, arguments, seconds / ROUNDS)
    finally:
        snapshot.restore()
    return Timings({name: float(np.median(times)) for name, times in samples.items()})


def _shared_state(f: Any, other: Any, arguments: tuple[Any, ...]) -> list[tuple[str, Any]]:
    """The arguments, and the arrays and dicts of attributes that both functions can reach."""
    theirs = {id(value) for _, value in reached([("", other)])}
    both = [pair for pair in reached([("what it captures", f)]) if id(pair[1]) in theirs]
    shared = [(path, x) for path, x in both if type(x) is dict or isinstance(x, np.ndarray)]
    return [*((f"argument {n}", x) for n, x in enumerate(arguments, 1)), *shared]


def _outcome(
    function: Any, arguments: tuple[Any, ...], state: list[tuple[str, Any]], snapshot: Snapshot
) -> tuple[list[Any], dict[str, Any]]:
    """Copies of a call's results, and of the numbers and arrays that it leaves in `state`."""
    results = list(map(np.array, map(np.asarray, _leaves(function(*arguments)))))
    left = {path: x if is_number(x) else array_of(x) for path, x in reached(state)}
    left = {path: np.array(x) for path, x in left.items() if x is not None}
    snapshot.restore()
    return results, {path: x for path, x in left.items() if x.dtype.kind != "O"}


def _sample(
    function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float
) -> list[float]:
    times, deadline = [], time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        result = function(*arguments)
        [*map(np.asarray, _leaves(result))]  # an asynchronous engine has finished only now
        end = time.perf_counter()
        del result
        times.append(end - start)
        if end > deadline:
            return times


def race(
    f: Callable[..., Any],
    rival: Callable[..., Any],
    arguments: tuple[Any, ...],
    seconds: float,
    sample: Callable[..., list[float]] = _sample,
) -> float:
    """How many times as long as `rival` a call of `f` takes, over laps that they run in turn.

    Noise must not pass for a gain, so this is below 1 only if `f` wins three laps in four. The race
    ends early when that is out of reach, or when three laps have run and `seconds` have passed.
    """
    ratios, deadline = list[float](), time.perf_counter() + seconds
    for lap in range(LAPS):
        order = (f, rival) if lap % 2 else (rival, f)
        times = {g: float(np.median(sample(g, arguments, LAP_SECONDS))) for g in order}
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
