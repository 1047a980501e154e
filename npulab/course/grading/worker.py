"""The process that runs one notebook, and keeps the marks that its checks give.

It logs each step before taking it, so that its supervisor can stop a step that runs away, and
start again without that step.
"""

from __future__ import annotations

import ast
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import psutil

import npulab.course
from npulab.ascendc.building import toolchain
from npulab.ascendc.skipping import unbuilt
from npulab.course import catalog, learner
from npulab.course.checker import evaluate
from npulab.course.exercise import Exercise
from npulab.course.exercises import variants
from npulab.course.grading import sandbox
from npulab.course.grading.marks import Mark
from npulab.course.grading.shell import Shell
from npulab.course.report import CheckFailed, Result
from npulab.course.saved import CHECK_CALL
from npulab.tools.cells import defined_names

Answer = Callable[..., Any]


class LeftOut(Exception):
    """A call that passed a limit in an earlier try."""


class Worker(learner.Examiner):
    draws = False

    def __init__(self, job: dict[str, Any], log: IO[str]) -> None:
        self._seed, self._skip, self._log = job["seed"], set(job["skip"]), log
        self._cells: list[str] = job["cells"]
        self._open = {name: catalog.get_exercise(name) for name in job["exercises"]}
        self._names = {name: exercise.answer for name, exercise in self._open.items()}
        self._errors: dict[str, str] = {}  # by exercise: why its cell did not define its answer
        self._early: list[tuple[int, str]] = []  # checks of what was not yet defined, by cell
        self._number, self._step = 0, ""  # of the code cell that is running, and its statement
        self._statement: ast.stmt = ast.Pass()
        self._failure = ""  # at which the running cell would have stopped on the screen
        self._shell = Shell.start(self._begin_statement, self._failed)

    def _tell(self, **event: object) -> None:
        self._log.write(json.dumps(event) + "\n")
        self._log.flush()

    def _begin(self, step: str) -> bool:
        self._step = step
        if step not in self._skip:
            self._tell(step=step)
        return step not in self._skip

    def _begin_statement(self, statement: ast.stmt) -> bool:
        self._statement = statement
        if self._failure and not isinstance(statement, ast.Expr):
            self._tell(doubt=f"{self._failure}; the rest of that cell was graded all the same")
        return self._begin(f"cell {self._number}, line {statement.lineno}")

    @contextmanager
    def building(self) -> Iterator[None]:
        self._tell(building=True)
        try:
            yield
        finally:
            self._tell(building=False)

    def mark(self, exercise: Exercise, answer: Answer, counts: bool) -> Result:
        """A step with a check's limit, inside the statement that is running."""
        step = f"the {'check' if counts else 'try_out'} of {exercise.id} in {self._step}"
        if step in self._skip:
            raise LeftOut
        self._tell(step=step, counts=counts, exercise=exercise.id)
        try:
            result = evaluate(exercise, answer, self._seed if counts else "")
        finally:
            self._tell(step=self._step)
        if counts and exercise.lesson == variants.LESSON and not result.not_started:
            if (student_id := variants.claimed().student_id) == variants.EXAMPLE:
                result = Result(exercise, not_started="give npulab.project your own id")
            self._tell(claim=student_id)
        if counts and exercise.id in self._open:
            self._tell(mark=asdict(Mark.of(result)))
            names = (
                name for name, value in self._shell.user_ns.items() if value is answer and answer
            )
            self._names[exercise.id] = next(names, exercise.answer)
            if not result.first_missed:
                del self._open[exercise.id]
        return result

    def run(self) -> None:
        """Runs the cells, then checks what still lacks a mark: cells may have run out of order."""
        for cells in (enumerate(self._cells, 1), self._early):
            for self._number, cell in list(cells):
                self._failure = ""
                if self._begin(f"cell {self._number}, line 1"):
                    self._shell.run_numbered(self._number, cell)
        self._begin("the grader's own last cell")
        for exercise in list(self._open.values()):
            if exercise.id not in self._skip:
                self._check_at_end(exercise)
        self._tell(done=True)

    def _failed(self, error: BaseException) -> None:
        if isinstance(error, LeftOut):
            return
        step, message = self._step, str(error)
        if isinstance(error, SyntaxError):
            step, message = f"cell {self._number}, line {error.lineno}", error.msg
        note = f"{step} raises {type(error).__name__}: {message[:300]}"
        if not isinstance(error, EOFError):  # on the screen, `input()` has worked
            self._failure = self._failure or note
        if isinstance(error, CheckFailed):
            return
        self._tell(note=note)
        if isinstance(error, NameError) and CHECK_CALL.search(code := ast.unparse(self._statement)):
            self._early.append((self._number, "\n" * (self._statement.lineno - 1) + code))
        cell = self._cells[self._number - 1]
        self._errors |= {key: note for key, name in self._names.items() if f"def {name}(" in cell}

    def _check_at_end(self, exercise: Exercise) -> None:
        name = self._names[exercise.id]
        answer = self._shell.user_ns.get(name)
        why = self._errors.get(exercise.id, f"the notebook defines no function {name}")
        if name in unbuilt:
            why = f"its C++ does not compile. {unbuilt[name]}"
        baseline = catalog.get_baseline(exercise)
        starter = baseline.starter if baseline else ""
        if callable(answer) or (starter in self._cells and not defined_names(starter)):  # empty
            try:
                with self._shell.builtin_trap:
                    self.mark(exercise, answer, counts=True)
                return
            except BaseException as error:
                why = f"its check ends in {error!r:.300}"
        self._tell(mark=asdict(Mark.zero(exercise, "failed", why)))


def _end_with(supervisor: psutil.Process) -> None:
    supervisor.wait()
    os._exit(1)


def main(job_file: str, log_file: str) -> None:
    job = json.loads(Path(job_file).read_text(encoding="utf-8"))
    Path(job_file).unlink()  # it has the seed
    supervisor = psutil.Process(job["supervisor"])
    if job["sandbox"]:
        sandbox.enter(*job["sandbox"])
    threading.Thread(target=_end_with, args=(supervisor,), daemon=True).start()
    sys.path.append(os.getcwd())  # last, so that a learner's file can hide no library
    # The instructor chooses the definitions, and not the notebook.
    catalog.added[:] = map(Path, job["definitions"])
    npulab.course.use_exercises = catalog.use_exercises = lambda folder: None
    with open(log_file, "a", encoding="utf-8") as log:
        learner.examiner = worker = Worker(job, log)
        toolchain.watchers.append(worker.building)
        # From here on stderr is the notebook's, and an endless stream would fill the disk.
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
        worker.run()
        time.sleep(60)  # the supervisor ends this process, with any that the notebook left behind


if __name__ == "__main__":
    main(*sys.argv[1:])
