"""Text, tables and findings as HTML. They take the theme's own colours."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from html import escape
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar
from urllib.parse import quote

from npulab.language import current_language
from npulab.profile.formats import format_number
from npulab.profile.selection import findings_of
from npulab.runtime import Finding, KernelError
from npulab.runtime.findings import translated
from npulab.views.style import BLUE, GREY, ORANGE, RED, WIDTH
from npulab.views.view import Picture, View

_P = ParamSpec("_P")
_Drawn = TypeVar("_Drawn", bound=Picture)
Cells = list[str]
_MOST_FINDINGS = 12

# Only styles that JupyterLab keeps in an untrusted notebook. Greys are translucent, to suit
# both themes.
SHADE = "rgba(128,128,128,0.12)"
_LINE_PX = 21
_NUMERIC = re.compile(r"[−+-]?(\d|inf|NaN)|–?$")
_BOLD = re.compile(r"(?<![\w*])\*\*(\S[^*]*)\*\*(?![\w*])", re.ASCII)  # Chinese has no spaces


class Html(View):
    """Ready markup, with the plain text that stands for it."""

    def __init__(self, markup: str, plain: str) -> None:
        self._markup, self._plain = markup, plain

    def html(self, live: bool = False) -> str:
        return self._markup

    def plain(self) -> str:
        return self._plain


class Stack(View):
    """Several views, one under another."""

    def __init__(self, parts: Iterable[View], gap_px: int = 8) -> None:
        self.parts, self._gap_px = list(parts), gap_px

    def html(self, live: bool = False) -> str:
        style = f"margin-bottom:{self._gap_px}px"
        return "".join(f'<div style="{style}">{part.html(live)}</div>' for part in self.parts)

    def plain(self) -> str:
        return "\n".join(part.plain() for part in self.parts)


def inline(words: str) -> str:
    # JupyterLab reads text between two dollar signs as a formula, unless they are in two elements.
    markup = escape(words, quote=False).replace("$", "<span>$</span>").replace("\n", "<br>")
    markup = re.sub(r"`([^`]+)`", r"<code>\1</code>", markup)
    return _BOLD.sub(r"<b>\1</b>", markup)


def _unmarked(words: str) -> str:
    return _BOLD.sub(r"\1", words)


def text(words: str) -> View:
    """A paragraph. `**bold**` and backticks for code work; nothing else is markup."""
    style = f"max-width:{WIDTH}px;line-height:{_LINE_PX}px"
    return Html(f'<div style="{style}">{inline(words)}</div>', _unmarked(words))


def link(words: str, path: str) -> View:
    """A line that leads to a file, by its path from the notebook."""
    return Html(f'<a href="{quote(path)}">{inline(words)}</a>', _unmarked(words))


def preformatted(words: str) -> View:
    """Text in a fixed-width font, with its spaces kept."""
    style = "margin:0;line-height:17px;white-space:pre-wrap;word-break:normal;background:none"
    return Html(f'<pre style="{style}">{escape(words, quote=False)}</pre>', words)


def note(heading: str, body: str | View = "", colour: str = BLUE, *, css_class: str = "") -> View:
    """A box with a coloured edge."""
    content = text(body) if isinstance(body, str) else body
    style = (
        f"max-width:{WIDTH - 28}px;padding:8px 12px;border-left:4px solid {colour};"
        f"background-color:{SHADE};line-height:{_LINE_PX}px"
    )
    box = f'<div class="{css_class or "npulab-note"}" style="{style}">'
    plain = f"{heading}\n{content.plain()}".rstrip()
    return Html(f"{box}<b>{inline(heading)}</b>{content.html()}</div>", plain)


def folded(label: str, body: View) -> View:
    """A line that opens on a click. Its plain text is the label alone, and gives nothing away."""
    summary = f'<summary style="cursor:pointer;padding:2px 0">{inline(label)}</summary>'
    return Html(f"<details>{summary}{body.html()}</details>", f"> {_unmarked(label)}")


def finding(found: Finding | KernelError, *, expected: bool = False) -> View:
    """A finding in a box: its kind, its message and the lines of code that it quotes.

    One that is `expected` is part of a lesson, and is not dressed as the reader's own mistake.
    """
    found = found.finding if isinstance(found, KernelError) else found
    words, *quoted = re.split(r"\n(?= *\d+ \| )", translated(found.message, current_language()))
    lines = textwrap.dedent("\n".join(quoted))
    heading = f"{found.severity.capitalize()}: {found.kind}"
    heading += " (on purpose: the lesson goes on)" * expected
    return note(
        translated(heading, current_language()),
        Stack([text(words), preformatted(lines)], gap_px=0) if quoted else words,
        BLUE if expected else RED if found.severity == "error" else ORANGE,
        css_class="npulab-finding npulab-expected" if expected else "npulab-finding",
    )


def finding_boxes(found: Iterable[Finding], most: int) -> list[View]:
    """A box for each kind and line, errors first. All past the first `most` are folded away."""
    distinct: dict[object, Finding] = {}
    for each in sorted(found, key=lambda each: each.severity != "error"):
        distinct.setdefault((each.kind, each.site), each)
    boxes = [finding(each) for each in distinct.values()]
    if rest := list(distinct.values())[most:]:
        kinds = ", ".join(dict.fromkeys(each.kind for each in rest))
        boxes[most:] = [folded(f"{len(rest)} more: {kinds}", Stack(boxes[most:_MOST_FINDINGS]))]
    return boxes


def with_warnings(draw: Callable[_P, _Drawn]) -> Callable[_P, _Drawn]:
    """Show under a picture the warnings of the run, or the named runs, that it is drawn from."""

    @wraps(draw)
    def drawn(*args: _P.args, **kwargs: _P.kwargs) -> _Drawn:
        picture = draw(*args, **kwargs)
        given: Any = args[0] if args else kwargs.get("run", kwargs.get("runs"))
        runs = given.values() if isinstance(given, Mapping) else [given]
        found = [each for run in runs for each in findings_of(run, "warning")]
        picture.warnings = tuple(finding_boxes(found, most=1))
        return picture

    return drawn


def cell_text(value: object) -> str:
    """How a table writes a value."""
    if value is None:
        return "–"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    whole = isinstance(value, Integral)
    return f"{value:,}".replace("-", "−") if whole else format_number(float(value))


def table(
    rows: Iterable[Sequence[object] | Mapping[str, object]],
    columns: Sequence[str] = (),
    *,
    title: str = "",
    highlight: int | None = None,
) -> View:
    """A table of rows, given as lists under `columns` or as dicts.

    Floats get three significant digits; pass a string for any other form. `highlight` is the
    index of a row to set in bold.
    """
    given = list(rows)
    heads = list(columns or {key: 0 for row in given if isinstance(row, Mapping) for key in row})
    body = [
        [cell_text(v) for v in (map(row.get, heads) if isinstance(row, Mapping) else row)]
        for row in given
    ]
    if any(len(row) != len(heads) for row in body):
        raise ValueError(f"each row of the table needs one value for each of the columns {heads}")
    numeric = [all(_NUMERIC.match(row[n]) for row in body) for n in range(len(heads))]
    shown = Html(_html_table(heads, body, numeric, highlight), _plain_table(heads, body, numeric))
    heading = Html(f"<div><b>{inline(title)}</b></div>", title)
    return Stack([heading, shown], gap_px=0) if title else shown


def _html_table(heads: Cells, body: list[Cells], numeric: list[bool], bold: int | None) -> str:
    def row(cells: Cells, tag: str, look: str = "") -> str:
        markup = ""
        for cell, right in zip(cells, numeric, strict=True):
            style = f"text-align:{'right' if right else 'left'};padding:3px 10px{look}"
            markup += f'<{tag} style="{style}">{inline(cell)}</{tag}>'
        return f"<tr>{markup}</tr>"

    head = row(heads, "th", f";border-bottom:1px solid {GREY}")
    rows = (row(cells, "td", ";font-weight:bold" * (n == bold)) for n, cells in enumerate(body))
    style = "margin:0;border-collapse:collapse;font-size:13px;line-height:18px;table-layout:auto"
    return f'<table style="{style}"><thead>{head}</thead><tbody>{"".join(rows)}</tbody></table>'


def _plain_table(heads: Cells, body: list[Cells], numeric: list[bool]) -> str:
    grid = [heads, *([_unmarked(cell).replace("`", "") for cell in row] for row in body)]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    fields = (f"{{:{'>' if numeric[n] else '<'}{width}}}" for n, width in enumerate(widths))
    line = "  ".join(fields)
    return "\n".join(line.format(*row).rstrip() for row in grid)
