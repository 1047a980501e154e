"""Running a notebook's cells in this process, in Python or C++, with no kernel."""

from __future__ import annotations

import ast
import itertools
import linecache
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

CPP_CELL = re.compile(r"\s*%%ascendc\b(.*)\n?")
_CPP_KERNEL = re.compile(r"__global__[^;{]*?\bvoid\s+(\w+)\s*\(")
_LOAD_EXTENSION = re.compile(r"^%load_ext npulab *$", re.MULTILINE)

_numbers = itertools.count(1)


def new_namespace() -> dict[str, Any]:
    return {"__name__": "__main__"}


def register_cell(source: str) -> str:
    """A file name under which `asc.jit`, findings and tracebacks can read the cell's lines."""
    name = f"<cell {next(_numbers)}>"
    # With no modification time, linecache keeps the entry although no such file exists.
    linecache.cache[name] = (len(source), None, [f"{line}\n" for line in source.split("\n")], name)
    return name


def python_of(source: str) -> str:
    """The Python in one of the course's cells, each line in its place."""
    return "" if CPP_CELL.match(source) else _LOAD_EXTENSION.sub("", source)


def run_cell(source: str, namespace: dict[str, Any]) -> None:
    if magic := CPP_CELL.match(source):
        from npulab.ascendc.magic import bind  # a notebook in Python never loads it

        line = source.count("\n", 0, magic.start(1)) + 1
        bind(magic[1].strip(), source[magic.end() :], namespace, f"cell {next(_numbers)}", line)
    else:
        code = compile(python_of(source), register_cell(source), "exec", dont_inherit=True)
        exec(code, namespace)


def run_cells(sources: Iterable[str], namespace: dict[str, Any] | None = None) -> dict[str, Any]:
    """The variables that these cells leave."""
    namespace = namespace or new_namespace()
    for source in sources:
        run_cell(source, namespace)
    return namespace


@contextmanager
def inside(folder: Path) -> Iterator[None]:
    """Lets cells open and import the files in a folder, as the kernel of a notebook there would."""
    folder, loaded = folder.resolve(), set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        with chdir(folder):
            yield
    finally:
        sys.path.remove(str(folder))
        # Another folder may have a helper of the same name.
        for name in sys.modules.keys() - loaded:
            if Path(vars(sys.modules[name]).get("__file__") or "/").is_relative_to(folder):
                del sys.modules[name]


def defined_names(source: str) -> set[str]:
    """The functions, classes, variables and C++ kernels that a cell's top level defines."""
    if CPP_CELL.match(source):
        return set(_CPP_KERNEL.findall(source))
    names = set()
    for node in ast.parse(python_of(source)).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            parts = (part for part in ast.walk(node) if isinstance(part, ast.Name))
            names |= {part.id for part in parts if isinstance(part.ctx, ast.Store)}
    return names
