"""The `%%ascendc` cell."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import traceback
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any, NoReturn

from npulab.ascendc.errors import CompileError, NoCompiler
from npulab.ascendc.host.operators import Operator
from npulab.ascendc.kernels import Kernel
from npulab.ascendc.module import Module, compile
from npulab.ascendc.skipping import unbuilt
from npulab.machine.trace import cell_name

# The functions and operators that a text defines, found even if it does not compile.
_DEFINED = re.compile(r"(?m)(?:\bOP_ADD *\( *|^(?:\w.*\bvoid|.*__global__.*?) +(?=\w+ *\())(\w+)")


class Options(argparse.ArgumentParser):
    """-D, -I and --cce-auto-sync, as the vendor's compiler takes them."""

    def __init__(self, prog: str, **settings: Any) -> None:
        super().__init__(prog, **settings)
        self.add_argument("-D", action="append", default=[], metavar="NAME=VALUE", type=_macro)
        self.add_argument("-I", action="append", default=[], metavar="DIR", type=Path)
        self.add_argument("--cce-auto-sync", dest="sync", choices=("on", "off"), default="on")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        spelt = ["--cce-auto-sync=on" if each == "--cce-auto-sync" else each for each in args]
        return super().parse_known_args(spelt, namespace)

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. {' '.join(self.format_usage().split())}")


def _macro(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    return name, value if equals else "1"


def bind(
    line: str,
    source: str,
    namespace: MutableMapping[str, Any],
    cell: str = "cell",
    first_line: int = 1,
) -> set[str]:
    """Compile a cell, and bind each kernel to its own name, and the module to the line's name.

    What an earlier text bound to this text's names is unbound first, so that no old kernel runs.
    `first_line` is the magic's own. Returns the names that it has bound.
    """
    parser = Options("%%ascendc", add_help=False)
    parser.add_argument("name", nargs="?")
    names = set(_DEFINED.findall(source))
    _unbind(names, namespace)
    options = parser.parse_args(shlex.split(line.replace(os.sep, "/"), comments=True))
    _unbind(names := names | {options.name} - {None}, namespace)
    try:
        how = {"auto_sync": options.sync == "on", "name": f"<{cell}>"}
        module = compile("\n" * first_line + source, dict(options.D), options.I, **how)
    except (CompileError, NoCompiler) as error:
        unbuilt.update(dict.fromkeys(names, error))
        raise
    bound = module.kernels | ({options.name: module} if options.name else {})
    namespace.update(bound)
    return set(bound)


def _unbind(names: set[str], namespace: MutableMapping[str, Any]) -> None:
    for name in names:
        unbuilt.pop(name, None)
        if isinstance(namespace.get(name), Kernel | Operator | Module):
            del namespace[name]


def register(shell: Any) -> None:
    bound: dict[str | None, set[str]] = {}  # by the id of a cell, where the front end gives one

    def ascendc(line: str, source: str) -> None:
        """Compile Ascend C: `%%ascendc [NAME] [-DMACRO=VALUE] [-I DIR] [--cce-auto-sync=off]`."""
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
        cell = next(filter(None, map(cell_name, files)), "cell")
        info = shell.displayhook.exec_result and shell.displayhook.exec_result.info
        cell_id, whole = (info.cell_id, info.raw_cell) if info else (None, "")
        blank_lines = whole[: len(whole) - len(whole.lstrip())].count("\n")  # IPython drops them
        _unbind(bound.pop(cell_id, set()), shell.user_ns)  # a kernel may have been renamed
        try:
            names = bind(line, source, shell.user_ns, cell, blank_lines + 1)
        except ValueError as error:  # of the options, which needs no traceback
            raise CompileError(str(error)) from None
        if cell_id:
            bound[cell_id] = names

    shell.register_magic_function(ascendc, "cell")
