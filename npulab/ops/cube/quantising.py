"""What fixpipe does to values on their way out of L0C.

A scale is a 64-bit word: bits 13 to 31 are the top of a float32. For 8-bit results, bits 37 to 45
are a signed offset, and bit 46 says whether the result has a sign.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from npulab.ops import numerics
from npulab.ops.cube.params import FixpipeParamsV220, QuantModes
from npulab.ops.dtypes import DataType, bfloat16, float16, float32, int8, int32, uint8
from npulab.ops.numerics import Values
from npulab.runtime.core import current_core

CONVERSIONS = {
    (float32, float32): QuantModes.NoQuant,
    (int32, int32): QuantModes.NoQuant,
    (float32, float16): QuantModes.F322F16,
    (float32, bfloat16): QuantModes.F322BF16,
    (int32, float16): QuantModes.DEQF16,
    (float32, int8): QuantModes.QF322B8_PRE,
    (float32, uint8): QuantModes.QF322B8_PRE,
    (int32, int8): QuantModes.REQ8,
    (int32, uint8): QuantModes.REQ8,
}
# Each mode with one scale, and its twin with a scale for each column.
BY_COLUMN = {mode: QuantModes[f"V{mode.name}"] for mode in list(CONVERSIONS.values())[4:]}


def convert(values: Values, dtype: DataType, params: FixpipeParamsV220, scales: Any) -> Values:
    """`scales` is a uint64 for each column, or None."""
    core = current_core()
    if params.relu_en:
        values = np.maximum(values, 0)
    if params.quant_pre == QuantModes.NoQuant:
        return values
    if scales is not None or params.quant_pre in BY_COLUMN:
        words = np.array([int(params.deq_scalar) % 2**64], np.uint64) if scales is None else scales
        words = words.view(np.int64)
        factors = (words & 0xFFFFE000).astype(np.uint32).view(np.float32)
        if values.dtype == np.int32 and (words >> 36 & 1).any():
            core.refuse("npulab does not model the shift that bit 36 of a scale sets.")
        if not np.isfinite(factors).all():
            core.report("parameter", "fixpipe has a scale that is inf or NaN.")
        values = values * factors
        if dtype.is_int():
            offset, signed = (words >> 37 & 0xFF) - (words >> 37 & 0x100), words >> 46 & 1
            if (signed != (dtype is int8))[words != 0].any():
                rule = "1 << 46 in a scale makes the result int8, and without it that is uint8"
                core.report("parameter", f"fixpipe stores {dtype}, but {rule}.")
            whole = np.rint(np.nan_to_num(values)).clip(-256, 255) + offset
            return whole.clip(-128 * signed, 255 - 128 * signed).astype(int).astype(dtype.numpy)
    core.float_trouble = False
    result = values.astype(dtype.numpy)
    if core.float_trouble or dtype is bfloat16:
        result = numerics.check_overflow("fixpipe", result, [values])
    return numerics.apply_modes(core.device, result, dtype)
