"""A launch: its session, its cores and their turns, the learner's lines, and the findings."""

from npulab.runtime.core import Core, current_core
from npulab.runtime.findings import Finding, KernelError
from npulab.runtime.launcher import KernelType, launch
from npulab.runtime.run import Run
from npulab.runtime.session import Session, current_session, simulate
