"""The subcommands of `npulab author`."""

from __future__ import annotations

import argparse
import os
import time
from pathlib import Path

from npulab.course.authoring import build, catalogues, notebooks
from npulab.course.authoring.notebooks import AuthoringError
from npulab.course.catalog import use_exercises
from npulab.course.material import Course, installed_course, lesson_id
from npulab.language import LANGUAGES

STEPS = {
    "build": "generate, then tiers, then execute",
    "generate": "write exercises/ from solutions/",
    "tiers": "generate, and measure the worked solutions for their budgets",
    "execute": "run notebooks/ and solutions/, and save their outputs",
    "drift": "fail if exercises/ or a budget no longer follows from solutions/",
}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("npulab author", description="Write and maintain lessons.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    command = commands.add_parser("import", help="turn a percent script into a notebook")
    command.add_argument("draft", type=Path)
    command.add_argument("notebook", type=Path)
    command = commands.add_parser("export", help="turn a notebook into a percent script")
    command.add_argument("notebook", type=Path)
    command.add_argument("draft", type=Path)
    for name, purpose in STEPS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.add_argument("targets", nargs="*", help="lesson ids or notebooks (default: all)")
        command.add_argument("--root", type=Path, default=Path(), help="the course's folder")
    command = commands.add_parser("catalogues", help="update the .po files; name stale paragraphs")
    command.add_argument("names", nargs="*", help='lesson ids, or "course" (default: all)')
    command.add_argument("--lang", choices=LANGUAGES[1:], default=LANGUAGES[1])
    command.add_argument("--check", action="store_true", help="write nothing")
    options = parser.parse_args(arguments)

    if options.command == "catalogues":
        write = not options.check
        return int(catalogues.maintain(installed_course(), options.lang, options.names, write) > 0)
    if options.command in STEPS:
        return _maintain(options)
    if options.draft.suffix != ".py" or options.notebook.suffix != ".ipynb":
        raise AuthoringError("give the file to read, then the file to write: a .py and an .ipynb")
    convert = notebooks.import_draft if options.command == "import" else notebooks.export_draft
    convert(draft=options.draft, notebook=options.notebook)
    return 0


def _select(course: Course, targets: list[str]) -> list[Path]:
    every = course.notebooks("notebooks") + course.notebooks("solutions")
    if not targets and not every:
        raise AuthoringError(f"{course.root} has no notebooks/ or solutions/: give --root")
    chosen = [] if targets else every
    for target in targets:
        found = [path for path in every if lesson_id(path) == target]
        if not found and not Path(target).is_file():
            raise AuthoringError(f"{target} is neither a lesson in {course.root} nor a notebook")
        chosen += found or [Path(target).resolve()]
    return chosen


def _maintain(options: argparse.Namespace) -> int:
    course = Course(options.root.resolve())
    if (course.root / "definitions").is_dir():  # an instructor's own course
        use_exercises(course.root / "definitions")
    failures = 0
    for path in _select(course, options.targets):
        try:
            _apply(options.command, path)
        except AuthoringError as error:
            print(f"FAILED {_short(path)}: {error}", flush=True)
            failures += 1
    if options.command == "drift":
        for path in build.orphans(course):
            print(f"FAILED {_short(path)}: no solution has this name")
            failures += 1
    return int(failures > 0)


def _apply(step: str, path: Path) -> None:
    is_solution = path.parent.name == "solutions"
    if is_solution and step == "drift" and (stale := build.drift(path, measure=True)):
        names = ", ".join(map(_short, stale))
        raise AuthoringError(f"out of date: {names}. Run `npulab author build {lesson_id(path)}`")
    if is_solution and step in ("build", "generate", "tiers"):
        for changed in build.generate(path, measure=step != "generate"):
            print(f"wrote {_short(changed)}", flush=True)
    if step in ("build", "execute"):
        start = time.perf_counter()
        build.execute(path)
        seconds, size_kib = time.perf_counter() - start, path.stat().st_size / 1024
        print(f"ran {_short(path)} in {seconds:.0f} s, {size_kib:.0f} KiB", flush=True)


def _short(path: Path) -> str:
    return os.path.join(*path.parts[-2:])
