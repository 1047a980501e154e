"""The host's helpers for the high-level functions: their tilings, and the size of their scratch.

A tiling here carries only the shape. The function itself cuts its work to fit the scratch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from npulab import ops
from npulab.library.rows import group_bytes
from npulab.library.structs import Field, Struct
from npulab.machine.device import KIB, REPEAT_BYTES
from npulab.ops.memory.buffers import round_up


def _fields(names: str) -> dict[str, Any]:
    """The vendor's fields, which programs read, write and copy by size."""
    return {n: Field(ops.float32 if "recip" in n else ops.uint32, 0) for n in names.split()}


_BSH = "b_length s_length h_length original_h_length"


class SoftMaxTiling(Struct):
    """`src_m` rows of `src_k` elements."""

    struct_fields = _fields(
        "src_m src_k src_size out_max_m out_max_k out_max_size split_m split_k split_size reduce_m "
        "reduce_k reduce_size range_m tail_m tail_split_size tail_reduce_size"
    )


class RmsNormTiling(Struct):
    """`b_length` × `s_length` rows of `h_length`, of which `original_h_length` count."""

    struct_fields = _fields(
        f"{_BSH} reciprocal_of_h_length main_bsh_length main_bs_length main_bs_length_align "
        "loop_round input_tail_pos tail_bsh_length tail_bs_length"
    )


class LayerNormTiling(Struct):
    """As RmsNormTiling."""

    struct_fields = _fields(_BSH)


class TopkTiling(Struct):
    tmp_local_size = Field(ops.uint32, 0)


@dataclass
class QuantConfig:
    """Counts known at compile time. They save only scalar work, so `quant` ignores them."""

    calc_count: int = 0
    offset_count: int = 0
    scale_count: int = 0
    work_local_size: int = 0


def _tiling_in(args: Sequence[Any], kind: type) -> Any:
    for each in args:
        if isinstance(each, kind):
            return each
    raise TypeError(f"this helper needs a {kind.__name__} to fill")


def softmax_tiling_func(src_shape: Sequence[int], *rest: Any) -> None:
    """Write the shape into the SoftMaxTiling among the other arguments."""
    tiling = _tiling_in(rest, SoftMaxTiling)
    tiling.src_m, tiling.src_k = math.prod(src_shape[:-1]), src_shape[-1]
    tiling.src_size = math.prod(src_shape)


softmax_flash_v2_tiling_func = softmax_tiling_func


def _fill_bsh(tiling: Any, padded: Sequence[int], original: Sequence[int]) -> bool:
    tiling.b_length = math.prod(padded[:-2])
    tiling.s_length, tiling.h_length = (1, *padded)[-2:]
    tiling.original_h_length = original[-1]
    return True


def get_rms_norm_tiling_info(
    src_shape: Sequence[int], origin_src_shape: Sequence[int], *rest: Any
) -> bool:
    """Write the padded and the true shape into the RmsNormTiling among the other arguments."""
    return _fill_bsh(_tiling_in(rest, RmsNormTiling), src_shape, origin_src_shape)


def get_layer_norm_nd_tiling_info(
    src_shape: Sequence[int], stack_bytes: int, type_size: int, *rest: Any
) -> bool:
    """Write the shape into the LayerNormTiling among the other arguments."""
    padded = [*src_shape[:-1], round_up(src_shape[-1], 32 // type_size)]
    return _fill_bsh(_tiling_in(rest, LayerNormTiling), padded, src_shape)


def topk_tiling_func(*_: Any) -> bool:
    """`topk` finds all that it needs in its TopKInfo."""
    return True


_MOST_SLOTS = 5  # tensors of scratch for any elementwise function
_AMPLE_BYTES = 16 * KIB  # by then an instruction's start-up is a small part of its time
_ELEMENTWISE = (
    "sigmoid gelu geglu swiglu tanh erf sin cos sinh cosh log log2 log10 power sign floor ceil "
    "trunc round frac acosh fmod xor clamp exp axpy ascend_quant broadcast"
)
_BY_ROWS = (
    "softmax softmax_flash_v2 rms_norm layer_norm ascend_dequant reduce_sum reduce_max reduce_min "
    "sum"
)


def _sizes(name: str, args: Sequence[Any]) -> tuple[int, int]:
    """The one rule. The least is for one repeat or one row at a time, and the most is for all."""
    shape = next((each for each in args if isinstance(each, list | tuple)), args[:1])
    if name in _BY_ROWS.split():
        pitch = round_up(shape[-1], 16)
        least, most = group_bytes(1, pitch), group_bytes(math.prod(shape[:-1]), pitch)
    else:
        least = _MOST_SLOTS * REPEAT_BYTES
        most = least * -(-math.prod(shape) // 64)
    return max(least, min(most, _AMPLE_BYTES)), least


def _size_helper(name: str, part: int | slice) -> Callable[..., Any]:
    def helper(*args: Any) -> Any:
        """The most bytes of scratch that are worth giving for this shape, the least, or both."""
        return _sizes(name, args)[part]

    return helper


def get_topk_max_min_tmp_size(platform: Any, inner: int, *_: Any) -> tuple[int, int]:
    """A score, an index and two records for each element of a row."""
    return 24 * inner, 24 * inner


def get_sort_max_min_tmp_size(src_shape: Sequence[int], *_: Any) -> tuple[int, int]:
    """A record for each element."""
    return (get_sort_tmp_size(None, math.prod(src_shape)),) * 2


def get_sort_tmp_size(platform: Any, elem_count: int, *_: Any) -> int:
    return 8 * round_up(elem_count, 32)


def get_concat_tmp_size(*_: Any) -> int:
    return 0


_APART = "softmax softmax_flash_v2"  # these have a helper for each size, and none for both
SIZE_HELPERS = {
    f"get_{name}{infix}_tmp_size": _size_helper(name, part)
    for names, infix, part in (
        (f"{_ELEMENTWISE} {_BY_ROWS.removeprefix(_APART)}", "_max_min", slice(2)),
        ("silu swish", "", slice(2)),
        (f"{_APART} gelu", "_max", 0),
        (f"{_APART} gelu", "_min", 1),
    )
    for name in names.split()
}
