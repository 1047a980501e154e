"""Where a kernel is not ordinary Python: its loops, and the kind of core that it needs."""

from __future__ import annotations

import ast
import builtins
import dis
import inspect
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from npulab.ops.scalars import Scalar, runtime_range
from npulab.runtime.sites import SIMULATOR_DIRS, SIMULATOR_PACKAGES

_BUILTINS = vars(builtins) | {"range": runtime_range}


def static_range(*bounds: int) -> range:
    """A loop that the compiler unrolls: its variable is a constant, and turning costs nothing."""
    if any(isinstance(bound, Scalar) for bound in bounds):
        raise TypeError("static_range needs compile-time bounds: use range, or a ConstExpr")
    return range(*bounds)


class _IterateLoops(ast.NodeTransformer):
    """`with mm.iterate() as i:` runs its body once for each block, so it is a for loop."""

    def visit_With(self, node: ast.With) -> ast.stmt:
        self.generic_visit(node)
        item = node.items[0]
        call = item.context_expr
        if not (
            isinstance(call, ast.Call) and getattr(call.func, "attr", "").startswith("iterate")
        ):
            return node
        target = item.optional_vars or ast.copy_location(ast.Name("_", ast.Store()), call)
        return ast.copy_location(ast.For(target, call, node.body, []), node)


def as_kernel(function: FunctionType) -> FunctionType:
    """The same function, on the same lines, with pyasc's `range` and `with mm.iterate()`."""
    code = function.__code__
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    if any(name.startswith("iterate") for name in code.co_names):
        code = _recompile(code)
    # A function takes its builtins from its globals once, when it is made.
    namespace = function.__globals__
    usual = namespace.get("__builtins__", builtins)
    namespace["__builtins__"] = _BUILTINS
    try:
        closure = tuple(cells[name] for name in code.co_freevars)
        kernel = FunctionType(code, namespace, function.__name__, function.__defaults__, closure)
    finally:
        namespace["__builtins__"] = usual
    kernel.__kwdefaults__ = function.__kwdefaults__
    return kernel


def _recompile(code: CodeType) -> CodeType:
    try:
        lines, first = inspect.getsourcelines(code)
    except OSError:
        return code  # without source, `with mm.iterate()` raises its own error if it is reached
    indented = lines[0][0].isspace()
    tree = ast.parse("if 1:\n" * indented + "".join(lines))
    definition = tree.body[0].body[0] if indented else tree.body[0]  # type: ignore[attr-defined]
    ast.increment_lineno(definition, first - 1 - indented)
    # An enclosing function keeps the free variables free.
    module = ast.parse(f"def enclosing({', '.join(code.co_freevars)}): pass")
    module.body[0].body = [_IterateLoops().visit(definition)]  # type: ignore[attr-defined]
    return next(
        c for c in _nested(compile(module, code.co_filename, "exec")) if c.co_name == code.co_name
    )


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def names_used(roots: Iterable[Any]) -> set[str]:
    """Every global and attribute name in these functions and in the learner's that they name."""
    names: set[str] = set()
    seen: set[int] = set()
    pending = list(roots)
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, type) and not item.__module__.startswith(SIMULATOR_PACKAGES):
            pending += vars(item).values()
        function = getattr(item, "__wrapped__", item) if callable(item) else item
        if not isinstance(function, FunctionType) or function.__code__.co_filename.startswith(
            SIMULATOR_DIRS
        ):
            continue
        own = {name for code in _nested(function.__code__) for name in code.co_names}
        # A constant of the learner's, such as a coefficient called A1, is not the language's name.
        constants = {name for name in own if _is_data(function.__globals__.get(name))}
        names |= own - (constants - _attributes(function.__code__)) if constants else own
        named = [function.__globals__.get(name) for name in own]
        named += [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
        modules = [
            each for each in named if isinstance(each, ModuleType) and each.__name__ != "numpy"
        ]
        pending += named + [vars(module).get(name) for module in modules for name in own]
    return names


def _is_data(value: Any) -> bool:
    return type(value) in (int, float, list, tuple) or isinstance(value, np.ndarray | np.generic)


@lru_cache(maxsize=256)
def _attributes(code: CodeType) -> frozenset[str]:
    steps = (step for each in _nested(code) for step in dis.get_instructions(each))
    return frozenset(step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD"))


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
