"""Tensors placed by hand may share bytes. That is a mistake if one spoils what another holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from npulab.machine.device import BLOCK_BYTES
from npulab.machine.trace import Record, Space
from npulab.runtime.core import Core
from npulab.runtime.sites import own_place

if TYPE_CHECKING:
    from npulab.ops.memory.buffers import Region

_FILLS = ("duplicate", "init_const_value")  # a background, which is meant to be written over
_NOBODY = -1


def check_placement(core: Core, regions: Iterable[Region]) -> None:
    """Warn if a tensor is read after another has overwritten values that nothing had read yet."""
    by_space: dict[Space, list[Region]] = defaultdict(list)
    for region in sorted(regions, key=lambda each: each.start):
        by_space[region.memory.space].append(region)
    for space, placed in by_space.items():
        reach = np.maximum.accumulate([each.stop for each in placed])
        if any(each.start < stop for each, stop in zip(placed[1:], reach, strict=False)):
            _follow(core, space, placed)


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
                    _report(core, record, writer, regions[user], regions[other])
                    return
            elif user == _NOBODY or not dense or n > len(record.reads):
                unread[blocks] = lost[blocks] = _NOBODY
            else:
                lost[blocks] = np.where(unread[blocks] == user, _NOBODY, unread[blocks])
                culprit[blocks] = record.index
                unread[blocks] = _NOBODY if record.op in _FILLS else user


def _report(core: Core, reader: Record, writer: Record, victim: Region, other: Region) -> None:
    message = (
        f"{reader.op} reads {victim.buffer.name} ({victim.memory.space.kind} bytes "
        f"{victim.start:,} to {victim.stop - 1:,}), but {other.buffer.name} (bytes {other.start:,} "
        f"to {other.stop - 1:,}) shares its bytes, and {writer.op} at "
        f"{own_place(writer.site)} wrote "
        "there before anything had read them. Addresses count bytes: start each tensor where the "
        "one before it ends."
    )
    core.chip.report("overlap", message, core.trace, reader.site, writer.site, "warning")
