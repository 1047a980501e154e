"""`npulab run` for Ascend C: build a whole program, and run its `main()`."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

from npulab.ascendc import CompileError, NoCompiler, ProgramError
from npulab.ascendc.host import Host
from npulab.ascendc.magic import Options
from npulab.ascendc.recipe import recipe_for
from npulab.runtime import KernelError


def run(words: list[str]) -> int:
    """The exit status for `FILE.asc... [-DNAME=VALUE] [-I DIR] [-- ARGS]`."""
    own = words.index("--") if "--" in words else len(words)
    parser = Options("npulab run [OPTIONS]", add_help=False)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.asc")
    options = parser.parse_intermixed_args(words[:own])
    try:
        recipe = replace(recipe_for(options.files, dict(options.D), options.I), instances=None)
        return Host(recipe.program).run(words[own + 1 :])
    except (CompileError, KernelError, NoCompiler, ProgramError) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1
