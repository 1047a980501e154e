"""How pictures and tables name a line of the learner's code."""

from __future__ import annotations

from npulab.machine.trace import Site


def own_line(site: Site) -> Site:
    """The kernel's own line: for an instruction inside a helper, the call that led there."""
    return site.callers[-1] if site.callers else site


def located(site: Site) -> str:
    """The place of a line, and inside a helper, of the call that led there."""
    if not site.callers:
        return site.place
    return f"{site.place}, called from {own_line(site).place}"


def quoted(site: Site) -> str:
    """The text of the kernel's own line, and inside a helper, of the line that it led to."""
    inner = f" → {site.text.strip()}" if site.callers else ""
    return own_line(site).text.strip() + inner
