"""matplotlib's back end for a Canvas.

Its own back ends measure text with the host's fonts, so their bytes differ from machine to
machine. This one places text by its anchor, so strict nbval can compare a chart, and a chart
takes the theme's colours like any other picture.
"""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_hex
from matplotlib.image import imsave
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from npulab.views.canvas import HATCH, Anchor, Canvas, px
from npulab.views.style import text_width

HALO = "halo"  # the gid of a text that clears what lies behind its letters
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
_ANCHORS: dict[str, Anchor] = {"left": "start", "center": "middle", "right": "end"}
_MIDDLE_EMS = {"top": 0.5, "bottom": -0.6, "baseline": -0.35}  # below the anchor
_FEW_MARKERS = 200


class Painter(RendererBase):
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
        if parts:
            corners = np.array([points[-2:] for points, code in parts if code in _COMMANDS])
            clip = None if self._inside(gc, corners).all() else self._clip(gc)
            self.canvas.path(outline, look, clip)

    def _clip(self, gc: Any) -> tuple[float, float, float, float]:
        box = gc.get_clip_rectangle()
        if box is None:
            return 0, 0, self.canvas.width, self.canvas.height
        return box.x0, self.canvas.height - box.y1, box.width, box.height

    def _inside(self, gc: Any, points: Any) -> Any:
        x, y, width, height = self._clip(gc)
        return ((points > (x - 0.5, y - 0.5)) & (points < (x + width + 0.5, y + height + 0.5))).all(
            1
        )

    def draw_markers(
        self,
        gc: Any,
        marker_path: Any,
        marker_trans: Any,
        path: Any,
        trans: Any,
        rgbFace: Any = None,
    ) -> None:
        points = (trans + self.flip).transform(path.vertices)
        points = points[self._inside(gc, points)]
        if len(points) > _FEW_MARKERS:  # those that fall on one spot are drawn once
            spots = np.unique(np.round(points / 2) * 2, axis=0)
            self.canvas.dots(map(tuple, spots.tolist()), to_hex(rgbFace or gc.get_rgb()))
            return
        gc.set_clip_rectangle(None)  # a marker on the edge is drawn whole
        for x, y in points:
            place = Affine2D().translate(x, self.canvas.height - y)
            self.draw_path(gc, marker_path, marker_trans + place, rgbFace)

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if not gc.get_rgb()[3]:
            return
        if ismath or angle not in (0, 90) or (angle and not mtext):
            return super().draw_text(gc, x, y, s, prop, angle, ismath)  # as outlines
        size, across, down = prop.get_size_in_points(), "left", "baseline"
        if mtext:
            x, y = (mtext.get_transform() + self.flip).transform(mtext.get_unitless_position())
            across, down = mtext.get_horizontalalignment(), mtext.get_verticalalignment()
        self.canvas.text(
            x,
            y + (0 if angle else size * _MIDDLE_EMS.get(down, 0)),
            s,
            size=size,
            colour=to_hex(gc.get_rgb()),
            anchor=_ANCHORS[across],
            bold=prop.get_weight() == "bold",
            halo=bool(mtext) and mtext.get_gid() == HALO,
            upright=bool(angle),
        )

    def draw_image(self, gc: Any, x: float, y: float, im: Any, transform: Any = None) -> None:
        png = io.BytesIO()
        imsave(png, im[::-1], format="png")
        height, width = im.shape[:2]
        self.canvas.image(x, self.canvas.height - y - height, width, height, png.getvalue())


def _paint(what: str, colour: Any) -> str:
    if colour is None:
        return f'{what}="none"'
    faint = len(colour) > 3 and colour[3] < 1
    return f'{what}="{to_hex(colour)}"' + (f' {what}-opacity="{colour[3]:.2f}"' if faint else "")
