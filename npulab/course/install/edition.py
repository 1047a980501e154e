"""Making a notebook of another language from the English one. Of its code, only comments change."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from html import escape, unescape
from pathlib import PurePath
from typing import Any

from npulab.language import translations
from npulab.runtime.findings import translated
from npulab.runtime.sites import STRING
from npulab.tools.cells import CPP_CELL
from npulab.views import markup
from npulab.views.widgets import predictions

FIELD = re.compile(r"\{([A-Za-z_]\w*)[^{}]*\}")
# A fenced block, with any blank lines in it, or else the lines up to the next blank one.
_BLOCK = re.compile(r"^```.*?^```$|^(?! *$|```).+?(?=\n *\n|\n```|\n?\Z)", re.MULTILINE | re.DOTALL)
_REPORTING = re.compile(r"\bnpulab\.(check|try_out|hint|progress|project)\(")
# By kind of output: how words are written there, and what stands between one line and the next.
_FORMS: dict[str, tuple[list[Callable[[str], str]], str]] = {
    "text/plain": ([str, lambda words: markup.text(words).plain()], r"(\n)"),
    "text/html": ([markup.inline], r"(<(?!/?(?:code|b|span)>)[^>]*>)"),
}
# What other tools read, and code that is commented out.
_MARKERS = re.compile(
    r"### STARTER.*?END SOLUTION|(BEGIN|END) SOLUTION|YOUR CODE HERE|# (noqa|fmt|npulab)[^\n]*",
    re.DOTALL,
)


def _texts(source: str) -> re.Pattern[str]:
    """Finds strings and comments. A comment ends at the next mark, as it may be code with one."""
    mark = "//" if CPP_CELL.match(source) else "#"
    return re.compile(rf'(?s:""".*?""")|{STRING}|{mark}(?:(?!{mark}).)*')


def comments(source: str) -> list[str]:
    """What a translator gets of code: its docstrings and each line of its comments."""
    source = _MARKERS.sub("", source)
    docstrings = re.findall(r'(?:\A|:\n) *(""".*?""")', source, re.DOTALL)
    return [t for t in _texts(source).findall(source) if t[0] in "#/" or t in docstrings]


def _is_prose(block: str) -> bool:
    return not (block.startswith("```") or re.fullmatch(r"\$\$[^$]*\$\$|[^A-Za-z]*", block))


def paragraphs(markdown: str) -> list[str]:
    """What a translator gets of a Markdown cell: all but its blocks of code and its formulas."""
    return list(filter(_is_prose, _BLOCK.findall(markdown)))


def _pattern(template: str) -> re.Pattern[str]:
    parts = FIELD.split(template)
    for place, part in enumerate(parts):
        again = part in FIELD.findall(template)[: place // 2]
        field = f"(?P={part})" if again else f"(?P<{part}>.+?)"
        parts[place] = field if place % 2 else re.escape(part)
    return re.compile("".join(parts))


class _Lines:
    """Translates lines that were made from the catalogue's templates, keeping their values."""

    def __init__(self, known: Mapping[str, str], forms: list[Callable[[str], str]]) -> None:
        self._known = {form(text): form(other) for form in forms for text, other in known.items()}
        templates = [text for text in self._known if FIELD.search(text) and "$" not in text]
        templates.sort(key=lambda text: -len(FIELD.sub("", text)))
        self._templates = [(_pattern(text), self._known[text]) for text in templates]

    def __call__(self, line: str) -> str:
        if line in self._known:
            return self._known[line]
        if label := re.fullmatch(r"(<b>|)([✓✗!] )(\w+)((?:</b>)? · )(.*)", line):
            return f"{label[1]}{label[2]}{self(label[3])}{label[4]}{self(label[5])}"
        if wrapped := re.fullmatch(r"(<b>)(.*)(</b>)", line) or re.fullmatch(r"(> )(.*)()", line):
            return f"{wrapped[1]}{self(wrapped[2])}{wrapped[3]}"
        for pattern, other in self._templates:
            if match := pattern.fullmatch(line):
                values = {name: self(value) for name, value in match.groupdict().items()}
                return FIELD.sub(lambda field: values.get(field[1], field[0]), other)  # noqa: B023
        first, stop, rest = line.partition(". ")
        return f"{self._known.get(f'{first}.', f'{first}.')} {self(rest)}" if stop else line


class Edition:
    def __init__(self, language: str) -> None:
        self._language, self._known = language, translations(language)

    @cached_property
    def _lines(self) -> dict[str, _Lines]:
        return {kind: _Lines(self._known, form[0]) for kind, form in _FORMS.items()}

    def code(self, source: str) -> str:
        """With its comments and docstrings translated, each line in its place."""
        known = {text: self._known.get(text, text) for text in comments(source)}
        return _texts(source).sub(lambda text: known.get(text[0], text[0]), source)

    def file(self, name: PurePath, content: bytes) -> bytes:
        if name.suffix == ".py":
            return self.code(content.decode()).encode()
        return self.notebook(content) if name.suffix == ".ipynb" else content

    def notebook(self, content: bytes) -> bytes:
        if not self._known:
            return content
        notebook, lines = json.loads(content), dict[str, str]()
        for cell in notebook["cells"]:
            source = "".join(cell["source"])
            if cell["cell_type"] == "markdown":
                source = _BLOCK.sub(lambda block: self._known.get(block[0], block[0]), source)
            elif cell["cell_type"] == "code":
                english, source = source, self.code(source)
                lines |= zip(english.split("\n"), source.split("\n"), strict=False)
            cell["source"] = source.splitlines(keepends=True)
            for output in cell.get("outputs", ()):
                data = output.get("data", {})
                html = "".join(data.get("text/html", ""))
                if "npulab-finding" in html or "</pre>" in html:
                    self._quotes(data, lines)
                if "npulab-predict" in html:
                    self._output(data, until=predictions.RESULT)
                elif "npulab-note" in html and _REPORTING.search(source):
                    self._output(data)
        return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()

    def _quotes(self, data: dict[str, Any], lines: Mapping[str, str]) -> None:
        """Translates the findings in an output, and the numbered lines of code that it lists."""
        page = "".join(data["text/html"])

        def plain(text: str) -> str:
            text = re.sub(r"(?<=\d \| ).*", lambda line: lines.get(line[0], line[0]), text)
            return translated(text, self._language) if "npulab-finding" in page else text

        def html(words: re.Match[str]) -> str:
            other = plain(unescape(words[0]))
            return words[0] if other == unescape(words[0]) else escape(other, quote=False)

        data["text/html"] = re.sub(r"(?<=>)[^<]+", html, page).splitlines(keepends=True)
        data["text/plain"] = plain("".join(data["text/plain"])).splitlines(keepends=True)

    def _output(self, data: dict[str, Any], until: str = "\0") -> None:
        """Translates each line, up to the one that reads `until`."""
        for kind in _FORMS.keys() & data.keys():
            parts = re.split(_FORMS[kind][1], "".join(data[kind]))
            for place in range(0, len(parts), 2):
                line, parts[place] = parts[place], self._lines[kind](parts[place])
                if line.removeprefix("> ") == until:
                    break
            data[kind] = "".join(parts).splitlines(keepends=True)
