"""The words of the findings that come from the trace as a whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from npulab.machine.gm_races import SCALAR_LINE_BYTES, GlobalAccess
from npulab.machine.races import Access, shared_bytes
from npulab.machine.trace import (
    FIX,
    MTE2,
    MTE3,
    PIPES,
    SET,
    WAIT,
    Buffer,
    CoreTrace,
    Record,
    S,
    Site,
    Space,
    V,
)
from npulab.runtime.sites import detours, own_line, own_place

Taint = tuple[Record, Space, int]  # who read never-written bytes, and where
_QUEUE_FOR = {(MTE2, V): "VECIN", (V, MTE2): "VECIN", (V, MTE3): "VECOUT", (MTE3, V): "VECOUT"}


def numbered(site: Site) -> list[str]:
    """A line of code as a message quotes it, if its text is known."""
    return [f"{site.line:>6} | {site.text}"] if site.text else []


def with_source(message: str, where: str, site: Site, other: Site | None) -> str:
    """Put the place before a message and the lines of code after it."""
    sites = [site] if other is None or other == site else [other, site]
    lines = [f"{own_place(site)} in {own_line(site).function}, {where}: {message}"]
    for each in sites:
        lines += numbered(own_line(each))
        lines += [f"{'':>6} | {words}" for words in detours(each)]
    return "\n".join(lines)


def place(core: CoreTrace, space: Space, start: int, stop: int) -> str:
    """Bytes by their addresses and by the name of their buffer."""
    addresses = f"bytes {start} to {stop - 1}" if stop > start + 1 else f"byte {start}"
    if space.kind == "GM":
        return f"GM array {space.name} ({addresses})"
    for buffer in reversed(core.buffers):
        if buffer.space is space and buffer.start <= start < buffer.start + buffer.size_bytes:
            return f"{buffer.name} ({space.kind} {addresses})"
    return f"{space.kind} {addresses}"


def holdings(buffers: Sequence[Buffer], space: Space) -> str:
    """Who holds what of one memory."""
    sizes = Counter((b.owner, b.site, b.size_bytes) for b in buffers if b.space is space)
    held = [f"{owner} {count} × {size:,} B" for (owner, _, size), count in sizes.items()]
    return ", ".join(held) or "nothing"


def race(core: CoreTrace, earlier: Access, later: Access) -> str:
    (first, first_span), (second, second_span) = earlier[:2], later[:2]
    if first.pipe == second.pipe == V:
        rule = "With auto_sync=False the compiler puts no barrier between vector instructions"
        mend = "Put pipe_barrier(PipeID.PIPE_V) between them"
    elif first.pipe == second.pipe:
        rule = "An instruction may start before the one ahead of it on its pipe has ended"
        mend = f"Put pipe_barrier(PipeID.PIPE_{PIPES[first.pipe]}) between them"
    else:
        rule = "Pipes run side by side, and no chain of flags orders these two"
        mend = f"Put {_orderer(core, first.pipe, second.pipe, first_span.space)}"
    shared = shared_bytes(first_span, second_span)
    where = place(core, second_span.space, shared[0], shared[-1] + 1)
    return (
        f"{_act(second)} {_verb(later[2])} {where}, which {_act(first)} at "
        f"{own_place(first.site)} may still be {'writing' if earlier[2] else 'reading'}. "
        f"{rule}. {mend}."
    )


def _orderer(core: CoreTrace, source: int, target: int, space: Space) -> str:
    """What would order two pipes, in the terms that the kernel has used so far."""
    if target == FIX and source in (S, MTE3):  # the chip has no such flag
        return "pipe_barrier(PipeID.PIPE_ALL) between them"
    event = f"HardEvent.{PIPES[source]}_{PIPES[target]}"
    if not any(r.kind in (SET, WAIT) and r.op != "auto_sync" for r in core.records):
        return f"pipe_barrier(PipeID.PIPE_ALL) between them (or, finer, a flag for {event})"
    position = space.kind == "UB" and _QUEUE_FOR.get((source, target))
    queue = f", or pass the tensor through a {position} queue" if position else ""
    return f"set_flag and wait_flag for {event} between them{queue}"


def core_overlap(first: GlobalAccess, second: GlobalAccess, same_values: bool, reused: bool) -> str:
    shared = shared_bytes(first.span, second.span)
    where = place(second.record.core, second.span.space, shared[0], shared[-1] + 1)
    what = (
        f"{second.record.op} {_verb(second.writes)} {where}, which {first.record.core.name} "
        f"{_verb(first.writes)} at {own_place(first.record.site)}. Nothing orders the two cores"
    )
    if same_values:
        return f"{what}. They store the same values, so only time is lost. Split the range."
    if first.writes and second.writes and (first.atomic or second.atomic):
        return (
            f"{what}, so the plain store may wipe out what was added atomically. Put sync_all "
            "between the clearing and the atomic copies, on every core."
        )
    if first.writes and second.writes:
        return (
            f"{what}, so either may win. Give each core its own range (check the offset from "
            "get_block_idx and any rounded-up length), or accumulate with set_atomic_add."
        )
    if reused:
        return (
            f"{what}, so the data may be overwritten before it is read. A flag that says a slot is "
            "full is not enough to reuse it: send a second one from the reader back to the writer "
            "once the slot is free, or put sync_all between them."
        )
    return (
        f"{what}, so the read may see old or new data. Put sync_all or a cross-core flag between "
        "them, or give each core its own range."
    )


def shared_line(first: GlobalAccess, second: GlobalAccess) -> str:
    where = place(second.record.core, second.span.space, second.span.start, second.span.stop)
    return (
        f"set_value writes {where}, in the same {SCALAR_LINE_BYTES} B cache line as "
        f"{first.record.core.name} at {own_place(first.record.site)}. A core writes scalar stores "
        "back a whole line at a time, so one undoes the other. Give each core its own "
        f"{SCALAR_LINE_BYTES} B, or store from UB with data_copy_pad."
    )


def data_cache(first: GlobalAccess, second: GlobalAccess, stale: bool) -> str:
    where = place(second.record.core, second.span.space, second.span.start, second.span.stop)
    what = f"{second.record.op} {_verb(second.writes)} {where}"
    source = f"{first.record.op} of {first.record.core.name} at {own_place(first.record.site)}"
    if not stale:
        return (
            f"{what}, but the store by {source} may still be in that scalar unit's data cache, "
            f"which writes whole {SCALAR_LINE_BYTES} B lines back when it likes. Call "
            "data_cache_clean_and_invalid after the store, or store from UB with data_copy_pad."
        )
    return (
        f"{what} through the scalar unit's data cache, which still holds that line as it was "
        f"before {source} wrote it. Call data_cache_clean_and_invalid before this access."
    )


def uninitialized(
    core: CoreTrace, tainted: Sequence[Taint], what: str, space: Space, offset: int
) -> tuple[str, Site | None]:
    """Follow never-written bytes back to the instruction that first read them."""
    message = f"{what} never-written data, first in {place(core, space, offset, offset + 1)}"
    origin = None
    for record, source_space, source_offset in reversed(tainted):
        if any(s.space is space and s.start <= offset < s.stop for s in record.writes):
            origin, space, offset = record, source_space, source_offset
    if origin is not None:
        source = place(core, space, offset, offset + 1).partition(" (")[0]
        message += f". It comes from {source}, which {origin.op} read at {own_place(origin.site)}"
    return (
        f"{message}. On-chip memory starts with whatever the last kernel left, and a buffer that "
        "was freed holds nothing to rely on. Fill it first (duplicate, or a padding value), or "
        "keep the count to the elements that were written.",
        origin.site if origin else None,
    )


def bank_conflict(worst: Record, lost_cycles: float, launch_cycles: int) -> str:
    slowdown = worst.cycles / (worst.cycles - worst.detail.conflict_cycles)
    spans = (*worst.writes, *worst.reads)
    starts = ", ".join(dict.fromkeys(f"{span.start:#x}" for span in spans))
    first_repeats = [span.layout.blocks[0] for span in spans if span.layout is not None]
    if any((np.diff(blocks[blocks >= 0]) > 1).any() for blocks in first_repeats):
        mend = "Use an odd block stride, such as 17 for 16, by padding each row with one block"
    else:
        mend = "Start two sources 256 B apart modulo 512, and the destination in step with one"
    return (
        f"the repeats of {worst.op} take {slowdown:.1f} times as long as they need, because blocks "
        f"of its operands (at UB {starts}) fall in the same bank or bank group. Conflicts cost "
        f"{lost_cycles:,.0f} of the launch's {launch_cycles:,} cycles. {mend}."
    )


def _act(record: Record) -> str:
    return f"{record.op} on {PIPES[record.pipe]}"


def _verb(writes: bool) -> str:
    return "writes" if writes else "reads"
