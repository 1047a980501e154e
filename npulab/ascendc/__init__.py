"""Ascend C on the simulator. The host's compiler builds it, and a child process runs it."""

from npulab.ascendc.build import NoCompiler
from npulab.ascendc.diagnostics import CompileError
from npulab.ascendc.host import ProgramError
from npulab.ascendc.module import Kernel, Module, compile

__all__ = ["CompileError", "Kernel", "Module", "NoCompiler", "ProgramError", "compile"]
