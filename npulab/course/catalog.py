"""Finding exercises: the course's own, and an instructor's."""

from __future__ import annotations

import json
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from npulab.course.exercise import EXERCISE_ID, Exercise
from npulab.course.material import Course, installed_course

BUILT_IN = Path(__file__).resolve().parent / "exercises"
FOLDERS_VARIABLE = "NPULAB_EXERCISES"
BASELINE_FORMAT = 1
# The modules that stored definitions import, and where their names are now.
RENAMED = {b".machine.run ": b".runtime ", b".course.products ": b".course.matmul_cases "}

added: list[Path] = []  # by `use_exercises`


@dataclass(frozen=True)
class Baseline:
    """What `npulab author build` records about an exercise from its worked solution."""

    starter: str  # the answer cell as the learner gets it
    solution_cost: int | None = None  # in the budget's unit
    setup: tuple[str, ...] = ()  # the cells at the top of the notebook
    given: tuple[str, ...] = ()  # the exercise's cells ahead of the starter
    after: tuple[str, ...] = ()  # those between the starter and the check: a C++ kernel's host

    @property
    def cells(self) -> list[str]:
        """The code that defines the starter's answer, in order."""
        return [*self.setup, *self.given, self.starter, *self.after]


def use_exercises(folder: str | os.PathLike[str]) -> None:
    """Adds a folder of `lesson_*.py` definitions.

    An exercise there replaces the course's own of the same id.
    """
    path = Path(folder).resolve()
    if not any(path.glob("lesson_*.py")):
        raise FileNotFoundError(f"{folder} holds no exercise definitions (lesson_*.py)")
    added[:] = [*(known for known in added if known != path), path]


def folders() -> list[Path]:
    """Where definitions are found. Later ones override earlier ones."""
    named = os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep)
    return [BUILT_IN, *(Path(name).resolve() for name in named if name), *added]


def lessons() -> list[str]:
    """The ids of the lessons that have exercises."""
    files = (file for folder in folders() for file in folder.glob("lesson_*.py"))
    return sorted({file.stem.removeprefix("lesson_") for file in files})


def files_of(lesson: str) -> list[Path]:
    """A lesson's definition and baseline files."""
    names = (f"lesson_{lesson}.py", f"lesson_{lesson}.json")
    return [folder / name for folder in folders() for name in names if (folder / name).exists()]


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    """Turns a mistake in a definition file into one line that says where it is."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        where = f"{file.name}{''.join(lines[-1:])}"
        raise ValueError(f"{where}: {type(error).__name__}: {error}") from error


@cache
def _load(file: Path) -> list[Exercise]:
    values: dict[str, object] = {"__file__": str(file), "__name__": "builtins"}
    with blaming(file):
        source = file.read_bytes()
        for old, new in RENAMED.items():
            source = source.replace(old, new)
        exec(compile(source, file, "exec", dont_inherit=True), values)
    found = [value for value in values.values() if isinstance(value, Exercise)]
    ids = [exercise.id for exercise in found]
    for exercise in found:
        if f"lesson_{exercise.lesson}" != file.stem or ids.count(exercise.id) > 1:
            raise ValueError(f"{file.name}: {exercise.id} is defined twice or in the wrong file")
    return found


def _definitions(lesson: str) -> dict[str, tuple[Exercise, Path]]:
    sources = (file for file in files_of(lesson) if file.suffix == ".py")
    return {found.id: (found, file) for file in sources for found in _load(file)}


def exercises_of(lesson: str) -> list[Exercise]:
    found = [exercise for exercise, _ in _definitions(lesson).values()]
    return sorted(found, key=lambda exercise: int(exercise.id.partition(".")[2]))


def get_exercise(exercise_id: str) -> Exercise:
    if not isinstance(exercise_id, str) or not EXERCISE_ID.fullmatch(exercise_id):
        raise ValueError(f'an exercise id is a string such as "01.2", not {exercise_id!r}')
    lesson = exercise_id.partition(".")[0]
    known = _definitions(lesson)
    if exercise_id not in known:
        has = f"lesson {lesson} has {', '.join(known)}" if known else f"nor a lesson {lesson}"
        raise ValueError(f"there is no exercise {exercise_id}; {has}")
    return known[exercise_id][0]


def original(exercise_id: str) -> Exercise:
    """The course's own exercise of this id, for a definition file to make a variant of."""
    file = BUILT_IN / f"lesson_{exercise_id.partition('.')[0]}.py"
    for exercise in _load(file) if file.exists() else ():
        if exercise.id == exercise_id:
            return exercise
    raise ValueError(f"the course has no exercise {exercise_id}")


def definition_file(exercise: Exercise) -> Path:
    return _definitions(exercise.lesson)[exercise.id][1]


def baseline_file(exercise: Exercise) -> Path:
    return definition_file(exercise).with_suffix(".json")


def course_beside(folder: Path) -> Course:
    """An instructor's own notebooks stand beside the folder of their definitions."""
    return installed_course() if folder == BUILT_IN else Course(folder.parent)


def course_of(exercise: Exercise) -> Course:
    return course_beside(definition_file(exercise).parent)


def get_baseline(exercise: Exercise) -> Baseline | None:
    """None until the exercise has been built."""
    file = baseline_file(exercise)
    if not file.exists():
        return None
    stored = json.loads(file.read_text(encoding="utf-8"))
    if stored.get("format") != BASELINE_FORMAT:
        raise ValueError(f"{file} is from another version of npulab: run `npulab author build`")
    entry = stored["exercises"].get(exercise.id)
    if entry is None:
        return None
    given, after = (tuple(entry.get(key, ())) for key in ("given", "after"))
    starter, setup = "\n".join(entry["starter"]), tuple(stored.get("setup", ()))
    return Baseline(starter, entry["solution_cost"], setup, given, after)


def baselines_text(baselines: dict[str, Baseline]) -> str:
    """The content of one lesson's baseline file. Starters go line by line, for readable diffs."""
    entries = {
        exercise_id: {
            "solution_cost": entry.solution_cost,
            "starter": entry.starter.split("\n"),
            "given": entry.given,
            "after": entry.after,
        }
        for exercise_id, entry in baselines.items()
    }
    setup = next(iter(baselines.values())).setup
    stored = {"format": BASELINE_FORMAT, "setup": setup, "exercises": entries}
    return json.dumps(stored, indent=1, ensure_ascii=False) + "\n"
