"""A matplotlib figure as a picture, in the course's one style."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from npulab.runtime.imports import import_whole
from npulab.views.axes import round_ticks, spaced, tick_label
from npulab.views.canvas import HATCH, Canvas
from npulab.views.style import COLOURS, GREY, INK, MARGIN, MUTED, RULE, text_width
from npulab.views.view import Picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_RENDERER = "npulab.views.charts.renderer"  # which loads matplotlib
BOTTOM_PX = 50  # under the axes, for the ticks and the label
_TICKS = {"labelcolor": MUTED, "labelsize": 11, "major.pad": 7, "major.size": 0, "color": "none"}
STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.facecolor": "none",
    "axes.labelcolor": INK,
    "axes.linewidth": 1,
    "axes.prop_cycle": f"cycler('color', {list(COLOURS)})",
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
    "axes.xmargin": 0.025,
    "axes.ymargin": 0.08,
    "figure.facecolor": "none",
    "font.size": 12,
    "grid.color": RULE,
    "grid.linewidth": 1,
    "lines.dashed_pattern": (5, 4),
    "lines.scale_dashes": False,
    "text.color": INK,
    "text.parse_math": False,
    **{f"{axis}tick.{name}": value for axis in "xy" for name, value in _TICKS.items()},
}


@contextmanager
def styled() -> Iterator[None]:
    """Our style alone, whatever the user's matplotlibrc says, and only inside the block."""
    # A slow first import would announce its font cache on stderr, in the middle of a lesson.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with import_whole(_RENDERER).matplotlib.style.context(["default", STYLE]):
        yield


def _swatch(handle: Any) -> str:
    from matplotlib.colors import to_hex, to_rgba_array

    artist = handle[0] if isinstance(handle, tuple) else handle
    if not hasattr(artist, "get_facecolor"):
        return to_hex(artist.get_color())
    colours = [*to_rgba_array(artist.get_facecolor()), *to_rgba_array(artist.get_edgecolor())]
    return HATCH if artist.get_hatch() else next((to_hex(c) for c in colours if c[3]), GREY)


class Chart(Picture):
    """One pair of matplotlib axes. Whatever is drawn on `ax` shows in the picture."""

    right_px: float = 24  # room beside the axes
    above_px: float = 10

    @styled()
    def __init__(self, width: float, height: float, alt: str, **settings: Any) -> None:
        """The settings are those of matplotlib's axes, such as `title` and `xlabel`."""
        from matplotlib.figure import Figure

        self.width, self.height, self.alt = width, height, alt
        self.figure = Figure(dpi=72)
        self.ax: Axes = self.figure.add_axes((0, 0, 1, 1), **settings)
        self.ax.title.set_visible(False)  # the header has it
        self.ax.minorticks_off()
        for axis in (self.ax.xaxis, self.ax.yaxis):
            axis.set_major_formatter(lambda value, _place: tick_label(value))

    def header(self) -> tuple[Canvas, float]:
        """A canvas with the title and legend, as every picture has them, and the y under them."""
        canvas = Canvas(self.width, self.height, self.ax.get_title())
        handles, labels = self.ax.get_legend_handles_labels()
        fills = dict(zip(labels, map(_swatch, handles), strict=True))
        top = canvas.legend(MARGIN, canvas.top - 2, {} if self.ax.get_legend() else fills)
        return canvas, top + self.above_px

    def ticks(self, axis: Axis, room_px: float) -> list[float]:
        """For an axis on which the user has set none."""
        low, high = sorted(axis.get_view_interval())
        count = max(room_px // (62 if axis is self.ax.xaxis else 36), 3)
        return round_ticks(low, high, count, log=axis.get_scale() == "log")

    def place_labels(self) -> None:
        """Set what depends on pixels, after the axes are placed."""

    @styled()
    def shapes(self) -> str:
        canvas, top = self.header()
        self._place_axes(tall=max(self.height - top - BOTTOM_PX, 1))
        self.place_labels()
        self.figure.draw(import_whole(_RENDERER).CanvasRenderer(canvas))
        return canvas.shapes()

    def _place_axes(self, tall: float) -> None:
        ax, width, height = self.ax, self.width, self.height
        self._set_ticks(ax.yaxis, tall)
        names = [text_width(label.get_text()) for label in _in_sight(ax.yaxis)]
        left = (42 if ax.get_ylabel() else 28) + max(names, default=0)
        wide = max(width - left - self.right_px, 1)
        self.figure.set_size_inches(width / 72, height / 72)
        ax.set_position((left / width, BOTTOM_PX / height, wide / width, tall / height))
        ax.xaxis.set_label_coords(0.5, -25 / tall)
        ax.yaxis.set_label_coords((20 - left) / wide, 0.5)
        self._set_ticks(ax.xaxis, wide)
        place = ax.get_xaxis_transform().transform
        labels = {(place(x.get_position())[0], x.get_text()): x for x in _in_sight(ax.xaxis)}
        kept = set(spaced(sorted(labels), width))
        for key, label in labels.items():
            label.set_visible(key in kept)

    def _set_ticks(self, axis: Axis, room_px: float) -> None:
        from matplotlib.ticker import FixedLocator

        if axis.isDefault_majloc:
            axis.set_major_locator(FixedLocator(self.ticks(axis, room_px)))
            axis.isDefault_majloc = True


def _in_sight(axis: Axis) -> list[Any]:
    """The labels of the ticks that lie within the axis's limits."""
    axis.get_majorticklabels()  # which brings them up to date
    low, high = sorted(axis.get_view_interval())
    return [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
