"""Line and scatter charts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npulab.views.axes import Scale, Ticks, as_ticks, linear_ticks, log_ticks, x_axis, y_axis
from npulab.views.canvas import Canvas, Point
from npulab.views.style import (
    COLOURS,
    INK,
    MARGIN,
    MUTED,
    ORANGE,
    PAPER,
    WIDTH,
    format_number,
    text_width,
    tint,
)
from npulab.views.view import Picture

Values = NDArray[np.float64]
Range = tuple[float, float]
_MOST_DOTS = 3000
_FEW_POINTS = 40  # up to here each point gets a marker and a tooltip


@dataclass
class _Series:
    x: Values
    y: Values
    label: str
    colour: str
    joined: bool
    dashed: bool = False
    markers: bool = True


@dataclass
class _Frame:
    """A chart while it is being drawn."""

    canvas: Canvas
    x: Scale
    y: Scale
    taken: list[Point]  # pixels that a label should not cover

    def label_near(self, x: float, y: float, text: str, colour: str) -> None:
        """Write by a point, on the side where the text covers least."""
        width = max(map(text_width, text.split("\n")))
        half = 7.5 * (text.count("\n") + 1)
        lefts = (x + 10, x - 10 - width, x - width / 2)
        # Level with the point comes first: a label on a diagonal can seem to name a neighbour.
        places = [(left, y) for left in lefts[:2]]
        places += [(left, y + side * (half + 8)) for side in (1, -1) for left in lefts]
        near = len(places)
        gaps = (-26, 26, -46, 46, -70, 70)
        places += [(left, y + math.copysign(half, gap) + gap) for gap in gaps for left in lefts]
        left, level = self.label_at_best(places, text, colour)
        if text and (left, level) not in places[:near]:
            side = math.copysign(1, level - y)
            end = (min(max(x, left), left + width), level - side * half)
            self.canvas.line([(x, y + 7 * side), end], colour)

    def label_at_best(self, places: list[Point], text: str, colour: str) -> Point:
        width = max(map(text_width, text.split("\n")))
        half = 7.5 * (text.count("\n") + 1)

        def covered(place: Point) -> float:
            left, y = place
            outside = max(0, self.x.first - left) + max(0, left + width - self.x.last - 8)
            outside += max(0, self.y.last - 8 - y + half) + max(0, y + half - self.y.first)
            hits = (
                left - 3 < a < left + width + 3 and abs(b - y) <= half + 1 for a, b in self.taken
            )
            return 100 * outside + sum(hits)

        left, y = min(places, key=covered)
        self.canvas.text(left, y, text, colour=colour, halo=True)
        self.taken += [
            (left + along, y + up) for along in range(0, int(width), 3) for up in (-half, 0, half)
        ]
        return left, y

    def occupy(self, points: list[Point]) -> None:
        for (x0, y0), (x1, y1) in pairwise(points):
            steps = int(max(abs(x1 - x0), abs(y1 - y0)) / 4) + 1
            self.taken += [
                (x0 + (x1 - x0) * step / steps, y0 + (y1 - y0) * step / steps)
                for step in range(steps + 1)
            ]


class Plot(Picture):
    """A chart of y against x. Each method adds to it and returns it, so calls can be chained.

    Put the unit in each axis label. None, NaN, inf and values outside a given range leave gaps.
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
        x_ticks: Ticks | Iterable[float] | None = None,
        y_ticks: Ticks | Iterable[float] | None = None,
        width: float = WIDTH,
        height: float = 340,
        alt: str = "",
    ) -> None:
        for limits, log in ((x_range, log_x), (y_range, log_y)):
            if limits and not (0 if log else -math.inf) < limits[0] < limits[1] < math.inf:
                raise ValueError(f"the range {limits} must rise, and on a log axis be above 0")
        self.width, self.height = width, height
        self.alt = alt or f"{title}: {y_label} against {x_label}"
        self._title, self._x_label, self._y_label = title, x_label, y_label
        self._log_x, self._log_y, self._x_range, self._y_range = log_x, log_y, x_range, y_range
        self._x_ticks = None if x_ticks is None else as_ticks(x_ticks)
        self._y_ticks = None if y_ticks is None else as_ticks(y_ticks)
        self._series: list[_Series] = []
        self._xs: list[float] = []  # what marks and rules need the axes to cover
        self._ys: list[float] = []
        self._under: list[Callable[[_Frame], None]] = []
        self._over: list[Callable[[_Frame], None]] = []
        self._marks: list[Callable[[_Frame], None]] = []  # last, as their labels can move furthest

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
        series = self._add(x, y, label, colour, joined=True)
        series.dashed, series.markers = dashed, markers and not dashed
        return self

    def scatter(
        self, x: ArrayLike, y: ArrayLike, label: str = "", *, colour: str | None = None
    ) -> Self:
        """Points alone. Those that fall on one spot are drawn once, so many are cheap."""
        self._add(x, y, label, colour, joined=False)
        return self

    def mark(self, x: float, y: float, text: str = "", *, colour: str = INK) -> Self:
        """A ring round one point, with a note beside it."""

        def draw(frame: _Frame) -> None:
            if frame.x.holds(x) and frame.y.holds(y):
                frame.canvas.circle(frame.x(x), frame.y(y), 7, "none", stroke=colour)
                frame.label_near(frame.x(x), frame.y(y), text, colour)

        self._xs.append(x)
        self._ys.append(y)
        self._marks.append(draw)
        return self

    def hline(self, y: float, text: str = "", *, colour: str = MUTED) -> Self:
        """A dashed level, such as a limit."""

        def draw(frame: _Frame) -> None:
            if frame.y.holds(y):
                ends = [(frame.x.first, frame.y(y)), (frame.x.last, frame.y(y))]
                frame.canvas.line(ends, colour, width=1.2, dashed=True)
                frame.occupy(ends)
                lefts = (frame.x.last - text_width(text) - 4, frame.x.first + 6)
                places = [(left, frame.y(y) + side) for side in (-10, 10) for left in lefts]
                frame.label_at_best(places, text, colour)

        self._ys.append(y)
        self._over.append(draw)
        return self

    def vline(self, x: float, text: str = "", *, colour: str = MUTED) -> Self:
        """A dashed upright line, such as the slider's present value."""

        def draw(frame: _Frame) -> None:
            if frame.x.holds(x):
                ends = [(frame.x(x), frame.y.first), (frame.x(x), frame.y.last)]
                frame.canvas.line(ends, colour, width=1.2, dashed=True)
                frame.occupy(ends)
                lefts = (frame.x(x) + 6, frame.x(x) - 6 - text_width(text))
                levels = (frame.y.last + 10, frame.y.first - 10, frame.y.last + 28)
                frame.label_at_best([(a, b) for b in levels for a in lefts], text, colour)

        self._xs.append(x)
        self._over.append(draw)
        return self

    def band(self, x_from: float, x_to: float, text: str = "", *, colour: str = ORANGE) -> Self:
        """A shaded stretch of the x axis."""

        def edges(frame: _Frame) -> list[float]:
            return sorted(frame.x(min(max(x, frame.x.low), frame.x.high)) for x in (x_from, x_to))

        def shade(frame: _Frame) -> None:
            (left, right), height = edges(frame), frame.y.first - frame.y.last
            frame.canvas.rect(left, frame.y.last, right - left, height, tint(colour, 0.85))

        def write(frame: _Frame) -> None:
            left, right = edges(frame)
            lefts = ((left + right - text_width(text)) / 2, left + 4, right - 4 - text_width(text))
            levels = (frame.y.last + 10, frame.y.first - 10)
            frame.label_at_best([(a, b) for a in lefts for b in levels], text, MUTED)

        self._under.append(shade)
        self._over.append(write)
        return self

    def _add(
        self, x: ArrayLike, y: ArrayLike, label: str, colour: str | None, joined: bool
    ) -> _Series:
        xs, ys = (np.asarray(values, dtype=np.float64).ravel() for values in (x, y))
        if len(xs) != len(ys):
            raise ValueError(f"x has {len(xs)} values and y has {len(ys)}: they must match")
        colour = colour or COLOURS[len(self._series) % len(COLOURS)]
        self._series.append(_Series(xs, ys, label, colour, joined))
        return self._series[-1]

    def shapes(self) -> str:
        canvas = Canvas(self.width, self.height, self._title)
        top = canvas.legend(
            MARGIN, canvas.top - 2, {s.label: s.colour for s in self._series if s.label}
        )
        top, bottom = top + 10, self.height - 50
        xs = _usable([series.x for series in self._series], self._xs, self._log_x)
        ys = _usable([series.y for series in self._series], self._ys, self._log_y)
        y = Scale(*(self._y_range or _limits(ys, self._log_y, True)), bottom, top, self._log_y)
        y_ticks = self._y_ticks or _ticks(y, (bottom - top) / 36)
        left = 42 + max((text_width(text, 11) for text in y_ticks.values()), default=0)
        x_limits = self._x_range or _limits(xs, self._log_x, False)
        x = Scale(*x_limits, left, self.width - 24, self._log_x)

        frame = _Frame(canvas, x, y, [])
        for draw in self._under:
            draw(frame)
        y_axis(canvas, y, x.first, x.last, y_ticks)
        canvas.text(20, (top + bottom) / 2, self._y_label, anchor="middle", upright=True)
        x_axis(canvas, x, top, bottom, self._x_ticks or self._default_x_ticks(x), self._x_label)
        for series in self._series:
            _draw_series(frame, series)
        for draw in self._over + self._marks:
            draw(frame)
        return canvas.shapes()

    def _default_x_ticks(self, scale: Scale) -> Ticks:
        # A sweep over a few sizes, such as powers of two, reads best with a tick at each.
        swept = np.unique(_usable([s.x for s in self._series if s.joined], [], scale.log))
        if 3 <= len(swept) <= 14 and (swept == np.round(swept)).all():
            pixels = [scale(value) for value in swept]
            if min(np.diff(pixels)) > 24:
                return as_ticks(swept.tolist())
        return _ticks(scale, (scale.last - scale.first) / 70)


def _usable(arrays: list[Values], extra: list[float], log: bool) -> Values:
    values = np.concatenate([*arrays, np.array(extra, dtype=np.float64)])
    values = values[np.isfinite(values)]
    return values[values > 0] if log else values


def _limits(values: Values, log: bool, from_zero: bool) -> Range:
    low, high = (float(values.min()), float(values.max())) if len(values) else (1.0, 1.0)
    room = 0.08 if from_zero else 0.025
    if log:
        factor = max((high / low) ** room, 1.05)
        return low / factor, high * factor
    if from_zero and low >= 0:
        return 0.0, high * (1 + room) or 1.0
    pad = (high - low) * room or abs(high) * 0.1 or 1.0
    return low - pad, high + pad


def _ticks(scale: Scale, count: float) -> Ticks:
    return (log_ticks if scale.log else linear_ticks)(scale.low, scale.high, max(count, 3))


def _draw_series(frame: _Frame, series: _Series) -> None:
    pairs = list(zip(series.x.tolist(), series.y.tolist(), strict=True))
    pixels = [
        (frame.x(x), frame.y(y)) if frame.x.holds(x) and frame.y.holds(y) else None
        for x, y in pairs
    ]
    if series.joined:
        for _, run in groupby(pixels, key=lambda point: point is None):
            if points := _thin([point for point in run if point]):
                frame.canvas.line(points, series.colour, width=2, dashed=series.dashed)
                frame.occupy(points)
    if len(pairs) <= _FEW_POINTS and series.markers:
        for (x, y), point in zip(pairs, pixels, strict=True):
            if point:
                tip = f"{series.label} ({format_number(x)}, {format_number(y)})".strip()
                frame.canvas.circle(*point, 4, series.colour, stroke=PAPER, tip=tip)
                frame.taken.append(point)
    elif not series.joined:
        for grid in (1.0, 2.0, 3.0):  # coarser, until the picture is small
            spots = {(round(p[0] / grid) * grid, round(p[1] / grid) * grid) for p in pixels if p}
            if len(spots) <= _MOST_DOTS:
                break
        frame.canvas.dots(spots, series.colour, max(grid * 0.7, 1.5) if len(spots) > 200 else 2.5)
        frame.taken += spots


def _thin(points: list[Point]) -> list[Point]:
    """Of the points in each column of pixels, keep the highest and the lowest."""
    kept: list[Point] = []
    for _, group in groupby(points, key=lambda point: int(point[0])):
        column = list(group)
        extremes = {min(column, key=lambda p: p[1]), max(column, key=lambda p: p[1])}
        kept += dict.fromkeys(point for point in column if point in extremes)
    return kept
