"""Looking inside a running kernel. Unlike on a chip, looking costs no time and orders nothing."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from npulab.ops.memory.shapes import ShapeInfo
from npulab.ops.memory.tensors import GlobalTensor, LocalTensor, Tensor
from npulab.ops.scalars import Int, Scalar
from npulab.runtime.core import current_core


def printf(desc: str, *params: Any) -> None:
    """Print with a C format. As in C, end it with a newline."""
    core = current_core()
    core.expect("printf", "its format", desc, str)
    text = re.sub(r"(%[-+ #0-9.]*)[lhz]*([diufegxXcs])", r"\1\2", desc.replace("%p", "%#x"))
    values = tuple(each.value if isinstance(each, Scalar) else each for each in params)
    try:
        print(text % values, end="")
    except (TypeError, ValueError) as error:
        core.refuse(f"printf's format {desc!r} does not fit its values: {error}.")


def dump_tensor(
    tensor: Tensor, desc: Int, dump_size: Int, shape_info: ShapeInfo | None = None
) -> None:
    """Print the first `dump_size` elements under the label `desc`. A ? was never written."""
    core, op = current_core(), "dump_tensor"
    core.expect(op, "tensor", tensor, LocalTensor, GlobalTensor)
    count, size = core.field(op, "dump_size", dump_size, 32), tensor.dtype.size_bytes
    if isinstance(tensor, LocalTensor):
        span, memory = tensor.span(op, count * size, size), tensor.region.memory
        data, taint = memory.data[span.start : span.stop], memory.taint[span.start : span.stop]
        where = f"{tensor.region.buffer.name} at {span.space.kind} byte {span.start}"
    else:
        tensor.span(op, 1, count * size, count * size)
        loaded, outside = tensor.load(1, count * size, count * size)
        data, taint = loaded[0], np.zeros(count * size, np.uint8) if outside is None else outside[0]
        first = (tensor.address - tensor.argument.start) // size
        where = f"{tensor.argument.name} at element {first}"
    unwritten: Any = taint.reshape(count, size).any(axis=1)
    values = data.view(tensor.dtype.numpy)
    items = ["?" if bad else str(v) for v, bad in zip(values, unwritten, strict=True)]
    if shape_info:  # a - stands for what the shape has beyond dump_size
        cells = (items + ["-"] * (total := math.prod(shape_info.padded)))[:total]
        items = [str(row).replace("'", "") for row in np.reshape(cells, shape_info.padded).tolist()]
    shown = ", ".join(items)
    print(f"dump {desc}, {core.trace.name}, {where}, {tensor.dtype}: [{shown}]")
