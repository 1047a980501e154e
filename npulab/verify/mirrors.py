"""The session of a check: every array has one side on the host and one in GM.

What the host writes goes to GM. In place of inputs, and of what cores store, the host sees noise.
A copy of such an array is known by its noise, so it stands for the same values.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from npulab.language import _
from npulab.machine.memory import whole_array
from npulab.machine.trace import Launch, Record, Span
from npulab.runtime import Finding, Run, Session, current_session, messages
from npulab.verify.device_arrays import DeviceArray, HostError, no_values, noise

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
TELLING_BYTES = 16  # so much noise is never found by chance
SAMPLE, WILD = 1024, 1e4  # among so many floats of noise, dozens are larger than this


def _bytes_of(array: Array) -> Bytes:
    return np.asarray(array).ravel(order="K").view(np.uint8)


def _span_bytes(span: Span) -> slice | NDArray[np.intp]:
    """An index for the bytes that a span touches inside its array."""
    if span.mask is None and not span.burst_bytes:
        return slice(max(span.start, 0), max(min(span.stop, span.space.size_bytes), 0))
    places = span.offsets()
    return places[(places >= 0) & (places < span.space.size_bytes)]


class _Mirror:
    """Both sides of one array, byte by byte."""

    def __init__(self, host: Array, blank: bool = False) -> None:
        self.host = host
        self.blank = blank  # made without values, so its garbage is nobody's choice
        self.given = False  # an argument of the case
        self.seen = _bytes_of(host).copy()  # the host's side, as last known
        self.values = self.seen.copy()  # GM's side
        self.written = self.seen.copy()  # what the host last put there
        self.stored = np.zeros(self.seen.size, bool)  # by a core
        self.hidden = np.zeros(self.seen.size, bool)  # behind noise

    def upload(self) -> Array:
        """Takes over the elements that the host has changed, and returns them."""
        now, itemsize = _bytes_of(self.host), self.host.itemsize
        changed = now != self.seen
        if not changed.any():
            return now[:0].view(self.host.dtype)
        changed = changed.reshape(-1, itemsize).any(axis=1).repeat(itemsize)
        self.values[changed] = self.written[changed] = now[changed]
        self.stored[changed] = self.hidden[changed] = False
        self.seen[:] = now
        return now[changed].view(self.host.dtype)

    def hide(self, where: NDArray[np.bool_], rng: np.random.Generator) -> None:
        """Puts new noise on the host's side, so that an older copy no longer matches."""
        if self.host.flags.writeable and (count := int(np.count_nonzero(where))):
            _bytes_of(self.host)[where] = self.seen[where] = noise(rng, count)
            self.hidden |= where

    def restore(self) -> None:
        if self.host.flags.writeable:
            _bytes_of(self.host)[self.hidden] = self.written[self.hidden]

    def adopt(self, source: _Mirror) -> bool:
        """If this is a plain copy of the source or of a stretch of it, takes its GM side."""
        if self.seen.size < TELLING_BYTES and self.seen.size != source.seen.size:
            return False
        start = source.seen.tobytes().find(self.seen.tobytes())
        part = slice(start, start + self.seen.size)
        if start < 0 or not source.hidden[part].any():
            return False
        for name in ("values", "stored", "hidden"):
            getattr(self, name)[:] = getattr(source, name)[part]
        return True

    def holds_part_of(self, source: _Mirror) -> bool:
        """Whether the host has pasted the source's start into this array, as padding does."""
        head = slice(TELLING_BYTES)
        telling = np.count_nonzero(source.hidden[head]) == TELLING_BYTES
        return telling and source.seen[head].tobytes() in self.seen.tobytes()


class OpenSession(Session):
    """A session for the tools, in which host code sees all values."""

    hides = host_made_data = False
    blank: WeakValueDictionary[int, Array] | None = None

    def place(self, array: Array, blank: bool = False) -> Array:
        return array.copy()

    def fetch(self, array: Any) -> Array | None:
        return array

    def stored(self, values: Array) -> NDArray[np.bool_]:
        return np.ones(values.shape, bool)


class HidingSession(OpenSession):
    """A session whose launches work on arrays that host code cannot read."""

    hides = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.to_device = self._to_device
        self.host_made_data = False  # whether values worked out from noise went to GM
        self._given_device = self.device  # pyasc's set_platform can change `device`
        self._mirrors: dict[int, _Mirror] = {}  # by the id of the host's array
        self.blank: WeakValueDictionary[int, Array] = WeakValueDictionary()  # from np.empty, by id
        self._rng = np.random.default_rng(0)

    def __exit__(self, *exception: object) -> None:
        for mirror in self._mirrors.values():
            mirror.restore()
        self._mirrors.clear()  # six times the arrays' size, and the session is in a cycle
        super().__exit__(*exception)

    def place(self, array: Array, blank: bool = False) -> DeviceArray:
        """Puts a copy of the array in GM."""
        host = np.array(array, order="C")
        mirror = self._mirrors[id(host)] = _Mirror(host, blank)
        mirror.given = True
        mirror.hide(~mirror.hidden, self._rng)
        host.flags.writeable = False
        return host.view(DeviceArray)

    def fetch(self, array: object) -> Array | None:
        """The values in GM behind an array. None if neither it nor its original went there."""
        if not isinstance(array, np.ndarray):
            return None
        mirror = self._mirrors.get(id(whole_array(array))) or self._as_copy(whole_array(array))
        if mirror is None:
            return None
        self.host_made_data |= self._is_from_noise(mirror.upload(), mirror.host.size)
        offset = array.ctypes.data - mirror.host.ctypes.data
        values = np.ndarray(array.shape, array.dtype, mirror.values, offset, array.strides)
        values.flags.writeable = array.flags.writeable or mirror.given
        return values

    def stored(self, values: Array) -> NDArray[np.bool_]:
        """Which elements of a fetched array a core has stored."""
        mirror = next(m for m in self._mirrors.values() if m.values is whole_array(values))
        offset = values.ctypes.data - mirror.values.ctypes.data
        return np.ndarray(values.shape, bool, mirror.stored, offset, values.strides)

    def _is_plain(self, host: Array) -> bool:
        """Whether it holds only zeros or only garbage, as an output or a workspace starts."""
        data = _bytes_of(host)
        return not data.any() or bool((data == self.device.garbage_byte).all())

    def _is_from_noise(self, values: Array, size: int) -> bool:
        """Whether the host seems to have worked these values out from an array that it cannot see.

        They then vary, and are as wild as its noise or lie in an array of its size. That leaves out
        tiling data, offsets, masks, constants and tables of coefficients.
        """
        if not values.size or "float" not in values.dtype.name:
            return False
        with np.errstate(all="ignore"):
            distinct = np.unique(values.flat[:SAMPLE].astype(np.float64))
        as_many = any(m.host.size == size and m.hidden.any() for m in self._mirrors.values())
        return bool(np.count_nonzero(as_many | (np.abs(distinct) > WILD)) > 2)

    def _as_copy(self, host: Array) -> _Mirror | None:
        if not host.flags.forc or host.dtype.hasobject or self._is_plain(host):
            return None
        mirror = _Mirror(host)
        if not any(map(mirror.adopt, self._mirrors.values())):
            return None
        return self._mirrors.setdefault(id(host), mirror)

    def _to_device(self, argument: Any) -> Any:
        if current_session() is not self:
            raise HostError(_("The check chooses the device and settings: take `simulate` out."))
        if self.device != self._given_device:
            raise HostError(_("The check chooses the device: take `set_platform` out."))
        if not isinstance(argument, np.ndarray):
            if hasattr(argument, "data_ptr"):
                raise HostError(_("A check takes NumPy arrays as workspace, not torch tensors."))
            return argument
        host = whole_array(argument)
        if id(host) not in self._mirrors and not self._as_copy(host):
            self._add_mirror(host)
        return self.fetch(argument)

    def _add_mirror(self, host: Array) -> None:
        if not host.flags.forc or host.dtype.hasobject:
            raise HostError(_("Give the kernel a plain, contiguous NumPy array."))
        mirror = _Mirror(host, blank=id(host) in self.blank)
        if not self._is_plain(host):
            if any(map(mirror.holds_part_of, self._mirrors.values())):
                no_values()
            self.host_made_data |= self._is_from_noise(host, host.size)
        self._mirrors[id(host)] = mirror

    def add(self, run: Run) -> None:
        for launch in run.launches:
            for mirror in self._mirrors.values():
                run.findings += self._note_stores(launch, mirror)
        super().add(run)

    def _note_stores(self, launch: Launch, mirror: _Mirror) -> list[Finding]:
        """Hides what the launch stored in one array, and reports atomics that met garbage."""
        address, size_bytes = self.address_of(mirror.values), mirror.values.size
        starts = {space: space.base - address for space in launch.arrays}
        starts = {space: start for space, start in starts.items() if 0 <= start < size_bytes}
        if not starts:
            return []
        stores = [(r, s) for r in launch.records() for s in r.writes if s.space in starts]
        atomics = [store for store in stores if store[0].detail.atomic]
        fresh = np.zeros(size_bytes, bool)

        def mark(some: list[tuple[Record, Span]]) -> None:
            for _record, span in some:
                fresh[starts[span.space] :][_span_bytes(span)] = True

        # A plain store anywhere in the launch clears: if it comes too late, that is a race.
        mark([store for store in stores if not store[0].detail.atomic])
        findings = []
        if atomics and mirror.blank:
            itemsize = mirror.host.itemsize
            spoilt = (mirror.written == self.device.garbage_byte).reshape(-1, itemsize).all(axis=1)
            garbage = spoilt.repeat(itemsize) & ~mirror.stored & ~fresh
            met = (s for s in atomics if garbage[starts[s[1].space] :][_span_bytes(s[1])].any())
            findings = [_uncleared(*first)] if (first := next(met, None)) else []
        mark(atomics)
        mirror.stored |= fresh
        mirror.hide(fresh, self._rng)
        return findings


def _uncleared(record: Record, span: Span) -> Finding:
    message = _(
        "{op} is atomic, so it combines with what {array} holds, and {array} was never cleared. "
        "Start a sum from `np.zeros`, not from `np.empty`. To overwrite, call set_atomic_none() "
        "first."
    ).format(op=record.label, array=span.space.name)
    text = messages.with_source(message, record.core.name, record.site, None)
    return Finding("uninitialized", "error", text, record.site)
