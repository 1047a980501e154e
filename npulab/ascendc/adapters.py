"""The calls whose C++ form differs from the Python one by more than a name or an order.

Each only rearranges its arguments for the simulator's own instruction, which it shadows.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import wraps
from typing import Any

from npulab import library, ops
from npulab.library.matmul.tiling import COUNTS
from npulab.library.scratch import borrow, spare_bytes
from npulab.ops.sync.flags import drop_cached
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
    if method == "set_shape_info":
        dims, padded, original_dims, original, data_format = value
        value = ops.ShapeInfo(padded[:dims], original[:original_dims], data_format)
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


def _is_scratch(value: Any) -> bool:
    return type(value) is ops.LocalTensor and value.dtype is ops.uint8


def scratch_anywhere(function: Callable[..., Any]) -> Callable[..., Any]:
    """C++ has the optional sharedTmpBuffer amid the arguments, as a uint8 tensor."""
    if "temp_buffer" not in getattr(function, "__annotations__", ()):
        return function
    first = 5 if function is library.topk else 2  # whose `finish` is bytes too

    @wraps(function)
    def either_form(*args: Any, **options: Any) -> Any:
        scratch = next(filter(_is_scratch, args[first:]), None)
        rest = [each for each in args if each is not scratch]
        return function(*rest, temp_buffer=scratch, **options)

    return either_form


@wraps(ops.exp)
def exp(*args: Any, is_set_mask: Any = True) -> None:
    """The instruction's template takes isSetMask, and the high-level function's a level."""
    if isinstance(is_set_mask, bool):
        ops.exp(*args, is_set_mask=is_set_mask)
    else:
        scratch_anywhere(library.exp)(*args)


@wraps(ops.axpy)
def axpy(*args: Any, **options: Any) -> None:
    if any(map(_is_scratch, args[3:])):
        scratch_anywhere(library.axpy)(*args)
    else:
        ops.axpy(*args, **options)


def softmax(
    *args: Any, temp_buffer: Any = None, reuse: bool = False, basic: bool = False, nz: bool = False
) -> None:
    """The statistics are optional, and so is the shape."""
    dst, *statistics, src = (each for each in args if isinstance(each, ops.LocalTensor))
    tiling, *shape = args[len(statistics) + 2 :]
    shape = [library.SoftMaxShapeInfo(*s) if isinstance(s, list) else s for s in shape]
    total, largest = statistics or (None, None)
    library.softmax(dst, total, largest, src, tiling, temp_buffer, reuse, basic, nz, *shape)


def reduce_pair_elem(dst: Any, src: Any, mask: Any, repeat: int, *rest: Any, **named: Any) -> None:
    ops.pair_reduce_sum(dst, src, repeat, mask, *rest, **named)


def pop_stack_buffer() -> ops.LocalTensor:
    return borrow(spare_bytes())


@wraps(ops.fixpipe)
def fixpipe(dst: Any, src: Any, *rest: Any, **options: Any) -> None:
    """A tensor of scales comes before the parameters."""
    if rest and isinstance(rest[0], ops.LocalTensor):
        options["scales"], rest = rest[0], rest[1:]
    ops.fixpipe(dst, src, *rest, **options)


def init_buffer_at(pool: ops.TBufPool, owner: Any, number: int, address: int, size: int) -> None:
    """One buffer of a pool that the program lays out itself."""
    earlier, owner.regions, pool.next = owner.regions[:number], [], address
    if address < pool.start:
        current_core().fail("out-of-bounds", f"a buffer at {address:,} lies before its pool.")
    pool.init_buffer(owner, 1 if isinstance(owner, ops.TQueBind) else 0, size)
    owner.regions[:0] = earlier


def pool_start(pool: ops.TBufPool) -> int:
    return pool.start


def merged_count(number: int) -> Any:
    return ops.get_mrg_sort_result()[number]


def _reduce(kind: str) -> Callable[..., None]:
    instruction, of_axis = (getattr(module, f"reduce_{kind}") for module in (ops, library))

    def any_form(*args: Any, pattern: Any = None) -> None:
        """With five arguments an extreme has a count, and the fifth is calIndex."""
        if isinstance(pattern, library.ReducePattern):
            scratch_anywhere(of_axis)(*args, pattern=pattern)
        elif len(args) == 5 and kind != "sum":
            instruction(*args[:4], cal_index=bool(args[4]))
        else:
            instruction(*args)

    return any_form


reduce_sum, reduce_max, reduce_min = map(_reduce, ("sum", "max", "min"))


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
