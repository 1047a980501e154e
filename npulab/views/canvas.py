"""Shapes and text at pixel positions. Every picture is drawn with these."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import pairwise
from typing import Any, Literal

from npulab.views.style import (
    GREY,
    INK,
    MARGIN,
    MONO,
    MUTED,
    PANEL,
    PAPER,
    WIDTH,
    ink_on,
    text_width,
    wrap,
)
from npulab.views.view import HATCH_ID, Picture

Anchor = Literal["start", "middle", "end"]
Point = tuple[float, float]
Box = tuple[float, float, float, float]  # x, y, width and height

HATCH = f"url(#{HATCH_ID})"  # a fill for what is idle, padded or unused
_HATCH_PATTERN = (
    f'<defs><pattern id="{HATCH_ID}" width="5" height="5" patternUnits="userSpaceOnUse" '
    f'patternTransform="rotate(45)"><rect width="5" height="5" fill="{PAPER}"/>'
    '<rect width="1.2" height="5" fill="#c5ccd3"/></pattern></defs>'
)


def px(value: float) -> str:
    # A tenth of a pixel is finer than the eye, and coarser than any machine's rounding error.
    return f"{round(value * 10 + 1e-6) / 10:g}"


def placed(x: float, y: float, width: float, height: float) -> str:
    return f'x="{px(x)}" y="{px(y)}" width="{px(width)}" height="{px(height)}"'


def _through(points: Sequence[Point]) -> str:
    return "M" + " ".join(f"{px(x)} {px(y)}" for x, y in points)


def _pen(stroke: str | None = None, stroke_width: float = 1, dashed: bool = False) -> str:
    if stroke is None:
        return ""
    thickness = "" if stroke_width == 1 else f' stroke-width="{stroke_width:g}"'
    return f' stroke="{stroke}"{thickness}' + (' stroke-dasharray="5 4"' if dashed else "")


class Canvas(Picture):
    """A blank picture. x runs right and y runs down, in pixels from the top left corner.

    A `title` takes the top 40 pixels. `height` may be set after drawing, once it is known.
    A shape's `look` is its `stroke` (a colour), `stroke_width`, `dashed`, and `tip`: a tooltip,
    which shows in widgets.
    """

    def __init__(
        self, width: float = WIDTH, height: float = 300, title: str = "", *, alt: str = ""
    ) -> None:
        self.width, self.height, self.alt = width, height, alt or title or "A diagram"
        self.title = title
        self.elements: list[str] = []
        self.top: float = MARGIN  # the first free y under the title
        if title:
            lines = wrap(title, width - 2 * MARGIN, 15, bold=True)
            self.text(MARGIN, 14 + 9.4 * len(lines), "\n".join(lines), size=15, bold=True)
            self.top = 21 + 19 * len(lines)

    def shapes(self) -> str:
        shapes = "".join(self.elements)
        return _HATCH_PATTERN + shapes if HATCH in shapes else shapes

    def _add(self, tag: str, attributes: str, tip: str = "", **pen: Any) -> None:
        ending = f"><title>{escape(tip, quote=False)}</title></{tag}>" if tip else "/>"
        self.elements.append(f"<{tag} {attributes}{_pen(**pen)}{ending}")

    def rect(
        self, x: float, y: float, width: float, height: float, fill: str = PANEL, **look: Any
    ) -> None:
        """From its top left corner. `fill` may also be "none" or HATCH, and `radius` rounds it."""
        corner = f' rx="{radius:g}"' if (radius := look.pop("radius", 0)) else ""
        self._add("rect", f'{placed(x, y, width, height)}{corner} fill="{fill}"', **look)

    def cell(self, box: Box, label: str, fill: str, size: float = 11, **look: Any) -> None:
        """A rectangle with its label in the middle, if there is room for it."""
        x, y, width, height = box
        self.rect(*box, fill, **look)
        if text_width(label, size) + 2 < width and height >= size:
            centre = (x + width / 2, y + height / 2)
            self.text(*centre, label, size=size, colour=ink_on(fill), anchor="middle")

    def rects(self, boxes: Iterable[Box], fill: str) -> None:
        """Many rectangles (x, y, width, height) of one colour, in a third of the bytes."""
        path = "".join(f"M{px(x)} {px(y)}h{px(w)}v{px(h)}H{px(x)}z" for x, y, w, h in boxes)
        if path:
            self._add("path", f'd="{path}" fill="{fill}"')

    def box(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        label: str = "",
        fill: str = PANEL,
        **look: Any,
    ) -> None:
        """A rounded rectangle with its label wrapped and centred, in a `size` and maybe `bold`."""
        size, bold = look.pop("size", 12), look.pop("bold", False)
        self.rect(x, y, width, height, fill, **({"stroke": GREY, "radius": 4} | look))
        lines = "\n".join(wrap(label, width - 8, size, bold=bold))
        centre = (x + width / 2, y + height / 2)
        self.text(*centre, lines, size=size, colour=ink_on(fill), anchor="middle", bold=bold)

    def circle(self, x: float, y: float, radius: float, fill: str = INK, **look: Any) -> None:
        self._add("circle", f'cx="{px(x)}" cy="{px(y)}" r="{radius:g}" fill="{fill}"', **look)

    def dots(self, points: Iterable[Point], colour: str, radius: float = 1.5) -> None:
        """Many small dots of one colour. Those that touch in a column become one stroke."""
        strokes: list[list[float]] = []
        for x, y in sorted(points):
            if strokes and strokes[-1][0] == x and y - strokes[-1][2] <= 1.5 * radius:
                strokes[-1][2] = y
            else:
                strokes.append([x, y, y])
        path = "".join(f"M{px(x)} {px(top)}v{px(end - top)}" for x, top, end in strokes)
        self._add("path", f'd="{path}" stroke-linecap="round"{_pen(colour, 2 * radius)}')

    def line(
        self, points: Sequence[Point], colour: str = INK, *, width: float = 1, **look: Any
    ) -> None:
        shape = f'd="{_through(points)}" fill="none" stroke-linejoin="round"'
        self._add("path", shape, stroke=colour, stroke_width=width, **look)

    def polygon(self, points: Sequence[Point], fill: str = INK, **look: Any) -> None:
        self._add("path", f'd="{_through(points)}z" fill="{fill}"', **look)

    def arrow(
        self, points: Sequence[Point], colour: str = MUTED, *, label: str = "", **look: Any
    ) -> None:
        """A line with a head on its last point. The label stands by its longest stretch."""
        (x0, y0), (x1, y1) = points[-2:]
        length = math.hypot(x1 - x0, y1 - y0) or 1
        width = look.setdefault("width", 1.5)
        head = 5 + 2 * width
        dx, dy = (x1 - x0) / length * head, (y1 - y0) / length * head
        x, y = x1 - dx, y1 - dy
        self.line([*points[:-1], (x + dx / 9, y + dy / 9)], colour, **look)
        self.polygon([(x1, y1), (x - dy / 2, y + dx / 2), (x + dy / 2, y - dx / 2)], colour)
        if label:
            (x0, y0), (x1, y1) = max(pairwise(points), key=lambda ends: math.dist(*ends))
            x, y = (x0 + x1) / 2, (y0 + y1) / 2
            if abs(x1 - x0) >= abs(y1 - y0):
                y -= 3 + width / 2 + 7 * (label.count("\n") + 1)
                self.text(x, y, label, size=11, colour=colour, anchor="middle", halo=True)
            else:
                self.text(x + 6 + width / 2, y, label, size=11, colour=colour, halo=True)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        *,
        size: float = 12,
        colour: str = INK,
        anchor: Anchor = "start",
        bold: bool = False,
        mono: bool = False,
        halo: bool = False,
        upright: bool = False,
    ) -> None:
        """Text whose vertical middle is at y. `halo` clears what lies behind the letters, and
        `upright` turns the text to read upwards."""
        options = {
            f' font-size="{size:g}"': size != 12,
            f' fill="{colour}"': colour != INK,
            f' text-anchor="{anchor}"': anchor != "start",
            ' font-weight="bold"': bold,
            f' font-family="{MONO}"': mono,
            f'{_pen(PAPER, 3)} paint-order="stroke" stroke-linejoin="round"': halo,
            f' transform="rotate(-90 {px(x)} {px(y)})"': upright,
        }
        style = "".join(attribute for attribute, wanted in options.items() if wanted)
        lines = str(text).split("\n")
        for row, line in enumerate(lines):
            baseline = y + size * (0.35 + 1.25 * (row - (len(lines) - 1) / 2))
            if line:
                content = escape(line, quote=False)
                self.elements.append(
                    f'<text x="{px(x)}" y="{px(baseline)}"{style}>{content}</text>'
                )

    def remark(self, x: float, y: float, text: str, anchor: Anchor = "start") -> None:
        """Small grey text, such as a tick's."""
        self.text(x, y, text, size=11, colour=MUTED, anchor=anchor)

    def paragraph(self, x: float, y: float, text: str, *, width: float = 0) -> float:
        """Wrapped text from its top left corner. Returns the y under it."""
        lines = wrap(text, width or self.width - MARGIN - x) if text else []
        self.text(x, y + 7.5 * len(lines), "\n".join(lines), colour=MUTED)
        return y + 15 * len(lines)

    def legend(self, x: float, y: float, fills: Mapping[str, str]) -> float:
        """A swatch for each label, in as many rows as it takes. Returns the y under it."""
        left = x
        for label, fill in fills.items():
            room = 17 + text_width(label)
            if x > left and x + room > self.width - MARGIN:
                x, y = left, y + 18
            self.rect(x, y + 3, 12, 12, fill, radius=2, stroke=GREY if fill == HATCH else None)
            self.text(x + 17, y + 9, label)
            x += room + 16
        return y + 18 if fills else y

    def place(self, picture: Picture, x: float, y: float) -> None:
        """Draw another picture with its top left corner at (x, y)."""
        shapes = picture.shapes().replace(_HATCH_PATTERN, "")
        self.elements.append(f'<g transform="translate({px(x)} {px(y)})">{shapes}</g>')


def beside(*pictures: Picture) -> Picture:
    """The pictures side by side, as one. Make each narrow, so that the row is about 760 wide."""
    canvas = Canvas(0, 0, alt=" Beside it: ".join(picture.alt for picture in pictures))
    for picture in pictures:
        canvas.place(picture, canvas.width, 0)
        canvas.width += picture.width
        canvas.warnings += picture.warnings
        canvas.height = max(canvas.height, picture.height)
    return canvas
