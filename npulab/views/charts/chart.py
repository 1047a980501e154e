"""A matplotlib figure as a picture, in the course's one style."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from npulab.profile.formats import format_number
from npulab.runtime.imports import import_whole
from npulab.views.canvas import HATCH, Canvas
from npulab.views.style import COLOURS, GREY, INK, MARGIN, MUTED, RULE, text_width
from npulab.views.view import Picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BOTTOM_PX = 50  # under the axes, for the ticks and the label
STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.facecolor": "none",
    "axes.labelcolor": INK,
    "axes.linewidth": 1,
    "axes.prop_cycle": f"cycler('color', {list(COLOURS)})",
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titley": 1.02,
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
    **{f"{axis}tick.labelcolor": MUTED for axis in "xy"},
    **{f"{axis}tick.labelsize": 11 for axis in "xy"},
    **{f"{axis}tick.major.pad": 7 for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    "xtick.bottom": False,
    "ytick.left": False,
}


@cache
def _settings() -> dict[Any, Any]:
    # A slow first import would announce its font cache on stderr, in the middle of a lesson.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    for name in ("matplotlib.style", "matplotlib.figure", "npulab.views.charts.backend"):
        import_whole(name)
    import matplotlib.style

    with matplotlib.style.context(["default", STYLE]):
        return {key: matplotlib.rcParams[key] for key in matplotlib.rcParams if key != "backend"}


@contextmanager
def styled() -> Iterator[None]:
    """Our style alone, whatever the user's matplotlibrc says, and only inside the block."""
    settings = _settings()
    from matplotlib import rc_context, rcParams

    # Only what differs, as matplotlib takes milliseconds to validate them all.
    with rc_context({key: value for key, value in settings.items() if rcParams[key] != value}):
        yield


def tick_label(value: float, _place: object = None) -> str:
    if 1e-3 <= abs(value) < 100:
        return f"{value:g}".replace("-", "−")
    return f"{value:,g}" if 100 <= value < 1e5 else format_number(value)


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

    def __init__(
        self, title: str, x_label: str, y_label: str, width: float, height: float, alt: str
    ) -> None:
        self.width, self.height, self.alt = width, height, alt
        with styled():
            from matplotlib.figure import Figure

            self.figure = Figure(dpi=72)
            self.ax: Axes = self.figure.add_axes((0.1, 0.15, 0.85, 0.75))
            self.ax.set(title=title, xlabel=x_label, ylabel=y_label)

    @property
    def axes(self) -> Axes:
        return self.ax

    def header(self) -> tuple[Canvas, float]:
        """A canvas with the title and legend, as every picture has them, and the y under them."""
        canvas = Canvas(self.width, self.height, self.ax.get_title())
        handles, labels = self.ax.get_legend_handles_labels()
        fills = dict(zip(labels, map(_swatch, handles), strict=True))
        top = canvas.legend(MARGIN, canvas.top - 2, {} if self.ax.get_legend() else fills)
        return canvas, top + self.above_px

    def choose_ticks(self, height_px: float) -> None:
        """Set the limits and ticks, before the axes are placed."""

    def place_labels(self) -> None:
        """Set what depends on pixels, after the axes are placed."""

    def shapes(self) -> str:
        with styled():
            from npulab.views.charts.backend import Painter

            canvas, top = self.header()
            self._place_axes(top)
            self.place_labels()
            self.ax.title.set_visible(False)  # the header has it
            self.figure.draw(Painter(canvas))
            self.ax.title.set_visible(True)
        return canvas.shapes()

    def _place_axes(self, top: float) -> None:
        ax, width, height = self.ax, self.width, self.height
        tall = max(height - top - BOTTOM_PX, 1)
        self.choose_ticks(tall)
        low, high = sorted(ax.get_ylim())
        shown = [label for label in ax.get_yticklabels() if low <= label.get_position()[1] <= high]
        names = [text_width(label.get_text()) for label in shown]
        left = (42 if ax.get_ylabel() else 28) + max(names, default=0)
        wide = max(width - left - self.right_px, 1)
        self.figure.set_size_inches(width / 72, height / 72)
        ax.set_position((left / width, BOTTOM_PX / height, wide / width, tall / height))
        ax.xaxis.set_label_coords(0.5, -25 / tall)
        ax.yaxis.set_label_coords((20 - left) / wide, 0.5)
        free_from = -math.inf
        for label in ax.get_xticklabels():  # drop those that would touch
            x = ax.get_xaxis_transform().transform(label.get_position())[0]
            half = text_width(label.get_text(), 11) / 2
            fits = left - 1 <= x and free_from <= x - half and x + half < width - 2
            label.set_color(MUTED if fits else "none")
            free_from = x + half + 6 if fits else free_from
