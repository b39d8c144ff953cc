"""Progress bars."""

from __future__ import annotations

from tqdm import tqdm


class Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # the monitor's thread would outlive the bar, and make a later fork warn


def building(name: str, total: int) -> Bar:
    """It shows only on a terminal, after a second, and leaves nothing behind."""
    layout = "{l_bar}{bar}| {elapsed}{postfix}"
    title = f"building {name if name.isprintable() else ascii(name)}"
    return Bar(
        desc=title,
        total=total,
        bar_format=layout,
        delay=1,
        mininterval=0,
        miniters=1,
        leave=False,
        disable=None,
    )
