"""A source file, or one definition in it, as a lesson shows it."""

from __future__ import annotations

import re
from html import escape
from os import PathLike
from pathlib import Path

from npulab.views import markup
from npulab.views.style import WIDTH
from npulab.views.view import View

_COMMENT = {".py": "#"}


def _line(text: str, comment: str) -> str:
    code, mark, words = text.partition(comment)
    return escape(code) + f'<i style="color:#7d8790">{escape(mark + words)}</i>' * bool(mark)


def source(path: str | PathLike[str], *names: str) -> View:
    """A Python or C++ file. With names, only the paragraphs that define them at its top level."""
    file = Path(path)
    text = file.read_text("utf-8-sig", "replace").strip()
    # A new part begins where an empty line is followed by one that is not indented.
    parts = re.split(r"\n\n+(?=[^\s}])(?!private:|public:)", text)
    chosen = []
    for name in names:
        defines = re.compile(rf"(?m)^(?![\s/#]).*\b{re.escape(name)}\b")
        if (part := next(filter(defines.search, parts), None)) is None:
            raise ValueError(f"{file} does not define {name}")
        chosen.append(part)
    text = "\n\n".join(chosen) or text
    lines = [_line(line, _COMMENT.get(file.suffix, "//")) for line in text.split("\n")]
    style = (
        f"max-width:{WIDTH - 16}px;margin:0;padding:8px;font-size:12px;line-height:17px;"
        f"white-space:pre;overflow-x:auto;background-color:{markup.SHADE}"
    )
    listing = markup.Html(
        f'<pre style="{style}">' + "\n".join(lines) + "</pre>", text, 17 * len(lines) + 16
    )
    return markup.Stack([markup.text(f"`{file.as_posix()}`"), listing], gap_px=2)
