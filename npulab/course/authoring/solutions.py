"""The parts of a solution notebook, and the exercise notebook that follows from them."""

from __future__ import annotations

import copy
import re
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nbformat import NotebookNode, v4

from npulab.course.authoring.notebooks import AuthoringError, assemble, read
from npulab.course.catalog import Baseline, exercises_of, get_exercise
from npulab.course.exercise import EXERCISE_ID, Exercise
from npulab.course.material import lesson_id
from npulab.tools.cells import CPP_CELL, defined_names, inside, run_cells

HEADING = re.compile(rf"^## (?:Exercise|Puzzle) ({EXERCISE_ID.pattern})", re.MULTILINE)
REGION = re.compile(
    r"^(?P<indent> *)(?P<cpp>// )?### BEGIN SOLUTION\n.*?"
    r"(?:^ *(?:// )?### STARTER\n(?P<starter>.*?))?^ *(?:// )?### END SOLUTION$\n?",
    re.MULTILINE | re.DOTALL,
)
MARKER = re.compile(r"BEGIN SOLUTION|END SOLUTION|### STARTER")
GAP = "# YOUR CODE HERE\nraise NotImplementedError()\n"  # nbgrader's own stub
CPP_GAP = "// YOUR CODE HERE\nNPULAB_TODO();\n"
NOTE = """\
> **Keep your work.** Binder discards it when you leave, or after about ten idle minutes.
> Choose *File → Download* to take this notebook with you, and drag it into the file browser
> to go on later. On your own computer, saving is enough.
>
> Run the first code cell. Unless the text says otherwise, take the exercises in any order.
> A check ends in a red line until its exercise is solved, and *Run All* stops there."""


@dataclass(frozen=True)
class Section:
    """The cells under one "## Exercise" heading."""

    exercise: Exercise
    given: list[NotebookNode]  # the code cells ahead of the answer
    answer: NotebookNode
    check: NotebookNode
    after: list[NotebookNode]  # behind a C++ answer, the cells up to its host function

    @property
    def starter(self) -> str:
        """The answer cell as the learner gets it."""
        source = REGION.sub(_starter_of, self.answer.source).rstrip("\n")
        return re.sub(r"\n{4,}", "\n\n\n", source).lstrip("\n")


def _starter_of(region: re.Match[str]) -> str:
    comment = "//" if region["cpp"] else "#"
    if region["starter"] is not None:
        if re.search(rf"^ *(?!{comment})\S", region["starter"], re.MULTILINE):
            raise AuthoringError("each line between STARTER and END SOLUTION must be a comment")
        lines = re.sub(rf"^ *{comment} ?", "", region["starter"], flags=re.MULTILINE)
        return textwrap.indent(lines, region["indent"])
    if not region["indent"]:
        raise AuthoringError("a gap outside a function would raise in its cell: give it a STARTER")
    return textwrap.indent(CPP_GAP if region["cpp"] else GAP, region["indent"])


def _is_explanation(cell: NotebookNode) -> bool:
    return "explanation" in cell.metadata.get("tags", ())


def _section(exercise: Exercise, cells: list[NotebookNode]) -> Section:
    code = [cell for cell in cells if cell.cell_type == "code" and not _is_explanation(cell)]
    call = f'npulab.check("{exercise.id}", {exercise.answer})'
    by_name = f'npulab.check("{exercise.id}")'  # for an answer that starts from an empty cell
    answers = [cell for cell in code if MARKER.search(cell.source)]
    checks = [cell for cell in code if cell.source.strip() in (call, by_name)]
    hosts = [n for n, cell in enumerate(code) if exercise.answer in defined_names(cell.source)]
    place = code.index(answers[0]) if len(answers) == 1 else None
    # A C++ cell cannot hold the host function, which then follows it.
    if place is None or not (place in hosts or (CPP_CELL.match(code[place].source) and hosts)):
        raise AuthoringError(f"needs one cell with solution markers, defining {exercise.answer}")
    if len(checks) != 1:
        raise AuthoringError(f"needs one cell that holds only {call}")
    if not any(map(_is_explanation, cells)):
        raise AuthoringError('needs a cell with the tag "explanation"')
    section = Section(
        exercise, code[:place], code[place], checks[0], code[place + 1 : hosts[0] + 1]
    )
    if MARKER.search(section.starter):
        raise AuthoringError("has a solution marker without its partner")
    return section


class Solution:
    """A notebook in solutions/: set-up cells, then a section for each exercise of its lesson."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._cells = read(path).cells
        self.setup: list[NotebookNode] = []
        groups: dict[str, list[NotebookNode]] = {}
        group = self.setup
        for cell in self._cells:
            if cell.cell_type == "markdown" and (heading := HEADING.search(cell.source)):
                group = groups.setdefault(heading[1], [])
            if group is not self.setup or cell.cell_type == "code":
                group.append(cell)

        defined = [exercise.id for exercise in exercises_of(lesson_id(path) or "")]
        if list(groups) != defined or not defined:
            raise AuthoringError(
                f'{path.name} has "## Exercise" headings for {list(groups)}, '
                f"and its lesson defines {defined}"
            )
        self.sections: dict[str, Section] = {}
        taken = {name for cell in self.setup for name in defined_names(cell.source)}
        for exercise_id, cells in groups.items():
            exercise, earlier = get_exercise(exercise_id), self.sections.values()
            # Stages that check the same function share its cell.
            shared = [each.answer for each in earlier if each.exercise.answer == exercise.answer]
            try:
                section = self.sections[exercise_id] = _section(exercise, shared[:1] + cells)
                own = [*section.given, section.answer, *section.after]
                names = defined_names(section.starter).union(
                    *(defined_names(c.source) for c in own)
                )
                if names & taken and not shared:
                    raise AuthoringError(f"redefines {sorted(names & taken)} of an earlier cell")
            except (AuthoringError, SyntaxError) as error:
                raise AuthoringError(f"{path.name}, exercise {exercise_id}: {error}") from None
            taken |= names
            _add_nbgrader_metadata(section)

    def baseline(self, exercise_id: str, solution_cost: int | None) -> Baseline:
        section = self.sections[exercise_id]
        parts = (self.setup, section.given, section.after)
        setup, given, after = (tuple(cell.source for cell in cells) for cells in parts)
        return Baseline(section.starter, solution_cost, setup, given, after)

    def run(self, exercise_id: str, answer_source: str) -> dict[str, Any]:
        """The variables after the set-up cells and this exercise's cells, and no other's."""
        with inside(self.path.parent):
            return run_cells(replace(self.baseline(exercise_id, None), starter=answer_source).cells)

    def notebook(self) -> NotebookNode:
        """The solution itself, with nbgrader's metadata up to date."""
        return assemble(copy.deepcopy(self._cells))

    def exercise_notebook(self) -> NotebookNode:
        starters = {id(section.answer): section.starter for section in self.sections.values()}
        checks = {id(section.check): name for name, section in self.sections.items()}
        cells = []
        for original in self._cells:
            if _is_explanation(original):
                continue
            cell = copy.deepcopy(original)
            cell.source = starters.get(id(original), cell.source)
            if cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
            cells.append(cell)
            if exercise_id := checks.get(id(original)):
                ask = "# Stuck? Uncomment the next line. Each run shows one more of three hints."
                cells.append(v4.new_code_cell(f'{ask}\n# npulab.hint("{exercise_id}")'))
        cells.insert(1, v4.new_markdown_cell(NOTE))
        return assemble(cells)


def _add_nbgrader_metadata(section: Section) -> None:
    name = section.exercise.id.replace(".", "-")
    shared = {"schema_version": 3, "task": False}
    section.answer.metadata["nbgrader"] = shared | {
        "grade_id": f"answer-{name}",
        "solution": True,
        "grade": False,
        "locked": False,
    }
    section.check.metadata["nbgrader"] = shared | {
        "grade_id": f"check-{name}",
        "solution": False,
        "grade": True,
        "locked": True,
        "points": len(section.exercise.marks),
    }
