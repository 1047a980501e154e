"""Scales and ticks, for timelines, diagrams and charts alike."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from npulab.profile.formats import format_number
from npulab.views.canvas import Anchor, Canvas
from npulab.views.style import GREY, RULE, text_width


class Scale(NamedTuple):
    """Maps the values from `low` to `high` onto the pixels from `first` to `last`."""

    low: float
    high: float
    first: float
    last: float

    def __call__(self, value: float) -> float:
        return self.first + (value - self.low) / (self.high - self.low) * (self.last - self.first)

    def value_at(self, x: float) -> float:
        return Scale(self.first, self.last, self.low, self.high)(x)


def round_ticks(low: float, high: float, count: float, log: bool = False) -> list[float]:
    """About `count` round values: multiples of 1, 2 or 5 times a power of ten."""
    if log and (decades := math.log10(high / low)) > 0.7:
        digits, every = (1, 2, 5) if 3 * decades <= count + 1 else (1,), math.ceil(decades / count)
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        return [digit * 10.0**power for power in powers if power % every == 0 for digit in digits]
    exponent = math.floor(math.log10((high - low) / count))
    steps = (float(f"{digit}e{exponent}") for digit in (1, 2, 5, 10, 20))
    step = next(step for step in steps if step * count >= (high - low) * (1 - 1e-9))
    return [n * step for n in range(math.ceil(low / step - 1e-9), int(high // step) + 2)]


def tick_label(value: float) -> str:
    plain = 1e-3 <= abs(value) < 1e10
    return f"{value:,.10g}".replace("-", "−") if plain else format_number(value)


def spaced(labels: Iterable[tuple[float, str]], width: float) -> Iterator[tuple[float, str]]:
    """Of labels by their middles, from left to right, those that touch no other or the edge."""
    free_from = 0.0
    for x, text in labels:
        half = text_width(text, 11) / 2
        if free_from <= x - half and x + half < width - 2:
            free_from = x + half + 6
            yield x, text


def time_axis(canvas: Canvas, scale: Scale, top: float, bottom: float) -> float:
    """An axis in µs along `bottom`, with grid lines up to `top`. Returns the y under its label."""
    ticks = round_ticks(scale.low, scale.high, max((scale.last - scale.first) / 60, 4))
    labels = [(scale(tick), tick_label(tick)) for tick in ticks if scale(tick) < scale.last + 0.5]
    for x, text in spaced(labels, canvas.width):
        canvas.line([(x, top), (x, bottom + 4)], RULE)
        canvas.remark(x, bottom + 13, text, "middle")
    canvas.line([(scale.first, bottom), (scale.last, bottom)], GREY)
    canvas.text((scale.first + scale.last) / 2, bottom + 31, "time (µs)", anchor="middle")
    return bottom + 40


def row_names(
    canvas: Canvas, x: float, top: float, pitch: float, names: list[str], anchor: Anchor = "end"
) -> None:
    """A name for each row, at x. Thin rows have room for only every second or fourth."""
    every = 2 ** max(math.ceil(math.log2(13 / pitch)), 0)
    for row in range(0, len(names), every):
        canvas.text(x, top + (row + 0.4) * pitch, names[row], size=11, anchor=anchor)
