"""How far a learner has come, by the reports that their exercise notebooks were saved with."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from npulab import views
from npulab.course import catalog
from npulab.course.material import Course
from npulab.course.report import PASS_MARKS
from npulab.course.saved import Unreadable, read_saved
from npulab.language import _


def _marks_saved(course: Course) -> dict[str, int]:
    best: dict[str, int] = {}
    for path in course.notebooks("exercises"):
        with suppress(Unreadable):
            shown = read_saved(path.read_bytes()).shown
            best |= {name: max(marks, best.get(name, 0)) for name, marks in shown.items()}
    return best


def progress_view(root: Path) -> views.View:
    course = Course(root)
    marks = _marks_saved(course)
    lessons = course.lessons("exercises")
    if not lessons:
        raise FileNotFoundError(f"{root.resolve()} is no copy of the course: it has no exercises/")
    every = [exercise for lesson in lessons for exercise in catalog.exercises_of(lesson)]
    passed = [e for e in every if marks.get(e.id, 0) >= len(e.marks[:PASS_MARKS])]
    lines = [_("You have finished the course.")]
    if unfinished := [exercise for exercise in every if exercise not in passed]:
        first = unfinished[0]
        file = f"exercises/{lessons[first.lesson].name}"
        lines = [_("**Next:** exercise {id}, in `{file}`.").format(id=first.id, file=file)]
    if passed:
        lines.append(_("**Passed:** {ids}.").format(ids=", ".join(e.id for e in passed)))
    heading = _("{passed} of {count} exercises pass").format(passed=len(passed), count=len(every))
    return views.note(heading, "\n".join(lines), views.BLUE if unfinished else views.GREEN)


def progress(folder: str | Path = "..") -> None:
    """Shows which exercises passed when their notebooks were last saved, and what comes next."""
    views.show(progress_view(Path(folder)))
