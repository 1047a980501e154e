"""Bar charts and heat maps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from npulab.profile.formats import format_number
from npulab.views.charts.chart import BOTTOM_PX, Chart, styled
from npulab.views.style import COLOURS, HEAT, INK, PAPER, RED, WIDTH, ink_on, shorten, text_width

Format = Callable[[float], str]


@styled()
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
) -> Chart:
    """A horizontal bar for each label, with its value written at its end.

    `values` is one list, or a dict of named lists, which are grouped or `stacked`. `highlight`
    is the label to set off, and `limit` a value and its name, drawn as a dashed line.
    """
    names = [str(label) for label in labels]
    named = values if isinstance(values, Mapping) else {"": values}
    rows = [np.asarray(row, dtype=np.float64).ravel() for row in named.values()]
    if not names or not rows or any(len(row) != len(names) for row in rows):
        raise ValueError(f"bars needs one value for each of its {len(names)} labels in each series")
    lengths = np.where(np.isfinite(rows), rows, 0)
    if (lengths < 0).any():
        raise ValueError("bars cannot show a negative value: use a Plot")
    ends = lengths.cumsum(axis=0) if stacked else lengths
    texts = [["–" if math.isnan(v) else write(v) for v in row.tolist()] for row in rows]
    said = "; ".join(f"{n}: {', '.join(own)}" for n, *own in zip(names, *texts, strict=True))
    alt = f"{title}, in {axis_label}. {shorten(said, 3000)}"
    chart = Chart(width, 0, alt, title=title, xlabel=axis_label)
    ax, longest = chart.ax, max(ends.max(), limit[0] if limit else 0) or 1
    shown = [shorten(name, width * 0.4) for name in names]
    chart.right_px = 24 + max(text_width(write(end)) for end in ends.max(axis=0).tolist())
    px_per_unit = (width - 28 - max(map(text_width, shown)) - chart.right_px) / longest
    chosen = [highlight is not None and name == str(highlight) for name in names]
    lanes = 1 if stacked else len(rows)
    bar_px = 20 if lanes == 1 and len(names) <= 12 else 14
    pitch_px = lanes * bar_px + (10 if len(names) <= 12 else 3)

    for place, series in enumerate(named):
        fill = colours[place % len(colours)]
        ys = np.arange(len(names)) + (place % lanes - (lanes - 1) / 2) * bar_px / pitch_px
        starts = ends[place] - lengths[place]
        drawn = ax.barh(ys, lengths[place], (bar_px - 1) / pitch_px, starts, fc=fill, label=series)
        for row, (y, end, text) in enumerate(zip(ys, ends[place], texts[place], strict=True)):
            if chosen[row] and len(rows) == 1:
                drawn[row].set_facecolor(RED)
            if stacked and text_width(text, 11) + 6 < lengths[place, row] * px_per_unit:
                _write(ax, (starts[row] + end) / 2, y, text, color=ink_on(fill), size=11)
            if not stacked or place == len(rows) - 1:
                text = write(float(end)) if stacked else text
                _write(ax, end + 5 / px_per_unit, y, text, chosen[row], ha="left", gid="halo")
    if limit:
        chart.above_px = 22
        ax.axvline(limit[0], color=INK, lw=1, ls="--")
        x = min(limit[0], longest + (chart.right_px - 8 - text_width(limit[1]) / 2) / px_per_unit)
        _write(ax, x, -0.5 - 10 / pitch_px, limit[1])
    ax.set(xlim=(0, longest), ylim=(len(names) - 0.5, -0.5))
    ax.set_yticks(range(len(names)), shown, color=INK, size=12)
    ax.xaxis.grid(True)
    chart.height = chart.header()[1] + pitch_px * len(names) + BOTTOM_PX
    return chart


def _write(ax: Any, x: float, y: float, text: str, bold: bool = False, **look: Any) -> None:
    look = {"ha": "center", "va": "center", "weight": "bold" if bold else "normal"} | look
    ax.text(x, y, text, **look)


@styled()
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
) -> Chart:
    """A grid of `values[row][column]`, darker where larger, with the `best` cell framed.

    None and NaN are hatched, and `missing` says in the legend what that means.
    """
    from matplotlib import colors, patches

    data = np.asarray(values, dtype=np.float64)
    row_names, column_names = [str(row) for row in rows], [str(column) for column in columns]
    if data.shape != (len(row_names), len(column_names)) or not data.size:
        wanted = f"{len(row_names)} rows of {len(column_names)} values"
        raise ValueError(f"heatmap needs {wanted}, not an array of shape {data.shape}")
    known = np.isfinite(data) & (data > 0 if log else True)
    low, high = (float(data[known].min()), float(data[known].max())) if known.any() else (1, 1)
    norm = colors.LogNorm if log else colors.Normalize
    level = norm(low, high if high > low else abs(low) * 2 + 1)
    shades, winner = colors.ListedColormap(HEAT), {"min": low, "max": high, None: None}[best]
    alt = f"{title}: {value_label} from {write(low)} to {write(high)}, as a heat map"
    chart = Chart(width, 0, alt, title=title, xlabel=column_label, ylabel=row_label)
    ax, chart.right_px = chart.ax, 76 + text_width(write(high), 11)
    across_px = (width - 42 - max(map(text_width, row_names)) - chart.right_px) / len(column_names)
    down_px = max(min(34, 380 / len(row_names)), 4)
    if not known.all():
        ax.add_patch(patches.Rectangle((0, 0), *data.shape[::-1], hatch="/", lw=0, label=missing))
    cells = np.ma.masked_where(~known, data)
    mesh = ax.pcolormesh(cells, cmap=shades, norm=level, ec=PAPER, lw=1, zorder=2)
    for row, column in np.argwhere(known).tolist():
        value = float(data[row, column])
        if down_px >= 15 and text_width(write(value)) + 4 < across_px:
            ink = ink_on(colors.to_hex(shades(level(value))))
            _write(ax, column + 0.5, row + 0.5, write(value), value == winner, color=ink)
        if value == winner:
            look: dict[str, Any] = {"lw": 3, "zorder": 3, "clip_on": False, "label": "best"}
            ax.add_patch(patches.Rectangle((column, row), 1, 1, fill=False, ec=RED, **look))
    every = math.ceil(14 / down_px)
    ax.set_xticks(np.arange(len(column_names)) + 0.5, column_names)
    ax.set_yticks(np.arange(len(row_names))[::every] + 0.5, row_names[::every])
    ax.set(xlim=(0, len(column_names)), ylim=(len(row_names), 0))
    ax.spines["bottom"].set_visible(False)
    grid_px = across_px * len(column_names)
    strip = ax.inset_axes((1 + 14 / grid_px, 0, 12 / grid_px, 1))
    key = chart.figure.colorbar(mesh, strip, label=value_label)
    key.set_ticks([low, high], labels=[write(low), write(high)])
    key.minorticks_off()
    key.ax.yaxis.set_label_coords((chart.right_px - 34) / 12, 0.5)
    chart.height = chart.header()[1] + down_px * len(row_names) + BOTTOM_PX
    return chart
