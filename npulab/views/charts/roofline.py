"""The roofline: the speed that a chip allows for a given amount of arithmetic per byte."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from npulab.machine.device import Device
from npulab.profile.metrics import measure
from npulab.runtime import Run
from npulab.views.charts.plot import Plot
from npulab.views.markup import with_warnings
from npulab.views.style import BLUE, GREEN, INK, ORANGE, WIDTH

Traffic = Literal["gm", "hbm"]
MULTIPLY_ADDS_PER_CYCLE = 16**3  # of one cube, on fp16 or bf16
_TERA = 1e12


class Point(NamedTuple):
    """A run's place on the roofline. A multiply-add is two operations."""

    flop_per_byte: float
    tflops: float


def peak_tflops(device: Device) -> float:
    """What all cubes together can do on 16-bit floats."""
    return MULTIPLY_ADDS_PER_CYCLE * 2 * device.cube_cores * device.clock_mhz * 1e6 / _TERA


def bound_us(device: Device, multiply_adds: int, hbm_bytes: int) -> float:
    """The least time for that much cube work and that much traffic with HBM."""
    cube_cycles = multiply_adds / (MULTIPLY_ADDS_PER_CYCLE * device.cube_cores)
    return max(cube_cycles, hbm_bytes / device.hbm_bytes_per_cycle) / device.clock_mhz


def point(run: Run, traffic: Traffic = "gm") -> Point:
    """The cube's work for each byte that copies move ("gm"), or that passes L2 ("hbm")."""
    if traffic not in ("gm", "hbm"):
        raise ValueError(f'traffic is "gm" or "hbm", not {traffic!r}')
    metrics = measure(run)
    size_bytes = metrics.gm_bytes if traffic == "gm" else metrics.hbm_bytes
    if not metrics.multiply_adds or not size_bytes:
        raise ValueError(f"a run on the roofline needs cube work and {traffic.upper()} traffic")
    flop = 2 * metrics.multiply_adds
    return Point(flop / size_bytes, flop / (metrics.time_us * 1e-6) / _TERA)


@with_warnings
def plot(
    runs: Mapping[str, Run],
    title: str = "Roofline",
    *,
    traffic: Traffic = "gm",
    width: float = WIDTH,
) -> Plot:
    """The roofs of the first run's chip, and a named dot for each run.

    Against "gm" bytes, a run may lie above HBM's slope by what L2 serves. Against "hbm" bytes it
    cannot, and L2's slope is left out. The slopes are the bandwidths that copies can reach.
    """
    if not runs:
        raise ValueError("a roofline needs at least one run")
    points = {name: point(run, traffic) for name, run in runs.items()}
    device = next(iter(runs.values())).device
    peak, tb_per_s = peak_tflops(device), device.clock_mhz * 1e6 / _TERA
    slopes = {"HBM": (device.hbm_bytes_per_cycle * tb_per_s, ORANGE)}
    if traffic == "gm":
        slopes["L2"] = (device.l2_bytes_per_cycle * tb_per_s, GREEN)
    intensities = [each.flop_per_byte for each in points.values()]
    left = min(*intensities, *(peak / slope for slope, _ in slopes.values())) / 2.5
    right = max(*intensities, peak / slopes["HBM"][0]) * 2.5
    lowest = min(left * slopes["HBM"][0], *(each.tflops for each in points.values()))
    highest = max(peak, *(each.tflops for each in points.values()))
    across = f"arithmetic intensity (FLOP for each byte of {traffic.upper()} traffic)"
    chart = Plot(title, across, "speed (TFLOP/s)", log_x=True, log_y=True, width=width, height=400)
    chart.ax.set(xlim=(left, right), ylim=(lowest / 1.4, highest * 1.6))
    for name, (slope, colour) in slopes.items():
        label = f"{name}, {slope:.2f} TB/s"
        chart.line([left, peak / slope], [left * slope, peak], label, colour=colour, markers=False)
    ridge = min(peak / slope for slope, _ in slopes.values())
    label = f"{device.cube_cores} cubes, {peak:.0f} TFLOP/s"
    chart.line([ridge, right], [peak, peak], label, colour=INK, markers=False)
    for name, each in points.items():
        chart.scatter([each.flop_per_byte], [each.tflops], colour=BLUE).mark(*each, name)
    return chart
