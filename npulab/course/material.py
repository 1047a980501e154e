"""Where the course's notebooks are, and writing files safely."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

LESSON_ID = r"\d\d(?:_\d|[a-z])?"  # 01, 09_1, or with a letter a further part; p is for puzzles
LESSON_NAME = re.compile(rf"({LESSON_ID})_.+\.ipynb")
PACKAGE = Path(__file__).resolve().parents[1]


def lesson_id(notebook: Path) -> str | None:
    """The 09_1 of 09_1_matmul_tiling.ipynb, or None for a notebook that is no lesson."""
    match = LESSON_NAME.fullmatch(notebook.name)
    return match[1] if match else None


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__pycache__"


@dataclass(frozen=True)
class Course:
    """A folder with notebooks/, solutions/ and exercises/, where a lesson has one file name."""

    root: Path

    def notebooks(self, folder: str) -> list[Path]:
        return sorted((self.root / folder).glob("*.ipynb"))

    def files(self, folder: str) -> list[Path]:
        """All that the folder holds, in sub-folders too, but for hidden files and caches."""
        return [
            path
            for path in sorted((self.root / folder).rglob("*"))
            if path.is_file() and not any(map(_is_hidden, path.relative_to(self.root).parts))
        ]

    def helpers(self, folder: str) -> list[Path]:
        """The files that the folder's notebooks import, include or open."""
        return [path for path in self.files(folder) if path.suffix != ".ipynb"]

    def lessons(self, folder: str = "notebooks") -> dict[str, Path]:
        """The folder's notebooks by lesson id."""
        # Of 01_add.ipynb and copies such as 01_add.new.ipynb, the shortest name is the lesson.
        paths = sorted(self.notebooks(folder), key=lambda path: -len(path.name))
        found = {lesson: path for path in paths if (lesson := lesson_id(path))}
        return dict(sorted(found.items()))

    def find(self, lesson: str, folder: str = "notebooks") -> Path:
        found = self.lessons(folder)
        if lesson not in found:
            raise FileNotFoundError(f"{self.root / folder} has no notebook for lesson {lesson}")
        return found[lesson]


def installed_course() -> Course:
    """The notebooks inside an installed wheel, or else those of the checkout."""
    packed = PACKAGE / "course" / "material"
    return Course(packed if packed.is_dir() else PACKAGE.parent)


def write_bytes(path: Path, content: bytes) -> None:
    """Writes by way of another name, so that an interruption leaves no half file."""
    path = path.resolve()  # a link stays a link
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "replace"))
