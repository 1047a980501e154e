"""Where a kernel is not ordinary Python: `range`, and `with mm.iterate()`."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType

from npulab.ops.scalars import Scalar, runtime_range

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
        if not getattr(getattr(call, "func", None), "attr", "").startswith("iterate"):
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
    compiled = compile(module, code.co_filename, "exec")
    return next(each for each in nested_code(compiled) if each.co_name == code.co_name)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)
