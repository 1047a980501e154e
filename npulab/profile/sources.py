"""How pictures and tables name a line of the learner's code."""

from __future__ import annotations

from npulab.machine.trace import Site
from npulab.runtime.sites import own_line


def located(site: Site) -> str:
    """The place of the learner's own line, and of the instruction if that is in a helper."""
    own = own_line(site)
    return own.place if own == site else f"{own.place}, by way of {site.place}"


def quoted(site: Site) -> str:
    """The learner's own line, then the helper's line that it leads to or the call that led here."""
    own = own_line(site)
    if own != site:
        return f"{own.text.strip()} → {site.text.strip()}"
    return " ← ".join(each.text.strip() for each in (site, *site.callers[:1]))
