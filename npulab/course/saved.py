"""Reading a notebook as someone saved it: its code, its prose, and what its checks last said."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

from npulab.course.exercise import EXERCISE_ID

CHECK_CALL = re.compile(rf"""\bcheck\(\s*["']({EXERCISE_ID.pattern})["']""")
# A report's first line, in any language: the exercise, the marks earned, the marks on offer.
HEADLINE = re.compile(rf"\w+ ({EXERCISE_ID.pattern})\D{{1,40}}(\d)\D{{1,8}}\d\D*$", re.MULTILINE)


class Unreadable(Exception):
    """Why a hand-in, or one file of it, cannot be read."""


@dataclass
class Saved:
    code: list[str] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)
    shown: dict[str, int] = field(default_factory=dict)  # by exercise: the marks in saved reports


def digest(cells: list[str]) -> str:
    """The same for cells that differ only in line endings, outer blanks or empty cells."""
    texts = [cell.replace("\r\n", "\n").strip() for cell in cells if cell.strip()]
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]


def _parse(content: bytes) -> Any:
    try:
        text = content.decode(json.detect_encoding(content)).strip("\ufeff\x00\x1a \r\n")
    except UnicodeDecodeError as error:
        if error.end == len(content):
            raise Unreadable("it is cut short") from None
        raise Unreadable(
            "it is not UTF-8: open it in a text editor, and save it again with the encoding UTF-8"
        ) from None
    if not text:
        raise Unreadable("it is empty")
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        if text.startswith("<"):
            raise Unreadable("it is a web page: use File → Download in JupyterLab") from None
        raise Unreadable(f"its JSON is broken or cut short ({error})") from None


def _marks_shown(source: str, outputs: list[Any]) -> dict[str, int]:
    checked = CHECK_CALL.findall(source)
    texts = ("".join(output.get("data", {}).get("text/plain", "")) for output in outputs)
    found = (HEADLINE.match(text) for text in texts if checked)
    return {line[1]: int(line[2]) for line in found if line and line[1] in checked}


def read_saved(content: bytes) -> Saved:
    """Versions, ids and metadata do not matter, so nbformat, which insists on them, is not used."""
    stored, saved = _parse(content), Saved()
    try:
        for cell in stored["cells"] if "cells" in stored else stored["worksheets"][0]["cells"]:
            source = "".join(cell.get("source") or cell.get("input") or "")
            source = re.sub(r"\r\n?", "\n", source).lstrip("\ufeff")
            if cell["cell_type"] not in ("code", "markdown", "raw", "heading"):
                raise Unreadable(f"it has a cell of the unknown type {cell['cell_type']!r:.40}")
            (saved.code if cell["cell_type"] == "code" else saved.prose).append(source)
            for name, marks in _marks_shown(source, cell.get("outputs") or []).items():
                saved.shown[name] = max(marks, saved.shown.get(name, 0))
    except (TypeError, LookupError, AttributeError):
        raise Unreadable("it is JSON, but not a notebook") from None
    return saved
