"""Sorting any length, and top-k, from sort32 and mrg_sort."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from npulab import ops
from npulab.library.checks import Call
from npulab.library.scratch import size
from npulab.library.tilings import TopkTiling
from npulab.machine.device import BLOCK_BYTES
from npulab.ops import LocalTensor as Tensor
from npulab.ops.memory.buffers import round_up
from npulab.ops.scalars import Int
from npulab.ops.vector.vector_unit import FLOATS, check_types
from npulab.runtime.core import current_core


def concat(dst: Tensor, src: Tensor, tmp: Tensor, repeat_time: Int) -> None:
    """Make dst another name for src. Only older chips have to repack scores for `sort`."""
    check_types("concat", (dst, src), FLOATS)
    for slot in ("address", "lease", "region", "stop"):
        setattr(dst, slot, getattr(src, slot))


def sort(
    dst: Tensor,
    concat: Tensor,
    index: Tensor,
    tmp: Tensor,
    repeat_time: Int,
    is_full_sort: bool = False,
) -> None:
    """Sort 32 × repeat_time scores, largest first, into records: all together, or 32 at a time.

    dst and tmp need 8 B for each score.
    """
    count = 32 * size("sort", "repeat_time", repeat_time)
    merges = is_full_sort and count > 32
    with Call("sort", (dst, concat, index), (1, count, count), tmp, is_needed=merges) as call:
        spare = call.take(2 * count).reinterpret_cast(dst.dtype)
        _sort(dst, concat, index, spare, count, merges)


def _sort(dst: Tensor, scores: Tensor, index: Tensor, tmp: Tensor, count: int, full: bool) -> None:
    runs = [32]
    while full and runs[-1] < count:
        runs.append(4 * runs[-1])
    here, there = (dst, tmp) if len(runs) % 2 else (tmp, dst)  # so that the last pass fills dst
    ops.sort32(here, scores, index, count // 32)
    for run in runs[:-1]:
        whole, rest = divmod(count, 4 * run)
        _merge(there, here, 0, [run] * 4, whole)
        lengths = [min(run, rest - start) for start in range(0, rest, run)]
        _merge(there, here, count - rest, lengths, 1)
        here, there = there, here


def _merge(dst: Tensor, src: Tensor, first: int, lengths: list[int], repeats: int) -> None:
    step = ops.get_sort_len(1, src.dtype)
    dst, src = dst[first * step :], src[first * step :]
    if len(lengths) == 1:
        words = [tensor.reinterpret_cast(ops.int32) for tensor in (dst, src)]
        ops.adds(*words, 0, 2 * lengths[0])
    elif lengths:
        lists = [src[n * lengths[0] * step :] for n in range(len(lengths))]
        info = ops.MrgSort4Info(lengths, False, 2 ** len(lengths) - 1, repeats)
        ops.mrg_sort(dst, ops.MrgSortSrcList(src.dtype, *lists), info)


def _scores(dst: Tensor, records: Tensor, count: int) -> None:
    step = ops.get_sort_len(1, records.dtype)
    ops.gather_mask(dst, records, 1 if step == 2 else 3, True, count * step, ops.GatherMaskParams())


def _indices(dst: Tensor, records: Tensor, count: int) -> None:
    words = records.reinterpret_cast(dst.dtype)
    ops.gather_mask(dst, words, 2, True, count * 2, ops.GatherMaskParams())


def extract(dst_value: Tensor, dst_index: Tensor, src: Tensor, repeat_time: Int) -> None:
    """Split 32 × repeat_time records into their scores and their indices."""
    count = 32 * size("extract", "repeat_time", repeat_time)
    with Call("extract", (dst_value, dst_index, src), (1, count, count)):
        _scores(dst_value, src, count)
        _indices(dst_index, src, count)


class TopKMode(IntEnum):
    TOPK_NORMAL, TOPK_NSMALL = range(2)


@dataclass
class TopKInfo:
    """`outter` rows, `inner` elements apart, of which `n` count. `inner` is a multiple of 32."""

    outter: Int = 1
    inner: Int = 0
    n: Int = 0


def topk(
    dst_value: Tensor,
    dst_index: Tensor,
    src: Tensor,
    src_index: Tensor | None,
    finish: Tensor | None,
    k: Int,
    tiling: TopkTiling | None,
    info: TopKInfo,
    is_largest: bool = True,
    temp_buffer: Tensor | None = None,
    *,
    is_init_index: bool = False,
    is_has_finish: bool = False,
    is_reuse_source: bool = False,
    mode: TopKMode = TopKMode.TOPK_NORMAL,
) -> None:
    """The k largest of each row in order, and their int32 indices.

    Rows of the results are padded to whole blocks of 32 B, but not with TOPK_NSMALL. With
    `is_has_finish`, a row whose byte in `finish` is set gets n for all its indices. In Python the
    tiling may be None, which stands for the right one.
    """
    op, small = "topk", mode == TopKMode.TOPK_NSMALL
    current_core().expect(op, "info", info, TopKInfo)
    if small and is_has_finish:
        current_core().refuse(f"{op} cannot have is_has_finish with TOPK_NSMALL.")
    given: list[Any] = [bool(is_init_index) and src_index, bool(is_has_finish) and finish]
    k, shape = size(op, "k", k), (info.outter, info.inner, info.n)
    facts = {"k": k, "is_small": small, "is_largest": is_largest, "is_init_index": is_init_index}
    tensors = (dst_value, dst_index, *given, src)
    call = Call(op, tensors, shape, temp_buffer, tiling=tiling, reuse=is_reuse_source, **facts)
    with call:
        rows, inner, n = call.rows, call.pitch, call.columns
        results = (dst_value, dst_index)
        pitches = [round_up(k, BLOCK_BYTES // each.dtype.size_bytes) for each in results]
        padded = [call.take(rows * inner, each.dtype) if small else each for each in results]
        scores, index = call.take(inner, src.dtype), given[0] or call.take(inner, ops.int32)
        records, spare = (call.take(2 * inner).reinterpret_cast(src.dtype) for _ in "ab")
        if not is_init_index:
            ops.create_vec_index(index, 0, inner)
        ops.duplicate(scores, -math.inf, inner)  # so that the padding comes last
        for row in range(rows):
            ops.muls(scores, src[row * inner :], 1 if is_largest else -1, n)
            own = index[row * inner * (small and is_init_index) :].reinterpret_cast(ops.uint32)
            _sort(records, scores, own, spare, inner, True)
            values, places = padded[0][row * pitches[0] :], padded[1][row * pitches[1] :]
            _scores(values, records, k)
            _indices(places, records, k)
            if not is_largest:
                ops.muls(values, values, -1, k)
            if given[1] and given[1].get_value(row):
                ops.duplicate(places, n, k)
        for result, each in zip(results, padded, strict=True) if small else ():
            blocks = -(-k * each.dtype.size_bytes // BLOCK_BYTES)
            ops.gather_mask(result, each, 7, True, k, ops.GatherMaskParams(1, rows, blocks))
