"""Telling the learners apart under the given paths. Where that is in doubt, it does not guess."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from npulab.course import catalog
from npulab.course.grading.files import (
    COURSE_FOLDERS,
    Source,
    class_members,
    exported,
    is_notebook,
    is_zip,
    text_of,
)
from npulab.course.grading.handins import HandIn, read_hand_in, read_source
from npulab.course.material import lesson_id

Exports = dict[tuple[str, str], dict[Path, str]]  # by name and id: each entry's own file name

COPY_SUFFIX = re.compile(r"( ?\(\d+\)|-(Copy)?\d+|\.new\d*| - Copy| copy( \d+)?| - 副本)+$")


def _has_course_name(name: str) -> bool:
    """Whether a file has the name under which it was handed out, or that of a copy of it."""
    stem = COPY_SUFFIX.sub("", name.partition(".ipynb")[0])
    roots = (catalog.course_beside(folder).root for folder in catalog.folders())
    return any((root / "exercises" / f"{stem}.ipynb").is_file() for root in roots)


def _is_canvas(found: Exports, members: list[Path]) -> bool:
    """Whether all speaks for Canvas. A name such as cs1_2023_1001_A has its form too."""
    names, ids = zip(*found, strict=True)
    work = ([f for f in files.values() if is_notebook(f) or is_zip(f)] for files in found.values())
    return (
        sum(map(len, found.values())) == len(members)
        and len(set(ids)) == len(ids)
        and (len(set(names)) > 1 or len(members) == 1)
        and all(name.isalpha() and name == name.lower() for name in names)
        and all(len(files) < 2 or all(map(_has_course_name, files)) for files in work)
    )


def _exports(folder: Path, members: list[Path], canvas: bool | None) -> Exports:
    """The entries that Moodle or Canvas has named after their learners."""
    certain: Exports = defaultdict(dict)
    likely: Exports = defaultdict(dict)
    for path in members:
        if match := exported(path.name):
            found = likely if "upload" in match.groupdict() else certain
            found[match["name"], match["id"]][path] = match["file"]
    if likely and canvas is None:
        canvas = _is_canvas(likely, members)
        shared = next((files for files in likely.values() if len(files) > 1), None)
        if shared and not canvas:
            names = " and ".join(path.name for path in list(shared)[:2])
            raise ValueError(
                f"are {names} in {folder} the work of one learner, as in an export from Canvas? "
                "Add --canvas, or --no-canvas if each file is a learner's"
            )
    return certain | likely if canvas else certain


def _class_sources(folder: Path, members: list[Path], canvas: bool | None) -> list[Source]:
    members = [path for path in members if not (path.is_dir() and path.name in COURSE_FOLDERS)]
    found = _exports(folder, members, canvas)
    sources = [Source.at(p) for p in members if not any(p in files for files in found.values())]
    namesakes = Counter(name for name, _id in found)
    for (name, number), files in found.items():
        source = Source(f"{name}_{number}" if namesakes[name] > 1 or name == "anon" else name, {})
        for path, own in files.items():
            # A folder, or a file that was uploaded twice, keeps its long name.
            source.parts[text_of(path.name) if path.is_dir() or own in source.parts else own] = path
        sources.append(source)
    return sorted(sources, key=lambda source: source.path)


def is_class(folder: Path, own_files: Collection[Path] = ()) -> bool:
    """One learner's work has the names that it was handed out with, and a class's has others."""
    members = class_members(folder, own_files)
    if any(exported(path.name) for path in members):
        return True
    members = [path for path in members if path.name not in COURSE_FOLDERS - {"exercises"}]
    entries = [p for p in members if p.is_dir() or is_zip(p.name) or is_notebook(p.name)]
    held = {path: read_hand_in(path) for path in entries}
    given = [path for path in entries if path.name == "exercises" or _has_course_name(path.name)]
    others = [path for path in entries if path not in given and held[path].answered]
    if given and not others:
        return False
    if any(held[path].answered - held[path].untouched for path in given):
        why = f"It has work in {given[0].name}, and in {others[0].name}"
    elif len(members) == 1 and is_notebook(members[0].name):
        return False
    else:
        lessons = [lesson for path in others for lesson in held[path].answered]
        if len(others) < 2 or len(lessons) > len(set(lessons)) or not all(map(lesson_id, others)):
            return True
        why = "Its notebooks hold different lessons, under names of their own"
    raise ValueError(f"is {folder} one learner or a class? {why}. Add --learner or --class")


def find_hand_ins(
    paths: list[Path], as_class: bool, own_files: Collection[Path] = (), canvas: bool | None = None
) -> list[HandIn]:
    """One hand-in for each learner. Each path is a class, or each is a learner."""
    sources = []
    for path in dict.fromkeys(paths):
        if as_class:
            sources += _class_sources(path, class_members(path, own_files), canvas)
        else:
            sources.append(Source.at(path))
    if not sources:
        raise ValueError("found no hand-in: a class has one folder, zip or notebook a learner")
    hand_ins = [read_source(source) for source in sources]
    uses = Counter(hand_in.student for hand_in in hand_ins)
    for hand_in in hand_ins:
        if uses[hand_in.student] > 1:
            hand_in.problems.append(f"several hand-ins have this name; this is {hand_in.source}")
    return hand_ins
