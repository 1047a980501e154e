"""Source code as it is shown: a file, a definition in it, or a line among its neighbours."""

from __future__ import annotations

import linecache
import re
from html import escape
from os import PathLike
from pathlib import Path

from npulab.machine.trace import Site
from npulab.runtime.sites import detours, own_line
from npulab.views import markup
from npulab.views.style import WIDTH
from npulab.views.view import View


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
    lines = [_line(line, "#" if file.suffix == ".py" else "//") for line in text.split("\n")]
    return markup.Stack([markup.text(f"`{file.as_posix()}`"), _listing(lines, text)], gap_px=2)


def excerpt(site: Site, context: int) -> View:
    """The learner's own line, the calls that join it to the instruction, and `context` lines."""
    own = own_line(site)

    def line(number: int) -> str:
        text = linecache.getline(own.file, number).rstrip() or own.text * (number == own.line)
        return f"{'>' if number == own.line else ' '}{number:>4} | {text}"

    marked = "\n".join([line(own.line), *(f"      | {words}" for words in detours(site))])
    before = [escape(line(n), False) for n in range(max(own.line - context, 1), own.line)]
    after = [escape(line(own.line + n + 1), False) for n in range(context)]
    return _listing([*before, f"<b>{escape(marked, False)}</b>", *after], marked)


def _listing(lines: list[str], plain: str) -> View:
    style = f"max-width:{WIDTH - 16}px;margin:0;padding:8px;font-size:12px;line-height:17px;"
    style += f"white-space:pre;overflow-x:auto;background-color:{markup.SHADE}"
    return markup.Html(f'<pre style="{style}">' + "\n".join(lines) + "</pre>", plain)
