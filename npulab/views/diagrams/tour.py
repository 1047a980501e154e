"""The drawings of the tour: the chip, a training step as operators, and the map of CANN."""

from __future__ import annotations

from dataclasses import asdict

from npulab.machine.device import Device, get_device
from npulab.profile.formats import format_bytes
from npulab.views.diagrams.drawing import drawing
from npulab.views.view import Picture


def chip_diagram(device: str | Device = "910B1") -> Picture:
    """The units, memories and pipes of a chip, with the device's sizes."""
    figures = asdict(get_device(device))
    sizes = {name: format_bytes(figures[name]) for name in figures if name.endswith("_bytes")}
    return drawing("chip", **(figures | sizes))


def training_step() -> Picture:
    """One step of gradient descent on a two-layer network, as ten operators."""
    return drawing("training_step")


def cann_map() -> Picture:
    """The software between a framework and the chip, and where this course stands in it."""
    return drawing("cann")
