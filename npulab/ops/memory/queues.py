"""TPipe hands out buffers. A queue passes them between two pipes, and is nothing but flags."""

from __future__ import annotations

import builtins
from collections import deque
from typing import Any, NoReturn

from npulab.machine.trace import FIX, MTE1, MTE2, MTE3, M, Record, S, V
from npulab.ops.dtypes import DataType, as_dtype
from npulab.ops.enums import HardEvent, TPosition
from npulab.ops.memory.buffers import Region, memory_at
from npulab.ops.memory.events import RESERVED_IDS, Pools, pool_of
from npulab.ops.memory.placement import reset_modes
from npulab.ops.memory.pools import TBufPool
from npulab.ops.memory.tensors import LocalTensor, tensor_in
from npulab.ops.scalars import Int, integer
from npulab.runtime.buffer_names import name_of
from npulab.runtime.core import Core, current_core
from npulab.runtime.sites import own_place

MAX_BUFFERS = 64
_P = TPosition
# The pipe that fills a queue's buffers and the pipe that empties them, by source and destination.
_ROUTES = {
    (_P.GM, _P.VECIN): (MTE2, V),
    (_P.VECOUT, _P.GM): (V, MTE3),
    (_P.VECCALC, _P.VECCALC): (V, V),
    (_P.VECIN, _P.VECOUT): (MTE2, MTE3),
    (_P.VECOUT, _P.VECIN): (MTE2, MTE3),
    (_P.GM, _P.A1): (MTE2, MTE1),
    (_P.GM, _P.B1): (MTE2, MTE1),
    (_P.GM, _P.C1): (MTE2, MTE1),
    (_P.A1, _P.A2): (MTE1, M),
    (_P.B1, _P.B2): (MTE1, M),
    (_P.C1, _P.C2): (MTE1, M),
    (_P.CO1, _P.GM): (M, FIX),
}
_ONCE = {
    "enque": "Enqueue each tile once, between its alloc and its free.",
    "free_tensor": "Free each tile once, after its deque.",
}


def _home(route: tuple[TPosition, TPosition]) -> TPosition:
    """Where the buffers of a route lie."""
    return route[0] if route[1] == _P.GM else route[1]


_ROUTE_AT = {_home(route): route for route in reversed(_ROUTES) if _ROUTES[route] != (MTE2, MTE3)}


def _route(core: Core, src: Any, dst: Any) -> tuple[TPosition, TPosition]:
    for position in (src, dst):
        core.expect("a queue", "its position", position, TPosition)
    route = _ROUTE_AT.get(src) if src == dst else (src, dst)
    if route is None or route not in _ROUTES:
        core.refuse(f"no queue leads from {src.name} to {dst.name}.")
    return route


def _received(region: Region, state: str, wait: Record, dtype: DataType) -> LocalTensor:
    """The tensor of a buffer whose flag has been waited for, which gives its event id back."""
    region.pool.taken &= ~region.event_bit
    region.state, region.site, region.event_bit = state, wait.step.site, 0
    return tensor_in(region, as_dtype(dtype), region.start)


class _Ledger:
    """What a core's TPipe has handed out."""

    def __init__(self) -> None:
        self.pipe: TPipe | None = None
        self.queues: list[TQueBind] = []
        self.regions: list[Region] = []

    def leave(self, core: Core) -> None:
        self.pipe = None  # it holds this ledger, and no collector runs during a launch
        for region in self.regions:
            if region.state != "free":
                what = f"{region.name} is still {region.state} when the kernel ends"
                message = f"{what}. Give every alloc_tensor its free_tensor."
                core.report("leftover-state", message, region.site)


class TQueBind:
    """A queue between any two positions. (VECIN, VECOUT) goes from a load straight to a store."""

    def __init__(
        self, src: TPosition = _P.VECIN, dst: TPosition = _P.VECIN, depth: Int = 0, mask: Int = 0
    ) -> None:
        core = self.core = current_core()
        route = _route(core, src, dst)
        self.producer, self.consumer = _ROUTES[route]
        self.position = _home(route)
        self.in_place = not core.field("a queue", "depth", depth, 16)
        self.depth = max(int(depth), 1)
        self.name = "the queue"
        self.regions: list[Region] = []
        self._waiting: deque[Region] = deque()
        self._next = 0
        # The vendor's Matmul manages its own flags and bytes, so ours switches these two off.
        self.pools: Pools | None = core.state[Pools]
        self.forgets = core.compute

    def alloc_tensor(self, dtype: DataType) -> LocalTensor:
        """The next free buffer. The producer pipe waits until the consumer is done with it."""
        core, regions = self.core, self.regions
        for _ in regions:
            region = regions[self._next]
            self._next = (self._next + 1) % len(regions)
            if region.state == "free":
                break
        else:
            if not regions:
                message = "alloc_tensor on a queue without buffers. Call init_buffer first."
                core.fail("queue", message)
            self._refuse_full()
        if self.in_place:
            core.report(
                "portability",
                f"{self.name} has depth 0, for which the chip's alloc_tensor takes no dtype and "
                "does not compile. Give the queue a depth of 1.",
            )
        wait = core.wait(self.producer, "alloc_tensor", region.flag, "", region.buffer)
        return _received(region, "allocated", wait, dtype)

    def enque(
        self,
        tensor: LocalTensor,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
    ) -> None:
        """Hand a tensor over: the producer pipe raises a flag when it has finished writing.

        Two positions, here and in `deque`, choose other pipes for this hand-over. So a TQueBind
        can pass one tensor from a load to the vector unit, and then on to a store.
        """
        pipe, target = self.producer, self.consumer
        if src_user_pos is not None:
            pipe, target = _ROUTES[_route(self.core, src_user_pos, dst_user_pos)]
        if not self._holds("enque", tensor):
            return
        if len(self._waiting) >= self.depth:
            self.core.report(
                "queue",
                f"enque puts tensor {len(self._waiting) + 1} into {self.name}, whose depth is "
                f"{self.depth}. Dequeue first, or make the queue deeper.",
            )
        region = self._take_id("enque", tensor.region, pipe, target)
        region.flag = self.core.set(pipe, "enque", "", region.buffer)
        region.state, region.site = "enqueued", region.flag[0].step.site
        self._waiting.append(region)

    def deque(
        self,
        dtype: DataType,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
    ) -> LocalTensor:
        """The oldest enqueued tensor. The consumer pipe waits for its flag."""
        pipe = self.consumer
        if src_user_pos is not None:
            pipe = _ROUTES[_route(self.core, src_user_pos, dst_user_pos)][1]
        if not self._waiting:
            message = f"deque on {self.name}, which is empty. Enqueue a tensor first."
            self.core.fail("queue", message)
        region = self._waiting.popleft()
        wait = self.core.wait(pipe, "deque", region.flag, "", region.buffer)
        return _received(region, "dequeued", wait, dtype)

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Give a buffer back: the consumer pipe raises a flag when it has finished reading."""
        if self._holds("free_tensor", tensor):
            region = self._take_id("free_tensor", tensor.region, self.consumer, self.producer)
            region.flag = self.core.set(self.consumer, "free_tensor", "", region.buffer)
            region.state, region.site = "free", region.flag[0].step.site
            region.lease += 1
            if self.forgets:
                region.memory.forget(region.start, region.stop)

    def free_all_event(self) -> None:
        """Wait for the flags of all freed buffers, so that their event ids can be reused."""
        for region in self.regions:
            if region.state == "free" and region.flag is not None:
                self.core.wait(self.producer, "free_all_event", region.flag, "", region.buffer)
                region.pool.taken &= ~region.event_bit
                region.flag, region.event_bit = None, 0

    def has_idle_buffer(self) -> bool:
        return "free" in [region.state for region in self.regions]

    def has_tensor_in_que(self) -> bool:
        return bool(self._waiting)

    def get_tensor_count_in_que(self) -> int:
        return len(self._waiting)

    def vacant_in_que(self) -> bool:
        return len(self._waiting) < self.depth

    def _take_id(self, op: str, region: Region, source: int, target: int) -> Region:
        if self.pools is not None and source != target:  # within a pipe, a barrier does it
            region.pool = self.pools[source, target]
            region.event_bit = region.pool.take(self.core, op, region.name)
        return region

    def _holds(self, op: str, tensor: LocalTensor) -> bool:
        """Whether the tensor is this queue's, and in the kernel's hands."""
        if type(tensor) is not LocalTensor:
            self.core.expect(op, "its argument", tensor, LocalTensor)
        region = tensor.region
        if region not in self.regions:
            self.core.fail(
                "queue",
                f"{op} on {self.name} is given {region.name}, which is not its own. A tensor goes "
                "back to the queue that allocated it.",
            )
        if region.state != "enqueued" and tensor.lease == region.lease:
            return True
        state = "already freed" if tensor.lease != region.lease else "still in the queue"
        message = f"{op} of {region.name}, which is {state}. {_ONCE[op]}"
        self.core.report("queue", message, other=region.site)
        return False

    def _refuse_full(self) -> NoReturn:
        oldest = self.regions[self._next]
        assert oldest.site is not None
        mend = {
            "dequeued": "Call free_tensor on it after its last use, before the next alloc_tensor",
            "enqueued": "Dequeue and free it first, or give init_buffer more buffers",
            "allocated": "Call free_tensor on it first, or give init_buffer a buffer for each tile",
        }[oldest.state]
        self.core.fail(
            "deadlock",
            f"alloc_tensor waits for ever: {self.name} has {len(self.regions)} buffer(s) and none "
            f"is free. {oldest.buffer.name} was {oldest.state} at {own_place(oldest.site)}, and is "
            f"still held. {mend}.",
            other=oldest.site,
        )


class TQue(TQueBind):
    """A queue at one position. `depth` limits enqueued tensors; it is not the buffer count."""

    def __init__(self, pos: TPosition = _P.VECIN, depth: Int = 1, mask: Int = 0) -> None:
        memory_at(pos)
        super().__init__(pos, pos, depth)


class TBuf:
    """Scratch space: one buffer, with no flags, that is never freed."""

    def __init__(self, pos: TPosition) -> None:
        memory_at(pos)
        self.position = pos
        self.name = "the TBuf"
        self.regions: list[Region] = []

    def get(self, dtype: DataType, len: Int | None = None, shape: object = None) -> LocalTensor:
        return self.get_with_offset(len, 0, dtype)

    def get_with_offset(self, size: Int | None, buf_offset: Int, dtype: DataType) -> LocalTensor:
        """`size` elements from `buf_offset` bytes into the buffer."""
        core = current_core()
        if not self.regions:
            core.fail("queue", "a TBuf is used before init_buffer has given it any bytes.")
        region, count = self.regions[0], None if size is None else integer(size, "the size")
        start = region.start + integer(buf_offset, "buf_offset")
        tensor = tensor_in(region, as_dtype(dtype), start, count)
        if count is not None and tensor.stop > region.stop:
            tensor.span("get", tensor.get_length())
        return tensor


class TPipe:
    """The allocator of a core's memories. It lays buffers end to end, from address 0."""

    def __init__(self) -> None:
        self.core = current_core()
        self._ledger: _Ledger = self.core.state[_Ledger]
        self.init()

    def init(self) -> None:
        """Put this pipe in use again after `destroy`."""
        if self._ledger.pipe not in (None, self):
            self.core.report(
                "parameter",
                "a second TPipe would hand out the first one's bytes again. Share one, or call "
                "destroy() on the first.",
            )
        self._ledger.pipe = self
        self.core.scalar_ops += round(self.core.device.tpipe_cycles)
        self.core.state[Pools][M, MTE1].kept = RESERVED_IDS | 0b111
        reset_modes(self.core)

    def init_buffer(
        self,
        que: TQueBind | TBuf | None = None,
        num: Int = 0,
        len: Int | None = None,
        *,
        buf: TBuf | None = None,
    ) -> None:
        """Give a queue `num` buffers of `len` bytes, or a TBuf `num` bytes."""
        core, owner = self.core, buf if que is None else que
        core.expect("init_buffer", "its first argument", owner, TQueBind, TBuf)
        assert owner is not None
        if owner.regions and owner.regions[0] in self._ledger.regions:
            core.fail(
                "queue",
                f"init_buffer is called twice for {owner.name}. Call it once, before the loop.",
            )
        size: Any = len
        if isinstance(owner, TBuf):
            if len is not None and integer(num, "num"):
                core.refuse("a TBuf has one buffer: call init_buffer(buf, size_in_bytes).")
            num, size = 1, num if len is None else len
        count = core.field("init_buffer", "the number of buffers", num, 32)
        size = core.field("init_buffer", "the size in bytes", size, 32)
        taken = builtins.len(self._ledger.regions)
        if owner.name.startswith("the "):  # as Matmul names its own
            owner.name = name_of(owner) or f"{owner.position.name.lower()}_{taken}"
        if not count or not size:
            core.refuse(
                f"init_buffer gives {owner.name} {count} buffer(s) of {size} B. Neither can be 0."
            )
        if taken + count > MAX_BUFFERS:
            core.fail(
                "capacity",
                f"{owner.name} asks for {count} buffer(s), but a kernel has {MAX_BUFFERS} and "
                f"{taken} are taken. The number of buffers comes before their size in "
                "bytes. For many small tensors, cut up one TBuf.",
            )
        slots = [None] if isinstance(owner, TBuf) else range(count)
        owner.regions = [Region(owner.position, None, size, owner.name, n) for n in slots]
        self._ledger.regions += owner.regions
        core.scalar_ops += round(count * core.device.init_buffer_cycles)
        if isinstance(owner, TQueBind):
            self._ledger.queues.append(owner)

    def init_buf_pool(
        self, buf_pool: TBufPool, len: Int, share_buf: TBufPool | None = None
    ) -> None:
        """Give `len` bytes to a pool: the next that are free, or those of `share_buf`."""
        self.core.expect("init_buf_pool", "buf_pool", buf_pool, TBufPool)
        memory = buf_pool.memory
        free = (memory.allocated_bytes, memory.space.size_bytes)
        memory.allocated_bytes += buf_pool.place(self, *free, len, share_buf)

    def take_back(self, owner: TQueBind | TBuf) -> None:
        """What `reset` does to one queue or TBuf, for a pool."""
        ledger = self._ledger
        if isinstance(owner, TQueBind) and owner in ledger.queues:
            owner.free_all_event()
            owner._waiting, owner._next = deque(), 0
            ledger.queues.remove(owner)
        ledger.regions = [each for each in ledger.regions if each not in owner.regions]
        owner.regions = []

    def reset(self) -> None:
        """Take all buffers and event ids back, so that the memories can be laid out anew."""
        for queue in list(self._ledger.queues):
            self.take_back(queue)
        for memory in self.core.memories.values():
            memory.allocated_bytes = 0
        for pool in self.core.state[Pools].values():
            pool.taken = pool.reserved = 0
        self._ledger.regions.clear()
        reset_modes(self.core)

    def destroy(self) -> None:
        """Let all pipes finish and give everything back, so that a new TPipe can be made."""
        self.reset()
        self.core.barrier(S, "destroy")
        self._ledger.pipe, self.core.state[Pools][M, MTE1].kept = None, RESERVED_IDS

    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """A free id for the event, which stays free: for a set and a wait back to back."""
        pool = pool_of(self.core, "fetch_event_id", event)
        pool.fetched |= (bit := pool.lowest_free(self.core, "fetch_event_id"))
        return bit.bit_length() - 1

    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """A free id for the event, which is yours until `release_event_id`."""
        op = "alloc_event_id"
        pool = pool_of(self.core, op, event)
        bit = pool.take(self.core, op, op)
        pool.reserved |= bit
        return bit.bit_length() - 1

    def release_event_id(self, id: Int, event: HardEvent = HardEvent.V_S) -> None:
        op = "release_event_id"
        pool = pool_of(self.core, op, event)
        bit = 1 << self.core.field(op, "id", id, 3)
        if not bit & (pool.reserved | pool.fetched):
            message = f"{op} gives back {pool.name} {id}, which alloc_event_id has not handed out."
            self.core.report("queue", message, severity="warning")
        pool.taken, pool.reserved = pool.taken & ~(bit & pool.reserved), pool.reserved & ~bit


def get_tpipe_ptr() -> TPipe:
    """The kernel's TPipe."""
    core = current_core()
    return core.state[_Ledger].pipe or core.refuse("the kernel has made no TPipe yet.")
