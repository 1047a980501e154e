"""The learner's name for a buffer, which a helper may have made under a name of its own."""

from __future__ import annotations

import ast
import linecache
from functools import lru_cache
from itertools import islice
from types import CodeType

from npulab.runtime.core import current_core
from npulab.runtime.sites import SIMULATOR_DIRS, learner_frame


def name_of(thing: object) -> str | None:
    """The variable that holds it, or where a helper returns it, the one that it will go to."""
    frame = learner_frame()
    name = next((name for name, value in frame.f_locals.items() if value is thing), None)
    helper, calls = frame.f_code, len(current_core().site().callers)
    while name and calls and (caller := frame.f_back):
        frame = caller
        if not frame.f_code.co_filename.startswith(SIMULATOR_DIRS):
            if not (outer := _taken_as(name, helper, frame.f_code, frame.f_lasti)):
                break
            name, helper, calls = outer, frame.f_code, calls - 1
    return name


@lru_cache(maxsize=1024)
def _taken_as(name: str, helper: CodeType, caller: CodeType, offset: int) -> str | None:
    """The target of the call at `offset`, if the helper returns its variable `name` to it."""
    _, line, _, column = next(islice(caller.co_positions(), offset // 2, None))
    lines = {line for _, _, line in helper.co_lines()}
    results = [n.value for n in _nodes(helper) if isinstance(n, ast.Return) and n.lineno in lines]
    for statement in (node for node in _nodes(caller) if isinstance(node, ast.Assign)):
        for target, call in _pairs(statement.targets[0], statement.value):
            if (call.end_lineno, call.end_col_offset) == (line, column):
                for part, result in (pair for r in results if r for pair in _pairs(target, r)):
                    if ast.unparse(result).replace("[", ".").split(".")[0] == name:
                        return getattr(part, "id", None)
    return None


def _pairs(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        return list(zip(target.elts, value.elts, strict=False))
    return [(target, value)]


@lru_cache(maxsize=64)
def _nodes(code: CodeType) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))))
    except SyntaxError:  # the file has changed since it was run
        return []
