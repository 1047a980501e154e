"""IPython's own shell, as the grader runs a notebook in it: with no screen and no system shell."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

# These reach outside Python, or wait for a person.
SKIPPED_MAGICS = (
    "pip conda mamba micromamba uv sx sc system ! script sh bash cmd perl ruby pypy python python2 "
    "python3 matplotlib gui debug pdb edit load timeit"
)


def _nothing(*_: object, **__: object) -> None:
    return None


class Shell(InteractiveShell):
    """Goes on after a failing statement, so that a stray `input()` takes no definition with it."""

    begin: Callable[[ast.stmt], bool]  # says whether to run a statement
    failed: Callable[[BaseException], None]

    @classmethod
    def start(
        cls, begin: Callable[[ast.stmt], bool], failed: Callable[[BaseException], None]
    ) -> Shell:
        shell: Any = cls.instance(config=Config(HistoryManager=Config(enabled=False)))
        shell.begin, shell.failed = begin, failed
        shell.system = shell.getoutput = shell.ask_exit = shell.enable_gui = _nothing
        shell.display_formatter.format = lambda *_, **__: ({}, {})  # nobody looks, so draw nothing
        for name in SKIPPED_MAGICS.split():
            shell.register_magic_function(_nothing, "line_cell", name)
        # The code under %%timeit runs once, and may then hold an answer.
        shell.register_magic_function(lambda _, body: shell.run_cell(f"\n{body}"), "cell", "timeit")
        return shell

    def run_numbered(self, number: int, source: str) -> None:
        self.execution_count = number  # findings name a cell by it
        self.run_cell(source)

    async def run_ast_nodes(  # type: ignore[override]
        self, nodelist: list[ast.stmt], cell_name: str, interactivity: str = "", **options: Any
    ) -> bool:
        for statement in nodelist:
            if self.begin(statement):
                await super().run_ast_nodes([statement], cell_name, "none", **options)
        return False

    def showtraceback(self, *_: Any, **__: Any) -> None:
        if error := sys.exception():
            self.failed(error)

    showsyntaxerror = showindentationerror = showtraceback
