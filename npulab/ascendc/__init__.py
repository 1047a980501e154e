"""Ascend C on the simulator. ziglang's clang builds it, and child processes run it."""

from npulab.ascendc.errors import CompileError, NoCompiler, OperatorError, ProgramError
from npulab.ascendc.host.operators import Operator, call, operator
from npulab.ascendc.kernels import Kernel
from npulab.ascendc.module import Module, compile

__all__ = [
    "CompileError", "Kernel", "Module", "NoCompiler", "Operator", "OperatorError", "ProgramError",
    "call", "compile", "operator",
]  # fmt: skip
