"""Telling the learners apart under the given paths. Where that is in doubt, it does not guess."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from npulab.course.grading.files import (
    COURSE_FOLDERS,
    Source,
    class_members,
    is_notebook,
    is_zip,
    student_name,
    text_of,
)
from npulab.course.grading.handins import HandIn, read_hand_in, read_source
from npulab.course.material import installed_course, lesson_id

# How Moodle and Canvas name what they export. Each gives a learner several entries.
EXPORTS = (
    re.compile(r"(?P<name>.+)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)"),
    re.compile(r"(?P<name>[^_]+)_(?i:late_)?(?P<id>\d+)_\d{3,}_(?P<file>.+\.\w+)"),
)
COPY_SUFFIX = re.compile(r"( ?\(\d+\)|-Copy\d+|\.new\d*| - Copy| copy( \d+)?| - 副本)+$")


def _exported(path: Path) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(text_of(path.name)) for form in EXPORTS)), None)


def _class_sources(members: list[Path]) -> list[Source]:
    sources: dict[object, Source] = {}
    for path in members:
        if match := _exported(path):
            source = sources.setdefault((match["name"], match["id"]), Source(match["name"], {}))
            # A folder, or a file that was uploaded twice, keeps its long name.
            keeps = path.is_dir() or match["file"] in source.parts
            source.parts[text_of(path.name) if keeps else match["file"]] = path
        elif not (path.is_dir() and path.name in COURSE_FOLDERS):  # the teacher's own
            sources[path] = Source.at(path)
    return list(sources.values())


def _doubt(folder: Path, why: str) -> ValueError:
    return ValueError(f"is {folder} one learner or a class? {why}. Add --learner or --class")


def _is_course_copy(folder: Path, members: list[Path]) -> bool:
    """A folder with exercises/ is a learner's copy, unless other people's work lies beside it."""
    others = [path for path in members if path.name not in COURSE_FOLDERS]
    held = {path: read_hand_in(path).lessons for path in others if _may_hold_work(path)}
    loose = Counter(lesson for path in held if is_notebook(path.name) for lesson in held[path])
    rivals = [
        path.name
        for path, lessons in held.items()
        if any(not is_notebook(path.name) or loose[lesson] > 1 for lesson in lessons)
    ]
    if len(rivals) <= (folder / "notebooks").is_dir():  # a whole copy may have one backup
        return True
    own = read_hand_in(folder / "exercises")
    if len(rivals) > 1 and own.lessons == own.untouched:
        return False
    raise _doubt(folder, f"It has exercises/, and more exercises in {', '.join(rivals[:3])}")


def _may_hold_work(path: Path) -> bool:
    return path.is_dir() or is_zip(path.name) or is_notebook(path.name)


def _is_one_learner(folder: Path, members: list[Path]) -> bool:
    """A copy of the course, or loose notebooks that still have the names of their lessons."""
    if any(map(_exported, members)):
        return False
    if (folder / "exercises").is_dir():
        return _is_course_copy(folder, members)
    notebooks = [path for path in members if is_notebook(path.name)]
    known = {path.stem for path in installed_course().notebooks("exercises")}
    named = any(student_name(path) in known for path in notebooks)
    for path in members:
        # Beside notebooks with the course's own names, a folder may hold only their helpers.
        if is_zip(path.name) or (path.is_dir() and (not named or any(path.rglob("*.ipynb")))):
            return False
    if len(notebooks) == 1 or not any(map(lesson_id, notebooks)):
        return len(notebooks) == 1
    holders: dict[str, set[str]] = {}
    for path in notebooks:
        for lesson in read_hand_in(path).answered:
            holders.setdefault(lesson, set()).add(COPY_SUFFIX.sub("", student_name(path)))
    if any(len(names) > 1 for names in holders.values()):
        if named and not read_hand_in(folder).ambiguous and len(notebooks) > len(holders) > 1:
            raise _doubt(folder, "Notebooks with different names hold the same lesson")
        return False
    endings = {name.rpartition("_")[2] for names in holders.values() for name in names}
    if not named and len(endings) > 1:
        raise _doubt(folder, "Its notebooks hold different lessons, under names of their own")
    return True


def find_hand_ins(
    paths: list[Path], as_class: bool | None, own_files: Collection[Path] = ()
) -> list[HandIn]:
    """One hand-in for each learner. With `as_class=None`, only a lone folder may be a class."""
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(f"there is no {path}")
    paths = list(dict.fromkeys(paths))
    if as_class is None and len(paths) == 1 and paths[0].is_dir():
        as_class = not _is_one_learner(paths[0], class_members(paths[0], own_files))
    if as_class:
        sources = [one for path in paths for one in _class_sources(class_members(path, own_files))]
    else:
        sources = [Source.at(path) for path in paths]
    if not sources:
        raise ValueError("found no hand-in: a class has one folder, zip or notebook a learner")
    hand_ins = [read_source(source) for source in sources]
    uses = Counter(hand_in.student for hand_in in hand_ins)
    for hand_in in hand_ins:
        if uses[hand_in.student] > 1:
            hand_in.problems.append(f"several hand-ins have this name; this is {hand_in.source}")
    return hand_ins
