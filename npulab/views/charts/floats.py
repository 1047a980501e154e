"""Pictures of floating point: the formats, error against input, and the order of a sum."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npulab.profile.ulps import ulp
from npulab.views.canvas import Canvas, Point, beside
from npulab.views.charts.plot import Plot, Values
from npulab.views.diagrams.drawing import drawing
from npulab.views.style import BLUE, GREY, MARGIN, ORANGE, RED, WIDTH, tint
from npulab.views.view import Picture

_SLICE_PX = 3  # an error curve has one point for so many pixels, however many inputs there are
_ERROR_AXES: dict[str, Any] = {"x_range": (-20, 20), "y_range": (0.1, 1e4), "height": 300}
_ROUNDED = tint(ORANGE, 0.45)


def ulp_error(got: NDArray[Any], exact: ArrayLike) -> Values:
    """How far each result is from its exact value, in steps of the result's own dtype."""
    return np.abs(got.astype(np.float64) - np.asarray(exact, np.float64)) / ulp(exact, got.dtype)


def formats() -> Picture:
    """The bits of fp16, bf16 and fp32, beside the range that each reaches."""
    return drawing("float_formats")


def error_plot(
    x: ArrayLike, errors: Mapping[str, ArrayLike], title: str = "Error in ULPs", **options: Any
) -> Plot:
    """The worst of each named error in every thin slice of the inputs, on a log axis.

    The options are those of `Plot`. Inputs outside `x_range` are left out, and errors outside
    `y_range` are drawn at its edge. A slice with an error that is NaN or inf is shaded.
    """
    inputs = np.asarray(x, np.float64).ravel()
    options = {"y_label": "worst error (ULP)"} | _ERROR_AXES | options
    plot = Plot(title, "input x", log_y=True, **options)
    low, high = options["x_range"]
    edges = np.linspace(low, high, int(plot.width / _SLICE_PX) + 1)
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
        levels = np.where(np.isinf(worst), np.nan, worst.clip(*options["y_range"]))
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
    axes: dict[str, Any] = {"y_range": (1e-9, 1), "y_label": "worst error", "width": WIDTH / 2}
    left = error_plot(x, absolute, "Absolute error", **axes)
    return beside(left, error_plot(x, in_ulps, width=WIDTH / 2))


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


def __getattr__(name: str) -> dict[str, type]:
    """`FORMATS` is made on use, as ml_dtypes takes a second to load."""
    if name != "FORMATS":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import ml_dtypes

    return {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32}
