"""How kernels and schedules show in a notebook."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape

_OPEN = ' open="open"'
_STYLE = "max-height: 32em; overflow: auto; white-space: pre; margin: 0.3em 0 0.3em 1.2em"


def card(title: str, sections: Mapping[str, str]) -> str:
    """HTML for plain texts that fold away under their headings. The first starts open."""
    folds = (
        f"<details{_OPEN * (number == 0)}><summary>{escape(heading)}</summary>"
        f'<pre style="{_STYLE}">{escape(text)}</pre></details>'
        for number, (heading, text) in enumerate(sections.items())
    )
    # Without these classes, Jupyter would typeset what stands between two dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<code><b>{escape(title.removeprefix('<').removesuffix('>'))}</b></code>"
        f"{''.join(folds)}</div>"
    )
