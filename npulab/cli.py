"""The `npulab` command."""

from __future__ import annotations

import argparse
import importlib.metadata
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from npulab import views
from npulab.course.install import lab
from npulab.course.install.copying import update_course
from npulab.course.material import Course
from npulab.language import LANGUAGES
from npulab.machine.device import DEVICES
from npulab.runtime import KernelError, simulate
from npulab.runtime.session import DEFAULT_MAX_RECORDS

DEFAULT_FOLDER = Path("npulab-course")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "npulab", description="A course in operator development for the Ascend AI Core."
    )
    parser.add_argument("--version", action="version", version=importlib.metadata.version("npulab"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    serve = commands.add_parser(
        "lab",
        help="open the course in JupyterLab",
        epilog="Other options, such as --no-browser, go to JupyterLab. Write them as --name=value.",
    )
    init = commands.add_parser("init", help="copy or update the course; never overwrites work")
    serve.add_argument("folder", nargs="?", type=Path, help=f"default: ./{DEFAULT_FOLDER}")
    serve.add_argument("--ip", help="the address to listen on (default: this machine only)")
    serve.add_argument("--port", type=int)
    init.add_argument("folder", type=Path)
    for command in (serve, init):
        command.add_argument("--solutions", action="store_true", help="copy the solutions too")
        command.add_argument("--lang", choices=LANGUAGES, help="default: the folder's own, or en")

    run = commands.add_parser("run", help="run a script or an Ascend C program, and profile it")
    run.add_argument("--device", choices=list(DEVICES), default="910B1")
    run.add_argument("--no-strict", action="store_true", help="go on past errors, and list them")
    run.add_argument("--max-records", type=int, default=DEFAULT_MAX_RECORDS, metavar="N")
    run.add_argument("--trace", type=Path, metavar="FILE.json", help="write a Chrome trace")
    run.add_argument("--csv", type=Path, metavar="DIR", help="write msprof-style tables")
    run.add_argument("script", type=Path, metavar="FILE", help="Python, or Ascend C")
    run.add_argument(
        "arguments",
        nargs=argparse.REMAINDER,
        help="passed on to a script. For Ascend C: more files, -DNAME=VALUE, -I DIR, "
        "--cce-auto-sync=off, -- ARGS",
    )

    # These have parsers of their own, which load only when they are needed.
    commands.add_parser("grade", help="grade a notebook or a class", add_help=False)
    commands.add_parser("translate", help="turn Python kernels into Ascend C", add_help=False)
    commands.add_parser("author", help="tools for writing lessons", add_help=False)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, others = parser.parse_known_args(arguments)
    is_cpp = options.command == "run" and options.script.suffix.lower() != ".py"
    if others and not is_cpp and options.command not in ("lab", "grade", "translate", "author"):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    if is_cpp:
        words, count = sys.argv[1:] if arguments is None else arguments, len(options.arguments)
        if words[-count - 1] == "--":  # argparse drops one that follows the file directly
            options.arguments.insert(0, "--")
        options.arguments[:0] = others  # the compiler's options may come before the file too
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # a legacy console has no µ or ✓
    try:
        match options.command:
            case "lab":
                return _lab(options, others)
            case "init":
                return _init(options.folder, options)
            case "run":
                return _run(options)
            case "grade":
                from npulab.course.grading import command

                return command.main(others)
            case "translate":
                from npulab.tools.translate import command as translation

                return translation.main(others)
            case _:
                return _author(others)
    except (OSError, ValueError) as error:
        print(f"npulab {options.command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _init(folder: Path, options: argparse.Namespace) -> int:
    changes = update_course(folder, options.solutions, options.lang)
    counts = f"{len(changes.copied)} files copied, {len(changes.updated)} brought up to date"
    kept = len(changes.kept) + len(changes.offered)
    print(f"The course is in {folder}: {counts}, {kept} left as they were.")
    for edited, new in changes.offered.items():
        print(f"You have edited {edited}, so its new version is beside it: {new.name}")
    for path in changes.removed:
        print(f"{path} was unedited and is no longer part of the course, so it is removed.")
    return 0


def _lab(options: argparse.Namespace, jupyter_options: list[str]) -> int:
    # Inside a copy of the course, a second copy would hide the learner's work.
    here = Course(Path())
    in_course = here.lessons() and here.lessons("exercises")
    folder = options.folder or (here.root if in_course else DEFAULT_FOLDER)
    _init(folder, options)
    jupyter_options += [f"--ip={options.ip}"] if options.ip else []
    jupyter_options += [f"--port={options.port}"] if options.port is not None else []
    return lab.serve(folder.resolve(), jupyter_options)


def _run(options: argparse.Namespace) -> int:
    script, suffix = str(options.script), options.script.suffix.lower()
    if not options.script.is_file():
        raise FileNotFoundError(f"there is no script {script}")
    if suffix == ".ipynb":
        raise ValueError(f"{script} is a notebook: use `npulab lab` or `npulab grade` for it")
    if options.trace and options.trace.is_file():
        with options.trace.open("rb") as earlier:
            if (start := earlier.read(200)) and b'"traceEvents"' not in start:
                raise ValueError(f"will not write the trace over {options.trace}: name a new file")
    with simulate(options.device, not options.no_strict, max_records=options.max_records) as run:
        if suffix in (".asc", ".cpp", ".cc", ".cxx"):
            from npulab.ascendc import command

            status = command.run([script, *options.arguments])
        else:
            status = _run_script(script, options.arguments)
    if not run.launches:
        if status == 0:
            print(f"{script} launched no kernel.", *run.findings, sep="\n")
        return status
    print(views.profile_text(run))
    if options.trace:
        views.write_chrome_trace(run, options.trace)
    if options.csv:
        views.write_csv(run, options.csv)
    return status or int(any(finding.severity == "error" for finding in run.findings))


def _run_script(script: str, arguments: list[str]) -> int:
    """Runs a script as `python` would, and returns its exit status."""
    from npulab import compat

    compat.install()
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != script:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        if isinstance(error, KernelError):
            print("To go on past errors, use `npulab run --no-strict`.", file=sys.stderr)
        return 1
    return 0


def _author(arguments: list[str]) -> int:
    from npulab.course.authoring import commands

    try:
        return commands.main(arguments)
    except ModuleNotFoundError as error:
        raise ValueError(f'{error}: in a checkout, run pip install -e ".[dev]"') from None


if __name__ == "__main__":
    sys.exit(main())
