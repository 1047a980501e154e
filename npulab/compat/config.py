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


_CHIPS = ["Ascend910B" + suffix for suffix in ("1", "2", "2C", "3", "4", "4-1")]
_CHIPS += ["Ascend910_93" + suffix for suffix in ("62", "72", "81", "82", "91", "92")]
Platform = Enum("Platform", {chip.replace("-", "_"): chip for chip in _CHIPS})  # type: ignore[misc]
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
