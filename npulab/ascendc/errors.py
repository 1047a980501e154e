"""What goes wrong outside a kernel. Inside one, a broken rule is a finding."""

from __future__ import annotations

from npulab.ascendc import skipping
from npulab.machine.trace import Site


class _Brief(Exception):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through npulab."""
        return [f"{type(self).__name__}: {self}"]


def _quoted(site: Site | None) -> str:
    return f"\n{site.line:>6} | {site.text}" if site and site.text else ""


class CompileError(_Brief):
    """The C++ does not compile. `output` is all that the compiler said."""

    def __init__(self, reason: str, site: Site | None = None, output: str = "") -> None:
        super().__init__(f"{site.place}: {reason}{_quoted(site)}" if site else reason)
        self.site, self.output = site, output
        self.line = site.line if site else None


class NoCompiler(_Brief, RuntimeError):
    """This machine cannot build C++."""

    def __init__(self, why: str) -> None:
        super().__init__(why)
        skipping.skip_cells_on(NoCompiler)


class ProgramError(_Brief, RuntimeError):
    """A program's host code has crashed, or has misused the device."""

    def __init__(self, message: str, site: Site | None = None) -> None:
        where = f"{site.place} in {site.function}: " if site and site.line else ""
        super().__init__(f"{where}{message}{_quoted(site)}")
        self.site = site


class OperatorError(_Brief, ValueError):
    """An operator refuses its arguments, as it would under a framework."""


def not_modelled(name: str) -> str:
    return f"{name} is Ascend C, but npulab does not model it: docs/api.md lists what it has."
