"""The runtime that a `main` calls: memory, streams and launches.

Work is done as soon as it is queued. What it has used is remembered until its stream is
synchronised, as on the chip it may still be running. Anything else that uses those bytes is wrong.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import psutil

from npulab.ascendc.building.programs import Program
from npulab.ascendc.host.server import HBM_BYTES, Host
from npulab.ascendc.running import child, launches, pointers
from npulab.machine.device import BLOCK_BYTES
from npulab.machine.trace import Record, Site, Span
from npulab.ops.memory.buffers import round_up
from npulab.runtime import Finding, Run, current_session, messages

MOST_ALLOCATIONS = 4096
DIRECTIONS = ("HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE")
ANY_DIRECTION = 4  # ACL_MEMCPY_DEFAULT
HELD_BACK = 8  # freed buffers of the host that are not given out again, so that a use of one shows


class Use(NamedTuple):
    """Bytes of the host or the device that some work reads or writes."""

    start: int
    stop: int
    writes: bool
    spans: Sequence[Span] = ()  # of a launch, which may leave gaps

    def pieces(self) -> Iterator[tuple[int, int]]:
        if not self.spans:
            yield self.start, self.stop
        array = pointers.address_of(pointers.split(self.start)[0])
        for span in self.spans:
            pitch_bytes = span.pitch_bytes or span.stop - span.start or 1
            for start in range(array + span.start, array + span.stop, pitch_bytes):
                yield start, start + (span.burst_bytes or pitch_bytes)

    def clashes(self, other: Use) -> bool:
        shares = max(self.start, other.start) < min(self.stop, other.stop)
        if shares and (self.writes or other.writes):
            sides, reached = enumerate((self, other)), [0, 0]
            for (start, stop), side in sorted((p, n) for n, use in sides for p in use.pieces()):
                if start < reached[1 - side]:
                    return True
                reached[side] = max(reached[side], stop)
        return False


class Queued(NamedTuple):
    what: str
    site: Site
    use: Use


class Access(NamedTuple):
    """Of an instruction, to the array of this number."""

    number: int
    span: Span
    writes: bool
    record: Record


def _on_device(pointer: int) -> bool:
    return 0 <= pointers.split(pointer)[0] < pointers.ARRAYS


class Main(Host):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._arrays = pointers.Allocations()
        self._written: dict[int, Any] = {}  # for each of their bytes
        self._pinned: dict[int, int] = {}  # the sizes of what aclrtMallocHost gave
        self._fresh: set[int] = set()  # those that the host may yet read unwritten
        self._freed: dict[int, Site] = {}
        self._held: list[Use] = []
        self._streams = [True]  # whether each still exists. 0 is the default one
        # For each stream, its work by allocation, and the host's bytes that it uses.
        self._queued: dict[int, dict[int, list[Queued]]] = {}
        self._busy: dict[int, set[tuple[int, int, int]]] = {}
        self._shared: dict[int, int] = {}  # for each buffer from GmAlloc, its copy on the device
        self._key = 0
        self._configured: tuple[int, int] | None = None
        self._parameters: list[bytes] = []

    def run(self, arguments: Any = ()) -> int:
        if not self.program.has_main:
            self.fail(
                "the program has no main(). To launch its kernels, see npulab.ascendc.compile."
            )
        return super().run(arguments)

    # Streams

    def on_aclrtCreateStream(self) -> int:
        self._streams.append(True)
        return len(self._streams) - 1

    def on_aclrtDestroyStream(self, stream: int) -> None:
        self.on_aclrtSynchronizeStream(stream)
        self._streams[stream] = not stream

    def on_aclrtSynchronizeStream(self, stream: int) -> None:
        self._check_stream(stream)
        self._queued.pop(stream, None)
        self._busy.pop(stream, None)
        self._watch()

    def on_aclrtSynchronizeDevice(self) -> None:
        self._queued, self._busy = {}, {}
        self._watch()

    def _check_stream(self, stream: int) -> None:
        if stream >= len(self._streams) or not self._streams[stream]:
            self.fail("the stream is not from aclrtCreateStream, or has been destroyed.")

    def _watch(self) -> None:
        busy = set().union(*self._busy.values())
        fresh = [(at, at + self._pinned[at], child.FRESH) for at in islice(self._fresh, 64)]
        self.child.watch([*busy, *(use[:3] for use in self._held), *fresh])

    def _do(self, what: str, uses: list[Use], stream: int | None = None) -> None:
        """Check some work against all that other streams may still be doing, and queue it."""
        if stream is not None:
            self._check_stream(stream)
        for use in uses:
            for held in filter(use.clashes, self._held):
                self.fail(f"{what} uses memory that was freed at {self._freed[held.start].place}.")
            others = (work for other, work in self._queued.items() if other != stream)
            for earlier, site, theirs in chain(*(work.get(self._home(use), ()) for work in others)):
                if use.clashes(theirs):
                    doing = "writing" if theirs.writes else "reading"
                    self.fail(
                        f"{what} {'changes' if use.writes else 'reads'} memory that {earlier} "
                        f"({site.place}) may still be {doing}, as its stream has not been "
                        "synchronised. Call aclrtSynchronizeStream first."
                    )
        if stream is not None:
            work, busy = self._queued.setdefault(stream, {}), self._busy.get(stream, set())
            for use in uses:
                work.setdefault(self._home(use), []).append(Queued(what, self.site, use))
            busy |= {use[:3] for use in uses if not _on_device(use.start)}
            self._busy[stream] = set(child.watchable(list(busy)))
            self._watch()

    def _home(self, use: Use) -> int:
        """What tells its allocation from the others."""
        if _on_device(use.start):
            return pointers.split(use.start)[0]
        return self._pinned_at(use.start) or use.start

    def on_touch(self, address: int, size_bytes: int, writes: bool) -> None:
        if _on_device(address):
            self.fail(
                "the host code reads or writes device memory, which only aclrtMemcpy can reach."
            )
        self._do("the host code", [Use(address, address + size_bytes, writes)])
        at = self._pinned_at(address)
        if not writes and at in self._fresh and not self._peek(address, 1)[1].all():
            self._warn("the host code reads bytes", self.site)
            self.child.poke(at, self._peek(at, self._pinned[at])[0])
            self._fresh.remove(at)
            self._watch()

    # Memory

    def on_aclrtMalloc(self, size_bytes: int) -> int:
        room = min(psutil.virtual_memory().available, HBM_BYTES // 2)
        if size_bytes > room or len(self._arrays) >= MOST_ALLOCATIONS:
            self.fail(
                f"aclrtMalloc asks for {size_bytes:,} B. This machine has {room:,} B free, and "
                f"npulab holds up to {MOST_ALLOCATIONS:,} allocations at once."
            )
        # The runtime rounds up to whole blocks. It does not clear them, but they often are zero,
        # and some of the vendor's own samples count on that. So doing so is only a warning.
        whole_bytes = round_up(size_bytes, BLOCK_BYTES)
        pointer = self._arrays.add(np.zeros(whole_bytes, np.uint8))
        self._written[pointers.split(pointer)[0]] = np.zeros(whole_bytes, bool)
        return pointer if size_bytes else 0

    def on_aclrtMallocHost(self, pointer: int, size_bytes: int) -> bool:
        if pointer:
            self._pinned[pointer] = size_bytes
            self._fresh.add(pointer)
            self._watch()
        return not pointer

    def on_aclrtFree(self, pointer: int) -> None:
        number, offset = pointers.split(pointer)
        array = None if offset else self._arrays.pop(number, None)
        self._written.pop(number, None)
        self._free("aclrtFree", "aclrtMalloc", pointer, None if array is None else array.size)

    def on_aclrtFreeHost(self, pointer: int) -> int:
        """Returns what the program is to free now."""
        size_bytes = self._pinned.pop(pointer, None)
        self._free("aclrtFreeHost", "aclrtMallocHost", pointer, size_bytes)
        self._fresh.discard(pointer)
        self._held.append(Use(pointer, pointer + (size_bytes or 0), True))
        oldest = self._held.pop(0).start if len(self._held) > HELD_BACK else 0
        self._watch()
        return oldest

    def _free(self, op: str, maker: str, pointer: int, size_bytes: int | None) -> None:
        if size_bytes is not None:
            self._do(op, [Use(pointer, pointer + size_bytes, True)])
            self._freed[pointer] = self.site
        elif pointer in self._freed:
            self.fail(f"{op} frees memory a second time, after {self._freed[pointer].place}.")
        elif pointer:
            self.fail(f"{op} gets a pointer that is not from {maker}.")

    def on_aclrtMemset(self, pointer: int, room: int, value: int, size_bytes: int) -> None:
        target, written = self._device_bytes("aclrtMemset", pointer, size_bytes, room)
        self._do("aclrtMemset", [Use(pointer, pointer + size_bytes, True)])
        if target is None:
            self.child.poke(pointer, bytes([value & 0xFF]) * size_bytes)
        else:
            target[:], written[:] = value & 0xFF, True

    def on_aclrtMemcpy(
        self, to: int, room: int, source: int, size_bytes: int, stream: int | None = None
    ) -> None:
        op = "aclrtMemcpy" if stream is None else "aclrtMemcpyAsync"
        target, written = self._device_bytes(op, to, size_bytes, room)
        data, is_set = self._device_bytes(op, source, size_bytes, size_bytes)
        uses = [Use(to, to + size_bytes, True), Use(source, source + size_bytes, False)]
        self._do(op, uses, stream)
        stays_put = all(_on_device(each) or self._pinned_at(each) for each in (to, source))
        if stream is not None and not stays_put:
            self.on_aclrtSynchronizeStream(stream)  # with the host's ordinary memory it waits
        if data is None:
            data, is_set = self._peek(source, size_bytes)
        if target is None:
            self.child.poke(to, data)
            if unset := np.count_nonzero(~is_set):
                self._warn(
                    f"{op} fetches {unset:,} B, from byte {np.argmin(is_set):,} on,", self.site
                )
        elif data.size == size_bytes:
            target[:], written[:] = data, is_set

    def on_aclrtMemcpyAsync(
        self, to: int, room: int, source: int, size_bytes: int, kind: int, stream: int
    ) -> None:
        """Unlike aclrtMemcpy, which goes by the pointers alone, this one is steered by its kind."""
        way = 2 * _on_device(source) + _on_device(to)
        if kind != ANY_DIRECTION and to and source and (kind != way or not way):
            self.fail(
                f"aclrtMemcpyAsync needs the kind ACL_MEMCPY_{DIRECTIONS[way]} for these pointers."
                if way
                else "aclrtMemcpyAsync cannot copy from the host to the host. Use memcpy."
            )
        self.on_aclrtMemcpy(to, room, source, size_bytes, stream)

    def _warn(self, what: str, site: Site) -> None:
        message = (
            f"{what} that nothing has written. New memory is not cleared, so on the chip they may "
            "be anything. Clear them with aclrtMemset."
        )
        text = messages.with_source(self.program.reword(message), "in new memory", site, None)
        if site not in (each.site for each in current_session().run.findings):
            finding = Finding("uninitialized", "warning", text, site)
            current_session().add(Run(current_session().device, [], [finding]))

    def _pinned_at(self, pointer: int) -> int:
        """The start of the buffer from aclrtMallocHost that it points into, or 0."""
        return next((at for at, size in self._pinned.items() if 0 <= pointer - at < size), 0)

    def _peek(self, pointer: int, size_bytes: int) -> Any:
        """The host's bytes, and whether each is written. Those that are not come as zeros."""
        skip = pointer % 8
        data = self.child.peek(pointer - skip, round_up(skip + size_bytes, 8))
        words = np.frombuffer(data, np.uint64, len(data) // 8)
        is_set, part = words != child.UNWRITTEN, slice(skip, skip + size_bytes)
        return (words * is_set).view(np.uint8)[part], is_set.repeat(8)[part]

    def _device_bytes(self, op: str, pointer: int, size_bytes: int, room: int) -> Any:
        """The bytes behind a pointer, and whether each is written. None and None on the host."""
        number, offset = pointers.split(pointer)
        if _on_device(pointer) and number not in self._arrays:
            self.fail(f"{op} uses device memory that has been freed.")
        if _on_device(pointer):
            room = min(room, self._arrays[number].size - offset) if offset >= 0 else 0
        elif at := self._pinned_at(pointer):
            room = min(room, at + self._pinned[at] - pointer)
        if size_bytes > room:
            self.fail(f"{op} takes {size_bytes:,} B, where there is room for {max(room, 0):,}.")
        part = slice(offset, offset + size_bytes)
        return [
            each[number][part] if number in each else None for each in (self._arrays, self._written)
        ]

    # The CPU twin's memory, which a launch copies to the device and back

    def on_share(self, pointer: int, size_bytes: int) -> None:
        self._shared[pointer] = self.on_aclrtMalloc(max(size_bytes, 1))

    def on_unshare(self, pointer: int) -> None:
        self.on_aclrtFree(self._shared.pop(pointer, 0))

    def _to_device(self, parameter: dict[str, Any], data: bytes) -> bytes:
        pointer = int.from_bytes(data, "little") if parameter["dtype"] == "pointer" else 0
        if (at := self._pinned_at(pointer)) not in self._shared:
            return data
        self.on_aclrtMemcpy(self._shared[at], self._pinned[at], at, self._pinned[at])
        return np.uint64(self._shared[at] + pointer - at).tobytes()

    def _to_host(self, uses: list[Use]) -> None:
        changed = {pointers.split(use.start)[0] for use in uses if use.writes}
        for at, pointer in self._shared.items():
            if (number := pointers.split(pointer)[0]) in changed:
                is_set = self._written[number].reshape(-1, 8).any(1)
                words = np.where(is_set, self._arrays[number].view(np.uint64), child.UNWRITTEN)
                self.child.poke(at, words.tobytes()[: round_up(self._pinned[at], 8)])

    # Launches

    def on_tiling_key(self, key: int) -> None:
        self._key = key % 2**64

    def on_configure(self, blocks: int, stream: int) -> None:
        self._configured = blocks, stream

    def on_parameter(self, address: int, size_bytes: int) -> None:
        self._parameters.append(self.child.peek(address, size_bytes))

    def on_launch_by_name(self, name: str, *values: Any) -> None:
        kernels = self.program.kernels
        number = next((n for n, each in enumerate(kernels) if each["name"] == name), None)
        if number is None or len(values) != len(kernels[number]["parameters"]):
            self.fail(f"no file has a kernel {name} of {len(values)} parameters.")
        for value, parameter in zip(values, kernels[number]["parameters"], strict=True):
            if parameter["dtype"] == "struct":
                self.on_parameter(value, parameter["size"])
            else:
                dtype = parameter["dtype"].replace("pointer", "uint64")
                self._parameters.append(np.array(value or 0).astype(dtype).tobytes())
        self.on_launch(number)

    def on_launch(self, number: int) -> None:
        name, data = self.program.kernels[number]["name"], self._parameters
        if self._configured is None:
            self.fail(f"{name} is a kernel: launch it as {name}<<<blocks, 0, stream>>>(...).")
        (blocks, stream), self._configured, self._parameters = self._configured, None, []
        shared = list(map(self._to_device, self.program.kernels[number]["parameters"], data))
        launch = launches.Launch(self.program, number, self._arrays, shared)
        launch.key = self._key
        run, numbers = launch.run(blocks), {label: n for n, label in launch.labels.items()}
        accesses = [
            Access(numbers[span.space.name], span, writes, record)
            for record in run.launches[0].records()
            for spans, writes in ((record.reads, False), (record.writes, True))
            for span in spans
            if span.space.kind == "GM" and numbers[span.space.name] in self._written
        ]
        self._follow(accesses)
        for site, board in launch.polled.items():
            written = self._written.get(numbers[board.argument.name])
            if written is not None and not written[board.address :].any():
                self._warn(f"this call polls bytes of {board.argument.name}", site)
        uses = list(_uses(accesses))
        self._do(f"the kernel {name}", uses, stream if shared == data else None)
        self._to_host(uses)

    def _follow(self, accesses: list[Access]) -> None:
        """Note what a launch has written. Warn if it reads, or adds to, what nothing has."""
        for number, span, writes, record in sorted(accesses, key=lambda each: each.record.start):
            written, needs_value = self._written[number], not writes or record.detail.atomic
            if needs_value and _reads_unwritten(span, written):
                verb = "adds to" if writes else "reads"
                self._warn(f"{record.op} {verb} bytes of {span.space.name}", record.site)
            if writes and span.burst_bytes:
                np.put(written, span.offsets(), True, mode="clip")
            elif writes:
                written[span.start : span.stop] = True


def _reads_unwritten(span: Span, written: Any) -> bool:
    if written[span.start : span.stop].all():
        return False
    burst_bytes = span.burst_bytes or span.size_bytes
    unset = ~written.take(span.offsets(), mode="clip").reshape(-1, burst_bytes)
    # In a burst of whole blocks, less than a block is padding.
    return unset.sum(1).max() >= (1 if burst_bytes % BLOCK_BYTES else BLOCK_BYTES)


def _uses(accesses: list[Access]) -> Iterator[Use]:
    """For each array, what a launch has read and what it has written."""
    reach: dict[tuple[int, bool], list[Span]] = {}
    for number, span, writes, _ in accesses:
        reach.setdefault((pointers.address_of(number), writes), []).append(span)
    for (at, writes), spans in reach.items():
        yield Use(at + min(s.start for s in spans), at + max(s.stop for s in spans), writes, spans)
