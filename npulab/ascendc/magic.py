"""The `%%ascendc` cell."""

from __future__ import annotations

import argparse
import shlex
import traceback
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any, NoReturn

from npulab.ascendc.module import Module, compile
from npulab.machine.trace import cell_name


class Options(argparse.ArgumentParser):
    """-D and -I, as a compiler takes them."""

    def __init__(self, prog: str, **settings: Any) -> None:
        super().__init__(prog, **settings)
        self.add_argument("-D", action="append", default=[], metavar="NAME=VALUE", type=_macro)
        self.add_argument("-I", action="append", default=[], metavar="DIR", type=Path)

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. {' '.join(self.format_usage().split())}")


def _macro(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    return name, value if equals else "1"


def bind(line: str, source: str, namespace: MutableMapping[str, Any], cell: str = "cell") -> Module:
    """Compile a cell, and bind each kernel to its own name, and the module to the line's name."""
    parser = Options("%%ascendc", add_help=False)
    parser.add_argument("name", nargs="?")
    options = parser.parse_args(shlex.split(line, comments=True))
    # The magic is the cell's first line.
    module = compile(f"\n{source}", dict(options.D), options.I, name=f"<{cell}>")
    namespace.update(module.kernels)
    if options.name:
        namespace[options.name] = module
    return module


def register(shell: Any) -> None:
    def ascendc(line: str, source: str) -> None:
        """Compile Ascend C: `%%ascendc [NAME] [-DMACRO=VALUE] [-I DIR]`."""
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
        bind(line, source, shell.user_ns, next(filter(None, map(cell_name, files)), "cell"))

    shell.register_magic_function(ascendc, "cell")
