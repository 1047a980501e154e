"""Waiting for one other core, which the vendor does in software, by polling a workspace in GM.

Here the workspace is only checked, and a message takes as long as a cross-core flag.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

from npulab.machine.device import BLOCK_BYTES
from npulab.machine.trace import S
from npulab.ops.memory.tensors import GlobalTensor, LocalTensor
from npulab.ops.naming import named
from npulab.ops.registers import Registers
from npulab.ops.scalars import Int
from npulab.ops.system import get_block_idx
from npulab.runtime.core import Core, Signal, current_core

_Mailboxes: Any = partial(defaultdict, deque)  # the messages in each block of a workspace


def _box(core: Core, op: str, gm: GlobalTensor, ub: LocalTensor, slot: int) -> deque[Signal]:
    """The messages in one block of the workspace. This core's pipes drain first."""
    core.expect(op, "gm_workspace", gm, GlobalTensor)
    core.expect(op, "ub_workspace", ub, LocalTensor)
    block = gm[slot * BLOCK_BYTES // gm.dtype.size_bytes]
    block.span(op, 1, BLOCK_BYTES, BLOCK_BYTES)
    by_event = op.startswith("ib_")  # taking turns needs more of UB, and zeroes GM itself
    ub.span(op, BLOCK_BYTES * (1 if by_event else core.chip.blocks + 1))
    if by_event and core.compute and block.load(1, BLOCK_BYTES, BLOCK_BYTES)[0].any():
        core.report("uninitialized", f"{op} polls {gm.argument.name}, so that must start as zeros.")
    core.barrier(S, op)
    return core.chip.state[_Mailboxes][gm.argument.memory.space, block.address]


def _take(core: Core, op: str, box: deque[Signal], partner: str) -> None:
    if not core.chip.turns.wait_until(lambda: bool(box)):
        core.fail("deadlock", f"{op} waits for ever: no {partner} matches it.")
    core.receive(op, [box.popleft()], op)


def _by_event(op: str, doc: str) -> Callable[..., None]:
    def instruction(
        gm_workspace: GlobalTensor,
        ub_workspace: LocalTensor,
        block_idx: Int,
        event_id: Int,
        is_aiv_only: bool = True,
    ) -> None:
        core = current_core()
        if core.kind == "cube":
            return
        row = core.field(op, "event_id", event_id, 31) * core.chip.blocks * (2 - is_aiv_only)
        slot = row + core.field(op, "block_idx", block_idx, 31)
        box = _box(core, op, gm_workspace, ub_workspace, slot)
        if op == "ib_set":
            box.append(core.signal(S, op, op))
        else:
            _take(core, op, box, "ib_set")

    return named(instruction, op, doc)


ib_set = _by_event("ib_set", "Release one `ib_wait` that has the same block_idx and event_id.")
ib_wait = _by_event("ib_wait", "Hold back all later instructions until the matching `ib_set`.")


def init_determine_compute_workspace(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Begin taking turns in the order of the blocks, so that atomic sums are repeatable."""
    core = current_core()
    _box(core, "init_determine_compute_workspace", gm_workspace, ub_workspace, 0)
    core.state[Registers].has_had_a_turn = False


def wait_pre_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Wait for this block's turn. After the last block, it is the first one's again."""
    core, op, block = current_core(), "wait_pre_block", int(get_block_idx())
    box = _box(core, op, gm_workspace, ub_workspace, block)
    if core.state[Registers].has_had_a_turn is None:
        core.fail("deadlock", f"{op} needs init_determine_compute_workspace before it.")
    if block or core.state[Registers].has_had_a_turn:
        _take(core, op, box, "notify_next_block")
    core.state[Registers].has_had_a_turn = True


def notify_next_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """End this block's turn."""
    core, op = current_core(), "notify_next_block"
    following = (int(get_block_idx()) + 1) % (core.chip.blocks * core.chip.kinds.count("vector"))
    _box(core, op, gm_workspace, ub_workspace, following).append(core.signal(S, op, op))
