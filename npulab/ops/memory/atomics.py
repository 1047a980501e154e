"""The atomic modes, in which copies to GM combine with what is there."""

from __future__ import annotations

from typing import Any

import numpy as np

from npulab.machine.memory import Bytes
from npulab.machine.trace import Site
from npulab.ops import numerics
from npulab.ops.dtypes import DataType, as_dtype, bfloat16, float16, float32, int8, int16, int32
from npulab.runtime.core import Core, current_core

_ATOMIC_TYPES = (int8, int16, int32, float16, bfloat16, float32)


class Atomics:
    """A core's atomic mode, which applies to every later copy to GM."""

    is_mode = True  # so init_soc_state clears it
    combine: Any = None
    dtype: DataType | None = None
    site: Site | None = None

    def combined(self, dtype: DataType, old: Bytes, new: Bytes) -> Bytes:
        values = self.combine(old.view(dtype.numpy), new.view(dtype.numpy))
        return numerics.apply_modes(current_core().device, values, dtype).view(np.uint8)

    def applies(self, dtype: DataType) -> bool:
        """Whether a copy of this type is atomic. The mode's type has to be the copy's."""
        if self.combine is None:
            return False
        if dtype not in _ATOMIC_TYPES or self.dtype not in (None, dtype):
            mend = f"Set the mode for {dtype}" if dtype in _ATOMIC_TYPES else "Cast first"
            current_core().fail(
                "parameter",
                f"a copy of {dtype} runs in an atomic mode for "
                f"{self.dtype or ', '.join(map(str, _ATOMIC_TYPES))}. {mend}, or call "
                "set_atomic_none() before a plain store.",
                self.site,
            )
        return True

    def leave(self, core: Core) -> None:
        if self.combine is not None:
            core.report(
                "leftover-state",
                "atomic mode is still on when the kernel ends, so every later store, the next "
                "kernel's too, combines with GM. Call set_atomic_none() after the last atomic "
                "copy.",
                self.site,
            )


def _set_atomic(combine: np.ufunc | None, dtype: DataType | None) -> None:
    core = current_core()
    if dtype is not None and as_dtype(dtype) not in _ATOMIC_TYPES:
        core.refuse(f"there are no {dtype} atomics. The types are {list(_ATOMIC_TYPES)}.")
    atomics = core.state[Atomics]
    atomics.combine, atomics.dtype, atomics.site = combine, dtype, core.site()
    core.scalar_ops += 1


def set_atomic_add(dtype: DataType | None = None) -> None:
    """Make later copies to GM add to what is there. GM is not zeroed first."""
    _set_atomic(np.add, dtype)


def set_atomic_max(dtype: DataType | None = None) -> None:
    """Make later copies to GM keep the larger value."""
    _set_atomic(np.maximum, dtype)


def set_atomic_min(dtype: DataType | None = None) -> None:
    """Make later copies to GM keep the smaller value."""
    _set_atomic(np.minimum, dtype)


def set_atomic_none() -> None:
    """Make later copies to GM plain stores again."""
    _set_atomic(None, None)
