"""Line and scatter charts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npulab.views.charts.chart import Chart, styled, tick_label
from npulab.views.style import COLOURS, INK, MUTED, ORANGE, PAPER, WIDTH, text_width, tint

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
        alt: str = "",
    ) -> None:
        for limits, log in ((x_range, log_x), (y_range, log_y)):
            if limits and not (0 if log else -math.inf) < limits[0] < limits[1] < math.inf:
                raise ValueError(f"the range {limits} must rise, and on a log axis be above 0")
        alt = alt or f"{title}: {y_label} against {x_label}"
        super().__init__(title, x_label, y_label, width, height, alt)
        self._series: list[Any] = []
        self._labels: list[tuple[Any, list[tuple[float, float]], Any]] = []
        with styled():
            self.ax.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
            self.ax.minorticks_off()
            self.ax.grid(True)
            self.ax.set(**{k: v for k, v in {"xlim": x_range, "ylim": y_range}.items() if v})
        self._ticks = tuple(_named(ticks) for ticks in (x_ticks, y_ticks))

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
        colour = colour or COLOURS[len(self._series) % len(COLOURS)]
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
        from npulab.views.charts.backend import HALO

        look: dict[str, Any] = {"color": colour, "va": "center", "gid": HALO, "transform": None}
        if lines := [self.ax.text(0, 0, line, **look) for line in text.splitlines()]:
            self._labels.append((lines, points, system))
        return self

    def choose_ticks(self, height_px: float) -> None:
        from matplotlib import ticker

        ax = self.ax
        if ax.get_autoscaley_on() and ax.get_yscale() == "linear" and 0 <= ax.dataLim.y0 < math.inf:
            ax.set_ylim(0, ax.dataLim.y1 * 1.08 or 1, auto=True)
        x_ticks, y_ticks = self._ticks
        rooms = (
            (ax.xaxis, ax.get_xlim(), self.width / 80),
            (ax.yaxis, ax.get_ylim(), height_px / 36),
        )
        for (axis, limits, room), ticks in zip(
            rooms, (x_ticks or self._swept(), y_ticks), strict=True
        ):
            if not axis.isDefault_majloc:  # the user has set them
                continue
            count = max(int(room), 3)
            decades = abs(math.log10(limits[1] / limits[0])) if axis.get_scale() == "log" else 0
            locator: ticker.Locator = ticker.MaxNLocator(count, steps=[1, 2, 5, 10])
            if ticks:
                locator = ticker.FixedLocator(sorted(ticks))
            elif decades > 0.7:
                digits = (1, 2, 5) if decades * 3 <= count + 1 else (1,)
                locator = ticker.LogLocator(
                    10.0 ** math.ceil(decades / count), digits, numticks=999
                )
            axis.set_major_locator(locator)
            axis.isDefault_majloc = True
            if axis.isDefault_majfmt:
                axis.set_major_formatter(ticker.FuncFormatter(partial(_tick_name, ticks)))
                axis.isDefault_majfmt = True

    def _swept(self) -> dict[float, str]:
        """A sweep over a few sizes, such as powers of two, reads best with a tick at each."""
        joined = [line.get_xdata() for line in self._series if line.get_linestyle() != "None"]
        xs = np.unique(np.concatenate([[], *joined]))
        if not 3 <= len(xs) <= 14 or (xs != np.round(xs)).any():
            return {}
        places = self.ax.xaxis.get_transform().transform(xs)
        return _named(xs) if np.diff(places).min() > np.ptp(places) * 28 / self.width else {}

    def place_labels(self) -> None:
        """Put each label where it covers least."""
        if not self._labels:
            return
        frame = self.ax.bbox
        taken = np.concatenate([np.empty((0, 2)), *map(_pixels, self.ax.lines)])
        for lines, points, system in self._labels:
            half = np.array([max(text_width(x.get_text()) for x in lines), 15 * len(lines)]) / 2
            anchors = [p for p in system.transform(points) if frame.padded(1).contains(*p)]
            places = [
                np.add(p, (side * (half[0] + 10), up)) for side, up in _PLACES for p in anchors
            ]
            costs = [
                100 * np.maximum(0, [frame.min - (p - half), p + half - frame.max - 8]).sum()
                + (abs(taken - p) < half + 2).all(axis=1).sum()
                for p in places
            ]
            for row, line in enumerate(lines):
                line.set_visible(bool(places))
                if places:
                    middle = places[int(np.argmin(np.round(costs, 3)))]
                    line.set_position(np.add(middle, (-half[0], half[1] - 7.5 - 15 * row)))
                    start = np.array(line.get_position())
                    taken = np.concatenate(
                        [taken, np.linspace(start, np.add(start, (2 * half[0], 0)))]
                    )


def _tick_name(names: Mapping[float, str], value: float, _place: object) -> str:
    return names.get(value, tick_label(value))


def _named(ticks: Ticks | None) -> dict[float, str]:
    if isinstance(ticks, Mapping):
        return dict(ticks)
    return {} if ticks is None else {tick: tick_label(tick) for tick in ticks}


def _pixels(line: Any) -> Values:
    """Points along a line, close enough together to tell whether a label would cover it."""
    points = line.get_transform().transform(line.get_xydata())
    if line.get_linestyle() == "None" or not 2 <= len(points) <= _FEW_POINTS:
        return points
    return np.concatenate([np.linspace(a, b, 200 // len(points)) for a, b in pairwise(points)])
