"""Sorting any length, and top-k, from sort32 and mrg_sort."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum

from npulab import ops
from npulab.library.scratch import Scratch, check_floats, one_call, size
from npulab.library.tilings import TopkTiling, get_topk_max_min_tmp_size
from npulab.machine.device import BLOCK_BYTES
from npulab.ops import LocalTensor as Tensor
from npulab.ops.memory.buffers import round_up
from npulab.ops.scalars import Int
from npulab.runtime.core import current_core


def concat(dst: Tensor, src: Tensor, tmp: Tensor, repeat_time: Int) -> None:
    """Make dst another name for src. Only older chips have to repack scores for `sort`."""
    check_floats("concat", dst, src)
    for slot in ("address", "lease", "region", "stop"):
        setattr(dst, slot, getattr(src, slot))


@one_call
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
    count, runs = 32 * size("sort", "repeat_time", repeat_time), [32]
    while is_full_sort and runs[-1] < count:
        runs.append(4 * runs[-1])
    here, there = (dst, tmp) if len(runs) % 2 else (tmp, dst)  # so that the last pass fills dst
    ops.sort32(here, concat, index, repeat_time)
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


@one_call
def extract(dst_value: Tensor, dst_index: Tensor, src: Tensor, repeat_time: Int) -> None:
    """Split 32 × repeat_time records into their scores and their indices."""
    check_floats("extract", dst_value, src)
    count = 32 * size("extract", "repeat_time", repeat_time)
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


@one_call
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
    `is_has_finish`, a row whose byte in `finish` is set gets n for all its indices.
    """
    op, core = "topk", current_core()
    check_floats(op, dst_value, src)
    core.expect(op, "info", info, TopKInfo)
    rows, inner, n, k = (size(op, "a length", x) for x in (info.outter, info.inner, info.n, k))
    if inner % 32 or not 0 < k <= n <= inner <= 4096:
        core.refuse(
            f"{op} has k = {k:,}, n = {n:,} and inner = {inner:,}. It needs "
            "1 <= k <= n <= inner <= 4,096, and inner in multiples of 32."
        )
    small = mode == TopKMode.TOPK_NSMALL
    pitches = [k if small else round_up(k, BLOCK_BYTES // b) for b in (src.dtype.size_bytes, 4)]
    if pitches[0] * src.dtype.size_bytes % BLOCK_BYTES:
        core.refuse(f"npulab does not model {op} with rows of results off the 32 B grain.")
    scratch = Scratch(op, temp_buffer, lambda _: get_topk_max_min_tmp_size(None, inner)[1])
    scores, index = scratch.take(inner, src.dtype), scratch.take(inner, ops.int32)
    records, spare = (scratch.take(2 * inner).reinterpret_cast(src.dtype) for _ in "ab")
    if is_init_index and src_index is not None:
        index = src_index
    else:
        ops.create_vec_index(index, 0, inner)
    ops.duplicate(scores, -math.inf, inner)  # so that the padding comes last
    for row in range(rows):
        ops.muls(scores, src[row * inner :], 1 if is_largest else -1, n)
        own_index = index[row * inner * (small and is_init_index) :].reinterpret_cast(ops.uint32)
        sort(records, scores, own_index, spare, inner // 32, is_full_sort=True)
        values = dst_value[row * pitches[0] :]
        _scores(values, records, k)
        _indices(dst_index[row * pitches[1] :], records, k)
        if not is_largest:
            ops.muls(values, values, -1, k)
        if is_has_finish and finish is not None and finish.get_value(row):
            ops.duplicate(dst_index[row * pitches[1] :], n, k)
