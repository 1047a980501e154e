"""The host's helpers for the high-level functions: the size of their scratch, and their tilings."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from npulab.library.contracts import BY_NAME, Contract
from npulab.library.tilings import LayerNormTiling, RmsNormTiling, SoftMaxTiling, TopkTiling
from npulab.library.work import Work

Shape = Sequence[int]


def _work(name: str, shape: Any, type_size: Any, **facts: Any) -> Work:
    """The helpers take their own words for some facts. A type may stand for its size."""
    dims = [shape] if isinstance(shape, int) else shape or [1]
    *outer, length = dims[:3] if name == "layernorm" else dims
    if others := facts.pop("other", None):  # of these two shapes, one may be that of a number
        facts["is_scalar"] = [1] in (dims, others)
        *outer, length = max(dims, others, key=math.prod)
    if mask := facts.pop("mask", None):
        facts["mask_pitch"] = mask[-1]
    facts = {"rows": math.prod(outer), "is_small": facts.pop("mode", 0)} | facts
    size = getattr(type_size, "size_bytes", type_size)
    if size not in (1, 2, 4):
        raise ValueError(f"{name} has no elements of {size} B")
    return Work(pitch=length, columns=length, size=size, **facts)


def _size_helper(name: str, contract: Contract, word: str) -> Callable[..., Any]:
    part = slice(2) if word.endswith("_max_min") else {"max": 0, "min": 1}.get(word[-3:], slice(2))

    def helper(shape: Any, type_size: Any = None, reuse: bool = False, **facts: Any) -> Any:
        """The most bytes of scratch, the least, or both. With no type size, for either float."""
        sizes = [type_size] if type_size else [2, 4]
        works = [_work(name, shape, each, reuse=reuse, **facts) for each in sizes]
        if name == "rmsnorm" and works[0].basic_block and (need := contract.unmet(works[0])):
            raise ValueError(f"{name} cannot have the shape {shape}. It needs {need}")
        return tuple(map(max, zip(*map(contract.scratch, works), strict=True)))[part]

    return helper


SIZE_HELPERS = {
    f"get_{word}_tmp_size": _size_helper(name, contract, word)
    for name, contract in BY_NAME.items()
    for word in contract.helpers.format(name).split()
}


def get_sort_tmp_size(platform: Any, elem_count: int, type_size: int = 4) -> int:
    return BY_NAME["sort"].scratch(Work(pitch=elem_count))[1]


def get_concat_tmp_size(platform: Any, elem_count: int, type_size: int = 4) -> int:
    return 0


def _cut(name: str, tiling: SoftMaxTiling, room: int, w: Work) -> None:
    """As many rows at a time as fit. More than 8 go in eights, and evenly if they can."""
    flash, even = name == "softmax_flash_v2", w.rows % 8 == w.pitch % 64 == 0
    w.basic_block = w.basic_block and even
    step = min(room * (8 if w.basic_block else 1) // BY_NAME[name].scratch(w)[1], w.rows)
    if evenly := step > 8 and even and (w.basic_block or not flash):
        step = next(n for n in range(step - step % 8, 0, -8) if w.rows % n == 0)
        while step * w.pitch >= 16384:
            step //= 2
    if 8 < step < w.rows and (flash or not evenly):
        step -= step % 8
    tiling.reduce_k = 32 // (w.stat_size if flash else w.size)
    tiling.fill(w, step)


def softmax_tiling_func(shape: Shape, type_size: int, room: int, tiling: SoftMaxTiling) -> None:
    """Fill the tiling for this many bytes of scratch."""
    _cut("softmax", tiling, room, _work("softmax", shape, type_size))


log_softmax_tiling_func = softmax_tiling_func


def softmax_grad_tiling_func(
    shape: Shape, type_size: int, room: int, tiling: SoftMaxTiling, is_front: bool = False
) -> None:
    _cut("softmax_grad", tiling, room, _work("softmax_grad", shape, type_size, is_front=is_front))


def softmax_flash_v2_tiling_func(
    shape: Shape, type_size: int, stat_size: int, room: int, tiling: SoftMaxTiling, **facts: Any
) -> None:
    name = "softmax_flash_v2"
    _cut(name, tiling, room, _work(name, shape, type_size, stat_size=stat_size, **facts))


def get_rms_norm_tiling_info(
    shape: Shape,
    origin: Shape,
    room: int,
    type_size: int,
    tiling: RmsNormTiling,
    basic_block: bool = False,
) -> bool:
    """Fill the tiling for a shape (b, s, h), padded and true. False if it or the room is unfit."""
    contract, w = BY_NAME["rmsnorm"], _work("rmsnorm", shape, type_size, basic_block=basic_block)
    w.columns = origin[-1]
    is_fit = len(shape) == 3 and list(shape[:-1]) == list(origin[:-1])
    if not is_fit or contract.unmet(w) or room < contract.scratch(w)[1]:
        return False
    tiling.b_length, tiling.s_length, tiling.main_bs_length_align = shape[0], shape[1], 0
    most = min(w.rows, room // w.pitch, room if basic_block else 255)
    step = next(n for n in range(most, 0, -1) if tiling.plan(w, n)[1] <= room)
    tiling.fill(w, step - step % 8 if basic_block and step > 8 else step)
    return True


def get_layer_norm_nd_tiling_info(
    shape: Shape, room: int, type_size: int, reuse: bool, tiling: LayerNormTiling
) -> None:
    """Fill the tiling for a shape (b, s, padded h, true h)."""
    w = _work("layernorm", shape, type_size, reuse=reuse)
    tiling.b_length, tiling.s_length = shape[:2]
    tiling.tmp_buf_size, w.columns = room // 4, shape[-1]
    fixed, one_row = (tiling.plan(w, step)[1] for step in (0, 1))
    tiling.fill(w, min(max(room - fixed, 0) // (one_row - fixed), w.rows))


def topk_tiling_func(
    inner: int, outter: int, k: int, type_size: int, tiling: TopkTiling, **facts: Any
) -> bool:
    """The facts are `is_init_index`, `mode` and `is_largest`. False if `topk` would refuse them."""
    w = _work("topk", (outter, inner), type_size, k=k, **facts)
    if fits := not BY_NAME["topk"].unmet(w):
        tiling.fill(w, 0)
    return fits
