"""The calls whose C++ form differs from the Python one by more than a name or an order.

Each only rearranges its arguments for the simulator's own instruction, which it shadows.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

from npulab import library, ops
from npulab.library.matmul.tiling import COUNTS
from npulab.ops.flags import drop_cached
from npulab.runtime import current_core


def init_soc_state() -> None:
    """Put the modes back as a kernel finds them."""
    ops.set_atomic_none()
    if current_core().kind == "vector":
        ops.set_mask_norm()
        ops.reset_mask()


class MemDsbT(IntEnum):
    ALL, DDR, UB, SEQ = range(4)


def data_sync_barrier() -> None:
    """The scalar unit's accesses are in order here already."""


def read_gm_by_pass_dcache(address: ops.GlobalAddress, dtype: ops.DataType) -> Any:
    tensor = _tensor(address, dtype)
    drop_cached(current_core(), tensor)
    value = tensor.get_value(0)
    drop_cached(current_core(), tensor)
    return value


def write_gm_by_pass_dcache(address: ops.GlobalAddress, value: Any, dtype: ops.DataType) -> None:
    tensor = _tensor(address, dtype)
    tensor.set_value(0, value)
    ops.data_cache_clean_and_invalid(ops.CacheLine.SINGLE_CACHE_LINE, tensor)


def _tensor(address: ops.GlobalAddress, dtype: ops.DataType) -> ops.GlobalTensor:
    tensor = ops.GlobalTensor()
    tensor.set_global_buffer(ops.GlobalAddress(address.argument, dtype, address.address))
    return tensor


def changed(tensor: ops.LocalTensor, method: str, value: Any) -> ops.LocalTensor:
    """A C++ tensor is a value, so changing one leaves its copies as they were."""
    tensor = copy.copy(tensor)
    getattr(tensor, method)(value)
    return tensor


def alloc_in_place(queue: ops.TQueBind, dtype: ops.DataType) -> ops.LocalTensor:
    queue.in_place = False  # the header has seen to it that the form fits the depth
    return queue.alloc_tensor(dtype)


def init_buffer(pipe: ops.TPipe, owner: Any, *sizes: int) -> None:
    if named := re.search(r"InitBuffer\s*\(\s*(?:this->)?(\w+)\s*,", current_core().site().text):
        owner.name = named[1]
    pipe.init_buffer(owner, *sizes)


class _Ended(list[ops.TPipe]):
    """A TPipe's destructor destroys it. That matters, and costs, only if another one follows."""


def end_of_pipe(pipe: ops.TPipe) -> None:
    current_core().state[_Ended].append(pipe)


class TPipe(ops.TPipe):
    in_use = False

    def init(self) -> None:
        for ended in current_core().state[_Ended]:
            if ended.in_use:
                ended.destroy()
        super().init()
        self.in_use = True

    def destroy(self) -> None:
        super().destroy()
        self.in_use = False


def _extreme(instruction: Callable[..., None]) -> Callable[..., None]:
    def either_form(*args: Any) -> None:
        """With five arguments it has a count, and the fifth is calIndex."""
        if len(args) == 5:
            instruction(*args[:4], cal_index=bool(args[4]))
        else:
            instruction(*args)

    return either_form


reduce_max, reduce_min = _extreme(ops.reduce_max), _extreme(ops.reduce_min)


class ReduceType(IntEnum):
    SUM, MAX, MIN = range(3)


def _reduction(family: str, kind: ReduceType) -> Any:
    return getattr(ops, f"{family}_reduce_{kind.name.lower()}")


def reduce_repeat(*args: Any, kind: ReduceType, **options: Any) -> None:
    _reduction("whole", kind)(*args[: 7 if kind is ReduceType.SUM else 8], **options)


def reduce_data_block(
    dst: Any, src: Any, mask: Any, repeat: int, *strides: int, kind: ReduceType, **options: Any
) -> None:
    _reduction("block", kind)(dst, src, repeat, mask, *strides, **options)


class Matmul(library.Matmul):
    _loop: Iterator[object] | None = None
    _registers_first = False  # two of the vendor's own samples call InitBuffer before it

    def __init__(self, a: Any, b: Any, c: Any, bias: Any, unmodelled: str, fixed: Any) -> None:
        if unmodelled:
            current_core().fail("parameter", f"npulab does not model a Matmul with {unmodelled}.")
        a, b, c, bias = (library.MatmulType(*kind) for kind in (a, b, c, bias))
        super().__init__(a, b, c, bias)
        self._fixed = {name: value for name, value in vars(fixed).items() if value} if fixed else {}

    def init(self, tiling: Any, pipe: Any = None, workspace: Any = None) -> None:
        if self._pipe is None:
            library.register_matmul(pipe, workspace, self)
        if self._fixed:
            given = vars(tiling) if tiling else dict.fromkeys((*COUNTS, "is_bias"), 1)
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

    def iterate_all(  # type: ignore[override]
        self, tensor: Any, en_atomic: int = 0, *rest: bool, sync: bool = True
    ) -> None:
        super().iterate_all(tensor, en_atomic, sync, *rest)

    def clear_bias(self) -> None:
        self.disable_bias()

    def set_local_workspace(self, tensor: ops.LocalTensor) -> None:
        """Only older chips need it."""

    def set_sub_block_idx(self, index: int) -> None:
        """A cube core that drives its own Matmul has no use for it."""


def register_matmuls(pipe: ops.TPipe, workspace: ops.GlobalAddress, *rest: Any) -> None:
    """`REGIST_MATMUL_OBJ`: each Matmul, perhaps followed by its tiling."""
    for matmul, after in zip(rest, [*rest[1:], None], strict=True):
        if isinstance(matmul, Matmul):
            matmul.init(None if isinstance(after, Matmul) else after, pipe, workspace)


class MultiCoreMatmulTiling(library.MultiCoreMatmulTiling):
    def set_bias(self, is_bias: bool = False) -> int:
        return self.enable_bias(is_bias)


class MatmulApiTiling(library.MatmulApiTiling):
    set_bias = MultiCoreMatmulTiling.set_bias
