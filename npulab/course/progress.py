"""How far a learner has come. A pass is kept in their folder from the moment that it is earned."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from npulab import views
from npulab.course import catalog
from npulab.course.material import Course
from npulab.course.report import PASS_MARKS, Result
from npulab.course.saved import Unreadable, read_saved
from npulab.language import _
from npulab.views import markup

PASSES = ".npulab-passed"  # one exercise id a line, so that kernels can add to it side by side
CORE_PATH = "00 01p 01 02 03p 03 06 07p 07 08p 08 09_1 09_2 10 14 18".split()  # noqa: SIM905


def path_order(lesson: str) -> tuple[int, str]:
    """Sorts the core path ahead of the deeper study."""
    return [*CORE_PATH, lesson].index(lesson), lesson


def _add(root: Path, passed: list[str]) -> None:
    # A folder that cannot be written to keeps no progress, and its checks still work.
    with suppress(OSError), (root / PASSES).open("a", encoding="utf-8") as file:
        file.write("".join(f"{exercise_id}\n" for exercise_id in passed))


def passes(root: Path) -> set[str]:
    """The exercises that have passed. A folder with no list yet takes over its saved reports."""
    if (root / PASSES).exists():
        return set((root / PASSES).read_text("utf-8-sig", "replace").split())
    passed = []
    for path in Course(root).notebooks("exercises"):
        with suppress(Unreadable):
            shown = read_saved(path.read_bytes()).shown.items()
            passed += [key for key, (earned, marks) in shown if earned >= min(marks, PASS_MARKS)]
    _add(root, passed)
    return set(passed)


def record(result: Result) -> None:
    """Keeps a pass in the copy of the course that this process works in, if there is one."""
    here = Path.cwd()
    root = next((up for up in (here, *here.parents) if Course(up).lessons("exercises")), None)
    if root is None or here.is_relative_to(root / "solutions"):
        return
    if result.exercise.id not in passes(root) and result.passed:
        _add(root, [result.exercise.id])


def progress_view(root: Path) -> views.View:
    lessons = Course(root).lessons("exercises")
    if not lessons:
        raise FileNotFoundError(f"{root.resolve()} is no copy of the course: it has no exercises/")
    every = [exercise for lesson in lessons for exercise in catalog.exercises_of(lesson)]
    done = passes(root)
    passed = [exercise.id for exercise in every if exercise.id in done]
    lines = [markup.text(_("You have finished the course."))]
    if unfinished := [exercise for exercise in every if exercise.id not in done]:
        first = min(unfinished, key=lambda exercise: path_order(exercise.lesson))
        file = Path("exercises", lessons[first.lesson].name)
        words = _("**Next:** exercise {id}").format(id=first.id)
        lines = [markup.link(words, (root / file).as_posix())]
    if passed:
        lines.append(markup.text(_("**Passed:** {ids}.").format(ids=", ".join(passed))))
    heading = _("{passed} of {count} exercises pass").format(passed=len(passed), count=len(every))
    colour = views.BLUE if unfinished else views.GREEN
    return views.note(heading, markup.Stack(lines, gap_px=0), colour)


def progress(folder: str | Path = "..") -> None:
    """Shows which exercises have passed, and what comes next on the core path."""
    views.show(progress_view(Path(folder)))
