"""Pictures of floating point: the formats, error against input, and the order of a sum."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from npulab.profile.ulps import ulp
from npulab.views.axes import Scale, x_axis
from npulab.views.canvas import Canvas, Point, beside
from npulab.views.charts.plot import Plot, Range, Values
from npulab.views.style import BLUE, GREEN, GREY, MARGIN, MUTED, ORANGE, RED, WIDTH, tint
from npulab.views.view import Picture

FORMATS = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32}
_BIT_PX = 9
_SLICE_PX = 3  # an error curve has one point for so many pixels, however many inputs there are
_ROUNDED = tint(ORANGE, 0.45)


def ulp_error(got: NDArray[Any], exact: ArrayLike) -> Values:
    """How far each result is from its exact value, in steps of the result's own dtype."""
    return np.abs(got.astype(np.float64) - np.asarray(exact, np.float64)) / ulp(exact, got.dtype)


def formats() -> Picture:
    """The bits of fp16, bf16 and fp32, beside the range that each reaches."""
    canvas = Canvas(WIDTH, 0, "Exponent bits buy range. Fraction bits buy precision")
    fills = {"sign": GREY, "exponent": ORANGE, "fraction": BLUE}
    canvas.legend(60, canvas.top, fills)
    scale = Scale(1e-47, 1e41, 380, WIDTH - 24, log=True)
    top = canvas.legend(scale.first, canvas.top, {"subnormal": tint(GREEN, 0.6), "normal": GREEN})
    top, pitch = top + 6, 44
    ticks = {10.0**power: f"1e{power}".replace("-", "−") for power in range(-40, 41, 20)}
    bottom = top + pitch * len(FORMATS)
    canvas.height = x_axis(canvas, scale, top, bottom, ticks | {1.0: "1"}, "magnitude") + 6
    for row, (name, dtype) in enumerate(FORMATS.items()):
        info, y, x = ml_dtypes.finfo(dtype), top + pitch * row + 6, 60
        canvas.text(MARGIN, y + 9, name, bold=True)
        for bits, fill in zip((1, info.nexp, info.nmant), fills.values(), strict=True):
            canvas.rects(((x + _BIT_PX * bit, y, _BIT_PX - 1, 18) for bit in range(bits)), fill)
            canvas.text(x + _BIT_PX * bits / 2, y + 27, str(bits), size=11, anchor="middle")
            x += _BIT_PX * bits
        ends = [float(end) for end in (info.smallest_subnormal, info.smallest_normal, info.max)]
        tiny, normal, largest = map(scale, ends)
        canvas.rect(tiny, y, normal - tiny, 18, tint(GREEN, 0.6))
        canvas.rect(normal, y, largest - normal, 18, GREEN)
        for place, end in ((tiny, ends[0]), (largest, ends[2])):
            label = f"{end:,.0f}" if 1 < end < 1e6 else f"{end:.1e}".replace("e+", "e")
            label = label.replace("e-0", "e-").replace("-", "−")
            canvas.text(place, y + 27, label, size=11, colour=MUTED, anchor="middle", halo=True)
    return canvas


def error_plot(
    x: ArrayLike,
    errors: Mapping[str, ArrayLike],
    title: str = "Error in ULPs",
    *,
    x_range: Range = (-20, 20),
    y_range: Range = (0.1, 1e4),
    y_label: str = "worst error (ULP)",
    width: float = WIDTH,
) -> Plot:
    """The worst of each named error in every thin slice of the inputs, on a log axis.

    Inputs outside `x_range` are left out, and errors outside `y_range` are drawn at its edge.
    A slice with an error that is NaN or inf is shaded.
    """
    inputs = np.asarray(x, np.float64).ravel()
    plot = Plot(
        title,
        "input x",
        y_label,
        log_y=True,
        x_range=x_range,
        y_range=y_range,
        width=width,
        height=300,
    )
    edges = np.linspace(*x_range, int(width / _SLICE_PX) + 1)
    inside = (inputs >= edges[0]) & (inputs <= edges[-1])
    slices = np.digitize(inputs[inside], edges[1:-1])
    filled = np.unique(slices)
    broken = np.zeros(len(edges) - 1, np.bool_)
    for name, error in errors.items():
        sizes = np.abs(np.asarray(error, np.float64)).ravel()
        if sizes.shape != inputs.shape:
            raise ValueError(f"{name!r} has {sizes.size} errors for {inputs.size} inputs")
        worst = np.zeros(len(edges) - 1)
        np.maximum.at(worst, slices, np.where(np.isfinite(sizes), sizes, np.inf)[inside])
        broken |= np.isinf(worst)
        levels = np.where(np.isinf(worst), np.nan, worst.clip(*y_range))
        plot.line((edges[filled] + edges[filled + 1]) / 2, levels[filled], name, markers=False)
    for is_broken, stretch in groupby(filled, key=broken.__getitem__):
        if is_broken:
            places = list(stretch)
            plot.band(edges[places[0]], edges[places[-1] + 1], "NaN or inf", colour=RED)
    return plot


def both_errors(x: ArrayLike, exact: ArrayLike, results: Mapping[str, NDArray[Any]]) -> Picture:
    """Absolute error beside error in ULPs, for each named result."""
    wanted = np.asarray(exact, np.float64)
    absolute = {name: got.astype(np.float64) - wanted for name, got in results.items()}
    in_ulps = {name: ulp_error(got, wanted) for name, got in results.items()}
    half = WIDTH / 2
    return beside(
        error_plot(
            x, absolute, "Absolute error", y_range=(1e-9, 1), y_label="worst error", width=half
        ),
        error_plot(x, in_ulps, width=half),
    )


def sum_orders(values: Sequence[float], dtype: Any = np.float16) -> Picture:
    """Two, four or eight values added one after another, and as a tree of adjacent pairs."""
    if len(values) not in (2, 4, 8):
        raise ValueError(f"sum_orders draws 2, 4 or 8 values, not {len(values)}")
    leaves = np.array(values, dtype)
    return beside(_sum_order(leaves, serial=True), _sum_order(leaves, serial=False))


def _sum_order(leaves: NDArray[Any], serial: bool) -> Canvas:
    steps = len(leaves) - 1 if serial else len(leaves).bit_length() - 1
    pitch, drop = (WIDTH / 2 - 2 * MARGIN) / len(leaves), 28 * (len(leaves) - 1) / steps
    nodes = [((MARGIN + pitch * (n + 0.5), 56.0), leaf) for n, leaf in enumerate(leaves)]
    boxes: list[tuple[Point, Any, str]] = [(at, leaf, tint(GREY)) for at, leaf in nodes]
    wires: list[list[Point]] = []
    for step in range(1, steps + 1):
        paired = 2 if serial else len(nodes)
        sums = []
        for (left, a), (right, b) in zip(nodes[:paired:2], nodes[1:paired:2], strict=True):
            at = (right[0] if serial else (left[0] + right[0]) / 2, 62 + drop * step)
            wires += [[left, (left[0], at[1]), at] if serial else [left, at], [right, at]]
            exact = float(a + b) == float(a) + float(b)
            boxes.append((at, a + b, tint(BLUE) if exact else _ROUNDED))
            sums.append((at, a + b))
        nodes = sums + nodes[paired:]
    title = f"{'Serial' if serial else 'Tree'} order gives {float(nodes[0][1]):,g}"
    canvas = Canvas(WIDTH / 2, 0, title)
    for wire in wires:
        canvas.line(wire, GREY)
    for (x, y), value, fill in boxes:
        canvas.box(x - 20, y - 10, 40, 20, f"{float(value):g}", fill, size=11)
    fills = {"exact sum": tint(BLUE), "rounded sum": _ROUNDED}
    canvas.height = canvas.legend(MARGIN, nodes[0][0][1] + 18, fills) + 8
    return canvas
