"""A debugger with values. It gets them by running again, so ordinary runs pay nothing."""

from npulab.debugging.debugger import Debugger, debug

__all__ = ["Debugger", "debug"]
