"""Makes small mistakes in the worked solutions, and lists those that stay right and safe.

    python scripts/mutants.py [EXERCISE_OR_LESSON...]

Each survivor then runs on many more sizes from its task's range, where `SWEEPS` has them. One that
fails there is marked WRONG: its exercise lacks a case. Each of the others must be right.
"""

from __future__ import annotations

import argparse
import ast
import copy
import io
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np

from npulab.course import Case, Exercise, catalog
from npulab.course.authoring.solutions import REGION, Solution
from npulab.course.checker import cases_of, try_case

MAX_RECORDS = 20_000  # a core's share in any solution is far below, so an endless loop ends soon
OPERATORS: dict[type[ast.AST], type[ast.AST]] = {
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.FloorDiv,
    ast.FloorDiv: ast.Mod, ast.Mod: ast.FloorDiv,
    ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt, ast.Eq: ast.NotEq,
}  # fmt: skip
LOOKALIKES = {
    "add": "sub", "sub": "add", "mul": "add", "max": "min", "min": "max", "maxs": "mins",
    "mins": "maxs", "ceil": "floor", "zeros": "empty", "reduce_max": "reduce_min",
    "CAST_RINT": "CAST_TRUNC", "get_block_idx": "get_block_num",
}  # fmt: skip

F16, F32 = np.float16, np.float32
SWEEPS: dict[str, list] = {
    "01.2": [(1024 * n, dtype) for n in (1, 7, 129) for dtype in (F16, F32)],
    "02.2": [2048 * n for n in (1, 3, 64)],
    "02.3": [65536 * n for n in (2, 3, 7)],
    "03.1": [(n, c, t) for n in (2, 17, 4097, 70_001) for c, t in ((3, F16), (47, F32), (48, F16))],
    "03.2": [(rows, 140, 5, width) for rows in (1, 64) for width in (7, 15, 17, 32, 129)],
    "03.3": [(rows, width) for rows in (127, 128, 129, 999) for width in (1, 17, 113, 128)],
    "04.2": [(3, w, F16) for w in range(1, 129)] + [(255, w, F32) for w in range(1, 65)],
    "04.3": [(rows, 7) for rows in (2, 63, 64, 65, *range(128, 1600, 96), 257, 1537, 5000)],
    "05.3": [(4096 * tiles, steps) for tiles, steps in ((2, 0), (3, 1), (64, 2))],
    "08.1": [(1, 16, 32), (17, 256, 128), (128, 64, 256)],
    "08.3": [(users, n, k) for users in (1, 17, 48) for n, k in ((1, 1), (700, 130))],
    "09_1.3": [(1, 1, 1), (129, 257, 129), (16, 16, 23), (3300, 16, 16), (16, 4096, 16)],
    "10.3": [8192 * n for n in (2, 25, 49, 96)],
    "11.2": [9, 15, 31, 46, 63],
    "11.3": [(1, 128), (5, 384), (25, 128)],
    "12.2": [4, 5, 7, 33],
    "12.3": [32768 * n for n in (2, 5, 7, 10)],
    "13.2": [(16, 1, 0), (16, 511, 9990), (112, 513, -9990), (32, 2049, -50)],
    "13.3": [(8, 512, 1), (64, 513, 50), (128, 2, 1), (127, 1536, 50), (17, 7681, 50)],
}


@dataclass(frozen=True)
class Mutant:
    change: str  # "line 7: `n // 8` to `n % 8`"
    source: str  # the whole answer cell


def _variants(node: ast.AST, sizes: list[str]) -> Iterator[str]:
    """What a learner might write in this node's place."""
    text = ast.unparse
    match node:
        case ast.Constant(value=bool(value)):
            yield str(not value)
        case ast.Constant(value=int(value)):
            yield from map(str, sorted({value - 1, value + 1, value * 2, value // 2} - {value, -1}))
        case ast.Constant(value=float(value)):
            yield from map(str, sorted({value * 2, value / 2, value * 1e-30 or 1.0}))
        case ast.Name(id=name, ctx=ast.Load()) if name in sizes and len(sizes) > 1:
            place = sizes.index(name)
            yield from sorted({sizes[place - 1], sizes[(place + 1) % len(sizes)]})
        case ast.Attribute(attr="itemsize") | ast.Call(func=ast.Attribute(attr="sizeof")):
            yield from ("2", "4")
        case ast.Attribute(value=owner, attr=name) if name in LOOKALIKES:
            yield f"{text(owner)}.{LOOKALIKES[name]}"
        case ast.BinOp(left=left, right=right, op=op):
            yield from (text(left), text(right))
            if type(op) in OPERATORS:
                yield text(ast.BinOp(left, OPERATORS[type(op)](), right))
        case ast.Compare(left=left, ops=[op], comparators=right) if type(op) in OPERATORS:
            yield text(ast.Compare(left, [OPERATORS[type(op)]()], right))
            yield from ("True", "False")
        case ast.Call(func=ast.Attribute(value=number, attr="ceildiv"), args=[divisor]):
            yield f"({text(number)}) // ({text(divisor)})"
        case ast.Call(func=ast.Name(id="min" | "max" | "smaller"), args=[first, second]):
            yield from (text(first), text(second))
        case ast.Call(func=ast.Name(id="max"), args=[values]):
            yield from (f"list({text(values)})[0]", f"list({text(values)})[-1]")
        case ast.Subscript(value=tensor, slice=ast.Slice()):
            yield text(tensor)
        case ast.Expr(value=ast.Call()) | ast.AugAssign():
            yield "pass"
        case ast.For(iter=ast.Call(func=ast.Name(id="range"))):
            yield f"{text(node)}\n    break"


def _sizes(function: ast.FunctionDef) -> list[str]:
    """The names of a function's whole numbers, which are easily mixed up."""
    names = [a.arg for a in function.args.args if a.annotation and "int" in ast.dump(a.annotation)]
    for node in ast.walk(function):
        if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add):
            names += [side.id for side in (node.left, node.right) if isinstance(side, ast.Name)]
        elif isinstance(node, ast.Compare) and isinstance(node.left, ast.Name):
            names.append(node.left.id)
    return list(dict.fromkeys(names))


def _replaced(tree: ast.Module, target: ast.AST, text: str) -> str:
    parsed = ast.parse(text).body[0]
    new = parsed.value if isinstance(target, ast.expr) else parsed
    return ast.unparse(copy.deepcopy(tree, {id(target): new}))


def solution_of(exercise: Exercise) -> Solution:
    return Solution(catalog.course_of(exercise).find(exercise.lesson, "solutions"))


def mutants_of(exercise: Exercise, solution: Solution) -> Iterator[Mutant]:
    """One mistake each, in the lines that the learner writes or in the host function."""
    source = solution.sections[exercise.id].answer.source
    lines = set()
    for region in REGION.finditer(source):
        first = source.count("\n", 0, region.start()) + 1
        lines.update(range(first, first + region[0].count("\n")))
    tree = ast.parse(source)
    seen = {ast.unparse(tree)}
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
        sizes = _sizes(function)
        for node in (node for statement in function.body for node in ast.walk(statement)):
            if function.name != exercise.answer and getattr(node, "lineno", 0) not in lines:
                continue
            for text in _variants(node, sizes):
                changed = _replaced(tree, node, text)
                if changed not in seen:
                    seen.add(changed)
                    old, new = ast.unparse(node).split("\n")[0], text.split("\n")[-1].strip()
                    place = f"line {node.lineno}:{node.col_offset}"
                    yield Mutant(f"{place}: `{old}` to `{new}`", changed)


def swept_cases(exercise: Exercise) -> list[Case]:
    """More sizes of the task's range. Where there are none to vary, other values."""
    sizes = [SWEEPS[exercise.id]] if exercise.id in SWEEPS else []
    seeds = range(50 if exercise.host_only else 1)
    with np.errstate(all="ignore"):
        return [c for seed in seeds for c in exercise.cases(np.random.default_rng(seed), *sizes)]


def failure(exercise: Exercise, solution: Solution, source: str, cases: Iterable[Case]) -> str:
    """What is wrong or unsafe in the first case that an answer cell fails, if there is one."""
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        answer = solution.run(exercise.id, source)[exercise.answer]
        trials = (try_case(exercise, case, answer, max_records=MAX_RECORDS) for case in cases)
        return next(filter(None, (trial.failure[1] for trial in trials)), "")


def examine(exercise: Exercise) -> int:
    """Prints an exercise's survivors, and returns how many of them are wrong."""
    solution, own, swept = solution_of(exercise), cases_of(exercise), swept_cases(exercise)
    source = solution.sections[exercise.id].answer.source
    if why := failure(exercise, solution, source, own + swept):
        sys.exit(f"{exercise.id}: the solution itself fails. {why}")
    mutants = list(mutants_of(exercise, solution))
    survivors = [each for each in mutants if not failure(exercise, solution, each.source, own)]
    print(f"{exercise.id}: {len(survivors)} of {len(mutants)} survive")
    wrong = 0
    for survivor in survivors:
        why = failure(exercise, solution, survivor.source, swept)
        print(f"    {survivor.change}", f"WRONG {why.splitlines()[0]}" if why else "", flush=True)
        wrong += bool(why)
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("targets", nargs="*", help="exercise or lesson ids; by default all")
    targets = parser.parse_args().targets
    exercises = [each for lesson in catalog.lessons() for each in catalog.exercises_of(lesson)]
    if unknown := set(targets).difference(*({each.id, each.lesson} for each in exercises)):
        parser.error(f"there is no exercise or lesson {min(unknown)}")
    chosen = [each for each in exercises if not targets or {each.id, each.lesson} & set(targets)]
    sys.exit(bool(sum(map(examine, chosen))))


if __name__ == "__main__":
    main()
