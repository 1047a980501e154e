"""npulab: a course in writing operators for the Ascend AI Core, with its own simulator."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from npulab import asc
from npulab.machine.device import DEVICES, Device
from npulab.runtime import Finding, KernelError, Run, simulate
from npulab.runtime import notebook as _notebook

__all__ = ["DEVICES", "Device", "Finding", "KernelError", "Run", "asc", "simulate"]

# How a notebook shows what the simulator returns and raises. The views are loaded on first use.
_notebook.show_run = lambda run: __getattr__("views").summary_bundle(run)
_notebook.show_failure = lambda error: __getattr__("views").notebook.show_failure(error)
_notebook.show_warnings = lambda findings: __getattr__("views").notebook.warn(findings)


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext npulab` brings the `%%ascendc` cell, and what a check needs of a notebook."""
    import_module("npulab.ascendc.magic").register(shell)
    import_module("npulab.course.learner").register(shell)


def __getattr__(name: str) -> Any:
    """Load the rest on first use, so that a script that only simulates starts quickly."""
    if name in ("check", "debug", "hint", "progress", "project", "try_out"):
        return getattr(import_module("npulab.course"), name)
    if name == "tune":
        return import_module("npulab.tools.tuning").tune
    if name in ("ascendc", "compat", "course", "testing", "views"):
        return import_module(f"npulab.{name}")
    raise AttributeError(f"module 'npulab' has no attribute {name!r}")
