"""Reading the files that a learner handed in: loose, in folders or in zips."""

from __future__ import annotations

import io
import lzma
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from npulab.course.saved import Unreadable
from npulab.machine.device import MIB

MAX_FILE_BYTES = 50 * MIB
MAX_HAND_IN_BYTES = 200 * MIB  # of notebooks, scripts and inner zips; nothing else is read
MAX_FILES = 20_000
MAX_ZIP_DEPTH = 3
CLUTTER = {"__MACOSX", "__pycache__", "node_modules", "site-packages", "venv"}
# In a class folder these are the instructor's or the system's. Any other file gets a row.
NO_HAND_IN = {".csv", ".db", ".ini", ".json", ".md", ".txt", ".xlsx"}
COURSE_FOLDERS = {"notebooks", "exercises", "solutions", "docs", "definitions"}
SOURCES = {".py", ".asc", ".cpp", ".cc", ".cxx", ".c", ".h", ".hpp", ".inc"}
# How Moodle, Canvas for anonymous marking, and Canvas name what they export.
EXPORTS = (
    re.compile(r"(?P<name>.+)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)"),
    re.compile(r"(?:LATE_)?(?P<name>anon)_(?P<id>[A-Za-z0-9]{5})_\d+_(?P<file>.+\.\w+)"),
    re.compile(r"(?P<name>[^_]+)_(?i:late_)?(?P<id>\d+)_(?P<upload>\d{3,})_(?P<file>.+\.\w+)"),
)
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in CLUTTER


def is_notebook(name: str) -> bool:
    """Browsers and mail programs like to add .json or .txt to a notebook's name."""
    return name.lower().endswith((".ipynb", ".ipynb.json", ".ipynb.txt"))


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def exported(name: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(text_of(name)) for form in EXPORTS)), None)


def student_name(path: Path) -> str:
    path = Path(os.path.abspath(path))
    return text_of(path.name if path.is_dir() else path.stem.removesuffix(".ipynb"))


def text_of(name: str) -> str:
    """macOS stores accents apart from their letters, and a file's name may not be UTF-8 at all."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "backslashreplace"))


def class_members(folder: Path, own_files: Collection[Path] = ()) -> list[Path]:
    """The hand-ins in a class folder, without the grader's own output."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder: unpack the class first")
    return [
        path
        for path in sorted(folder.iterdir())
        if not _is_clutter(path.name)
        and path.resolve() not in own_files
        and (path.is_dir() or is_notebook(path.name) or path.suffix.lower() not in NO_HAND_IN)
    ]


@dataclass
class Source:
    """Where one learner's hand-in lies."""

    student: str
    parts: dict[str, Path]  # its files and folders, by the name that each has inside the hand-in

    @classmethod
    def at(cls, path: Path) -> Source:
        return cls(student_name(path), {"" if path.is_dir() else text_of(path.name): path})

    @property
    def path(self) -> Path:
        return next(iter(self.parts.values()))


@dataclass
class Files:
    """The notebooks and sources of one hand-in, by their path inside it."""

    contents: dict[PurePosixPath, bytes] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # names of files of other kinds
    _bytes_read: int = 0
    _count: int = 0

    def add(self, path: PurePosixPath, opener: Callable[[], IO[bytes]], depth: int = 0) -> None:
        self._count += 1
        if self._count > MAX_FILES:
            raise Unreadable(f"too large: it has over {MAX_FILES:,} files")
        if not (is_notebook(path.name) or is_zip(path.name) or path.suffix.lower() in SOURCES):
            self.others.append(path.name)
            return
        try:
            with opener() as stream:
                # A zip may lie about sizes, so the limit is on what comes out of it.
                content = stream.read(MAX_FILE_BYTES + 1)
            self._bytes_read += len(content)
            if len(content) > MAX_FILE_BYTES:
                self.problems.append(f"{path} is too large: over {MAX_FILE_BYTES // MIB} MiB")
            elif is_zip(path.name):
                self._add_zip(path, content, depth)
            else:
                self.contents[path] = content
        except RuntimeError as error:
            cause = "it needs a password" if "password" in str(error) else error
            self.problems.append(f"{path} cannot be read: {cause}")
        except (OSError, ValueError, *ZIP_ERRORS) as error:
            self.problems.append(f"{path} cannot be read: {getattr(error, 'strerror', 0) or error}")
        if self._bytes_read > MAX_HAND_IN_BYTES:
            raise Unreadable(f"too large: over {MAX_HAND_IN_BYTES // MIB} MiB unpacked")

    def _add_zip(self, path: PurePosixPath, content: bytes, depth: int) -> None:
        if depth >= MAX_ZIP_DEPTH:
            raise ValueError(f"it lies inside {depth} other zips")
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                parts = [part for part in re.split(r"[/\\]", member.filename) if part.strip(".")]
                if parts and not member.is_dir() and not any(map(_is_clutter, parts)):
                    self.add(path.joinpath(*parts), partial(archive.open, member), depth + 1)


def _walk(folder: Path, problems: list[str]) -> Iterator[Path]:
    def complain(error: OSError) -> None:
        problems.append(f"{Path(error.filename).name} cannot be read: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=complain):
        folders[:] = sorted(name for name in folders if not _is_clutter(name))
        yield from (Path(parent, name) for name in sorted(names) if not _is_clutter(name))


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _beside(notebook: Path, content: bytes) -> Iterator[tuple[str, Path]]:
    """The sources next to a lone notebook, and in the folders there that its text names."""
    words = set(re.findall(r"[\w-]+", content.decode("latin-1"))) - COURSE_FOLDERS
    for entry in sorted(notebook.parent.iterdir()):
        for path in _walk(entry, []) if entry.name in words and entry.is_dir() else [entry]:
            if path.suffix.lower() in SOURCES and path.is_file() and not path.is_symlink():
                yield text_of(path.relative_to(notebook.parent).as_posix()), path


def read_files(source: Source) -> Files:
    """Reads a hand-in's folders, zips and notebooks into memory."""
    files = Files()
    for name, part in source.parts.items():
        for path in _walk(part, files.problems) if part.is_dir() else [part]:
            inside = PurePosixPath(name, text_of(path.relative_to(part).as_posix()))
            if not path.is_file() or (path.is_symlink() and path != part):
                files.problems.append(f"{inside} is a link or a special file, and was not read")
            else:
                files.add(inside, partial(_open, path))
    lone = PurePosixPath(text_of(source.path.name))
    if is_notebook(lone.name) and list(files.contents) == [lone]:
        for name, path in _beside(source.path, files.contents[lone]):
            files.add(PurePosixPath(name), partial(_open, path))
    return files
