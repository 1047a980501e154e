"""Turning a launch's Python arguments into what each core sees."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.asc.dtypes import BY_NAME, DataType, bfloat16, float32, int32
from npulab.asc.gm import Argument, GlobalAddress
from npulab.asc.scalars import ConstExpr, fits, number
from npulab.asc.structs import Struct
from npulab.machine.chip import Chip
from npulab.machine.memory import GlobalMemory
from npulab.machine.sites import learner_frame, site_of
from npulab.machine.trace import Space


def bind(chip: Chip, values: dict[str, Any], annotations: dict[str, str]) -> dict[str, Any]:
    """Arrays become addresses and numbers become run-time ones; a ConstExpr stays as it is."""
    bound, arrays = {}, {}
    for name, value in values.items():
        for session in chip.settings.enclosing():
            if session.to_device is not None:
                value = session.to_device(value)
        if isinstance(value, ConstExpr):
            bound[name] = value.value
        elif "ConstExpr" in annotations[name]:
            bound[name] = value.item() if isinstance(value, np.generic) else value
        elif isinstance(value, np.ndarray) or hasattr(value, "data_ptr"):
            arrays[name] = _array(name, value)
        else:
            bound[name] = _scalar(chip, name, value)
    return bound | _place(chip, arrays)


def _dtype(name: str, dtype: np.dtype[Any]) -> DataType:
    if dtype.name not in BY_NAME or not dtype.isnative:
        raise TypeError(
            f"{name} has dtype {dtype}, which the chip lacks: use float16, float32, int32 or the "
            "like"
        )
    return BY_NAME[dtype.name]


def _array(name: str, value: Any) -> NDArray[Any]:
    if not isinstance(value, np.ndarray):  # a torch tensor, whose memory NumPy can share
        torch, value = sys.modules["torch"], value.detach()
        is_bfloat16 = value.dtype == torch.bfloat16
        value = (
            value.view(torch.int16).numpy().view(bfloat16.numpy) if is_bfloat16 else value.numpy()
        )
    _dtype(name, value.dtype)
    if not value.flags.c_contiguous:
        raise ValueError(
            f"{name} is not contiguous, and a kernel sees only a start address: use "
            "np.ascontiguousarray"
        )
    return np.asarray(value)


def _scalar(chip: Chip, name: str, value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Struct):
        return value
    if isinstance(value, np.generic):
        return number(value.item(), _dtype(name, value.dtype))
    if isinstance(value, float):
        return number(value, float32)
    if isinstance(value, int):
        if not fits(value, int32):
            message = f"{name} = {value:,} does not fit an int argument, int32. Pass an np.int64."
            chip.report("parameter", message, None, site_of(learner_frame())._replace(text=""))
        return number(value, int32)
    kind = type(value).__name__
    if isinstance(value, list | tuple):
        raise TypeError(f"{name} is a {kind}, but GM holds arrays: pass np.array({name}, dtype)")
    raise TypeError(
        f"{name} is a {kind}: a kernel takes arrays, numbers and Structs, or annotate it "
        "asc.ConstExpr"
    )


def _place(chip: Chip, arrays: dict[str, NDArray[Any]]) -> dict[str, GlobalAddress]:
    """Give each array a GlobalMemory. Arrays that share host bytes share one, as in GM."""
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
    addresses, order = {}, list(arrays)
    for group in sorted(groups, key=lambda names: min(map(order.index, names))):
        first = arrays[group[0]]
        size_bytes = max(starts[name] + arrays[name].nbytes for name in group) - starts[group[0]]
        writable = any(arrays[name].flags.writeable for name in group)
        space = Space(
            "GM", min(group, key=order.index), size_bytes, chip.settings.address_of(first)
        )
        memory = GlobalMemory(space, np.asarray(_HostBytes(first, size_bytes, writable)))
        chip.memories[space] = memory
        for name in group:
            array, start = arrays[name], starts[name] - starts[group[0]]
            argument = Argument(name, memory, start, start + array.nbytes, array.flags.writeable)
            addresses[name] = GlobalAddress(argument, BY_NAME[array.dtype.name], start)
    return addresses


class _HostBytes:
    """The bytes from an array's start on, which may run on into arrays that overlap it."""

    def __init__(self, array: NDArray[Any], size_bytes: int, writable: bool) -> None:
        self.array = array
        self.__array_interface__ = {
            "data": (array.ctypes.data, not writable),
            "shape": (size_bytes,),
            "typestr": "|u1",
            "version": 3,
        }
