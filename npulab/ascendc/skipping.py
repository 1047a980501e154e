"""Where C++ cannot be built, a notebook skips the cells that need it, and runs to its end."""

from __future__ import annotations

import ast
import linecache
import sys
import traceback
from types import TracebackType
from typing import Any

SKIPPED = "This cell is skipped, as it needs C++."

unbuilt: dict[str, Exception] = {}  # why each name that a cell was to define is missing


def cause_of(error: BaseException) -> BaseException:
    """For a name that is missing as its cell was not built, why that was. Else the error itself."""
    return unbuilt.get(error.name or "", error) if isinstance(error, NameError) else error


def skip_cells_on(kind: type[Exception]) -> None:
    """In IPython, a cell that raises this, or lacks what such a cell defines, ends in one line."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None or kind in shell.custom_exceptions:
        return
    skipped: list[BaseException] = []

    def show(_shell: Any, _type: type, error: Exception, frames: TracebackType, **_: Any) -> None:
        cause, cell = cause_of(error), traceback.extract_tb(frames, 2)[-1].filename
        source = "".join(linecache.getlines(cell))
        if not isinstance(cause, kind) or "check(" in source:  # an exercise has to fail
            shell.showtraceback((type(cause), cause, frames))
            return
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                unbuilt[node.name] = cause
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                unbuilt[node.id] = cause
        skipped.append(error)
        print(SKIPPED, cause)

    def go_on(result: Any) -> None:
        if result and result.error_in_exec in skipped:
            result.error_in_exec = None

    shell.set_custom_exc((kind, NameError), show)
    shell.events.register("post_run_cell", go_on)
