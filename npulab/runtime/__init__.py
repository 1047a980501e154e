"""A launch: its session, its cores and their turns, the learner's lines, and the findings."""

from npulab.runtime.core import Core, current_core
from npulab.runtime.findings import Finding, KernelError
from npulab.runtime.launcher import KernelType, launch
from npulab.runtime.run import Run
from npulab.runtime.session import Session, current_session, simulate

__all__ = [
    "Core", "Finding", "KernelError", "KernelType", "Run", "Session", "current_core",
    "current_session", "launch", "simulate",
]  # fmt: skip
