"""Results as a table, and as a chart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean

#: Seconds by workload, and then by engine.
Times = Mapping[str, Mapping[str, float]]


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *lines = (f"| {' | '.join(cells)} |" for cells in (columns, *rows))
    return "\n".join([head, "|---" * len(columns) + "|", *lines])


def lead(seconds: Mapping[str, float]) -> float:
    """How many times as long the fastest peer takes."""
    return min(t for engine, t in seconds.items() if engine != "cinnlite") / seconds["cinnlite"]


def suite_table(title: str, times: Times, least: Mapping[str, float]) -> str:
    engines = list(dict.fromkeys(engine for seconds in times.values() for engine in seconds))
    rows = [
        [
            name,
            *(f"{seconds[e] * 1e3:.2f}" if e in seconds else "" for e in engines),
            f"{lead(seconds):.2f}x",
            f"{least[name] / seconds['cinnlite']:.0%}",
        ]
        for name, seconds in times.items()
    ]
    mean = geometric_mean(map(lead, times.values()))
    rows.append(["geometric mean", *[""] * len(engines), f"{mean:.2f}x", ""])
    return table([f"{title}, ms", *engines, "vs fastest", "of limit"], rows)


def chart(times: Times, path: Path) -> None:
    """Each engine's speed on each workload, where that of cinnlite is 1."""
    figure = import_module("matplotlib.figure").Figure(figsize=(8, 4.6), layout="constrained")
    axes, names = figure.subplots(), list(times)[::-1]
    peers = dict.fromkeys(e for seconds in times.values() for e in seconds if e != "cinnlite")
    for peer, marker in zip(peers, "os^Dv", strict=False):
        timed = [n for n, name in enumerate(names) if peer in times[name]]
        speeds = [times[names[n]]["cinnlite"] / times[names[n]][peer] for n in timed]
        axes.scatter(speeds, timed, marker=marker, label=peer, alpha=0.8)
    axes.axvline(1, color="black", label="cinnlite")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}" if x >= 1 else f"1/{1 / x:g}")
    axes.set_yticks(range(len(names)), names)
    axes.set_xlabel("speed beside cinnlite: further right is faster")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=100)
