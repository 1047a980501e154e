"""Copying the course out for a learner, and keeping the copy up to date without losing work."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePath

from filelock import FileLock

from npulab import language
from npulab.course import material
from npulab.course.install.edition import Edition
from npulab.course.material import Course, write_bytes, write_text
from npulab.course.progress import passes
from npulab.course.saved import Unreadable, digest, read_saved
from npulab.language import RECORD

FOR_TEACHERS = ("docs/teaching.md", "solutions/18_project.ipynb")  # they answer what is assessed


def fingerprint(name: PurePath, content: bytes) -> str:
    """Changes when a file is edited, and not when a notebook is only run and saved.

    A notebook's has two halves, of its code and of its prose.
    """
    if name.suffix == ".ipynb":
        with suppress(Unreadable):
            saved = read_saved(content)
            return f"{digest(saved.code)}-{digest(saved.prose)}"
    return digest([content.decode("latin-1")])


@cache
def released() -> dict[str, list[str]]:
    """The fingerprints of each release's files, for copies and hand-ins that have no record."""
    return json.loads(Path(__file__).with_name("released.json").read_bytes())


@dataclass
class Changes:
    copied: list[Path] = field(default_factory=list)
    updated: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    removed: list[Path] = field(default_factory=list)  # unedited, and no longer in the course
    offered: dict[Path, Path] = field(default_factory=dict)  # an edited file, and its new version


def _read_record(target: Path) -> dict[str, list[str]]:
    """Each version of each file that the folder was given."""
    given = {name: [*versions] for name, versions in released().items()}
    # Without its record a folder loses nothing: more of its files merely count as edited.
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        given |= json.loads((target / RECORD).read_bytes())["files"]
    return given


def _offer(copy: Path, content: bytes, given: list[str]) -> Path:
    """Writes the new version beside an edited file, under a name that holds no work."""
    names = (f"{copy.stem}.new{number if number > 1 else ''}" for number in itertools.count(1))
    beside = next(
        path
        for path in (copy.with_stem(name) for name in names)
        if not path.exists() or fingerprint(path, path.read_bytes()) in given
    )
    write_bytes(beside, content)
    return beside


def _sort(copy: Path, content: bytes, given: list[str], changes: Changes) -> None:
    """Notes in `changes` what is to become of one file, and offers it if the copy is edited."""
    new = fingerprint(copy, content)
    if not (copy.exists() or copy.is_symlink()):
        changes.copied.append(copy)
    elif copy.is_symlink() or (own := fingerprint(copy, copy.read_bytes())) == new:
        changes.kept.append(copy)
    elif own in given:
        changes.updated.append(copy)
    elif new in given:
        changes.kept.append(copy)
    else:
        changes.offered[copy] = _offer(copy, content, [*given, new])
    if new not in given:
        given.append(new)


def _contents(course: Course, folder: str, edition: Edition) -> Iterator[tuple[str, bytes]]:
    for path in course.files(folder):
        content, name = path.read_bytes(), path.relative_to(course.root).as_posix()
        if name not in FOR_TEACHERS:
            yield name, edition.file(path, content)


def update_course(target: Path, solutions: bool = False, lang: str | None = None) -> Changes:
    """Copies what `target` lacks, and renews what was not edited. It overwrites no work.

    With no `lang`, the folder keeps its language.
    """
    course = material.installed_course()
    if not (course.root / "notebooks").is_dir():
        raise FileNotFoundError(f"this installation of npulab has no notebooks under {course.root}")
    if target.resolve() == course.root.resolve():
        if lang not in (None, "en"):
            raise ValueError(f"{target} holds the English source: give --lang another folder")
        return Changes()
    target.mkdir(parents=True, exist_ok=True)
    with FileLock(target / ".npulab.lock"):
        passes(target)  # before an unedited notebook, with the reports that it has saved, goes
        return _update(course, target, solutions, lang or language.language_of(target) or "en")


def _update(course: Course, target: Path, solutions: bool, lang: str) -> Changes:
    record, changes = _read_record(target), Changes()
    has_solutions = course.lessons("solutions").keys() & Course(target).lessons("solutions")
    folders = ["notebooks", "exercises", "docs"] + ["solutions"] * bool(solutions or has_solutions)
    edition, contents = Edition(lang), {}
    for folder in folders:
        for name, content in _contents(course, folder, edition):
            contents[target / name] = content
            _sort(target / name, content, record.setdefault(name, []), changes)
        # Only notebooks go. An edited one may still import a helper that the course has dropped.
        for copy in Course(target).notebooks(folder):
            name = f"{folder}/{copy.name}"
            unedited = name in record and fingerprint(copy, copy.read_bytes()) in record[name]
            if unedited and not (course.root / name).exists():
                copy.unlink()
                changes.removed.append(copy)
    # The record goes first. After an interruption, it then knows each file that was written.
    text = json.dumps({"language": lang, "files": record}, indent=1)
    if not (target / RECORD).exists() or (target / RECORD).read_bytes() != text.encode():
        write_text(target / RECORD, text)
    for copy in changes.copied + changes.updated:
        write_bytes(copy, contents[copy])
    return changes
