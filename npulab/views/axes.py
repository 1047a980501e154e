"""The scale and the ruler under a timeline or a diagram."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from npulab.profile.formats import format_number
from npulab.views.canvas import Canvas
from npulab.views.style import GREY, MUTED, RULE, text_width

Ticks = Mapping[float, str]


@dataclass(frozen=True)
class Scale:
    """Maps the values from `low` to `high` onto the pixels from `first` to `last`."""

    low: float
    high: float
    first: float
    last: float
    log: bool = False

    def __call__(self, value: float) -> float:
        if self.log:
            share = math.log(value / self.low) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return self.first + share * (self.last - self.first)

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


def round_step(span: float, count: float) -> float:
    """The step of 1, 2 or 5 times a power of ten that cuts `span` into at most `count` parts."""
    exponent = math.floor(math.log10(span / count))
    steps = (float(f"{digit}e{exponent}") for digit in (1, 2, 5, 10, 20))
    return next(step for step in steps if step * count >= span * (1 - 1e-9))


def linear_ticks(low: float, high: float, count: float = 7) -> dict[float, str]:
    step = round_step(high - low, count)
    places = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    if max(abs(low), abs(high)) < 1e-3 or step >= 1e9:
        return {place * step: format_number(place * step) for place in places}
    return {place * step: f"{place * step:,.{decimals}f}".replace("-", "−") for place in places}


def x_axis(
    canvas: Canvas, scale: Scale, top: float, bottom: float, ticks: Ticks, label: str
) -> float:
    """An axis along `bottom`, with grid lines up to `top`. Returns the y under its label."""
    free_from = -math.inf
    for value, text in sorted(ticks.items()):
        x = scale(value)
        if not scale.first - 0.5 <= x <= scale.last + 0.5:
            continue
        canvas.line([(x, top), (x, bottom + 4)], RULE)
        half = text_width(text, 11) / 2
        if x - half >= free_from and x + half < canvas.width - 2:
            canvas.text(x, bottom + 13, text, size=11, colour=MUTED, anchor="middle")
            free_from = x + half + 6
    canvas.line([(scale.first, bottom), (scale.last, bottom)], GREY)
    canvas.text((scale.first + scale.last) / 2, bottom + 31, label, anchor="middle")
    return bottom + (40 if label else 22)
