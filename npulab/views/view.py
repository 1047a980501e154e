"""What a cell or a widget can show: the base class, and pictures as SVG."""

from __future__ import annotations

import base64
import os
import re
from abc import ABC, abstractmethod
from collections import deque
from html import escape
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from npulab.views.style import INK, PAPER, RULE, SANS, dark_rules

_TOOLTIP = re.compile(r"><title>[^<]*</title></\w+>")
HATCH_ID = "npulab-hatch"
shown_findings: deque[str] = deque(maxlen=100)  # the latest outputs that hold any


def put_out(html: str) -> str:
    """Note markup on its way to a cell's output, so that its warnings do not show twice."""
    if "npulab-finding" in html:
        shown_findings.append(html)
    return html


class View(ABC):
    """Anything that shows itself in a notebook: as a cell's last value, or inside a widget."""

    @abstractmethod
    def html(self, live: bool = False) -> str:
        """Markup that survives in an untrusted notebook; or, if `live`, markup for a widget."""

    @abstractmethod
    def plain(self) -> str:
        """What a terminal or a screen reader gets."""

    def __repr__(self) -> str:
        return self.plain()

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return {"text/html": put_out(self.html()), "text/plain": self.plain()}


class Picture(View):
    """A drawing with a description. Its bytes depend on nothing but what was drawn."""

    width: float
    height: float
    alt: str
    warnings: tuple[View, ...] = ()  # of the runs that it draws; they show under it

    @abstractmethod
    def shapes(self) -> str:
        """The SVG elements."""

    def svg(self, tooltips: bool = False) -> str:
        """The picture as an SVG document. With `tooltips`, as an element for JupyterLab's page."""
        shapes = self.shapes() if tooltips else _TOOLTIP.sub("/>", self.shapes())
        width, height = round(self.width), round(self.height)
        body = (
            f'<g fill="{INK}"><rect x=".5" y=".5" width="{width - 1}" height="{height - 1}" '
            f'rx="6" fill="{PAPER}" stroke="{RULE}"/>{shapes}</g>'
        )
        # An image is told the colour scheme of the page round it. An element has to look.
        dark = f"@media(prefers-color-scheme:dark){{{dark_rules(body)}}}"
        if tooltips:
            dark = dark_rules(body, "[data-jp-theme-light='false'] .npulab-picture ")
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" aria-label="{escape(self.alt)}" '
            f'class="npulab-picture" font-family="{SANS}" font-size="12">'
            f"<style>{dark}</style>{body}</svg>"
        )

    def without_warnings(self) -> Self:
        """For a quiz that a warning would give away, or where they are shown already."""
        put_out("".join(box.html() for box in self.warnings))
        self.warnings = ()
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to an .svg file."""
        if Path(path).suffix.lower() != ".svg":
            raise ValueError(f"a picture is saved as SVG: end {os.fspath(path)!r} in .svg")
        Path(path).write_bytes(self.svg().encode("utf-8") + b"\n")

    def html(self, live: bool = False) -> str:
        if live:  # all tabs share one page, where a pattern in a hidden tab paints nothing
            image = self.svg(tooltips=True).replace(HATCH_ID, f"{HATCH_ID}-{uuid4().hex}")
        else:  # an untrusted notebook drops <svg>, but keeps an <img>
            source = "data:image/svg+xml;base64," + base64.b64encode(self.svg().encode()).decode()
            image = f'<img alt="{escape(self.alt)}" style="max-width:100%" src="{source}">'
        return image + "".join(warning.html() for warning in self.warnings)

    def plain(self) -> str:
        return "\n".join([f"<Picture: {self.alt}>", *(box.plain() for box in self.warnings)])
