"""Casts between element types."""

from __future__ import annotations

import numpy as np

from npulab.ops import numerics
from npulab.ops.dtypes import (
    bfloat16,
    float16,
    float32,
    int4,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint32,
)
from npulab.ops.enums import RoundMode
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.numerics import Values
from npulab.ops.registers import Registers
from npulab.ops.scalars import Number, number
from npulab.ops.vector.forms import Form, by_count_or_mask, lane_by_lane
from npulab.ops.vector.vector_unit import (
    check_types,
)
from npulab.runtime.core import current_core

_NONE = frozenset({RoundMode.CAST_NONE})
_FIVE = frozenset(RoundMode) - {RoundMode.CAST_NONE, RoundMode.CAST_ODD}
# In an error's mend, the first route that fits is the one suggested.
_CASTS = {
    (source, target): modes
    for modes, pairs in (
        (_NONE, [(float16, float32), (bfloat16, float32), (int8, float16), (uint8, float16)]),
        (_NONE, [(int16, float32), (int32, int16), (int32, int64), (int64, int32)]),
        (_FIVE, [(float32, to) for to in (bfloat16, int16, int32, int64, float32)]),
        (_FIVE, [(float16, int16), (float16, int32), (bfloat16, int32), (int64, float32)]),
        (_FIVE | _NONE, [(float16, int8), (float16, uint8), (int16, float16), (int32, float32)]),
        (_NONE, [(int4, float16)]),
        (_FIVE | _NONE, [(float16, int4)]),
        (frozenset(RoundMode), [(float32, float16), (int32, float16)]),
    )
    for source, target in pairs
}


def set_deq_scale(scale: Number) -> None:
    """The factor that a cast from int32 to float16 applies."""
    current_core().state[Registers].deq_scale = number(scale, float16).value


@by_count_or_mask
def cast(form: Form, dst: LocalTensor, src: LocalTensor, round_mode: RoundMode) -> None:
    """dst = src in another type. A repeat is 256 B of the wider one."""
    core, tensors = current_core(), (dst, src)
    check_types("cast", tensors)
    core.expect("cast", "round_mode", round_mode, RoundMode)
    pair, what = (src.dtype, dst.dtype), f"cast from {src.dtype.name} to {dst.dtype.name}"
    if pair not in _CASTS:
        steps = [
            str(via) for start, via in _CASTS if start is src.dtype and (via, dst.dtype) in _CASTS
        ]
        mend = f" Go by way of {steps[0]}." if steps and src.dtype is not dst.dtype else ""
        core.refuse(f"the chip has no {what}.{mend}")
    if round_mode not in _CASTS[pair]:
        modes = ", ".join(mode.name for mode in sorted(_CASTS[pair]))
        core.refuse(f"a {what} has no {round_mode.name}. It takes {modes}.")
    scale = core.state[Registers].deq_scale if pair == (int32, float16) else 1
    if scale is None:
        core.refuse(f"a {what} multiplies by a scale. Call set_deq_scale first.")

    def compute(values: Values) -> Values:
        if pair == (int32, float16):
            return (values * np.float64(scale)).astype(np.float16)
        core.float_trouble |= dst.dtype is bfloat16  # its conversions raise no NumPy flag
        return numerics.convert(values, *pair, round_mode)

    if int4 in pair:
        _cast_pairs(form, dst, src, round_mode)
    else:
        lane_by_lane("cast", compute, tensors, (), form)


def _cast_pairs(form: Form, dst: LocalTensor, src: LocalTensor, mode: RoundMode) -> None:
    """A lane here is a byte of two int4, the first in its low bits, or a word of two float16."""
    if isinstance(form[0], list) or form[0] % 2 or not form[3]:
        current_core().refuse("a cast of int4 needs an even count or length of its own mask.")

    def compute(values: Values) -> Values:
        if src.dtype is int4:
            nibbles = np.stack([values << 4, values], axis=1).view(np.int8) >> 4
            return nibbles.astype(np.float16).view(np.uint32).ravel()
        whole = numerics.convert(values.copy().view(np.float16), float16, int8, mode).clip(-8, 7)
        return (whole[::2] & 15 | whole[1::2] << 4).view(np.uint8)

    tensors = tuple(t.reinterpret_cast(uint8 if t.dtype is int4 else uint32) for t in (dst, src))
    lane_by_lane("cast", compute, tensors, (), (form[0] // 2, *form[1:]))
