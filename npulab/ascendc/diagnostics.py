"""A compiler's complaint, cut down to the first error on the learner's own line."""

from __future__ import annotations

import difflib
import re

from npulab.ascendc import language
from npulab.ascendc.sources import Original
from npulab.machine.trace import Site

_MESSAGE = re.compile(r"(?m)^(.+?):(\d+):(?:\d+:)? *(fatal error|error|note|required)(.*)")
_MISSING = re.compile(r"'?(.+?)(?:' file not found|: No such file or directory)")
_UNKNOWN = re.compile(
    r"'(?:\w+::)*(\w+)' (?:is not a member|was not declared|has not been declared|does not name"
    r"|in namespace '\w+' does not)|(?:member named|undeclared identifier|type named|template named"
    r"|unknown type name) '(\w+)'"
)


class CompileError(Exception):
    """The C++ does not compile. `output` is all that the compiler said."""

    def __init__(self, message: str, site: Site | None = None, output: str = "") -> None:
        super().__init__(message)
        self.site, self.output = site, output
        self.line = site.line if site else None

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through npulab."""
        return [f"CompileError: {self}"]


def not_modelled(name: str) -> str:
    return f"{name} is Ascend C, but npulab does not model it: docs/api.md lists what it has."


def explain(output: str, originals: dict[str, Original]) -> CompileError:
    messages = list(_MESSAGE.finditer(output))
    first = next((each for each in messages if "error" in each[3]), None)
    if first is None:
        missing = re.search(r"undefined (?:reference to [`']|symbol: )([^'\n]*)", output)
        text = f"{missing[1]} is declared, but none of the files defines it" if missing else output
        return CompileError(text.strip()[:2000], None, output)
    # Inside a template or a macro, the compiler names the learner's line before or after.
    before = [each for each in messages[: messages.index(first)] if each[3] == "required"]
    place = next((m for m in [first, *before, *messages] if m[1] in originals), first)
    file, line = place[1], int(place[2])
    site = originals[file].site(line) if file in originals else Site(file, line, "", "")
    message = f"{site.place}: {_reason(first[4].lstrip(': '), site.text)}"
    return CompileError(message + f"\n{line:>6} | {site.text}" * bool(site.text), site, output)


def _reason(said: str, source_line: str) -> str:
    known = language.FUNCTIONS | language.OTHER_NAMES
    said = re.sub(r"npulab::Float16<(\d)>", lambda m: "half" if m[1] == "5" else "bfloat16_t", said)
    said = re.sub(r" [{(]aka '[^']*'[})]| \[-f[\w-]+\]", "", said)
    if missing := _MISSING.fullmatch(said):
        return (
            f"there is no header {missing[1]}. It has to be beside the file that includes it, "
            "in a folder named by -I or, for a cell, in the working folder."
        )
    if unknown := _UNKNOWN.search(said):
        name = unknown[1] or unknown[2]
        ours = name in language.TYPES or name in language.FUNCTIONS or name == "LocalMemAllocator"
        if ours and not re.search(rf"(::|\.|->)\s*{name}\b", source_line):
            return f"{name} is in a namespace: write AscendC::{name}"
        if name in known:
            return not_modelled(name)
        if "did you mean" not in said and (close := difflib.get_close_matches(name, known, 1, 0.8)):
            return f"{said}; did you mean {close[0]}?"
    return said
