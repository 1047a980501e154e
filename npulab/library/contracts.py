"""What each high-level function demands of its caller on Atlas A2, by the vendor's page and source.

checks.py holds every call to its row. The host's helpers and the manual's table read the same rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from npulab.library.tilings import LayerNormTiling, RmsNormTiling, SoftMaxTiling, Tiling, TopkTiling
from npulab.library.work import Work
from npulab.ops.memory.buffers import round_up

Sizes = tuple[int, int]  # the most bytes of scratch that a function can use, and the least
Test = Callable[[Work], object]


@dataclass(frozen=True)
class Contract:
    """`operands` are the results, `=` and the sources, each as name[extent]:type.

    An extent is a key of EXTENTS, and by default `all`. A type is T unless it is U, `any` or a
    dtype. `types` lists what T may be, or T/U. Results and scratch may overlap nothing, except that
    with `in_place` the first result may start where a src or grad does, and an x where in_x does.
    """

    operands: str
    scratch: Callable[[Work], Sizes] = lambda _: (0, 0)
    in_place: Test = lambda _: True
    destroys: Test = lambda _: False  # whether the last operand holds garbage afterwards
    types: str = "float16 float32"
    rules: Sequence[tuple[Test, str]] = ()
    tiling: type[Tiling] | None = None
    helpers: str = "{}_max_min"  # each word w gives the host a get_w_tmp_size
    tolerates: str = ""  # a source that dst may be only at times, which earns a warning

    def unmet(self, work: Work) -> str:
        """What the first rule that is broken asks for."""
        return next((need for holds, need in self.rules if not holds(work)), "")


# How many elements of so many bytes an operand has.
EXTENTS: dict[str, Callable[[Work, int], int]] = {
    "all": lambda w, _: w.total or w.count - w.pitch + w.columns,
    "row": lambda w, _: w.columns,
    "column": lambda w, _: w.rows,
    "blocks": lambda w, size: w.rows * 32 // size,
    "reduced": lambda w, _: w.columns if w.pattern else w.rows,
    "gradient": lambda w, size: w.rows * (32 // size if w.is_front else w.pitch),
    "source": lambda w, _: math.prod(w.source),
    "mask": lambda w, _: (w.rows - 1) * w.mask_pitch + w.columns,
    "top": lambda w, size: (w.rows - 1) * round_up(w.k, 1 if w.is_small else 32 // size) + w.k,
    "indices": lambda w, _: w.count if w.is_small else w.pitch,
    "records": lambda w, size: w.count * 8 // size,
    "early": lambda *_: 0,  # read before anything is written, so it may overlap what it likes
}

# The vendor's sizes of scratch


def _slots(
    half: int, single: int, wide: bool = False, reuses: bool = False
) -> Callable[..., Sizes]:
    """So many temporaries for float16 and for float32, each of one repeat at least."""

    def sizes(w: Work) -> Sizes:
        slots = (half if w.size == 2 else single - (reuses and w.spares_a_slot)) * w.is_needed
        return slots * max(w.count * (4 if wide else w.size), 256), slots * 256

    return sizes


def _power(w: Work) -> Sizes:
    slots = 14 if w.size == 2 else (6 if w.is_whole else 4) + w.is_scalar
    least, constants = 64 * w.size, 0 if w.is_whole else 256
    return slots * max(w.count * w.size, least) + constants, slots * least + constants


def _softmax(w: Work) -> Sizes:
    row = 4 * (32 // w.size + w.pitch + 64)
    return w.rows * row, row


def _gradient(w: Work) -> Sizes:
    row = 4 * (96 + 3 * w.pitch if w.size == 2 else 80 - 8 * w.is_front + w.pitch)
    return w.rows * row, row


def _flash(w: Work) -> Sizes:
    block, rows, narrow = 32 // w.stat_size, w.rows, w.size == 2
    row = 4 * (block + 64 + narrow * (block + w.pitch))
    if not w.basic_block or w.pitch % 64:
        return rows * row, row
    basic_row = 4 * (block + (128 if w.pitch == 1024 else 64) + narrow * w.pitch)
    while rows * w.pitch >= 16384 and w.rows % 8 == 0:
        rows //= 2
    return rows * (row if w.rows % 8 else basic_row), 8 * basic_row


def _rms_norm(w: Work) -> Sizes:
    row = 16 * w.pitch // w.size
    return w.rows * row + 4 * round_up(w.rows, 32 // w.size), row + 32


def _layer_norm(w: Work) -> Sizes:
    row, statistics = (3 - w.spares_a_slot) * 4 * round_up(w.pitch, 8), 8 * round_up(w.rows, 8)
    return w.rows * row + statistics, row + statistics


def _reduce(w: Work, sums: bool = False) -> Sizes:
    row = w.columns * w.size
    if w.pattern:
        need = _lower_half(w.rows) * round_up(row, 32)
    elif sums:
        need = 4 * w.rows * _lower_half(w.columns + (w.rows == 1)) * (row > 256)
    else:
        need = w.rows * (256 if row >= 256 else 32 * (row > 32))
    return (0, 0) if w.reuse else (need, need)


def _sum(w: Work) -> Sizes:
    return (round_up(-(-w.columns * w.size // 256) * w.size, 32),) * 2


def _lower_half(length: int) -> int:
    """The greatest power of two below a length."""
    return 1 << max((length - 1).bit_length() - 1, 0)


def _broadcast(w: Work) -> Sizes:
    block, have = 32 // max(w.size, 2), math.prod(w.source)
    halves = 2 * (round_up(have, 16) + round_up(w.count, 16)) * (w.size == 1)
    if have in (1, w.count) or w.source[-1] > 1:
        return (halves + 32 * (w.size == 1 or 1 < have < w.count),) * 2
    row = round_up(w.pitch, block) * 32 // block if w.pitch % block else 0
    return halves + round_up(w.rows, 8) * 32 + w.rows * row, halves + block * (32 + row)


def _cumsum(w: Work) -> Sizes:
    if not w.is_last_axis:
        return (4 * w.count * (w.size == 2),) * 2
    row = w.pitch * (6 if w.size == 2 else 8)
    return round_up(w.rows, 16) * row, 16 * row


def _select(w: Work) -> Sizes:
    copy = round_up(w.count * w.mask_size, 32) * (w.mask_pitch != w.pitch and not w.reuse)
    most, least = (max(1024, 2 * round_up(n, 32) + 512) for n in (w.count, min(w.count, 4096)))
    return most + copy, least + copy


def _topk(w: Work) -> Sizes:
    own = 4 * (not w.is_init_index)
    small = w.count * (8 + own + 4 * (not w.is_largest)) + 64
    return (small if w.is_small else w.pitch * (16 + own),) * 2


# The rules on shapes

_PADDED = (
    lambda w: w.rows and 0 < w.columns <= w.pitch and w.pitch * w.size % 32 == 0,
    "rows that are padded to whole blocks of 32 B. Check its shape or tiling",
)
_BASIC = (
    lambda w: not w.basic_block or (w.rows % 8 == w.pitch % 64 == 0 and w.pitch < 2048),
    "a multiple of 8 rows, each a multiple of 64 below 2,048, as basic_block is set",
)
_REPEAT = (
    lambda w: not w.basic_block or w.pitch * w.size >= 256,
    "rows of 256 B at least, as basic_block is set",
)
_GROWS = (
    lambda w: w.source in ([1, 1], [w.rows, w.pitch], [w.rows, 1] if w.axis else [1, w.pitch]),
    "a src_shape that is 1 along the axis, and otherwise the dst_shape",
)
_WHOLE_ROWS = (
    lambda w: w.rows == 1 or w.pitch == 1 or w.source != [1, w.pitch] or w.pitch * w.size % 32 == 0,
    "a row of whole blocks of 32 B to repeat along axis 0",
)
_MASK = (
    lambda w: w.mask_pitch >= w.pitch and w.mask_pitch % 16 == w.mask_pitch * w.mask_size % 32 == 0,
    "rows of the mask that are no shorter, in multiples of 16 elements and of 32 B",
)
_SORTABLE = (
    lambda w: 0 < w.k <= w.columns <= w.pitch <= (32 if w.is_small else 4096) and w.pitch % 32 == 0,
    "1 <= k <= n <= inner <= 4,096, and inner in multiples of 32; with TOPK_NSMALL it is 32",
)


def _never(_: Work) -> bool:
    return False


def _if_half(w: Work) -> bool:
    """These kernels widen float16 into scratch, but use a float32 dst for what is half done."""
    return w.size == 2


def _if_reused(w: Work) -> bool:
    return w.spares_a_slot and w.is_needed


_one, _two = partial(Contract, "dst = src"), partial(Contract, "dst = src0 src1")
_reusing = partial(_one, in_place=lambda w: not _if_reused(w), destroys=_if_reused)
_reduction = partial(Contract, "dst[reduced] = src", destroys=lambda w: w.reuse, rules=[_PADDED])
_rows = partial(Contract, rules=[_PADDED, _BASIC, _REPEAT], helpers="{0}_max {0}_min")
_tiled = partial(_rows, tiling=SoftMaxTiling)
_STATISTICS, _MIXED = "sum[blocks]:U max[blocks]:U", "float16 float32 float16/float32"

CONTRACTS = {
    "sigmoid": _one(_slots(1, 1)),
    "silu swish": _one(in_place=_never, helpers="{}"),
    "gelu": _one(_slots(3, 3, wide=True), helpers="gelu_max_min gelu_max gelu_min"),
    "faster_gelu": _one(_slots(3, 3, wide=True), helpers=""),
    "swiglu": _two(_slots(6, 0), _if_half),
    "geglu": _two(_slots(4, 0), _if_half),
    "tanh sinh": _one(_slots(4, 1)),
    "cosh": _one(_slots(6, 2)),
    "acosh": _one(lambda w: (max(4 * w.count, 256 * w.size), 1024 // w.size)),
    "ceil trunc": _one(_slots(2, 1)),
    "erf": _one(_slots(8, 3)),
    "sin cos": _reusing(_slots(8, 3, reuses=True)),
    "exp": _reusing(_slots(4, 3, wide=True, reuses=True)),
    "log log10": _one(),
    "log2": _one(_slots(1, 0, wide=True)),
    "floor": _one(_slots(2, 0)),
    "round": _one(_slots(1, 0)),
    "frac": _one(_slots(4, 0), _if_half),
    "fmod": _two(_slots(8, 1), _if_half),
    "sign": _one(_slots(3, 3), _never),
    "power": _two(_power, _if_half, types="float16 float32 int32", tolerates="src0"),
    "xor": _two(_slots(1, 1), _never, types="int16 uint16"),
    "clamp_min clamp_max": _two(
        lambda w: (max(w.count, 256 // w.size), 256 // w.size), helpers="clamp_max_min"
    ),
    "axpy": Contract("dst:U = src", _slots(4, 0), types=_MIXED),
    "arange": Contract("dst =", types="float16 float32 int16 int32", helpers=""),
    "quant": Contract(
        "dst:int8 = src",
        lambda w: (max(round_up(2 * w.count, 32), 512), 512),
        helpers="ascend_quant_max_min",
    ),
    "dequant": Contract(
        "dst = deq_scale[row]:U src:int32",
        lambda w: (4 * (w.count + w.pitch + 72), 4 * (2 * w.pitch + 72)),
        types="float32 bfloat16 float32/bfloat16 bfloat16/float32 float16/uint64",
        rules=[_PADDED],
        helpers="ascend_dequant_max_min",
    ),
    "softmax": _tiled(f"dst {_STATISTICS} = src", _softmax, destroys=_if_reused, types=_MIXED),
    "log_softmax": _rows(f"dst {_STATISTICS} = src", _softmax),
    "softmax_flash_v2": _tiled(
        f"dst exp_{_STATISTICS} exp_max[blocks] = in_exp_sum[blocks]:U in_max[blocks]:U src",
        _flash,
        types=_MIXED,
    ),
    "softmax_grad": _tiled("dst[gradient] = grad src", _gradient),
    "adjust_softmax_res": _rows("result = max[blocks]:U", types=_MIXED, helpers=""),
    "rmsnorm": Contract(
        "dst = gamma[row] src",
        _rms_norm,
        rules=[_PADDED, _BASIC],
        tiling=RmsNormTiling,
        helpers="rms_norm_max_min",
    ),
    "layernorm": Contract(
        "dst mean[column] variance[column] = gamma[row] beta[row] src",
        _layer_norm,
        destroys=_if_reused,
        rules=[_PADDED],
        tiling=LayerNormTiling,
        helpers="layer_norm_max_min",
    ),
    "reduce_sum": _reduction(partial(_reduce, sums=True), types="float32"),
    "reduce_max reduce_min": _reduction(_reduce),
    "sum": Contract("dst[column] = src", _sum, rules=[_PADDED]),
    "cumsum": Contract("dst last_row[row] = src", _cumsum, rules=[_PADDED]),
    "broadcast": Contract(
        "dst = src[source]",
        _broadcast,
        lambda w: not w.axis or math.prod(w.source) in (1, w.count),
        types="float16 bfloat16 float32 int8 uint8 int16 uint16 int32 uint32",
        rules=[_GROWS, _WHOLE_ROWS],
        tolerates="src",
    ),
    "select": Contract(
        "dst = src mask[mask]:any",
        _select,
        destroys=lambda w: w.reuse and w.mask_pitch != w.pitch,
        rules=[_PADDED, _MASK],
        helpers="select_max_min select_max select_min",
    ),
    "sort": Contract(
        "dst[records] = concat[early] index[early]:uint32",
        lambda w: (8 * w.count * w.is_needed,) * 2,
    ),
    "extract": Contract("dst_value dst_index:uint32 = src[records]", helpers=""),
    "topk": Contract(
        "dst_value[top] dst_index[top]:int32 = src_index[indices]:int32 finish[column]:any src",
        _topk,
        _never,
        lambda w: w.reuse and not w.is_largest,
        rules=[_SORTABLE],
        tiling=TopkTiling,
    ),
}
BY_NAME = {name: row for names, row in CONTRACTS.items() for name in names.split()}
