"""The `npulab grade` command."""

from __future__ import annotations

import argparse
import itertools
import os
import signal
import sys
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import fields
from pathlib import Path

from tqdm import tqdm

from npulab.ascendc import CompileError, NoCompiler
from npulab.ascendc.building import programs
from npulab.course import catalog
from npulab.course.checker import cases_of
from npulab.course.grading import outputs, sandbox
from npulab.course.grading.classes import find_hand_ins, is_class
from npulab.course.grading.grader import Grader
from npulab.course.grading.handins import HandIn
from npulab.course.grading.marks import Row
from npulab.course.grading.sheets import Sheets
from npulab.course.grading.supervisor import Settings
from npulab.course.learner import SEED_VARIABLE
from npulab.course.limits import Limits


def _positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "npulab grade",
        description="Grade a notebook, a learner's folder or zip, or a folder that holds a class.",
        epilog="docs/grading.md says what a hand-in can reach, and how files are told apart.",
    )
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH")
    add("--csv", type=Path, metavar="FILE", help="write a row for each learner")
    add("--json", type=Path, metavar="FILE", help="write every mark and remark")
    add("--html", type=Path, metavar="DIR", help="write a feedback page for each learner")
    add("--lesson", action="append", metavar="ID", help="default: each that someone worked on")
    add("--seed", default=os.environ.get(SEED_VARIABLE, ""), help="a private seed for the cases")
    add("--exercises", metavar="DIR", help="your own exercise definitions")
    add("--resume", action="store_true", help="keep the rows of --json that still hold")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 8), help="hand-ins graded at once")
    kind = parser.add_mutually_exclusive_group().add_argument
    kind("--class", dest="as_class", action="store_const", const=True, help="each PATH is a class")
    kind("--learner", dest="as_class", action="store_const", const=False, help="each is a learner")
    add("--canvas", action=argparse.BooleanOptionalAction, help="whether Canvas named the files")
    add("--no-sandbox", action="store_true", help="run hand-ins with all your rights")
    for limit in fields(Limits):
        option = f"--{limit.name.replace('_', '-')}"
        add(option, type=_positive, default=limit.default, metavar="N", help="default: %(default)s")
    return parser


def _lessons(asked: list[str] | None, hand_ins: list[HandIn]) -> list[str]:
    if unknown := set(asked or ()) - set(catalog.lessons()):
        raise ValueError(f"no lesson {min(unknown)}; there are {', '.join(catalog.lessons())}")
    blank = {lesson for one in hand_ins for lesson in one.untouched | one.published}
    worked = {key for one in hand_ins for key in one.lessons - one.untouched - one.published}
    # A lone learner is measured against all that they have, and a class against what was set.
    default = worked | blank if len(hand_ins) == 1 else worked or blank
    lessons = sorted(set(asked or default))
    for exercise in (found for lesson in lessons for found in catalog.exercises_of(lesson)):
        if (file := catalog.definition_file(exercise)).parent != catalog.BUILT_IN:
            with catalog.blaming(file):
                cases_of(exercise)
        baseline = catalog.get_baseline(exercise)
        if baseline is None or (exercise.budget and baseline.solution_cost is None):
            raise ValueError(f"exercise {exercise.id} is not built yet: run `npulab author tiers`")
    return lessons


def _warm_compiler(hand_ins: list[HandIn]) -> tuple[list[Path], str]:
    """Does the slow first build before any clock runs. Returns its folders, or why it cannot."""
    needed = any(book.uses_cpp for one in hand_ins for book in one.notebooks.values())
    try:
        return programs.warm() if needed else [], ""
    except (NoCompiler, CompileError) as error:
        return [], str(error)


def _readable(private: list[Path]) -> list[Path] | None:
    """What hand-ins may read. One learner's run has no `private` paths, and needs no sandbox."""
    if not sandbox.available():
        if private:
            raise ValueError(
                "this system cannot keep hand-ins from your files and the network: that takes "
                "Linux 6.2 or later, with Landlock and libseccomp. Grade in a container, as "
                "docs/grading.md shows, or add --no-sandbox to run them with all your rights"
            )
        return None
    readable = sandbox.readable()
    for path, folder in itertools.product(private, readable):
        if path.resolve().is_relative_to(folder):
            raise ValueError(f"hand-ins can read {folder}, so move {path} out of it")
    return readable


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.resume and not options.json:
        parser.error("--resume needs --json, the file to resume from")
    if options.exercises:
        catalog.use_exercises(options.exercises)
    own_files = {path.resolve() for path in (options.csv, options.json, options.html) if path}
    paths, as_class = options.paths, options.as_class
    if missing := [path for path in paths if not path.exists()]:
        raise FileNotFoundError(f"there is no {missing[0]}")
    if as_class is None and len(paths) == 1 and paths[0].is_dir():
        as_class = is_class(paths[0], own_files)
    hand_ins = find_hand_ins(paths, bool(as_class), own_files, options.canvas)
    private = [*paths, *own_files] if as_class or len(hand_ins) > 1 else []
    readable = None if options.no_sandbox else _readable(private)
    limits = Limits(**{limit.name: getattr(options, limit.name) for limit in fields(Limits)})
    lessons = _lessons(options.lesson, hand_ins)
    sheets = Sheets(options.csv, options.json, options.html)
    builds, no_compiler = _warm_compiler(hand_ins)
    grader = Grader(lessons, Settings(limits, options.seed, readable, builds), no_compiler)

    stored = sheets.stored() if options.resume else {}
    prints = enumerate(map(grader.fingerprint, hand_ins) if stored else ())
    rows = {place: stored[print_] for place, print_ in prints if print_ in stored}
    try:
        _grade_all(grader, hand_ins, rows, sheets, options.jobs)
    finally:  # also when a file cannot be written
        done = [rows[place] for place in sorted(rows)]
        print(
            outputs.as_text(done[0]) if len(done) == len(hand_ins) == 1 else outputs.as_table(done)
        )
    if len(rows) < len(hand_ins):
        more = "".join(f" The earlier marks stand, and these are in {p}." for p in sheets.aside())
        more += " Add --resume to go on." if options.json else ""
        print(f"Stopped after {len(done)} of {len(hand_ins)} hand-ins.{more}", file=sys.stderr)
        return 130
    return 0 if grader.lessons else 1


def _grade_all(
    grader: Grader, hand_ins: list[HandIn], rows: dict[int, Row], sheets: Sheets, jobs: int
) -> None:
    """Fills in the missing rows, saving after each, until it is interrupted."""
    students = [hand_in.student for hand_in in hand_ins]
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    pool = ThreadPoolExecutor(jobs)
    try:
        if rows:
            sheets.save(students, rows, list(rows))
        waiting = {
            pool.submit(grader.grade, hand_in): place
            for place, hand_in in enumerate(hand_ins)
            if place not in rows
        }
        bar = {"total": len(hand_ins), "initial": len(rows), "unit": " hand-ins"}
        with tqdm(disable=len(hand_ins) == 1, **bar) as progress:
            while waiting:
                # Ctrl-C may not end a wait that has no timeout, and on Windows it never does.
                for future in wait(waiting, 0.2, FIRST_COMPLETED).done:
                    rows[waiting[future]] = future.result()
                    sheets.save(students, rows, [waiting.pop(future)])
                    progress.update()
    except KeyboardInterrupt:
        if rows:
            sheets.save(students, rows, list(rows))
    finally:
        grader.settings.stop.set()
        pool.shutdown(cancel_futures=True)
        signal.signal(signal.SIGTERM, previous)
