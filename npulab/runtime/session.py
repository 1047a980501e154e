"""`simulate`: the settings and the state that launches share."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.machine.device import Device, get_device
from npulab.machine.l2 import L2
from npulab.machine.memory import whole_array
from npulab.machine.trace import Site, Space
from npulab.runtime.run import Run

DEFAULT_MAX_RECORDS = 2_000_000
ALLOCATION_BYTES = 512  # every array starts on this grain in GM

_innermost: ContextVar[Session | None] = ContextVar("session", default=None)
_bare_device = ContextVar("device", default=get_device("910B1"))  # noqa: B039 (it is frozen)


@dataclass(eq=False)
class Session:
    """A `with` block of launches: they add up to one Run and share the caches, which start cold."""

    device: Device
    strict: bool = True
    max_records: int = DEFAULT_MAX_RECORDS
    timing_only: bool = False
    # Maps each launch argument before use, here and in nested sessions. The exercise checker
    # uses it to keep values away from host code.
    to_device: Callable[[Any], Any] | None = None
    core_type: Any = None  # a subclass of Core, here and in nested sessions: the debugger's
    warns: bool = False  # in a notebook. A check or a tool has a report of its own for warnings.

    def __post_init__(self) -> None:
        if not isinstance(self.max_records, int) or self.max_records < 1:
            raise ValueError(f"max_records must be a positive int, not {self.max_records!r}")
        self.run = Run(self.device)
        self.l2 = L2(self.device)
        self.stale: list[Space] = []  # with timing_only: arrays that launches would have changed
        self.code: set[tuple[str, Site]] = set()  # the lines of each kernel that have run
        self._parent: Session | None = None
        # Holding each array keeps the host from reusing its address for another.
        self._allocations: dict[tuple[int, int], tuple[int, NDArray[Any]]] = {}
        self._next_address = 0

    def __enter__(self) -> Run:
        self._parent = _innermost.get()
        _innermost.set(self)
        return self.run

    def __exit__(self, *_: object) -> None:
        _innermost.set(self._parent)
        self._allocations.clear()

    def enclosing(self) -> list[Session]:
        """This session and those around it, innermost first."""
        return [self, *(self._parent.enclosing() if self._parent else ())]

    def add(self, run: Run) -> None:
        for session in self.enclosing():
            session.run.launches += run.launches
            session.run.findings += run.findings

    def address_of(self, array: NDArray[Any]) -> int:
        """Where the array lies in GM. A view keeps its offset in the array that it is cut from."""
        whole = whole_array(array)
        start, stop = np.lib.array_utils.byte_bounds(whole)
        if (start, stop) not in self._allocations:
            self._allocations[start, stop] = (self._next_address, whole)
            self._next_address += ((stop - start) // ALLOCATION_BYTES + 1) * ALLOCATION_BYTES
        return self._allocations[start, stop][0] + array.ctypes.data - start


def current_session() -> Session:
    """The innermost `simulate` block, or a fresh default one for a bare launch."""
    return _innermost.get() or Session(_bare_device.get(), warns=True)


def choose_device(device: Device) -> None:
    """Change the device of the innermost `simulate` block, or outside one, of bare launches."""
    session = _innermost.get()
    if session is None:
        _bare_device.set(device)
    elif session.device != device:
        if session.run.launches:
            raise ValueError(f"kernels have run on {session.device.name}: choose the device first")
        session.device = session.run.device = device
        session.l2 = L2(device)


def simulate(
    device: str | Device = "910B1",
    strict: bool = True,
    *,
    max_records: int = DEFAULT_MAX_RECORDS,
    timing_only: bool = False,
) -> Session:
    """Collect the launches of a `with` block in one Run.

    `strict=False` goes on past errors where the chip would, and lists them in `run.findings`.
    `max_records` is how many instructions, flags included, one core may issue in one launch.
    Raising it also gives a loop that issues nothing more time.
    `timing_only=True` skips the arithmetic and the checks on data, and leaves the arrays alone.
    The cycles are the same. A kernel whose path depends on a value that was skipped is refused.
    """
    return Session(get_device(device), strict, max_records, timing_only, warns=True)
