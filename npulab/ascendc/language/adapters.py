"""The calls whose C++ form differs from the Python one by more than a signature can say.

Each only rearranges its arguments for the simulator's own instruction, which it shadows.
"""

from __future__ import annotations

import copy
from enum import IntEnum
from typing import Any

from npulab import library, ops
from npulab.library.matmul.server import tensor_at
from npulab.library.scratch import borrow, spare_bytes
from npulab.ops.registers import Registers
from npulab.ops.scalars import Skipped
from npulab.ops.sync.flags import drop_cached
from npulab.runtime import current_core

_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "&": "bitwise_and", "|": "bitwise_or"}
_COMPARISONS = dict(zip(("<", ">", "==", "<=", ">=", "!="), ops.CMPMODE, strict=True))


def flag_between(sets: bool, source: ops.PipeID, target: ops.PipeID, event_id: int) -> None:
    """The compiler's own `set_flag` and `wait_flag`."""
    event = f"{source.name}_{target.name}".replace("PIPE_", "")
    if event not in ops.HardEvent.__members__:
        current_core().refuse(f"no flag leads from {source.name} to {target.name}.")
    (ops.set_flag if sets else ops.wait_flag)(ops.HardEvent[event], event_id)


def assign(dst: ops.LocalTensor, src0: ops.LocalTensor, sign: str, src1: ops.LocalTensor) -> None:
    """`dst = src0 + src1` covers all of dst, and a comparison all of src0."""
    if sign in _COMPARISONS:
        ops.compare(dst, src0, src1, _COMPARISONS[sign], src0.get_size())
    else:
        count = dst.get_length() // 2 if sign in "&|" else dst.get_size()
        getattr(ops, _OPERATORS[sign])(dst, src0, src1, count)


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
    if dtype.is_float():
        current_core().refuse(f"only integers can go round the data cache, and not {dtype}.")
    return tensor_at(address, dtype)


def changed(tensor: ops.LocalTensor, method: str, value: Any) -> ops.LocalTensor:
    """A C++ tensor is a value, so changing one leaves its copies as they were."""
    tensor = copy.copy(tensor)
    getattr(tensor, method)(value)
    return tensor


def alloc_in_place(queue: ops.TQueBind, dtype: ops.DataType) -> ops.LocalTensor:
    queue.in_place = False  # the header has seen to it that the form fits the depth
    return queue.alloc_tensor(dtype)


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


def softmax(dst: Any, src: Any, sum: Any = None, max: Any = None, **options: Any) -> None:
    """The statistics are optional."""
    library.softmax(dst, sum, max, src, **options)


def gather_mask(**arguments: Any) -> tuple[Any]:
    ops.gather_mask(**arguments)
    return (ops.get_gather_mask_remain_count(),)


def pop_stack_buffer() -> ops.LocalTensor:
    return borrow(spare_bytes())


def init_buffer_at(pool: ops.TBufPool, owner: Any, number: int, address: int, size: int) -> None:
    """One buffer of a pool that the program lays out itself."""
    earlier, owner.regions, pool.next = owner.regions[:number], [], address
    if address < pool.start:
        current_core().fail("out-of-bounds", f"a buffer at {address:,} lies before its pool.")
    pool.init_buffer(owner, 1 if isinstance(owner, ops.TQueBind) else 0, size)
    owner.regions[:0] = earlier


def pool_start(pool: ops.TBufPool) -> int:
    return pool.start


def get_acc_val(dtype: ops.DataType) -> Any:
    core = current_core()
    if not core.compute:
        return Skipped(dtype)
    total = core.state[Registers].total
    if total is None or total.dtype != dtype.numpy:
        core.refuse(f"get_acc_val needs a reduce_sum of {dtype} by count before it.")
    return float(total[0])


class ReduceType(IntEnum):
    SUM, MAX, MIN = range(3)


def reduce_repeat(kind: ReduceType, order: ops.ReduceOrder, **arguments: Any) -> None:
    arguments |= {} if kind is ReduceType.SUM else {"order": order}
    getattr(ops, f"whole_reduce_{kind.name.lower()}")(**arguments)


def reduce_data_block(kind: ReduceType, **arguments: Any) -> None:
    getattr(ops, f"block_reduce_{kind.name.lower()}")(**arguments)
