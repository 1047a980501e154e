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
HEADLINE = re.compile(rf"\w+ ({EXERCISE_ID.pattern})\D{{1,40}}(\d)\D{{1,8}}(\d)\D*$", re.MULTILINE)
HEADING = re.compile(rf"^#+ (?:Exercise|Puzzle|练习|谜题) ({EXERCISE_ID.pattern})", re.MULTILINE)


class Unreadable(Exception):
    """Why a hand-in, or one file of it, cannot be read."""


@dataclass
class Saved:
    code: list[str] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)
    places: list[str] = field(default_factory=list)  # how a reader finds each code cell
    # By exercise: the marks that its best saved report shows, and the marks on offer.
    shown: dict[str, tuple[int, int]] = field(default_factory=dict)

    def with_places(self, text: str) -> str:
        """The text with a place for each cell's number, which a learner's own run does not show."""
        places = {f"cell {number}": place for number, place in enumerate(self.places, 1)}
        return re.sub(r"\bcell \d+(?=, line)", lambda cell: places.get(cell[0], cell[0]), text)


def digest(cells: list[str]) -> str:
    """The same for cells that differ only in line endings, outer blanks or empty cells."""
    texts = [cell.replace("\r\n", "\n").strip() for cell in cells if cell.strip()]
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content, strict=False)
    except UnicodeDecodeError:
        raise Unreadable(
            "it is cut short, or it is not UTF-8: open it in a text editor, and save it again with "
            "the encoding UTF-8"
        ) from None
    except (ValueError, RecursionError) as error:
        if not content.strip():
            raise Unreadable("it is empty") from None
        if content.lstrip().startswith(b"<"):
            raise Unreadable("it is a web page: use File → Download in JupyterLab") from None
        raise Unreadable(f"its JSON is broken or cut short ({error})") from None


def _marks_shown(source: str, outputs: list[Any]) -> dict[str, tuple[int, int]]:
    checked = CHECK_CALL.findall(source)
    texts = ("".join(output.get("data", {}).get("text/plain", "")) for output in outputs)
    found = (HEADLINE.match(text) for text in texts if checked)
    return {line[1]: (int(line[2]), int(line[3])) for line in found if line and line[1] in checked}


def _ordinal(number: int) -> str:
    endings = {} if number % 100 // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{endings.get(number % 10, 'th')}"


def read_saved(content: bytes) -> Saved:
    """Versions, ids and metadata do not matter, so nbformat, which insists on them, is not used."""
    stored, saved = _parse(content), Saved()
    under, count = "from the top", 0
    try:
        for cell in stored["cells"] if "cells" in stored else stored["worksheets"][0]["cells"]:
            source = "".join(cell.get("source") or cell.get("input") or "")
            source = re.sub(r"\r\n?", "\n", source).lstrip("\ufeff")
            if cell["cell_type"] not in ("code", "markdown", "raw", "heading"):
                raise Unreadable(f"it has a cell of the unknown type {cell['cell_type']!r:.40}")
            if cell["cell_type"] != "code":
                saved.prose.append(source)
                if heading := HEADING.search(source):
                    under, count = f"under Exercise {heading[1]}", 0
                continue
            count += 1
            saved.code.append(source)
            saved.places.append(f"the {_ordinal(count)} code cell {under}")
            for name, marks in _marks_shown(source, cell.get("outputs") or []).items():
                saved.shown[name] = max(marks, saved.shown.get(name, marks))
    except (TypeError, LookupError, AttributeError):
        raise Unreadable("it is JSON, but not a notebook") from None
    return saved
