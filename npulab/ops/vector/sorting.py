"""Sorting, from the largest score down. It works on records of 8 B: a score, then its index."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npulab.machine.memory import NEVER_WRITTEN
from npulab.machine.trace import S, V
from npulab.ops.dtypes import (
    DataType,
    uint16,
    uint32,
)
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.registers import Registers
from npulab.ops.scalars import Int, Scalar, Skipped
from npulab.ops.vector.vector_unit import (
    FLOATS,
    VectorOp,
    check_types,
)
from npulab.runtime.core import current_core

RECORD_BYTES = 8
RECORDS_PER_CYCLE = 2  # the vendor's figure for both instructions
_LISTS = {0b0011: 2, 0b0111: 3, 0b1111: 4}  # by valid_bit


@dataclass
class MrgSortSrcList:
    dtype: DataType
    src1: LocalTensor
    src2: LocalTensor
    src3: LocalTensor | None = None
    src4: LocalTensor | None = None


@dataclass
class MrgSort4Info:
    """The lists' lengths in records. valid_bit is 3, 7 or 15, for two, three or four lists."""

    element_lengths: Sequence[Int] = (0, 0, 0, 0)
    if_exhausted_suspension: bool = False
    valid_bit: Int = 15
    repeat_times: Int = 1


def get_sort_len(elem_count: Int, dtype: DataType) -> int:
    """How many elements of this type hold so many records."""
    return int(elem_count) * RECORD_BYTES // dtype.size_bytes


get_sort_offset = get_sort_len


def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: Int) -> None:
    """Sort each 32 scores of src0, with their uint32 indices from src1, into 32 records."""
    core, op = current_core(), "sort32"
    unit = VectorOp(op, (dst, src0), FLOATS)
    check_types(op, (src1,), (uint32,))
    count, size = 32 * core.field(op, "repeat_time", repeat_time, 8), dst.dtype.size_bytes
    if not count:
        return
    reads = (src0.span(op, count * size), src1.span(op, count * 4))
    written = dst.span(op, count * RECORD_BYTES)
    unit.issue(count / RECORDS_PER_CYCLE, reads, (written,))
    unit.refuse_overlap(reads)
    if not core.compute:
        return
    memory, scores = core.memory("UB"), src0.elements(count).reshape(-1, 32)
    order = np.argsort(-scores, axis=1, kind="stable") + np.arange(0, count, 32)[:, None]
    unknown = memory.taint[reads[0].start : reads[0].stop].reshape(len(scores), -1).any(axis=1)
    to = dst.address + np.arange(count) * RECORD_BYTES
    memory.data[written.start : written.stop] = 0  # a float16 score leaves two bytes unused
    memory.mark_written(written.start, written.stop)
    unit.move_bytes(to, src0.address + order.ravel() * size, size)
    unit.move_bytes(to + 4, src1.address + order.ravel() * 4, 4)
    # One never-written score could land anywhere, and so shift all the others.
    memory.taint[written.start : written.stop].reshape(len(scores), -1)[unknown] = NEVER_WRITTEN


def mrg_sort(dst: LocalTensor, sort_list: MrgSortSrcList, params: MrgSort4Info) -> None:
    """Merge two to four sorted lists of records. Of equal scores, the earlier list's come first."""
    core, op = current_core(), "mrg_sort"
    core.expect(op, "sort_list", sort_list, MrgSortSrcList)
    core.expect(op, "params", params, MrgSort4Info)
    used = _LISTS.get(core.field(op, "valid_bit", params.valid_bit, 16))
    if used is None or len(params.element_lengths) < used:
        core.refuse(f"{op} needs valid_bit = 3, 7 or 15, and a length for each list.")
    lists: list[Any] = [sort_list.src1, sort_list.src2, sort_list.src3, sort_list.src4][:used]
    unit = VectorOp(op, (dst, *lists), FLOATS)
    lengths = [core.field(op, "a list's length", n, 12) for n in params.element_lengths[:used]]
    repeats, total = core.field(op, "repeat_times", params.repeat_times, 8), sum(lengths)
    pitch, stops = total * RECORD_BYTES, params.if_exhausted_suspension
    starts = [each.address - lists[0].address for each in lists]
    in_a_row = starts == [n * lengths[0] * RECORD_BYTES for n in range(4)]
    if repeats > 1 and (stops or len(set(lengths)) > 1 or not in_a_row):
        core.refuse(
            f"{op} repeats only for four lists of one length that lie end to end, without "
            "if_exhausted_suspension. Issue one instruction for each merge."
        )
    if not repeats or not total:
        return
    reads = tuple(
        each.bursts(op, repeats, n * RECORD_BYTES, pitch, RECORD_BYTES)
        for each, n in zip(lists, lengths, strict=True)
        if n
    )
    count, core.state[Registers].merged = total, None if stops else lengths
    if core.compute:
        source, unknown = _merge(lists, lengths, repeats, stops)
        count = source.shape[1]
    elif stops:
        count = min(count, dst.get_length() // RECORD_BYTES)
    written = dst.span(op, repeats * count * RECORD_BYTES)
    unit.issue(repeats * count / RECORDS_PER_CYCLE, reads, (written,))
    unit.refuse_overlap(reads)
    if core.compute:
        to = dst.address + np.arange(source.size) * RECORD_BYTES
        unit.move_bytes(to, source.ravel(), RECORD_BYTES)
        taint = core.memory("UB").taint[written.start : written.stop]
        taint.reshape(repeats, -1)[unknown] = NEVER_WRITTEN


def _merge(lists: Any, lengths: list[int], repeats: int, stops: bool) -> tuple[Any, Any]:
    """For each repeat, its records' addresses in order, and whether a score was never written."""
    core, memory, dtype = current_core(), lists[0].region.memory, lists[0].dtype
    owner = np.repeat(np.arange(len(lists)), lengths)
    starts = np.concatenate(
        [each.address + np.arange(n) * RECORD_BYTES for each, n in zip(lists, lengths, strict=True)]
    )
    starts = starts + np.arange(repeats)[:, None] * len(owner) * RECORD_BYTES
    scores = memory.view(dtype.numpy)[starts // dtype.size_bytes]
    unknown = memory.taint[starts].any(axis=1)
    rises = (scores[:, 1:] > scores[:, :-1]) & (owner[1:] == owner[:-1]) & ~unknown[:, None]
    if rises.any():
        core.report(
            "parameter",
            f"mrg_sort is given a src{owner[np.argwhere(rises)[0, 1]] + 1} whose scores do not "
            "fall. Sort each list first; its length counts records of 8 B.",
        )
    order = np.argsort(-scores, axis=1, kind="stable")
    if stops:
        ends = np.cumsum(lengths)[np.flatnonzero(lengths)] - 1
        order = order[:, : np.flatnonzero(np.isin(order[0], ends))[0] + 1]
        core.state[Registers].merged = np.bincount(owner[order[0]]).tolist()
    return np.take_along_axis(starts, order, axis=1), unknown


def get_mrg_sort_result() -> tuple[Scalar, ...]:
    """How many records the last mrg_sort took from each of the four lists."""
    core = current_core()
    core.order(V, S, "mrg_sort")
    counts = core.state[Registers].merged
    if counts is None:
        return (Skipped(uint16),) * 4
    return tuple(Scalar(count, uint16) for count in [*counts, 0, 0, 0][:4])
