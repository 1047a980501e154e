"""A loop issues the same instructions again and again, so their operands are checked only once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from npulab.ops.memory.tensors import LocalTensor
from npulab.runtime.core import Core

T = TypeVar("T")
REMEMBERED = 4096  # bounds the memory of a kernel that never repeats itself


class Decoded(dict[object, Any]):
    """What a core has decoded, by the function and its arguments."""


def decoded(core: Core, decode: Callable[..., T], tensors: tuple[Any, ...], *plain: Any) -> T:
    """`decode(tensors, *plain)`, remembered unless it broke a rule.

    It may depend on nothing but its arguments. Those in `plain` are compared with ==, so give no
    run-time numbers there.
    """
    parts: list[object] = [decode, plain]
    for tensor in tensors:
        if type(tensor) is not LocalTensor or tensor.lease != tensor.region.lease:
            return decode(tensors, *plain)
        parts += tensor.region, tensor.address, tensor.dtype
    known, key = core.state[Decoded], tuple(parts)
    result = known.get(key)
    if result is None:
        reports, result = core.reports, decode(tensors, *plain)
        if core.reports == reports and len(known) < REMEMBERED:
            known[key] = result
    return result
