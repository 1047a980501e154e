"""Placing the host's arrays in GM."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.machine.memory import Argument, GlobalMemory
from npulab.machine.trace import Space
from npulab.runtime.session import Session


def place(session: Session, values: Mapping[str, Any]) -> dict[str, Argument]:
    """Give each array a GlobalMemory. Arrays that share host bytes share one, as in GM."""
    arrays = {name: _array(session, name, value) for name, value in values.items()}
    starts = {name: array.ctypes.data for name, array in arrays.items()}
    groups: list[list[str]] = []
    reach = 0
    for name in sorted(arrays, key=starts.__getitem__):
        if not arrays[name].size:
            groups.insert(0, [name])
            continue
        if starts[name] >= reach:
            groups.append([])
        groups[-1].append(name)
        reach = max(reach, starts[name] + arrays[name].nbytes)
    arguments, order = {}, list(arrays)
    for group in sorted(groups, key=lambda names: min(map(order.index, names))):
        first = arrays[group[0]]
        size_bytes = max(starts[name] + arrays[name].nbytes for name in group) - starts[group[0]]
        space = Space("GM", min(group, key=order.index), size_bytes, session.address_of(first))
        memory = GlobalMemory(space, _host_bytes(first, size_bytes), session.device.garbage_byte)
        memory.data.flags.writeable = any(arrays[name].flags.writeable for name in group)
        memory.stale = any(
            old.base < space.base + size_bytes and space.base < old.base + old.size_bytes
            for old in session.stale
        )
        for name in group:
            array, start = arrays[name], starts[name] - starts[group[0]]
            stop, writable = start + array.nbytes, array.flags.writeable
            arguments[name] = Argument(name, array.dtype, memory, start, stop, writable)
    return arguments


def check_dtype(name: str, dtype: np.dtype[Any]) -> None:
    plain = dtype.kind in "iuf" and dtype.itemsize <= 8
    if not (plain or dtype.name == "bfloat16") or not dtype.isnative:
        raise TypeError(
            f"{name} has dtype {dtype}, which the chip lacks: use float16, float32, int32 or the "
            "like"
        )


def from_torch(value: Any) -> Any:
    """For a torch tensor, an array that shares its memory. Any other value stays as it is."""
    if not hasattr(value, "data_ptr"):
        return value
    torch, value = sys.modules["torch"], value.detach()
    if value.dtype == torch.bfloat16:
        import ml_dtypes

        return value.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return value.numpy()


def _array(session: Session, name: str, value: Any) -> NDArray[Any]:
    for each in session.enclosing():
        if each.to_device is not None:
            value = each.to_device(value)
    value = from_torch(value)
    kind = type(value).__name__
    if isinstance(value, list | tuple):
        raise TypeError(f"{name} is a {kind}, but GM holds arrays: pass np.array({name}, dtype)")
    if not isinstance(value, np.ndarray):
        raise TypeError(
            f"{name} is a {kind}: a kernel takes arrays, numbers and Structs, or in Python "
            "whatever is annotated asc.ConstExpr"
        )
    check_dtype(name, value.dtype)
    if not value.flags.c_contiguous:
        raise ValueError(
            f"{name} is not contiguous, and a kernel sees only a start address: use "
            "np.ascontiguousarray"
        )
    return np.asarray(value)


def _host_bytes(array: NDArray[Any], size_bytes: int) -> NDArray[np.uint8]:
    """The bytes from an array's start on, which may run on into arrays that overlap it."""
    window = (ctypes.c_uint8 * size_bytes).from_address(array.ctypes.data)
    vars(window)["owner"] = array  # keeps the bytes alive
    return np.frombuffer(memoryview(window), np.uint8)
