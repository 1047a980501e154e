"""npulab: a course in writing operators for the Ascend AI Core, with its own simulator."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from npulab import asc
from npulab.machine.device import DEVICES, Device
from npulab.machine.findings import Finding, KernelError
from npulab.machine.run import Run
from npulab.machine.session import simulate

__all__ = ["DEVICES", "Device", "Finding", "KernelError", "Run", "asc", "simulate"]

Run.draw = lambda run: import_module("npulab.views").summary_bundle(run)


def __getattr__(name: str) -> Any:
    """Load the rest on first use, so that a script that only simulates starts quickly."""
    if name in ("check", "hint", "try_out"):
        return getattr(import_module("npulab.course"), name)
    if name == "tune":
        return import_module("npulab.tuning").tune
    if name in ("compat", "course", "testing", "views"):
        return import_module(f"npulab.{name}")
    raise AttributeError(f"module 'npulab' has no attribute {name!r}")
