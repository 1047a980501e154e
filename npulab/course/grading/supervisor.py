"""Running one notebook in a process of its own, in a scratch folder, under limits."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event
from typing import IO, Any

import psutil

from npulab.course import catalog
from npulab.course.exercise import Exercise
from npulab.course.grading import sandbox
from npulab.course.grading.handins import Notebook
from npulab.course.grading.marks import Mark
from npulab.course.limits import Limits
from npulab.course.material import write_bytes
from npulab.language import LANGUAGE_VARIABLE
from npulab.machine.device import MIB

POLL_SECONDS = 0.05
# Limits count CPU time, so that marks do not depend on how busy the machine is. The wall clock
# only catches code that sleeps or waits.
WALL_FACTOR = 5
START_SECONDS = 60
MAX_NOTES = 20
BUILD_SECONDS = 900  # on the clock, for all of a notebook's C++ builds, which no other limit counts
# Ctrl-C must not look like a crash of the learner's code. Each system ignores the other's setting.
OWN_GROUP: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}
_scratch = partial(tempfile.TemporaryDirectory, prefix="npulab-", ignore_cleanup_errors=True)


@dataclass(frozen=True)
class Settings:
    """What every notebook of a run is graded under."""

    limits: Limits
    seed: str
    readable: list[Path] | None  # by a hand-in. With None, it has the rights of whoever grades
    builds: list[Path]  # of the shared cache, which each notebook with C++ gets a copy of
    stop: Event = field(default_factory=Event)


class Supervisor:
    """Grades one notebook. A step that passes a limit or crashes is left out of the next try."""

    def __init__(self, notebook: Notebook, exercises: list[Exercise], settings: Settings) -> None:
        self._notebook, self._settings, self._limits = notebook, settings, settings.limits
        self._exercises = {exercise.id: exercise for exercise in exercises}
        self._marks: dict[str, Mark] = {}
        self._notes: list[str] = []
        self._skip: list[str] = []
        self._step: dict[str, Any] = {}  # the worker's latest announcement
        self._done = False
        self._used_seconds = 0.0
        self._building = False
        self._build_seconds = 0.0
        self.stopped: list[str] = []  # the steps that passed a limit or crashed, and how
        self.claims: set[str] = set()  # the ids under which its project was checked
        self.went_on: list[str] = []  # the failures at which a cell stops on the screen

    def run(self) -> tuple[list[Mark], list[str]]:
        """The marks, and notes on the cells that failed."""
        limit = self._limits.notebook_seconds
        with _scratch() as cache:
            for folder in self._settings.builds if self._notebook.uses_cpp else ():
                shutil.copytree(folder, Path(cache, folder.name))
            while not self._done and self._open() and self._used_seconds <= limit:
                with _scratch() as scratch:
                    trouble = self._attempt(Path(scratch), cache)
                if not self._done:
                    self._leave_out(trouble)
        late = f"the notebook used up its {limit:g} s before the check"
        marks = [
            self._marks.get(name) or Mark.zero(exercise, "not graded", late)
            for name, exercise in self._exercises.items()
        ]
        return marks, list(dict.fromkeys(self._notes))[:MAX_NOTES]

    def _open(self) -> list[str]:
        """The exercises that another try could still improve."""
        full = {name for name, mark in self._marks.items() if mark.points == mark.out_of}
        return [name for name in self._exercises if name not in full]

    def _leave_out(self, trouble: str) -> None:
        step = self._step
        self._skip.append(step["step"])
        self.stopped.append(f"{step['step']} {trouble}, and was left out")
        self._notes.append(self.stopped[-1])
        if step.get("counts") and (exercise := self._exercises.get(step["exercise"])):
            self._skip.append(exercise.id)
            self._keep(Mark.zero(exercise, "failed", f"its check {trouble}"))

    def _furnish(self, scratch: Path) -> Path:
        """A folder like the learner's, with the course's helpers where they handed in none."""
        work = scratch / "course" / "exercises"
        work.mkdir(parents=True)
        for course in map(catalog.course_beside, catalog.folders()):
            for helper in course.helpers("exercises") + course.helpers("notebooks"):
                write_bytes(work.parent / helper.relative_to(course.root), helper.read_bytes())
        for name, script in self._notebook.scripts.items():
            with suppress(OSError, ValueError):  # a name that this system cannot have
                if (work / name).is_relative_to(work):
                    write_bytes(work / name, script)
        return work

    def _keep(self, mark: Mark) -> None:
        """Of two checks the better counts. A tie goes to the later, which saw all the code."""
        best = self._marks.get(mark.exercise)
        if best is None or mark.points >= best.points:
            self._marks[mark.exercise] = mark

    def _attempt(self, scratch: Path, cache: str) -> str:
        """Starts a worker and waits for its end. Returns what went wrong with its last step."""
        job, log, errors = (scratch / name for name in ("job", "log", "errors"))
        work = self._furnish(scratch)
        readable = self._settings.readable
        task = {
            "cells": self._notebook.cells,
            "exercises": self._open(),
            "skip": self._skip,
            "seed": self._settings.seed,
            "definitions": catalog.folders()[1:],
            "sandbox": readable and (readable, [scratch, cache]),
            "supervisor": os.getpid(),
        }
        job.write_text(json.dumps(task, default=str), encoding="utf-8")
        environment = sandbox.environment(scratch) | {"NPULAB_CACHE": cache, "PYTHONUTF8": "1"}
        environment |= {"OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "agg", "PYTHONHASHSEED": "0"}
        environment[LANGUAGE_VARIABLE] = "en"  # one class may mix languages, and has one sheet
        self._step, self._building = {}, False
        log.touch()
        with log.open("rb") as events, errors.open("wb") as error_output:
            worker = psutil.Popen(
                [sys.executable, "-P", "-m", "npulab.course.grading.worker", job, log],
                cwd=work,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=error_output,
                **OWN_GROUP,
            )
            try:
                trouble = self._watch(worker, events)
            finally:
                _kill(worker)
        if not self._step:
            output = errors.read_text(encoding="utf-8", errors="replace")
            raise ChildProcessError(f"the grader's own process {trouble} as it started\n{output}")
        return trouble

    def _watch(self, worker: psutil.Popen, events: IO[bytes]) -> str:
        limits, used_before = self._limits, self._used_seconds
        started = step_wall = now = time.monotonic()
        step_cpu = 0.0
        while True:
            if self._settings.stop.wait(POLL_SECONDS):
                raise CancelledError
            ended = worker.poll() is not None
            began = self._read(events)
            cpu_seconds, memory_bytes = _usage(worker)
            before, now = now, time.monotonic()
            if began:
                step_cpu, step_wall = cpu_seconds, now
            if self._building and not ended:
                # The clocks stand still. The compiler's CPU time leaves the sum when it ends.
                started, step_wall = started + now - before, step_wall + now - before
                step_cpu = min(step_cpu, _usage(worker, alone=True)[0])
                self._build_seconds += now - before
                if self._build_seconds > BUILD_SECONDS:
                    return f"ran past the time limit of {BUILD_SECONDS} s for builds"
                continue
            used = used_before + max(cpu_seconds, (now - started) / WALL_FACTOR)
            self._used_seconds = max(self._used_seconds, used)
            if ended or self._done:
                return f"ended the process with status {worker.returncode}"
            if memory_bytes > limits.memory_mib * MIB:
                return f"needed more than {limits.memory_mib:g} MiB of memory"
            limit = limits.check_seconds if self._step.get("exercise") else limits.cell_seconds
            limit = limit if self._step else START_SECONDS
            if max(cpu_seconds - step_cpu, (now - step_wall) / WALL_FACTOR) > limit:
                return f"ran past the time limit of {limit:g} s"
            if self._step and self._used_seconds > limits.notebook_seconds:
                return f"ran past the notebook's time limit of {limits.notebook_seconds:g} s"

    def _read(self, events: IO[bytes]) -> bool:
        """Takes in the worker's new log lines. Returns whether it began a new step."""
        before = self._step
        while (line := events.readline()).endswith(b"\n"):
            event = json.loads(line)
            if "step" in event:
                self._step = event
            elif "mark" in event:
                self._keep(Mark(**event["mark"]))
            elif "building" in event:
                self._building = event["building"]
            elif "note" in event:
                self._notes.append(event["note"])
            elif "claim" in event:
                self.claims.add(event["claim"])
            elif "doubt" in event:
                self.went_on.append(event["doubt"])
            else:
                self._done = True
        events.seek(-len(line), os.SEEK_CUR)  # half a line: read it again when it is whole
        return self._step is not before


def _family(worker: psutil.Popen) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [worker, *worker.children(recursive=True)]
    return []


def _usage(worker: psutil.Popen, alone: bool = False) -> tuple[float, int]:
    """CPU seconds and bytes of memory, of the worker and of whatever it started."""
    cpu_seconds, memory_bytes = 0.0, 0
    for process in [worker] if alone else _family(worker):
        with suppress(psutil.Error):
            cpu_seconds += sum(process.cpu_times()[:2])
            memory_bytes += process.memory_info().rss
    return cpu_seconds, memory_bytes


def _kill(worker: psutil.Popen) -> None:
    for process in _family(worker):
        with suppress(psutil.Error):
            process.kill()
    worker.wait()
