"""matplotlib's back end for a Canvas.

The bytes of matplotlib's own SVG differ from one release to the next, as it places text by the
font's outlines. This one places text by its anchor, so strict nbval can compare a chart on any
machine, and a chart takes the theme's colours like any other picture.
"""

from __future__ import annotations

import base64
import io
from typing import Any

import matplotlib.figure
import matplotlib.style  # noqa: F401  (charts load all that they need by loading this module)
import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_hex
from matplotlib.image import imsave
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox

from npulab.views.canvas import HATCH, Anchor, Canvas, placed, px
from npulab.views.style import text_width

_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
_ANCHORS: dict[str, Anchor] = {"left": "start", "center": "middle", "right": "end"}
_MIDDLE_EMS = {"top": 0.5, "bottom": -0.6, "baseline": -0.35}  # below the anchor
_FEW_MARKERS = 200


class CanvasRenderer(RendererBase):
    """Draws a figure of 72 dots an inch, so that a point is a pixel."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self.canvas = canvas
        self.flip = Affine2D().scale(1, -1).translate(0, canvas.height)

    def get_canvas_width_height(self) -> tuple[float, float]:
        return self.canvas.width, self.canvas.height

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        if ismath:
            return super().get_text_width_height_descent(s, prop, ismath)
        size = prop.get_size_in_points()
        return text_width(s, size), size, size / 5

    def draw_path(self, gc: Any, path: Any, transform: Any, rgbFace: Any = None) -> None:
        thin = rgbFace is None and path.should_simplify
        parts = list(path.iter_segments(transform + self.flip, simplify=thin))
        outline = "".join(
            _COMMANDS[code] + " ".join(map(px, points)) if code in _COMMANDS else "z"
            for points, code in parts
        )
        look = f'fill="{HATCH}"' if gc.get_hatch() else _paint("fill", rgbFace)
        if gc.get_linewidth() and gc.get_rgb()[3]:
            look += f' {_paint("stroke", gc.get_rgb())} stroke-width="{gc.get_linewidth():g}"'
            if dashes := gc.get_dashes()[1]:
                look += f' stroke-dasharray="{" ".join(map(px, dashes))}"'
        shape = f'<path d="{outline}" {look}/>'
        corners = [points[-2:] for points, code in parts if code in _COMMANDS]
        if not self._inside(gc, corners).all():
            box = self._clip(gc).bounds
            shape = f'<svg {placed(*box)} viewBox="{" ".join(map(px, box))}">{shape}</svg>'
        self.canvas.elements += [shape] if parts else []

    def _clip(self, gc: Any) -> Bbox:
        whole = Bbox.from_bounds(0, 0, self.canvas.width, self.canvas.height)
        return Bbox.union([(gc.get_clip_rectangle() or whole).transformed(self.flip)])

    def _inside(self, gc: Any, points: Any) -> Any:
        box, points = self._clip(gc).padded(0.5), np.reshape(points, (-1, 2))
        return ((box.min < points) & (points < box.max)).all(axis=1)

    def draw_markers(
        self, gc: Any, marker: Any, size: Any, path: Any, transform: Any, fill: Any = None
    ) -> None:
        points = (transform + self.flip).transform(path.vertices)
        points = points[self._inside(gc, points)]
        if len(points) > _FEW_MARKERS:  # those that fall on one spot are drawn once
            spots = np.unique(np.round(points / 2) * 2, axis=0)
            self.canvas.dots(map(tuple, spots.tolist()), to_hex(fill or gc.get_rgb()))
            return
        gc.set_clip_rectangle(None)  # a marker on the edge is drawn whole
        for x, y in self.flip.transform(points):
            self.draw_path(gc, marker, size + Affine2D().translate(x, y), fill)

    def draw_text(  # type: ignore[override]
        self, gc: Any, x: float, y: float, text: str, font: Any, angle: float, **options: Any
    ) -> None:
        artist, size = options.get("mtext"), font.get_size_in_points()
        if options.get("ismath") or angle not in (0, 90) or (angle and not artist):
            return super().draw_text(gc, x, y, text, font, angle, **options)  # as outlines
        look: dict[str, Any] = {"bold": font.get_weight() == "bold", "upright": bool(angle)}
        middle_ems = _MIDDLE_EMS["baseline"]
        if artist:  # a line of its own, which matplotlib lets us place
            x, y = (artist.get_transform() + self.flip).transform(artist.get_unitless_position())
            middle_ems = 0 if angle else _MIDDLE_EMS.get(artist.get_va(), 0)
            look |= {"anchor": _ANCHORS[artist.get_ha()], "halo": artist.get_gid() == "halo"}
        colour = to_hex(gc.get_rgb())
        self.canvas.text(x, y + size * middle_ems, text, size=size, colour=colour, **look)

    def draw_image(self, gc: Any, x: float, y: float, im: Any, transform: Any = None) -> None:
        png = io.BytesIO()
        imsave(png, im[::-1], format="png")
        height, width = im.shape[:2]
        place = placed(x, self.canvas.height - y - height, width, height)
        data = base64.b64encode(png.getvalue()).decode("ascii")
        self.canvas.elements.append(f'<image {place} href="data:image/png;base64,{data}"/>')


def _paint(what: str, colour: Any) -> str:
    if colour is None:
        return f'{what}="none"'
    faint = len(colour) > 3 and colour[3] < 1
    return f'{what}="{to_hex(colour)}"' + (f' {what}-opacity="{colour[3]:.2f}"' if faint else "")
