"""From one hand-in to its row of marks."""

from __future__ import annotations

import hashlib
import importlib.metadata
import os
from dataclasses import dataclass

from npulab.course import catalog
from npulab.course.exercise import Exercise
from npulab.course.grading.discrepancies import discrepancies
from npulab.course.grading.handins import HandIn, Notebook
from npulab.course.grading.marks import Mark, Row
from npulab.course.grading.supervisor import Settings, Supervisor


@dataclass(frozen=True)
class Grader:
    """The settings that every hand-in of a run is graded under."""

    lessons: list[str]
    settings: Settings
    no_compiler: str = ""  # why C++ cannot be built here, if some notebook needs it

    def fingerprint(self, hand_in: HandIn) -> str:
        definitions = [
            file.read_bytes() for lesson in self.lessons for file in catalog.files_of(lesson)
        ]
        handed = [(lesson, book.saved, book.scripts) for lesson, book in hand_in.notebooks.items()]
        state = [hand_in.student, sorted(hand_in.untouched), hand_in.ambiguous, hand_in.problems]
        run = [self.settings.limits, self.settings.seed, self.no_compiler]
        everything = [importlib.metadata.version("npulab"), run, definitions, handed, state]
        return hashlib.sha256(ascii(everything).encode()).hexdigest()[:16]

    def grade(self, hand_in: HandIn) -> Row:
        source = os.fsencode(hand_in.source).decode("utf-8", "replace")
        row = Row(hand_in.student, source, self.fingerprint(hand_in), [], [*hand_in.problems], [])
        for lesson in self.lessons:
            exercises = catalog.exercises_of(lesson)
            if notebook := hand_in.notebooks.get(lesson):
                self._run(notebook, exercises, row)
            elif lesson in hand_in.untouched:
                why = "the notebook is as it was handed out"
                row.marks += [Mark.zero(exercise, "not started", why) for exercise in exercises]
            else:
                why = hand_in.ambiguous.get(lesson, f"no notebook for lesson {lesson}")
                row.marks += [Mark.zero(exercise, "not graded", why) for exercise in exercises]
                if lesson in hand_in.ambiguous or not hand_in.problems:
                    row.problems.append(why)
        return row

    def _run(self, notebook: Notebook, exercises: list[Exercise], row: Row) -> None:
        supervisor = Supervisor(notebook, exercises, self.settings)
        marks, notes = supervisor.run()
        problems = list(discrepancies(notebook, marks, notes))
        if any(mark.points for mark in marks):
            problems += supervisor.went_on
        if any(mark.points < mark.out_of for mark in marks):
            problems += supervisor.stopped
            row.problems += [mark.headline for mark in marks if mark.status == "not graded"]
            if self.no_compiler and notebook.uses_cpp:
                problems.insert(0, f"its C++ could not be graded. {self.no_compiler}")
        placed, name = notebook.saved.with_places, notebook.path.name
        for mark in marks:
            mark.headline, mark.remarks = placed(mark.headline), list(map(placed, mark.remarks))
        row.marks += marks
        row.project_ids += sorted(supervisor.claims)
        row.notes += [f"{name}: {placed(note)}" for note in notes]
        row.problems += [f"{name}: {placed(problem)}" for problem in dict.fromkeys(problems)]
