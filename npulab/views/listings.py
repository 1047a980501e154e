"""A source file, or one definition in it, as a lesson shows it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path


@dataclass(frozen=True, repr=False)
class Listing:
    title: str
    language: str
    text: str

    def __repr__(self) -> str:
        return f"{self.title}\n{self.text}"

    def _repr_markdown_(self) -> str:
        """Markdown is highlighted in either theme, and survives in an untrusted notebook."""
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", self.text))])
        return f"`{self.title.replace('`', '')}`\n{fence}{self.language}\n{self.text}\n{fence}"


def source(path: str | PathLike[str], *names: str) -> Listing:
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
    language = "python" if file.suffix == ".py" else "cpp"
    return Listing(file.as_posix(), language, "\n\n".join(chosen) or text)
