"""Tensors declared without a TPipe. They may share bytes, unless one spoils what another holds."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from npulab.machine.device import BLOCK_BYTES
from npulab.machine.trace import Record, S, Space
from npulab.ops.enums import TPosition
from npulab.ops.memory.buffers import Region
from npulab.runtime.core import Core, current_core
from npulab.runtime.sites import call_path, own_place

_ASSIGNMENT = re.compile(r"^(\w+)\s*=(?!=)")
_FILLS = ("duplicate", "init_const_value")  # a background, which is meant to be written over
_NOBODY = -1


class Declared(dict[object, Region]):
    """The regions of tensors declared without a TPipe, so that a loop declares each only once."""

    ub_reach = 0  # the end of the last tensor in UB that has an address and a size
    next_name = ""  # of the tensor that is about to be declared, where a compiler knows it
    set_up_at = sys.maxsize  # the core's records before its first TPipe or init_soc_state

    def leave(self, core: Core) -> None:
        """Warn of a core that was not set up, and of a tensor that another has overwritten."""
        early = core.trace.records[: self.set_up_at] if self and core.chip.launch.compiled else []
        if any(record.pipe != S and record.writes for record in early):
            message = (
                "the kernel works with the atomic mode and the mask that the kernel before it has "
                "left. Without a TPipe, begin with init_soc_state()."
            )
            core.report("portability", message, core.trace.buffers[0].site, severity="warning")
        for memory in core.memories.values() if core.compute else ():
            placed = sorted((r for r in self.values() if r.memory is memory), key=lambda r: r.start)
            if any(first.stop > second.start for first, second in pairwise(placed)):
                _follow(core, memory.space, placed)


def reset_modes(core: Core) -> None:
    """No atomics, and a normal mask with all lanes on: what a TPipe sets up."""
    for mode in [each for each in core.state if hasattr(each, "is_mode")]:
        del core.state[mode]
    core.state[Declared].set_up_at = min(core.state[Declared].set_up_at, len(core.trace.records))


def claimed_ub_bytes(core: Core) -> int:
    """How far into UB the kernel's buffers reach."""
    return max(core.memory("UB").allocated_bytes, core.state[Declared].ub_reach)


def declare(position: TPosition, start: int | None, size_bytes: int) -> Region:
    declared, site = current_core().state[Declared], current_core().site()
    # Each call of a helper that declares a tensor without an address needs bytes of its own.
    key = (position, start, size_bytes, call_path() if start is None else site)
    if key not in declared:
        name = declared.next_name or "".join(_ASSIGNMENT.findall(site.text))
        nameless = "tensor" if start is None else f"tensor@{start:#x}"
        declared[key] = Region(position, start, size_bytes, name or nameless)
    declared.next_name = ""
    return declared[key]


def _follow(core: Core, space: Space, regions: Sequence[Region]) -> None:
    # A span is put down to a tensor if no other has been used on just those bytes.
    users: dict[tuple[int, int], int] = {}
    for number, region in enumerate(regions):
        for ends in {(span.start, span.stop) for span in region.spans.values()}:
            users[ends] = _NOBODY if ends in users else number
    # For each block: whose unread values it holds, whose it has lost, and to which record.
    unread, lost, culprit = np.full((3, space.size_bytes // BLOCK_BYTES), _NOBODY)
    for record in core.trace.records:
        for n, span in enumerate((*record.reads, *record.writes)):
            if span.space is not space:
                continue
            user = users.get((span.start, span.stop), _NOBODY)
            blocks = slice(span.start // BLOCK_BYTES, -(-span.stop // BLOCK_BYTES))
            dense = not span.burst_bytes and not (span.layout and span.layout.byte_mask is not None)
            if n < len(record.reads):
                unread[blocks] = _NOBODY
                if user != _NOBODY and dense and (hit := lost[blocks] == user).any():
                    writer = core.trace.records[culprit[blocks][hit][0]]
                    other = users[writer.writes[0].start, writer.writes[0].stop]
                    message = _message(record, writer, regions[user], regions[other])
                    core.report("overlap", message, record.site, writer.site, "warning")
                    return
            elif user == _NOBODY or not dense or n > len(record.reads):
                unread[blocks] = lost[blocks] = _NOBODY
            else:
                lost[blocks] = np.where(unread[blocks] == user, _NOBODY, unread[blocks])
                culprit[blocks] = record.index
                unread[blocks] = _NOBODY if record.op in _FILLS else user


def _message(reader: Record, writer: Record, victim: Region, other: Region) -> str:
    return (
        f"{reader.op} reads {victim.buffer.name} ({victim.memory.space.kind} bytes "
        f"{victim.start:,} to {victim.stop - 1:,}), but {other.buffer.name} (bytes {other.start:,} "
        f"to {other.stop - 1:,}) shares its bytes, and {writer.op} at "
        f"{own_place(writer.site)} wrote there before anything had read them. Addresses count "
        "bytes: start each tensor where the one before it ends."
    )
