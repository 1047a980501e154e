"""Line and scatter charts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npulab.views.axes import tick_label
from npulab.views.charts.chart import Chart, styled
from npulab.views.style import COLOURS, GREY, INK, MUTED, ORANGE, PAPER, WIDTH, text_width, tint

Values = NDArray[np.float64]
Range = tuple[float, float]
Ticks = Mapping[float, str] | Iterable[float]
_FEW_POINTS = 40  # up to here each point gets a marker
# Where a label may stand, best first: its side of the point (1 right, -1 left), and pixels up.
# Level with the point comes first, as a label on a diagonal can seem to name a neighbour.
_PLACES = [(1, 0), (-1, 0), *((side, up) for up in (-12, 12, -28, 28) for side in (1, -1, 0))]


class Plot(Chart):
    """A chart of y against x. Each method adds to it and returns it, so calls can be chained.

    Put the unit in each axis label. None, NaN and inf leave gaps.
    """

    def __init__(
        self,
        title: str,
        x_label: str,
        y_label: str,
        *,
        log_x: bool = False,
        log_y: bool = False,
        x_range: Range | None = None,
        y_range: Range | None = None,
        x_ticks: Ticks | None = None,
        y_ticks: Ticks | None = None,
        width: float = WIDTH,
        height: float = 340,
    ) -> None:
        alt = f"{title}: {y_label} against {x_label}"
        super().__init__(width, height, alt, title=title, xlabel=x_label, ylabel=y_label)
        self._series: list[Any] = []
        self._labels: list[tuple[Any, list[tuple[float, float]], Any]] = []
        self._set_up("x", log_x, x_range, x_ticks)
        self._set_up("y", log_y, y_range, y_ticks)

    @styled()
    def _set_up(self, name: str, log: bool, limits: Range | None, ticks: Ticks | None) -> None:
        from matplotlib.ticker import FixedLocator

        if limits and not (0 if log else -math.inf) < limits[0] < limits[1] < math.inf:
            raise ValueError(f"the range {limits} must rise, and on a log axis be above 0")
        self.ax.set(**{f"{name}scale": "log" if log else "linear"})
        self.ax.set(**({f"{name}lim": limits} if limits else {}))
        self.ax.minorticks_off()
        axis, names = getattr(self.ax, f"{name}axis"), ticks if isinstance(ticks, Mapping) else {}
        axis.grid(True)
        axis.set_major_formatter(lambda value, _place: names.get(value, tick_label(value)))
        if ticks is not None:
            axis.set_major_locator(FixedLocator(sorted(ticks)))

    def line(
        self,
        x: ArrayLike,
        y: ArrayLike,
        label: str = "",
        *,
        colour: str | None = None,
        dashed: bool = False,
        markers: bool = True,
    ) -> Self:
        """Points joined by a line. Up to 40 points get markers, unless `markers` is False."""
        marked = markers and not dashed and np.size(x) <= _FEW_POINTS
        return self._add(x, y, label, colour, ls="--" if dashed else "-", marker="o" * marked)

    def scatter(
        self, x: ArrayLike, y: ArrayLike, label: str = "", *, colour: str | None = None
    ) -> Self:
        """Points alone. Those that fall on one spot are drawn once, so many are cheap."""
        return self._add(x, y, label, colour, ls="", marker="o")

    @styled()
    def _add(self, x: ArrayLike, y: ArrayLike, label: str, colour: str | None, **look: Any) -> Self:
        xs, ys = (np.asarray(values, dtype=np.float64).ravel() for values in (x, y))
        if len(xs) != len(ys):
            raise ValueError(f"x has {len(xs)} values and y has {len(ys)}: they must match")
        colour = colour or (*COLOURS, GREY)[len(self._series) % (len(COLOURS) + 1)]
        look |= {"color": colour, "lw": 2, "ms": 8 if len(xs) <= _FEW_POINTS else 5, "mec": PAPER}
        self._series += self.ax.plot(*self._usable(xs, ys), label=label, **look)
        return self

    def _usable(self, x: ArrayLike, y: ArrayLike) -> Iterable[Values]:
        for given, scale in ((x, self.ax.get_xscale()), (y, self.ax.get_yscale())):
            values = np.asarray(given, np.float64)
            yield np.where(np.isfinite(values) & ((values > 0) | (scale != "log")), values, np.nan)

    @styled()
    def mark(self, x: float, y: float, text: str = "", *, colour: str = INK) -> Self:
        """A ring round one point, with a note beside it."""
        self.ax.plot(*self._usable([x], [y]), "o", ms=14, mfc="none", mec=colour)
        return self._label(text, colour, [(x, y)], self.ax.transData)

    @styled()
    def hline(self, y: float, text: str = "", *, colour: str = MUTED) -> Self:
        """A dashed level, such as a limit."""
        self.ax.axhline(y, color=colour, lw=1.2, ls="--")
        return self._label(text, colour, [(1, y), (0, y)], self.ax.get_yaxis_transform())

    @styled()
    def vline(self, x: float, text: str = "", *, colour: str = MUTED) -> Self:
        """A dashed upright line, such as the slider's present value."""
        self.ax.axvline(x, color=colour, lw=1.2, ls="--")
        return self._label(text, colour, [(x, 0.95), (x, 0.05)], self.ax.get_xaxis_transform())

    @styled()
    def band(self, x_from: float, x_to: float, text: str = "", *, colour: str = ORANGE) -> Self:
        """A shaded stretch of the x axis."""
        from matplotlib.patches import Rectangle

        across = self.ax.get_xaxis_transform()
        look: dict[str, Any] = {"fc": tint(colour, 0.85), "lw": 0, "zorder": 0}
        self.ax.add_artist(Rectangle((x_from, 0), x_to - x_from, 1, transform=across, **look))
        return self._label(text, MUTED, [(x_from, 0.95), (x_to, 0.95), (x_from, 0.05)], across)

    def _label(
        self, text: str, colour: str, points: list[tuple[float, float]], system: Any
    ) -> Self:
        look: dict[str, Any] = {"color": colour, "va": "center", "gid": "halo", "transform": None}
        if lines := [self.ax.text(0, 0, line, **look) for line in text.splitlines()]:
            self._labels.append((lines, points, system))
        return self

    def ticks(self, axis: Any, room_px: float) -> list[float]:
        return (self._swept() if axis is self.ax.xaxis else []) or super().ticks(axis, room_px)

    def shapes(self) -> str:
        ax = self.ax
        if ax.get_autoscaley_on() and ax.get_yscale() == "linear" and 0 <= ax.dataLim.y0 < math.inf:
            ax.set_ylim(0, ax.dataLim.y1 * 1.08 or 1, auto=True)
        return super().shapes()

    def _swept(self) -> list[float]:
        """A sweep over a few sizes, such as powers of two, reads best with a tick at each."""
        joined = [line.get_xdata() for line in self._series if line.get_linestyle() != "None"]
        xs = np.unique(np.concatenate([[], *joined]))
        if not 3 <= len(xs) <= 14 or (xs != np.round(xs)).any():
            return []
        places = self.ax.xaxis.get_transform().transform(xs)
        return xs.tolist() if np.diff(places).min() > np.ptp(places) * 28 / self.width else []

    def place_labels(self) -> None:
        """Put each label where it covers least."""
        frame = self.ax.bbox
        taken = np.concatenate([np.empty((0, 2)), *map(_pixels, self.ax.lines)])
        for lines, points, system in self._labels:
            half = np.array([max(text_width(x.get_text()) for x in lines), 15 * len(lines)]) / 2
            anchors = [p for p in system.transform(points) if frame.padded(1).contains(*p)]
            shifts = [np.array([side * (half[0] + 10), up]) for side, up in _PLACES]
            places = [anchor + shift for shift in shifts for anchor in anchors]
            beyond = [(frame.min - p + half, p + half - frame.max - 8) for p in places]
            covered = [(abs(taken - p) < half + 2).all(axis=1).sum() for p in places]
            for row, line in enumerate(lines):
                line.set_visible(bool(places))
                if places:
                    costs = np.round(100 * np.maximum(0, beyond).sum(axis=(1, 2)) + covered, 3)
                    start = places[np.argmin(costs)] + (-half[0], half[1] - 7.5 - 15 * row)
                    line.set_position(start)
                    taken = np.concatenate([taken, np.linspace(start, start + [2, 0] * half)])


def _pixels(line: Any) -> Values:
    """Points along a line, close enough together to tell whether a label would cover it."""
    points = line.get_transform().transform(line.get_xydata())
    if line.get_linestyle() == "None" or not 2 <= len(points) <= _FEW_POINTS:
        return points
    return np.concatenate([np.linspace(a, b, 200 // len(points)) for a, b in pairwise(points)])
