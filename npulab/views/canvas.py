"""Shapes and text at pixel positions. Every picture is drawn with these."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import pairwise
from typing import Literal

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


def _place(x: float, y: float, width: float, height: float) -> str:
    return f'x="{px(x)}" y="{px(y)}" width="{px(width)}" height="{px(height)}"'


def _stroke(colour: str | None, width: float, dashed: bool) -> str:
    if colour is None:
        return ""
    thickness = "" if width == 1 else f' stroke-width="{width:g}"'
    return f' stroke="{colour}"{thickness}' + (' stroke-dasharray="5 4"' if dashed else "")


class Canvas(Picture):
    """A blank picture. x runs right and y runs down, in pixels from the top left corner.

    A `title` takes the top 40 pixels. `height` may be set after drawing, once it is known.
    `tip` is a tooltip, which shows in widgets.
    """

    def __init__(
        self, width: float = WIDTH, height: float = 300, title: str = "", *, alt: str = ""
    ) -> None:
        self.width, self.height, self.alt = width, height, alt or title or "A diagram"
        self._shapes: list[str] = []
        self.top: float = MARGIN  # the first free y under the title
        if title:
            lines = wrap(title, width - 2 * MARGIN, 15, bold=True)
            self.text(MARGIN, 14 + 9.4 * len(lines), "\n".join(lines), size=15, bold=True)
            self.top = 21 + 19 * len(lines)

    def shapes(self) -> str:
        shapes = "".join(self._shapes)
        return _HATCH_PATTERN + shapes if HATCH in shapes else shapes

    def _add(self, tag: str, attributes: str, tip: str = "") -> None:
        ending = f"><title>{escape(tip, quote=False)}</title></{tag}>" if tip else "/>"
        self._shapes.append(f"<{tag} {attributes}{ending}")

    def rect(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        fill: str = PANEL,
        *,
        stroke: str | None = None,
        stroke_width: float = 1,
        dashed: bool = False,
        radius: float = 0,
        tip: str = "",
    ) -> None:
        """A rectangle from its top left corner. `fill` may also be "none" or HATCH."""
        place = _place(x, y, width, height)
        corner = f' rx="{radius:g}"' if radius else ""
        outline = _stroke(stroke, stroke_width, dashed)
        self._add("rect", f'{place}{corner} fill="{fill}"{outline}', tip)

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
        *,
        stroke: str | None = GREY,
        size: float = 12,
        bold: bool = False,
        dashed: bool = False,
        tip: str = "",
    ) -> None:
        """A rounded rectangle with its label wrapped and centred."""
        self.rect(x, y, width, height, fill, stroke=stroke, dashed=dashed, radius=4, tip=tip)
        lines = "\n".join(wrap(label, width - 8, size, bold=bold))
        centre = (x + width / 2, y + height / 2)
        self.text(*centre, lines, size=size, colour=ink_on(fill), anchor="middle", bold=bold)

    def circle(
        self,
        x: float,
        y: float,
        radius: float,
        fill: str = INK,
        *,
        stroke: str | None = None,
        stroke_width: float = 1,
        tip: str = "",
    ) -> None:
        place = f'cx="{px(x)}" cy="{px(y)}" r="{radius:g}"'
        self._add("circle", f'{place} fill="{fill}"{_stroke(stroke, stroke_width, False)}', tip)

    def dots(self, points: Iterable[Point], colour: str, radius: float = 1.5) -> None:
        """Many small dots of one colour. Those that touch in a column become one stroke."""
        strokes: list[list[float]] = []
        for x, y in sorted(points):
            if strokes and strokes[-1][0] == x and y - strokes[-1][2] <= 1.5 * radius:
                strokes[-1][2] = y
            else:
                strokes.append([x, y, y])
        path = "".join(f"M{px(x)} {px(top)}v{px(end - top)}" for x, top, end in strokes)
        pen = _stroke(colour, 2 * radius, False)
        self._add("path", f'd="{path}" stroke-linecap="round"{pen}')

    def line(
        self,
        points: Sequence[Point],
        colour: str = INK,
        *,
        width: float = 1,
        dashed: bool = False,
    ) -> None:
        """A line through the points."""
        path = " ".join(f"{px(x)} {px(y)}" for x, y in points)
        joins = ' stroke-linejoin="round"' if len(points) > 2 else ""
        self._add("path", f'd="M{path}" fill="none"{_stroke(colour, width, dashed)}{joins}')

    def polygon(self, points: Sequence[Point], fill: str = INK, *, tip: str = "") -> None:
        path = " ".join(f"{px(x)} {px(y)}" for x, y in points)
        self._add("path", f'd="M{path}z" fill="{fill}"', tip)

    def path(self, outline: str, look: str, clip: Box | None = None) -> None:
        """SVG's own path, with its attributes in `look`, cut to the box `clip`."""
        shape = f'<path d="{outline}" {look}/>'
        if clip:
            view = " ".join(map(px, clip))
            shape = f'<svg {_place(*clip)} viewBox="{view}">{shape}</svg>'
        self._shapes.append(shape)

    def image(self, x: float, y: float, width: float, height: float, png: bytes) -> None:
        data = base64.b64encode(png).decode("ascii")
        self._add("image", f'{_place(x, y, width, height)} href="data:image/png;base64,{data}"')

    def arrow(
        self,
        points: Sequence[Point],
        colour: str = MUTED,
        *,
        label: str = "",
        width: float = 1.5,
        dashed: bool = False,
    ) -> None:
        """A line with a head on its last point. The label stands by its longest stretch."""
        (x0, y0), (x1, y1) = points[-2:]
        length = math.hypot(x1 - x0, y1 - y0) or 1
        head = 5 + 2 * width
        dx, dy = (x1 - x0) / length * head, (y1 - y0) / length * head
        x, y = x1 - dx, y1 - dy
        self.line([*points[:-1], (x + dx / 9, y + dy / 9)], colour, width=width, dashed=dashed)
        self.polygon([(x1, y1), (x - dy / 2, y + dx / 2), (x + dy / 2, y - dx / 2)], colour)
        if label:
            stretches = pairwise(points)
            (x0, y0), (x1, y1) = max(stretches, key=lambda ends: math.dist(*ends))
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
        style = "".join(
            attribute
            for wanted, attribute in (
                (size != 12, f' font-size="{size:g}"'),
                (colour != INK, f' fill="{colour}"'),
                (anchor != "start", f' text-anchor="{anchor}"'),
                (bold, ' font-weight="bold"'),
                (mono, f' font-family="{MONO}"'),
                (halo, f' stroke="{PAPER}" stroke-width="3" paint-order="stroke"'),
                (halo, ' stroke-linejoin="round"'),
                (upright, f' transform="rotate(-90 {px(x)} {px(y)})"'),
            )
            if wanted
        )
        lines = str(text).split("\n")
        for row, line in enumerate(lines):
            baseline = y + size * (0.35 + 1.25 * (row - (len(lines) - 1) / 2))
            if line:
                content = escape(line, quote=False)
                self._shapes.append(f'<text x="{px(x)}" y="{px(baseline)}"{style}>{content}</text>')

    def paragraph(
        self, x: float, y: float, text: str, *, width: float = 0, colour: str = MUTED
    ) -> float:
        """Wrapped text from its top left corner. Returns the y under it."""
        lines = wrap(text, width or self.width - MARGIN - x)
        self.text(x, y + 7.5 * len(lines), "\n".join(lines), colour=colour)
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
        self._shapes.append(f'<g transform="translate({px(x)} {px(y)})">{shapes}</g>')


def beside(*pictures: Picture) -> Picture:
    """The pictures side by side, as one. Make each narrow, so that the row is about 760 wide."""
    canvas = Canvas(0, 0, alt=" Beside it: ".join(picture.alt for picture in pictures))
    for picture in pictures:
        canvas.place(picture, canvas.width, 0)
        canvas.width += picture.width
        canvas.warnings += picture.warnings
        canvas.height = max(canvas.height, picture.height)
    return canvas
