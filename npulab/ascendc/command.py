"""`npulab run` for Ascend C: build a whole program, and run its `main()`."""

from __future__ import annotations

import sys
from pathlib import Path

from npulab.ascendc import CompileError, NoCompiler, ProgramError
from npulab.ascendc.building.programs import Project
from npulab.ascendc.host.acl import Main
from npulab.ascendc.magic import Options
from npulab.runtime import KernelError


def run(words: list[str]) -> int:
    """The exit status for `FILE.asc... [-DNAME=VALUE] [-I DIR] [-- ARGS]`."""
    own = words.index("--") if "--" in words else len(words)
    parser = Options("npulab run [OPTIONS]", add_help=False)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.asc")
    options = parser.parse_intermixed_args(words[:own])
    try:
        project = Project.of(options.files, dict(options.D), options.I, options.sync == "on")
        return Main(project.build()).run(words[own + 1 :])
    except (CompileError, KernelError, NoCompiler, ProgramError) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print("Interrupted", *getattr(interrupt, "__notes__", ()), sep=" at ", file=sys.stderr)
        raise
