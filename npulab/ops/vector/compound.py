"""Elementwise instructions with two sources that also read their destination, or narrow it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from npulab.ops import numerics
from npulab.ops.dtypes import (
    float16,
    float32,
    int8,
    int16,
    uint8,
)
from npulab.ops.enums import RoundMode
from npulab.ops.memory.tensors import LocalTensor
from npulab.ops.numerics import Values
from npulab.ops.vector.forms import Form, Instruction, documented, lane_by_lane
from npulab.ops.vector.vector_unit import (
    check_types,
)
from npulab.runtime.core import current_core

_SAME = ((float16, float16), (float32, float32))
_NARROWER = ((float32, float16), (float16, int8), (int16, int8))


def _compound(op: str, formula: str, function: Callable[..., Values], pairs: Any) -> Instruction:
    """`pairs` are the types of the sources and of dst. Assumed: the result is rounded only once."""

    def body(form: Form, dst: LocalTensor, src0: LocalTensor, src1: LocalTensor) -> None:
        check_types(op, (dst, src0, src1))
        if src0.dtype is not src1.dtype or (src0.dtype, dst.dtype) not in pairs:
            given = f"{src0.dtype} and {src1.dtype} into {dst.dtype}"
            current_core().refuse(f"{op} cannot turn {given}. It takes {', '.join(known)}.")

        def compute(*values: Values) -> Any:
            exact = function(*(each.astype(np.float64) for each in values))
            if dst.dtype.is_float():
                return exact.astype(dst.dtype.numpy)
            return numerics.convert(exact, float32, dst.dtype, RoundMode.CAST_RINT)

        lane_by_lane(op, compute, (dst, src0, src1), (), form, reads_dst="dst" in formula)

    known = [f"{source} to {target}" for source, target in pairs]
    return documented(body, op, formula, known)


def _relu_of(function: Callable[..., Values]) -> Callable[..., Values]:
    return lambda *values: np.maximum(function(*values), 0)


mul_add_dst = _compound(
    "mul_add_dst", "src0 * src1 + dst", lambda a, b, d: a * b + d, (*_SAME, (float16, float32))
)
fused_mul_add = _compound("fused_mul_add", "src0 * dst + src1", lambda a, b, d: a * d + b, _SAME)
fused_mul_add_relu = _compound(
    "fused_mul_add_relu", "max(src0 * dst + src1, 0)", _relu_of(lambda a, b, d: a * d + b), _SAME
)
add_relu_cast = _compound("add_relu_cast", "max(src0 + src1, 0)", _relu_of(np.add), _NARROWER)
sub_relu_cast = _compound("sub_relu_cast", "max(src0 - src1, 0)", _relu_of(np.subtract), _NARROWER)
mul_cast = _compound("mul_cast", "src0 * src1", np.multiply, ((float16, int8), (float16, uint8)))
