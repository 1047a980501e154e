"""The compiler's complaint, on the learner's own lines: the first error, and each unknown name."""

from __future__ import annotations

import difflib
import re
from itertools import pairwise

from npulab.ascendc.building.sources import MESSAGE, Unit
from npulab.ascendc.errors import CompileError, not_modelled
from npulab.ascendc.language import declarations, names, signatures
from npulab.library.vendor_names import OTHER_NAMES, UNMODELLED

_UNKNOWN = re.compile(
    r"(?:member named|undeclared identifier|type named|template named|unknown type name) '(\w+)'"
)
_NO_MATCH = re.compile(r"no matching .*(?:call to|initialization of) '(?:\w+::)*(\w+)")
_IN_ASCEND_C = {
    r" \(aka '[^']*'\)| \[-[fW][\w+,-]+\]": "",
    r"__attribute__\(\(address_space\(1\)\)\)|address space '1'": "__gm__",
    r"__attribute__\(\(address_space\(2\)\)\)|address space '2'": "__ubuf__",
    r"npulab::Gm<(.*?)>": r"__gm__ \1",
    r"\b_Float16\b": "half",
    r"\b__bf16\b": "bfloat16_t",
}
_MOST_FORMS = 6


def of_linker(output: str) -> CompileError:
    if missing := re.search(r"undefined symbol: (.*)", output):
        name = missing[1].replace("npulab.kernel.", "").replace(" AS1", " __gm__")
        return CompileError(f"{name} is declared, but none of the files defines it", None, output)
    return CompileError(output.strip()[:2000], None, output)


def of_compiler(output: str, unit: Unit) -> list[CompileError]:
    def placed(message: re.Match[str]) -> str:
        return "{}:{}: {}: {}".format(*unit.origin(int(message[2])), *message.group(4, 5))

    for pattern, words in _IN_ASCEND_C.items():
        output = re.sub(pattern, words, output)
    messages = list(MESSAGE.finditer(output))
    starts = [n for n, each in enumerate(messages) if each[4] != "note"]
    whole, errors = MESSAGE.sub(placed, output), dict[str, CompileError]()
    for start, stop in pairwise([*starts, len(messages)]):
        said, *notes = (each[5] for each in messages[start:stop])
        name = "".join(_UNKNOWN.findall(said)[:1])
        if not errors or (name and name not in errors):  # any other may follow from the first
            # Inside a template, the notes lead back to the learner's line.
            site = next(filter(None, (unit.site(int(m[2])) for m in messages[start:stop])), None)
            errors[name] = CompileError(
                _reason(said, notes, site.text if site else ""), site, whole
            )
    return list(errors.values()) or [CompileError(output.strip()[:2000], None, output)]


def _reason(said: str, notes: list[str], source_line: str) -> str:
    if called := _NO_MATCH.match(said):
        near = (note for note in notes if re.match("candidate (?!.*(requires|implicit))", note))
        why = [note.partition(": ")[2] for note in near][:1]
        forms = declarations.forms_of(called[1])
        listed = "".join(f"\n    {each}" for each in forms[:_MOST_FORMS])
        listed += f"\n    and {len(forms) - _MOST_FORMS} more" * (len(forms) > _MOST_FORMS)
        return ": ".join([said, *why]) + f". npulab has these forms:{listed}" * bool(forms)
    if narrowed := re.match(r"non-constant.* cannot be narrowed from .* to '(\w+)'", said):
        return f"{said}. Braces convert nothing that might not fit: write {narrowed[1]}(value)"
    if unknown := _UNKNOWN.search(said):
        name, declared = unknown[1], {row.name for row in signatures.rows()}
        known = declared | UNMODELLED | OTHER_NAMES
        ours = name in declared or name in names.TYPES or name == "LocalMemAllocator"
        if ours and not re.search(rf"(::|\.|->)\s*{name}\b", source_line):
            return f"{name} is in a namespace: write AscendC::{name}"
        if name in known and not ours:
            return not_modelled(name)
        close = difflib.get_close_matches(name, known - {name}, 1, 0.8)
        if close and "did you mean" not in said:
            return f"{said}; did you mean {close[0]}?"
    return said
