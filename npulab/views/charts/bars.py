"""Bar charts and heat maps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from npulab.views.axes import Scale, linear_ticks, x_axis
from npulab.views.canvas import HATCH, Canvas
from npulab.views.style import (
    COLOURS,
    INK,
    MARGIN,
    MUTED,
    PAPER,
    RED,
    WIDTH,
    format_number,
    heat,
    ink_on,
    shorten,
    text_width,
)
from npulab.views.view import Picture

Format = Callable[[float], str]


def bars(
    title: str,
    labels: Iterable[object],
    values: ArrayLike | Mapping[str, ArrayLike],
    axis_label: str,
    *,
    stacked: bool = False,
    colours: Sequence[str] = COLOURS,
    highlight: object = None,
    limit: tuple[float, str] | None = None,
    write: Format = format_number,
    width: float = WIDTH,
) -> Picture:
    """A horizontal bar for each label, with its value written at its end.

    `values` is one list, or a dict of named lists, which are grouped or `stacked`. `highlight`
    is the label to set off, and `limit` a value and its name, drawn as a dashed line.
    """
    names = [str(label) for label in labels]
    named = values if isinstance(values, Mapping) else {"": values}
    rows = [np.asarray(row, dtype=np.float64).ravel() for row in named.values()]
    if not names or not rows or any(len(row) != len(names) for row in rows):
        raise ValueError(f"bars needs one value for each of its {len(names)} labels in each series")
    data = np.array(rows).T
    lengths = np.where(np.isfinite(data), data, 0)
    if (lengths < 0).any():
        raise ValueError("bars cannot show a negative value: use a Plot")
    ends = lengths.sum(axis=1) if stacked else lengths.max(axis=1)
    fills = [colours[place % len(colours)] for place in range(len(rows))]

    pairs = zip(names, data, strict=True)
    said = "; ".join(f"{n}: {', '.join(_written(v, write) for v in row)}" for n, row in pairs)
    canvas = Canvas(width, 0, title, alt=f"{title}, in {axis_label}. {shorten(said, 3000)}")
    legend = {name: fill for name, fill in zip(named, fills, strict=True) if name}
    top = canvas.legend(MARGIN, canvas.top - 2, legend) + (22 if limit else 6)
    left = MARGIN + 8 + min(max(text_width(name, bold=True) for name in names), width * 0.4)
    right = width - MARGIN - 8 - max(text_width(write(float(end))) for end in ends)
    scale = Scale(0, max(float(ends.max()), limit[0] if limit else 0) or 1, left, right)
    lanes = 1 if stacked else len(rows)
    thickness = 20 if lanes == 1 and len(names) <= 12 else 14
    pitch = lanes * thickness + (10 if len(names) <= 12 else 3)
    bottom = top + pitch * len(names)
    ticks = linear_ticks(0, scale.high, max((right - left) / 70, 2))
    canvas.height = x_axis(canvas, scale, top, bottom, ticks, axis_label) + 8

    for row, name in enumerate(names):
        middle, chosen = top + pitch * (row + 0.5), highlight is not None and name == str(highlight)
        canvas.text(left - 8, middle, shorten(name, width * 0.4), anchor="end", bold=chosen)
        x, y = left, middle - lanes * thickness / 2
        for series, value, fill in zip(named, data[row].tolist(), fills, strict=True):
            length = scale(value) - left if math.isfinite(value) else 0
            text = _written(value, write)
            fill = RED if chosen and len(rows) == 1 else fill
            tip = f"{name} {series}".strip() + f": {text}"
            canvas.rect(x, y, length, thickness - 1, fill, tip=tip)
            if stacked:
                if text_width(text, 11) + 6 < length:
                    colour = ink_on(fill)
                    canvas.text(
                        x + length / 2, middle, text, size=11, colour=colour, anchor="middle"
                    )
                x += length
            else:
                canvas.text(x + length + 5, y + thickness / 2, text, bold=chosen, halo=True)
                y += thickness
        if stacked:
            canvas.text(x + 5, middle, write(float(ends[row])), bold=chosen, halo=True)
    if limit:
        x, half = scale(limit[0]), text_width(limit[1]) / 2
        canvas.line([(x, top - 4), (x, bottom)], INK, dashed=True)
        canvas.text(min(x, width - MARGIN - half), top - 12, limit[1], anchor="middle")
    return canvas


def heatmap(
    title: str,
    values: ArrayLike,
    rows: Iterable[object],
    columns: Iterable[object],
    *,
    row_label: str = "",
    column_label: str = "",
    value_label: str = "",
    best: Literal["min", "max"] | None = None,
    log: bool = False,
    missing: str = "no value",
    write: Format = format_number,
    width: float = WIDTH,
) -> Picture:
    """A grid of `values[row][column]`, darker where larger, with the `best` cell framed.

    None and NaN are hatched, and `missing` says in the legend what that means.
    """
    data = np.asarray(values, dtype=np.float64)
    row_names, column_names = [str(row) for row in rows], [str(column) for column in columns]
    if data.shape != (len(row_names), len(column_names)) or not data.size:
        wanted = f"{len(row_names)} rows of {len(column_names)} values"
        raise ValueError(f"heatmap needs {wanted}, not an array of shape {data.shape}")
    known = np.isfinite(data) & (data > 0 if log else True)
    low, high = (float(data[known].min()), float(data[known].max())) if known.any() else (1, 1)
    level = Scale(low, high if high > low else abs(low) * 2 + 1, 0, 1, log)
    winner = {"min": low, "max": high, None: None}[best]

    alt = f"{title}: {value_label} from {write(low)} to {write(high)}, as a heat map"
    canvas = Canvas(width, 0, title, alt=alt)
    left = MARGIN + (30 if row_label else 8) + max(map(text_width, row_names))
    top = canvas.top + 4
    cell_width = min((width - MARGIN - left) / len(column_names), 170)
    cell_height = max(min(34, 380 / len(row_names)), 4)
    bottom = top + cell_height * len(row_names)
    frames = []
    for (row, column), value in np.ndenumerate(data):
        x, y = left + column * cell_width, top + row * cell_height
        fill = heat(level(value)) if known[row, column] else HATCH
        text = write(float(value)) if known[row, column] else ""
        tip = f"{row_label} {row_names[row]}, {column_label} {column_names[column]}: "
        canvas.rect(x, y, cell_width - 1, cell_height - 1, fill, tip=tip + (text or missing))
        if cell_height >= 15 and text_width(text) + 4 < cell_width:
            centre = (x + cell_width / 2, y + cell_height / 2)
            canvas.text(*centre, text, colour=ink_on(fill), anchor="middle", bold=value == winner)
        if value == winner:
            frames.append((x, y, cell_width - 1, cell_height - 1))
    for frame in frames:
        canvas.rect(*frame, "none", stroke=RED, stroke_width=3)

    for row in range(0, len(row_names), math.ceil(14 / cell_height)):
        y = top + (row + 0.5) * cell_height
        canvas.text(left - 7, y, row_names[row], colour=MUTED, anchor="end")
    every = math.ceil((max(map(text_width, column_names)) + 6) / cell_width)
    for column in range(0, len(column_names), every):
        x = left + (column + 0.5) * cell_width
        canvas.text(x, bottom + 11, column_names[column], colour=MUTED, anchor="middle")
    canvas.text(MARGIN + 6, (top + bottom) / 2, row_label, anchor="middle", upright=True)
    canvas.text(
        left + cell_width * len(column_names) / 2, bottom + 29, column_label, anchor="middle"
    )

    y = bottom + (44 if column_label else 26)
    x = _colour_key(canvas, y, f"{value_label}: {write(low)}".lstrip(": "), write(high))
    if best:
        canvas.rect(x, y + 3, 12, 12, PAPER, stroke=RED, stroke_width=2)
        canvas.text(x + 18, y + 9, "best")
        x += 58
    canvas.legend(x, y, {} if known.all() else {missing: HATCH})
    canvas.height = y + 30
    return canvas


def _colour_key(canvas: Canvas, y: float, before: str, after: str) -> float:
    canvas.text(MARGIN, y + 9, before)
    x = MARGIN + text_width(before) + 5
    for step in range(10):
        canvas.rect(x + 9 * step, y + 3, 9.4, 12, heat(step / 9))
    canvas.text(x + 96, y + 9, after)
    return x + 96 + text_width(after) + 20


def _written(value: float, write: Format) -> str:
    return "–" if math.isnan(value) else write(float(value))
