"""A fixed drawing, from an SVG file in `drawings/`."""

from __future__ import annotations

import re
from html import escape, unescape
from importlib import resources

from npulab.views.canvas import Canvas

_ROOT = re.compile(r'width="(\d+)" height="(\d+)" aria-label="([^"]*)">(.*)</svg>', re.DOTALL)


def drawing(file: str, /, **fields: object) -> Canvas:
    """The fields fill the file's `{field}`s. Its colours are those of `style`, to turn dark."""
    template = (resources.files(__package__) / "drawings" / f"{file}.svg").read_text("utf-8")
    fields = {name: escape(v) if isinstance(v, str) else v for name, v in fields.items()}
    width, height, alt, shapes = _ROOT.findall(template.format(**fields))[0]
    canvas = Canvas(int(width), int(height), alt=unescape(alt))
    canvas.elements += shapes.splitlines()
    return canvas
