"""Matmul as C++ has it: with a tiling fixed at compile time, and `Iterate` as a condition."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from npulab import library, ops
from npulab.runtime.core import current_core

MOST_MATMULS = 4  # each takes two of the flags between cores


class Matmul(library.Matmul):
    _loop: Iterator[object] | None = None
    _registers_first = False  # two of the vendor's own samples call InitBuffer before it

    def __init__(self, a: Any, b: Any, c: Any, bias: Any, config: Any, fixed: Any) -> None:
        super().__init__(a, b, c, bias, config)
        self._fixed = {name: value for name, value in vars(fixed).items() if value > 0}

    def init(self, tiling: Any, pipe: Any = None, workspace: Any = None) -> None:
        if self._pipe is None:
            library.register_matmul(pipe, workspace, self)
        if self._fixed and (tiling or "step_m" in self._fixed):  # else a part is still to come
            given = vars(tiling) if tiling else {}
            tiling = library.TCubeTiling(**given | self._fixed)
        if tiling is not None:
            super().init(tiling)

    def advance(self, en_partial_sum: bool, sync: bool) -> bool:
        """`Iterate()`. Its first call begins the loop, and so does the first after new operands."""
        self._loop = self._loop or iter(self.iterate(en_partial_sum, sync))
        if next(self._loop, None) is None:
            self._loop = None
        return self._loop is not None

    def _set(self, name: str, tensor: Any, transpose: bool) -> None:
        self._loop = None
        super()._set(name, tensor, transpose)


def register_matmuls(pipe: ops.TPipe, workspace: ops.GlobalAddress, *rest: Any) -> None:
    """`REGIST_MATMUL_OBJ`: each Matmul, perhaps followed by its tiling."""
    if sum(isinstance(each, Matmul) for each in rest) > MOST_MATMULS:
        current_core().refuse(f"REGIST_MATMUL_OBJ takes at most {MOST_MATMULS} Matmul objects.")
    for matmul, after in zip(rest, [*rest[1:], None], strict=True):
        if isinstance(matmul, Matmul):
            matmul.init(None if isinstance(after, Matmul) else after, pipe, workspace)
