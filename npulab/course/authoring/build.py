"""What is generated from a solution notebook, and whether the files on disk still match it."""

from __future__ import annotations

from pathlib import Path

from npulab.course import catalog
from npulab.course.authoring import notebooks
from npulab.course.authoring.notebooks import AuthoringError
from npulab.course.authoring.solutions import Section, Solution
from npulab.course.checker import evaluate
from npulab.course.material import Course, write_bytes, write_text

SHARED_HELPERS = ("helpers.py", "ascendc/cube_stages.h")  # the lessons use these too


def _solution_cost(solution: Solution, section: Section) -> int | None:
    exercise = section.exercise
    if exercise.budget is None:
        return None
    answer = solution.run(exercise.id, section.answer.source)[exercise.answer]
    result = evaluate(exercise, answer, allow_starter=True)
    if "safe" not in result.earned:
        raise AuthoringError(f"the worked solution does not pass:\n{result}")
    return result.cost


def generated_files(path: Path, measure: bool) -> dict[Path, bytes]:
    """Each file that follows from a solution. Without `measure`, tiers stay as they are."""
    path = path.resolve()
    solution = Solution(path)
    exercises = path.parent.with_name("exercises")
    files = {
        path: notebooks.as_text(solution.notebook()).encode(),
        exercises / path.name: notebooks.as_text(solution.exercise_notebook()).encode(),
    }
    for helper in Course(path.parent.parent).helpers(path.parent.name):
        files[exercises / helper.relative_to(path.parent)] = helper.read_bytes()
    for name in SHARED_HELPERS:
        if (shared := path.parent / name).exists():
            files[exercises.with_name("notebooks") / name] = shared.read_bytes()
    baselines: dict[Path, dict[str, catalog.Baseline]] = {}
    for exercise_id, section in solution.sections.items():
        if measure:
            cost = _solution_cost(solution, section)
        else:
            stored = catalog.get_baseline(section.exercise)
            cost = stored.solution_cost if stored else None
        file = catalog.baseline_file(section.exercise)
        baselines.setdefault(file, {})[exercise_id] = solution.baseline(exercise_id, cost)
    for file, entries in baselines.items():
        # An instructor's copy of a lesson must not rewrite the installed package.
        if file.is_relative_to(path.parent.parent):
            files[file] = catalog.baselines_text(entries).encode()
    return files


def _stale(files: dict[Path, bytes]) -> list[Path]:
    return [
        path
        for path, content in files.items()
        if not path.exists() or path.read_bytes().splitlines() != content.splitlines()
    ]


def generate(solution: Path, measure: bool) -> list[Path]:
    """Writes the files that follow from a solution, and returns those that changed."""
    files = generated_files(solution, measure)
    changed = _stale(files)
    for path in changed:
        write_bytes(path, files[path])
    return changed


def drift(solution: Path, measure: bool) -> list[Path]:
    """The files that `generate` would change."""
    return _stale(generated_files(solution, measure))


def orphans(course: Course) -> list[Path]:
    """Exercise notebooks that no solution generates."""
    names = {path.name for path in course.notebooks("solutions")}
    return [path for path in course.notebooks("exercises") if path.name not in names]


def execute(path: Path) -> None:
    """Runs a notebook and saves it with its outputs."""
    notebook = notebooks.execute(notebooks.read(path), path.parent)
    write_text(path, notebooks.as_text(notebook))
    if problems := notebooks.output_problems(notebook):
        raise AuthoringError(f"{path.name} is saved, but {'; '.join(problems)}")
