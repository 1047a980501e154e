"""pyasc's `asc.runtime.config`."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum

from npulab.machine.device import DEVICES, MIB
from npulab.runtime.launcher import KernelType
from npulab.runtime.session import choose_device

__all__ = ["Backend", "KernelType", "Platform", "set_platform"]


class Backend(Enum):
    Model = "Model"
    NPU = "NPU"


class Platform(Enum):
    Ascend910B1 = "Ascend910B1"
    Ascend910B2 = "Ascend910B2"
    Ascend910B2C = "Ascend910B2C"
    Ascend910B3 = "Ascend910B3"
    Ascend910B4 = "Ascend910B4"
    Ascend910B4_1 = "Ascend910B4-1"
    Ascend910_9362 = "Ascend910_9362"
    Ascend910_9372 = "Ascend910_9372"
    Ascend910_9381 = "Ascend910_9381"
    Ascend910_9382 = "Ascend910_9382"
    Ascend910_9391 = "Ascend910_9391"
    Ascend910_9392 = "Ascend910_9392"


_DEVICES = DEVICES | {"910B4-1": replace(DEVICES["910B4"], name="910B4-1", l2_bytes=168 * MIB)}


def set_platform(
    backend: Backend | str,
    soc_version: Platform | str | None = None,
    device_id: int | None = None,
    check: bool = True,
) -> None:
    """Choose the simulated chip. Without `soc_version` it stays as it is."""
    if Backend(backend) != Backend.Model:
        raise RuntimeError("npulab simulates and drives no chip: use Backend.Model, or real pyasc")
    if soc_version is not None:
        name = Platform(soc_version).value.removeprefix("Ascend")
        if name not in _DEVICES:
            raise ValueError(f"npulab has no model of Ascend{name}. It has {', '.join(_DEVICES)}")
        choose_device(_DEVICES[name])
