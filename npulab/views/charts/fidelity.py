"""The model beside published measurements. benchmarks/fidelity writes the table."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from pathlib import Path

from npulab.views.charts.plot import Plot

TABLE = Path(__file__).with_name("fidelity.csv")
Row = dict[str, str]


def read() -> dict[str, Row]:
    """Each published case by its name: the chip's time, the model's, and the source."""
    with TABLE.open(encoding="utf-8") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def error(row: Row) -> float:
    """How far the model is from the chip, as a share of the chip's time."""
    return float(row["model_us"]) / float(row["chip_us"]) - 1


def plot(cases: Iterable[Row]) -> Plot:
    """The ratio against the chip's time: over five decades, a diagonal would hide every error."""
    rows, title = list(cases), "The model against published measurements"
    chart = Plot(title, "time on the chip (µs)", "model ÷ chip", log_x=True, y_range=(0, 1.5))
    for level, text in ((1.25, "+25%"), (1, ""), (0.75, "−25%")):
        chart.hline(level, text)
    for family in dict.fromkeys(row["family"] for row in rows):
        own = [row for row in rows if row["family"] == family]
        chart.scatter([float(row["chip_us"]) for row in own], [1 + error(r) for r in own], family)
    return chart
