"""The high-level Matmul: it turns shapes into blocks of C, and has a cube core compute them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from operator import index
from typing import Any, NoReturn

from npulab.library.matmul import server
from npulab.library.matmul.operands import Operands
from npulab.library.matmul.pipeline import ATOMIC_MODES, Block, Engine, Target
from npulab.library.matmul.tiling import BatchMode, TCubeTiling
from npulab.library.scratch import one_call
from npulab.machine.device import BLOCK_BYTES
from npulab.machine.trace import MTE2, MTE3, V
from npulab.ops.copies import data_copy_pad
from npulab.ops.cube.fractals import SIDE
from npulab.ops.enums import CubeFormat, TPosition
from npulab.ops.memory.buffers import GlobalAddress, round_up
from npulab.ops.memory.queues import TPipe
from npulab.ops.memory.tensors import GlobalTensor, LocalTensor, Tensor
from npulab.ops.params import DataCopyExtParams, DataCopyPadExtParams
from npulab.ops.scalars import Int, Scalar, runtime_range
from npulab.runtime.core import current_core

_Storing = tuple[Int, bool, Any, Any]  # en_atomic, sync, wait_iterate_*, en_sequential_write
_CUBE_BATCH_ARGUMENTS = (
    *("en_partial_sum", "en_atomic", "en_sequential_write"),
    *("matrix_stride_a", "matrix_stride_b", "matrix_stride_c", "sync"),
)


class Iteration:
    """What `with mm.iterate() as i:` loops over."""

    def __init__(self, advance: Callable[[], bool]) -> None:
        self._advance = advance

    def __iter__(self) -> Iterator[Scalar]:
        for count in runtime_range(2**31 - 1):
            if not self._advance():
                return
            yield count

    def __enter__(self) -> NoReturn:
        raise TypeError(
            "`with mm.iterate() as i:` is a loop only where asc.jit can see it. Write it in an "
            "@asc.jit function whose source is available, or use `for i in mm.iterate():`"
        )

    def __exit__(self, *_: object) -> None:
        pass

    def __bool__(self) -> NoReturn:
        raise TypeError("mm.iterate() is a loop, not a condition: write `with mm.iterate() as i:`")


class Matmul(Operands):
    """C = A × B + bias, for one core's share of the matrices."""

    _pipe: TPipe | None = None
    _engine: Engine | None = None  # a vector core has none: it asks its cube core
    _own_room: GlobalTensor | None = None  # from set_workspace
    _registers_first = True

    def _register(self, pipe: TPipe, workspace: GlobalAddress) -> None:
        self._pipe, self._workspace = pipe, workspace
        self._rooms: dict[str, tuple[int, GlobalTensor]] = {}  # in the workspace, by purpose
        self._steps: Iterator[Block] = iter(())  # the rest of the current `iterate`
        self._block: Block | None = None  # the current block of C
        self._taken = False  # get_tensor_c has fetched it
        self._owed: list[Block] = []  # that block, until the cube core is told where to put it
        self._runs_ahead = False  # after iterate(sync=False)
        self._ahead: server.Request | None = None  # which fills the workspace with its blocks
        self._unanswered: list[server.Request] = []  # those that a wait may follow
        self._unfinished = False  # some call has returned before the cube core was done

    def init(self, tiling: TCubeTiling) -> None:
        if self._pipe is None:
            self._core.refuse("Matmul.init comes after register_matmul.")
        super().init(tiling)
        if self._core.kind == "cube" and (self._engine is None or self._engine.plan != self._plan):
            self._engine = Engine(self._core, self._pipe, self._plan)

    def set_workspace(self, addr: GlobalTensor | GlobalAddress, size: Int | None = None) -> None:
        """This core's own room for the blocks that `iterate(sync=False)` computes ahead."""
        at = addr.get_phy_addr() if isinstance(addr, GlobalTensor) else addr
        self._own_room = server.tensor_at(at, self._types["c"].dtype)

    def iterate(
        self, en_partial_sum: bool = False, sync: bool = True, local_c_matrix: None = None
    ) -> Iteration:
        """Loop over the base blocks of C. With `sync=False` the cube core computes them ahead."""
        in_pairs = self._config.schedule_type  # each turn would then give two blocks
        self._refuse("iterate", local_c_matrix=local_c_matrix, OUTER_PRODUCT=in_pairs)
        blocks = self._blocks("iterate", adds=bool(en_partial_sum))
        if en_partial_sum and (not self._block or (self._taken and self._engine is None)):
            self._core.refuse(
                "en_partial_sum finds no sum in L0C. Begin one with en_partial_sum=False, and in a "
                "mixed launch fetch it only after its last term."
            )
        self._finish(keep_sum=bool(en_partial_sum))
        self._runs_ahead = not sync
        self._steps = self._engine.compute(blocks) if self._engine else iter(blocks)
        to_ub = self._types["c"].position != TPosition.GM
        if to_ub and not (sync or self._engine or en_partial_sum):
            size = blocks[0].m * blocks[0].n
            if self._own_room is None:
                self._core.report(
                    "portability",
                    "iterate(sync=False) keeps the blocks that it computes ahead in GM, and on a "
                    "chip that room has to come from set_workspace. Call it first, with this "
                    f"core's own {len(blocks) * size:,} elements of C's type.",
                )
            room = self._own_room or self._room("ahead", len(blocks) * size)
            targets = [self._target(room[i * size], block, None) for i, block in enumerate(blocks)]
            self._ahead = server.Request(self._plan, blocks, targets, True)
            server.post(self._core, "iterate", self._ahead)
        return Iteration(self._advance)

    def get_tensor_c(
        self,
        tensor: Tensor | None = None,
        en_atomic: Int = 0,
        en_sequential_write: bool = False,
        sync: bool = True,
        optional_tensor: None = None,
    ) -> GlobalTensor | None:
        """Store the current block at its place in C, or packed at the tensor's start.

        Without a tensor, the block stays packed in the workspace, and this returns it there.
        """
        core, op = self._core, "get_tensor_c"
        self._require_tiling(op)
        self._refuse(op, optional_tensor=optional_tensor)
        if self._runs_ahead and (self._taken or not self._block) and not self._advance():
            self._block = None
        # In a mixed launch the other vector core may have had L0C since a partial sum was fetched.
        again = self._owed and not self._owed[0].adds
        lost = self._taken and not (self._engine or self._ahead or again)
        if self._block is None or lost:
            core.refuse(f"{op} has no block to fetch. Call it inside `with mm.iterate():`.")
        block, self._taken = self._block, True
        self._check_result(op, tensor, en_atomic)
        if self._ahead is not None:
            if isinstance(tensor, GlobalTensor):
                core.refuse(f"{op} stores in GM, so give C's MatmulType TPosition.GM.")
            position = self._ahead.blocks.index(block)
            server.await_answers(core, op, self._ahead, position + 1)
            packed = self._ahead.targets[position].tensor
        elif isinstance(tensor, GlobalTensor):
            shape = None if en_sequential_write else self._whole[::4]
            self._store(op, self._target(tensor, block, shape, en_atomic), sync)
            return None
        else:
            packed = self._room("c", block.m * block.n)
            self._store(op, self._target(packed, block, None), True)
        if tensor is None:
            return packed
        pitch = block.n if en_sequential_write else self._shape[1]
        offset = 0 if en_sequential_write else block.row * pitch + block.column
        self._to_ub(tensor[offset], packed, block.m, block.n, pitch)
        return None

    def iterate_all(
        self,
        tensor: Tensor,
        en_atomic: Int = 0,
        sync: bool = True,
        en_sequential_write: bool | None = None,
        wait_iterate_all: bool | None = None,
        fake_msg: bool | None = None,
    ) -> None:
        """Compute and store all of C. `en_atomic` 1 adds to GM, 2 is max and 3 is min."""
        self._refuse("iterate_all", fake_msg=fake_msg)
        how = en_atomic, sync, wait_iterate_all, en_sequential_write
        self._run("iterate_all", self._blocks("iterate_all"), tensor, how)

    def iterate_batch(self, tensor: Tensor, *args: Any, **options: Any) -> None:
        """`iterate_all` for several products. A cube core takes their number from set_batch_num."""
        if "batch_a" not in options and (not args or type(args[0]) is bool):
            options |= dict(zip(_CUBE_BATCH_ARGUMENTS, args, strict=False))
            args = self._batches
        self._iterate_batch(tensor, *args, **options)

    def _iterate_batch(
        self,
        tensor: Tensor,
        batch_a: Int,
        batch_b: Int,
        en_sequential_write: bool,
        matrix_stride_a: Int = 0,
        matrix_stride_b: Int = 0,
        matrix_stride_c: Int = 0,
        en_partial_sum: bool = False,
        en_atomic: Int = 0,
        sync: bool = True,
        wait_iterate_batch: bool | None = None,
    ) -> None:
        op, batches = "iterate_batch", (index(batch_a), index(batch_b))
        self._refuse(op, en_partial_sum=en_partial_sum, matrix_stride_c=matrix_stride_c)
        if (en_sequential_write and isinstance(tensor, GlobalTensor)) or not self._config.do_norm:
            self._core.refuse(f"{op} needs the Norm template, and for GM no en_sequential_write.")
        blocks = self._blocks(op, batches, (index(matrix_stride_a), index(matrix_stride_b)))
        m, n, k = (round_up(size, SIDE) for size in self._shape)
        size = (batches[0] * m + batches[1] * n) * k * self._plan.dtype.size_bytes
        in_l1 = self._config.batch_mode == BatchMode.BATCH_LESS_THAN_L1
        if in_l1 and size > self._core.device.bytes_of("L1"):
            rule = "but with batch_mode at BATCH_LESS_THAN_L1 they all have to fit in L1"
            self._core.report("portability", f"{op} has operands of {size:,} B, {rule}.")
        self._run(op, blocks, tensor, (en_atomic, sync, wait_iterate_batch, False))

    def wait_iterate_all(self) -> None:
        """Wait for the oldest call that was made with `sync=False` and asked for an answer."""
        if self._served and not self._unanswered:
            needs = "a call with sync=False, and wait_iterate_all=True or wait_iterate_batch=True"
            self._core.fail("deadlock", f"this wait lasts for ever, unless it follows {needs}.")
        self.wait_get_tensor_c()

    wait_iterate_batch = wait_iterate_all

    def wait_get_tensor_c(self) -> None:
        self._require_tiling("a wait")
        if self._unanswered:
            server.await_answers(self._core, "wait_iterate_all", self._unanswered.pop(0), 1)

    def end(self) -> None:
        """Finish the current loop. As on the chip, this waits for no call with `sync=False`."""
        self._require_tiling("end")
        self._finish()

    @one_call
    def _advance(self) -> bool:
        block = next(self._steps, None)
        if block is not None:
            self._block, self._taken = block, False
            self._owed = [] if self._engine or self._ahead else [block]
        elif self._owed and not self._taken:  # the loop is over, so it may be a partial sum
            self._post("iterate", self._owed, [], sync=True, waits=True)
            self._owed = []
        return block is not None

    def _finish(self, keep_sum: bool = False) -> None:
        while self._advance():
            pass
        if self._ahead is not None:
            server.await_answers(self._core, "end", self._ahead, len(self._ahead.blocks))
        self._ahead, self._runs_ahead, self._block, self._owed = None, False, None, []
        if self._engine is not None and not keep_sum:
            self._engine.drop()

    def _store(self, op: str, target: Target, sync: bool) -> None:
        if self._engine is not None:
            self._engine.store(target)
        else:
            self._post(op, self._owed, [target], sync, waits=True)

    @one_call
    def _run(self, op: str, blocks: list[Block], tensor: Tensor, how: _Storing) -> None:
        atomic, sync, waits, packs = how
        self._core.expect(op, "tensor", tensor, GlobalTensor, LocalTensor)
        self._check_result(op, tensor, atomic)
        self._finish()
        (m, n, _), count = self._shape, blocks[-1].product + 1
        if isinstance(tensor, GlobalTensor):
            c, shape = tensor, self._whole[::4]
        elif not sync:
            self._core.refuse(f"{op} takes sync=False only for a C in GM.")
        else:
            c, shape = self._room("c", count * m * n), [m, n]
        step, place = (self._plan.a.base * self._plan.b.base, None) if packs else (0, shape)
        targets = [self._target(c[i * step], each, place, atomic) for i, each in enumerate(blocks)]
        if self._engine is None:
            self._post(op, blocks, targets, sync, waits)
        else:
            for _, target in zip(self._engine.compute(blocks), targets, strict=True):
                self._engine.store(target)
            self._block, self._taken = blocks[-1], True
        if isinstance(tensor, LocalTensor):
            self._to_ub(tensor, c, count * m, n, n)

    def _check_result(self, op: str, tensor: Tensor | None, atomic: Int) -> None:
        core, dtype = self._core, self._types["c"].dtype
        if tensor is not None:
            self._expect(op, "c", tensor)
        if not isinstance(tensor, GlobalTensor):
            if self._engine is not None or index(atomic):
                core.refuse(f"{op} needs a GlobalTensor: for atomics, and on a cube core.")
            form, ragged = self._types["c"].format, self._shape[1] * dtype.size_bytes % BLOCK_BYTES
            if form == CubeFormat.NZ or (form == CubeFormat.ND_ALIGN and ragged):
                core.refuse(f"npulab's {op} stores {form.name} only in GM.")
        if index(atomic) and index(atomic) not in ATOMIC_MODES:
            core.refuse(f"{op} has en_atomic = {atomic}: 1 adds, 2 is max and 3 is min.")
        scaled = dtype.size_bytes == 1 or (self._types["a"].dtype.is_int() and dtype.is_float())
        if scaled and not self._scale:
            core.refuse(f"{op} needs set_quant_scalar to turn its sums into {dtype}.")

    def _post(self, op: str, blocks: list[Block], to: list[Target], sync: bool, waits: Any) -> None:
        request = server.Request(self._plan, blocks, to)
        server.post(self._core, op, request)
        if sync:
            server.await_answers(self._core, op, request, 1)
        else:
            self._unfinished = True
            self._unanswered += [request] * bool(waits)

    def _room(self, purpose: str, count: int) -> GlobalTensor:
        if self._rooms.get(purpose, [0])[0] < count:
            dtype = self._types.get(purpose, self._types["c"]).dtype
            self._rooms[purpose] = count, server.reserve(self._core, self._workspace, dtype, count)
        return self._rooms[purpose][1]

    def _in_gm(self, op: str, name: str, tensor: LocalTensor, count: int) -> GlobalTensor:
        if self._unfinished or self._ahead:  # the cube core may still be reading the last copy
            self._rooms.pop(name, None)
        room = self._room(name, count)
        self._copy(op, MTE3, room, tensor, DataCopyExtParams(1, count * tensor.dtype.size_bytes))
        return room

    def _to_ub(self, dst: LocalTensor, packed: GlobalTensor, m: int, n: int, pitch: int) -> None:
        size = dst.dtype.size_bytes
        if pitch == n:
            m, n, pitch = 1, m * n, m * n
        elif pitch * size % BLOCK_BYTES:
            self._core.fail(
                "misaligned",
                f"a block cannot land at its place in UB, as C's rows of {pitch * size} B are not "
                "whole 32 B blocks. Pass en_sequential_write=True.",
            )
        rows = DataCopyExtParams(m, n * size, 0, (pitch - n) * size // BLOCK_BYTES)
        self._copy("get_tensor_c", MTE2, dst, packed, rows, DataCopyPadExtParams(dst.dtype))

    @one_call
    def _copy(self, op: str, pipe: int, *operands: Any) -> None:
        """A copy between UB and the workspace, with the flags that it needs before and after."""
        inserting, self._core.insert_sync = self._core.insert_sync, True
        data_copy_pad(*operands)
        self._core.insert_sync = inserting
        for later in (V, MTE2 if pipe == MTE3 else MTE3):
            self._core.order(pipe, later, op)


def register_matmul(
    pipe: TPipe, workspace: GlobalAddress, matmul: Matmul, tiling: TCubeTiling | None = None
) -> None:
    """Give a Matmul its buffers. In a mixed launch the cube core stays here to serve the others."""
    core = current_core()
    core.expect("register_matmul", "pipe", pipe, TPipe)
    core.expect("register_matmul", "matmul", matmul, Matmul)
    if matmul._served:
        requests = core.chip.state[server.Exchange].requests
        taken = {region.memory.space.kind for region in pipe._ledger.regions}
        if core.kind == "cube" or not matmul._registers_first:
            taken.discard("UB")
        if taken and core not in requests:
            core.report(
                "portability",
                "in a mixed launch Huawei's documents want register_matmul before any init_buffer. "
                "Move this call up.",
                severity="warning" if taken == {"UB"} else "error",  # as Huawei's samples take UB
            )
        if core.kind == "cube":
            server.serve(core, pipe)
        requests.setdefault(core, deque())
    matmul._register(pipe, workspace)
    if tiling is not None:
        matmul.init(tiling)
