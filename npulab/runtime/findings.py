"""Findings: the rules that a kernel broke, each on a line of the learner's code.

A message is made in English. It is translated when it is shown, by the templates of `findings.po`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Literal

from npulab.language import FINDINGS, current_language, translations
from npulab.machine.trace import Site
from npulab.runtime import notebook
from npulab.runtime.sites import own_line

Severity = Literal["error", "warning"]
WARNING_KINDS = frozenset({"tail-overrun", "leftover-state", "overflow", "bank-conflict"})
_QUOTED = r"""(?<!\w)(?:'.*?'|".*?"|`.*?`)(?!\w)"""
_WHOLE = rf"{_QUOTED}|\((?:[^()]|\([^()]*\))*\)"  # no sentence or field ends inside these
# A field, or a word. A word that the translation keeps is a name, which C++ may spell otherwise.
_SLOT = re.compile(r"\{[a-z!]+\}|`.*?`|[\w.@=]*[a-z][\w.=]*(?:\([ -'*-~]*\))?", re.ASCII)
_WORD = re.compile(r"(?:^|[ (])[A-Za-z][a-z']*[,:]? | [a-z]+$")
_PROSE = re.compile(r"(?:^| )[A-Za-z][a-z']*,? [a-z]+\b(?![_(\[]|\.\w)")
_PLACE, _SENTENCE = "cell {a}, line {b}", "{}"
# Each cuts a line in four: what stays, a phrase, sentences, and the learner's code.
_HEAD = re.compile(r"([a-z-]+: |)(.+? in \S*, (?:\w+ core \d+|on the host|in new memory): )(.*)()")
_BESIDE = re.compile(r"( *\| |)((?:which runs|called from) .+?\d: |(?:Error|Warning): .*)()(.*)")


@dataclass(frozen=True)
class Finding:
    """One broken rule. The same kind on the same line is reported once a launch."""

    kind: str
    severity: Severity
    message: str  # in English: the line, the core, what happened, the rule and the likely fix
    site: Site = field(repr=False)
    other_site: Site | None = field(default=None, repr=False)  # a race has two

    @property
    def line(self) -> int:
        return own_line(self.site).line

    def __str__(self) -> str:
        return f"{self.kind}: {translated(self.message, current_language())}"


class KernelError(Exception):
    """The first error finding of a strict run."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding
        self.kind = finding.kind
        self.line = finding.line
        self.message = finding.message

    def _render_traceback_(self) -> list[str]:
        return notebook.show_failure(self)


def _template(english: str, other: str) -> tuple[list[str], list[str], str]:
    """The fixed parts of the English, the slots between them, and the translation."""
    kept = {re.sub(r"![rw]\}", "}", slot): slot for slot in _SLOT.findall(other)}
    kept = {word: slot for word, slot in kept.items() if not re.fullmatch(r"[A-Z]\w*", word)}
    fixed = _SLOT.sub(lambda word: "\0" if word[0] in kept else word[0], english).split("\0")
    return fixed, [kept[word] for word in _SLOT.findall(english) if word in kept], other


@cache
def _templates(code: str) -> list[tuple[list[str], list[str], str]]:
    made = [
        _template(*entry) for entry in translations(code, FINDINGS).items() if len({*entry}) > 1
    ]
    return sorted(made, key=lambda template: -len("".join(template[0])))


@lru_cache(maxsize=4096)
def _phrase(text: str, code: str, slot: str = "{a}") -> str | None:
    """The first reading that leaves no English. One word is a name, unless its slot has `!w`."""
    if slot[0] != "{" or "!r" in slot or not (_WORD.search(text) or "!w" in slot):
        return text
    for fixed, slots, other in (t for t in _templates(code) if all(p in text for p in t[0])):
        steps = [f"((?>{_WHOLE}|{'.' if each[0] == '{' else '[^ ]'})*?)" for each in slots]
        is_joint = not fixed[0] and slots[0][0] == "{" and max(map(len, fixed)) < len(", which ")
        if is_joint and slot == _SENTENCE:
            continue  # "{a} of {b}" joins names, and would make nonsense of a new sentence
        if match := re.fullmatch("{}".join(map(re.escape, fixed)).format(*steps), text):
            read = {s: _phrase(v, code, s) for s, v in zip(slots, match.groups(), strict=True)}
            if None not in read.values():
                return _SLOT.sub(lambda word: str(read.get(word[0], word[0])), other)  # noqa: B023
    return None if _PROSE.search(re.sub(_QUOTED, "", text)) else text


def _line(line: str, code: str) -> str:
    def sentence(found: re.Match[str]) -> str:
        other = _phrase(found[1], code, _SENTENCE) or found[1]
        return found[0] if other == found[1] else f"{other}{_phrase(found[2][:1], code, '{a!w}')}"

    if not (parts := _HEAD.fullmatch(line) or _BESIDE.fullmatch(line)):
        return line
    place = translations(code, FINDINGS).get(_PLACE, _PLACE).format(a=r"\1", b=r"\2")
    head, words = (re.sub(r"\bcell (\d+), line (\d+)", place, part) for part in parts.group(2, 3))
    words = re.sub(rf"((?>{_WHOLE}|.)+?)(\. |\.$|$)", sentence, words)
    return f"{parts[1]}{_phrase(head, code) or head}{words}{parts[4]}"


def translated(text: str, code: str) -> str:
    """A finding, or a text that shows some. Whatever fits no template stays as it is."""
    return text if code == "en" else "\n".join(_line(line, code) for line in text.split("\n"))
