"""What goes wrong outside a kernel. Inside one, a broken rule is a finding."""

from __future__ import annotations

import re
from collections.abc import Sequence

from npulab.ascendc import skipping
from npulab.machine.trace import Site
from npulab.runtime.messages import numbered

FOR_THE_950 = "is code for the Ascend 950, and npulab models Atlas A2 (the 910B) alone."
_OF_THE_950 = re.compile(
    r"\b(MicroAPI|Reg::|AscendC::Reg\b|RegTensor|Simt|__sim[td]_|__VEC_SCOPE__|simt_api/|arch35/)"
)
_MOST_ERRORS = 40


class _Brief(Exception):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through npulab."""
        return [f"{type(self).__name__}: {self}"]


class CompileError(_Brief):
    """The C++ does not compile. `output` is all that the compiler said."""

    def __init__(self, reason: str, site: Site | None = None, output: str = "") -> None:
        super().__init__(
            "\n".join([f"{site.place}: {reason}", *numbered(site)] if site else [reason])
        )
        self.site, self.output = site, output
        self.line = site.line if site else None


def errors_of(errors: Sequence[CompileError]) -> CompileError:
    """One error for a build: the first in full, and a line for each of the others."""
    first, output = errors[0], "".join(dict.fromkeys(each.output for each in errors))
    for each in errors:
        if each.site and _OF_THE_950.search(each.site.text):
            return CompileError(f"this {FOR_THE_950}", each.site._replace(text=""), output)
    lines = list(dict.fromkeys(re.split(r"\n|\. ", str(each))[0] for each in errors))
    first.args, first.output = ("\n".join([str(first), *lines[1:_MOST_ERRORS]]),), output
    return first


class NoCompiler(_Brief, RuntimeError):
    """This machine cannot build C++."""

    def __init__(self, why: str) -> None:
        super().__init__(why)
        skipping.skip_cells_on(NoCompiler)


class ProgramError(_Brief, RuntimeError):
    """A program's host code has crashed, or has misused the device."""

    def __init__(self, message: str, site: Site | None = None) -> None:
        where = f"{site.place} in {site.function}: " if site and site.line else ""
        super().__init__("\n".join([where + message, *(numbered(site) if site else ())]))
        self.site = site


class OperatorError(_Brief, ValueError):
    """An operator refuses its arguments, as it would under a framework."""


def not_modelled(name: str) -> str:
    return f"{name} is Ascend C, but npulab does not model it: docs/api.md lists what it has."
