"""What a learner handed in: for each lesson, the one notebook to grade."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from npulab.course import catalog
from npulab.course.grading.files import (
    COURSE_FOLDERS,
    Files,
    Source,
    exported,
    is_notebook,
    read_files,
)
from npulab.course.install.copying import fingerprint, released
from npulab.course.install.edition import Edition
from npulab.course.saved import CHECK_CALL, HEADING, Saved, Unreadable, digest, read_saved
from npulab.language import LANGUAGES

EXERCISES_LINK = re.compile(r"\]\(\.\./exercises/(\d\d(?:_\d)?)_")
# A comment, a hint, or a check of a function by its name: none of these can hold an answer.
IDLE_LINE = re.compile(
    r"""(#.*|npulab\.(check|try_out|hint|project)\(["'][\w.]+["'](, \w+)?\))?\s*"""
)


@dataclass(frozen=True)
class Notebook:
    path: PurePosixPath
    saved: Saved
    lessons: frozenset[str]
    scripts: dict[str, bytes]  # the sources beside it and below, which it may import or include

    @property
    def cells(self) -> tuple[str, ...]:
        """The code: only that earns marks."""
        return tuple(self.saved.code)

    @property
    def has_solution_markers(self) -> bool:
        return any("### BEGIN SOLUTION" in cell for cell in self.cells)

    @property
    def uses_cpp(self) -> bool:
        code = "\n".join(self.cells)
        named = (text for name, text in self.scripts.items() if PurePosixPath(name).stem in code)
        return "ascendc" in code or any(b"ascendc" in text for text in named)

    @property
    def is_scratch(self) -> bool:
        """Whether it only calls things, and neither defines nor brings in an answer."""
        names = "|".join(e.answer for key in self.lessons for e in catalog.exercises_of(key))
        brings = re.compile(rf"\b(def|lambda)\b|%run|\b({names}) *=|import.*(\*|\b({names})\b)")
        lines = (line[:500] for cell in self.cells for line in cell.split("\n"))
        return not any(map(brings.search, lines))


@dataclass
class HandIn:
    student: str
    source: Path
    notebooks: dict[str, Notebook] = field(default_factory=dict)  # by lesson
    untouched: set[str] = field(default_factory=set)  # lessons with only the code handed out
    ambiguous: dict[str, str] = field(default_factory=dict)  # by lesson: what is unclear
    problems: list[str] = field(default_factory=list)
    published: set[str] = field(default_factory=set)  # lessons with only the course's solution

    @property
    def lessons(self) -> set[str]:
        return {*self.notebooks, *self.untouched, *self.ambiguous}

    @property
    def answered(self) -> set[str]:
        """The lessons for which it has more than a scratch notebook."""
        return self.lessons - {key for key, book in self.notebooks.items() if book.is_scratch}


def _lessons_in(saved: Saved) -> frozenset[str]:
    """Which lessons' exercises a notebook holds. Its name may be anything."""
    source = "\n".join(saved.code)
    ids = CHECK_CALL.findall(source) + HEADING.findall("\n".join(saved.prose))
    functions = set(re.findall(r"^(?:def )?(\w+) *[(=]", source, re.MULTILINE))
    answers = {
        lesson: {exercise.answer for exercise in catalog.exercises_of(lesson)}
        for lesson in {name.partition(".")[0] for name in ids} or catalog.lessons()
    }
    if ids:
        # Defining an answer sets the exercises apart from a lesson that only mentions them.
        named = {lesson for lesson, names in answers.items() if names & functions}
        return frozenset(named or {lesson for lesson in answers if answers[lesson]})
    # With checks and headings gone, only a full set of answers tells, and one name is too few.
    return frozenset(key for key, names in answers.items() if len(names) > 1 and names <= functions)


def _is_untouched(notebook: Notebook, lesson: str) -> bool:
    """Whether its code is, letter for letter, what was handed out. Anything else is run."""
    return any(_is_handed_out(notebook, lesson, Edition(code)) for code in LANGUAGES)


def _is_handed_out(notebook: Notebook, lesson: str, edition: Edition) -> bool:
    code = f"{digest(list(notebook.cells))}-"
    exercises = catalog.exercises_of(lesson)
    course = catalog.course_of(exercises[0])
    for helper in course.helpers("exercises"):
        name = helper.relative_to(course.root).as_posix()
        given = edition.file(helper, helper.read_bytes())
        known = [fingerprint(helper, given), *released().get(name, ())]
        own = notebook.scripts.get(name.removeprefix("exercises/"))
        if own is not None and fingerprint(helper, own) not in known:
            return False
    blanks = (versions for name, versions in released().items() if name.startswith("exercises/"))
    if any(blank.startswith(code) for versions in blanks for blank in versions):
        return True
    baselines = filter(None, map(catalog.get_baseline, exercises))
    handed = {edition.code(cell).strip() for baseline in baselines for cell in baseline.cells}
    cells = {cell.strip() for cell in notebook.cells}
    lines = (line for cell in cells - handed for line in cell.split("\n"))
    return bool(handed) and handed <= cells and all(map(IDLE_LINE.fullmatch, lines))


def _owners(found: list[Notebook]) -> list[str]:
    """The folders that each have the lesson, which one learner's hand-in has no reason for."""
    folders = ([p for p in book.path.parent.parts if p not in COURSE_FOLDERS] for book in found)
    owners = {PurePosixPath(*parts) for parts in folders}
    return sorted(str(owner) for owner in owners if not any(owner in o.parents for o in owners))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (", …" if len(names) > 3 else "")


def _choose(hand_in: HandIn, lesson: str, found: list[Notebook]) -> None:
    """A learner may hand in a whole copy of the course, with its solutions and blank exercises."""
    own = [b for b in found if not (b.has_solution_markers and "solutions" in b.path.parent.parts)]
    if not own:
        hand_in.published.add(lesson)
        hand_in.ambiguous[lesson] = f"for lesson {lesson} it has only the published {found[0].path}"
        return
    own = [book for book in own if not book.is_scratch] or own
    worked = [book for book in own if not _is_untouched(book, lesson)]
    different = {book.cells: book for book in reversed(worked)}
    if not different:
        hand_in.untouched.add(lesson)
    elif len(different) == 1:
        (hand_in.notebooks[lesson],) = different.values()
    else:
        names = sorted(str(notebook.path) for notebook in different.values())
        hand_in.ambiguous[lesson] = (
            f"ambiguous: {len(names)} different notebooks hold lesson {lesson} ({_listed(names)})"
        )
    _note_owners(hand_in, _owners(own))


def _note_owners(hand_in: HandIn, owners: list[str]) -> None:
    doubt = f"this may be several learners ({_listed(owners)}): unpack it, and add --class"
    if len(owners) > 1 and doubt not in hand_in.problems:
        hand_in.problems.append(doubt)


def _notebooks(files: Files, problems: list[str]) -> list[Notebook]:
    notebooks = []
    sources = {path: text for path, text in files.contents.items() if not is_notebook(path.name)}
    for path in sorted(files.contents.keys() - sources.keys()):
        try:
            saved = read_saved(files.contents[path])
        except Unreadable as error:
            problems.append(f"{path} cannot be read: {error}")
            continue
        scripts = {
            str(other.relative_to(path.parent)): text
            for other, text in sources.items()
            if other.is_relative_to(path.parent)
        }
        notebooks.append(Notebook(path, saved, _lessons_in(saved), scripts))
    return notebooks


def _lessons_for_exercises(hand_in: HandIn, notebooks: list[Notebook]) -> list[str]:
    """A lesson has the file name of its exercises, so it is easily handed in for them."""
    wrong = []
    for notebook in notebooks:
        linked = set(EXERCISES_LINK.findall("\n".join(notebook.saved.prose)))
        in_place = "notebooks" in notebook.path.parts and hand_in.lessons
        if len(linked) == 1 and not (notebook.lessons or linked <= hand_in.lessons or in_place):
            wrong.append(str(notebook.path))
    advice = "hand in the notebook of the same name from the folder exercises"
    return [f"{_listed(wrong)} is the lesson, and not its exercises: {advice}"] if wrong else []


def read_source(source: Source) -> HandIn:
    hand_in = HandIn(source.student, source.path)
    try:
        files = read_files(source)
    except Unreadable as error:
        hand_in.problems.append(str(error))
        return hand_in
    hand_in.problems += files.problems
    notebooks = _notebooks(files, hand_in.problems)
    for lesson in sorted({lesson for notebook in notebooks for lesson in notebook.lessons}):
        _choose(hand_in, lesson, [notebook for notebook in notebooks if lesson in notebook.lessons])
    named = (exported(part) for notebook in notebooks for part in notebook.path.parts)
    _note_owners(hand_in, sorted({f"{match['name']}_{match['id']}" for match in named if match}))
    hand_in.problems += _lessons_for_exercises(hand_in, notebooks)
    if not (hand_in.lessons or hand_in.problems):
        names = [path.name for path in files.contents] + files.others
        has = f"it has only {', '.join(names[:5])}" if names else "it is empty"
        hand_in.problems.append(f"no exercise notebook (.ipynb, loose or in a .zip): {has}")
    return hand_in


def read_hand_in(path: Path) -> HandIn:
    return read_source(Source.at(path))
