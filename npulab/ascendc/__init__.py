"""Ascend C on the simulator. The host's compiler builds it, and a child process runs it."""

from npulab.ascendc.build import NoCompiler
from npulab.ascendc.diagnostics import CompileError
from npulab.ascendc.host import ProgramError
from npulab.ascendc.kernels import Kernel
from npulab.ascendc.module import Module, compile
from npulab.ascendc.operators import Operator, call, operator
from npulab.ascendc.prototype import OperatorError

__all__ = [
    "CompileError", "Kernel", "Module", "NoCompiler", "Operator", "OperatorError", "ProgramError",
    "call", "compile", "operator",
]  # fmt: skip
