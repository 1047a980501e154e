"""Waiting for one other core, which the vendor does in software, by polling a workspace in GM.

Here the workspace is only checked, and a message takes as long as a cross-core flag.
"""

from __future__ import annotations

from collections import defaultdict, deque

from npulab.machine.device import BLOCK_BYTES
from npulab.machine.trace import S
from npulab.ops.memory.tensors import GlobalTensor, LocalTensor
from npulab.ops.scalars import Int
from npulab.ops.system import get_block_idx
from npulab.runtime.core import Core, Signal, current_core


class _Mailboxes(defaultdict[object, deque[Signal]]):
    def __init__(self) -> None:
        super().__init__(deque)


class _Turn:
    begun = False


def _box(core: Core, op: str, gm: GlobalTensor, ub: LocalTensor, slot: int) -> deque[Signal]:
    """The messages in one block of the workspace. This core's pipes drain first."""
    core.expect(op, "gm_workspace", gm, GlobalTensor)
    core.expect(op, "ub_workspace", ub, LocalTensor)
    block = gm[slot * BLOCK_BYTES // gm.dtype.size_bytes]
    block.span(core, op, 1, BLOCK_BYTES, BLOCK_BYTES)
    ub.span(core, op, BLOCK_BYTES)
    if core.compute and block.load(1, BLOCK_BYTES, BLOCK_BYTES)[0].any():
        core.report("uninitialized", f"{op} polls {gm.argument.name}, so that must start as zeros.")
    core.barrier(S, op)
    return core.chip.state[_Mailboxes][gm.argument.memory.space, block.address]


def _take(core: Core, op: str, box: deque[Signal], partner: str) -> None:
    if not core.chip.turns.wait_until(lambda: bool(box)):
        core.fail("deadlock", f"{op} waits for ever: no {partner} matches it.")
    core.receive(op, [box.popleft()], op)


def _vector_cores(core: Core) -> int:
    return core.chip.blocks * core.chip.kinds.count("vector")


def _event_box(op: str, gm: GlobalTensor, ub: LocalTensor, block: Int, event: Int) -> deque[Signal]:
    core = current_core()
    row = core.field(op, "event_id", event, 31) * _vector_cores(core)
    return _box(core, op, gm, ub, row + core.field(op, "block_idx", block, 31))


def ib_set(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    block_idx: Int,
    event_id: Int,
    is_aiv_only: bool = True,
) -> None:
    """Release one `ib_wait` that has the same block_idx and event_id."""
    box = _event_box("ib_set", gm_workspace, ub_workspace, block_idx, event_id)
    box.append(current_core().signal(S, "ib_set", "ib_set"))


def ib_wait(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    block_idx: Int,
    event_id: Int,
    is_aiv_only: bool = True,
) -> None:
    """Hold back all later instructions until the matching `ib_set`."""
    box = _event_box("ib_wait", gm_workspace, ub_workspace, block_idx, event_id)
    _take(current_core(), "ib_wait", box, "ib_set")


def init_determine_compute_workspace(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Begin taking turns in the order of the blocks, so that atomic sums are repeatable."""
    core = current_core()
    _box(core, "init_determine_compute_workspace", gm_workspace, ub_workspace, 0)
    core.state[_Turn].begun = False


def wait_pre_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Wait for this block's turn. After the last block, it is the first one's again."""
    core, op, block = current_core(), "wait_pre_block", int(get_block_idx())
    box = _box(core, op, gm_workspace, ub_workspace, block)
    if block or core.state[_Turn].begun:
        _take(core, op, box, "notify_next_block")
    core.state[_Turn].begun = True


def notify_next_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """End this block's turn."""
    core, op = current_core(), "notify_next_block"
    following = (int(get_block_idx()) + 1) % _vector_cores(core)
    _box(core, op, gm_workspace, ub_workspace, following).append(core.signal(S, op, op))
