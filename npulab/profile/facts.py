"""The facts about one launch that the diagnosis reasons from."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection

from npulab.machine.timeline import union_length
from npulab.machine.trace import BARRIER, MTE2, TRANSFER, WORK, Launch, Record, S, Space, V
from npulab.profile.formats import format_bytes, format_number
from npulab.profile.metrics import PIPE_NAMES, measure, pipe_label, share
from npulab.profile.sources import located
from npulab.profile.tiles import tiles_of
from npulab.profile.usage import blocks_by_core, core_usage

GM_PIPES = ("MTE2", "MTE3", "FIX")
# Rules of thumb, not properties of the chip.
SATURATED = 0.7  # of the bandwidth that all cores share
OVERLAPPED = 0.75  # the busiest pipe's share of its core's time
NEAR_TIE = 0.9


class LaunchFacts:
    """A launch, seen from the busiest pipe of its busiest core."""

    def __init__(self, launch: Launch, max_cores: int | None = None) -> None:
        self.launch, self.device, self.metrics = launch, launch.device, measure(launch)
        cores = core_usage(launch)
        self.core, self.pipe = max(
            ((core, pipe) for core in cores for pipe in PIPE_NAMES),
            key=lambda pair: pair[0].busy[pair[1]],
        )
        # A copy's busy time includes its latency, so another pipe that is nearly as busy binds.
        for pipe in ("V", "M", "S"):
            near = max(NEAR_TIE * self.core.busy[self.pipe], OVERLAPPED * self.core.cycles)
            if self.pipe in GM_PIPES and self.core.busy[pipe] > near:
                self.pipe = pipe
        self.peers = [core for core in cores if core.kind == self.core.kind]
        self.mixed = len(self.peers) < len(cores)
        self.on_chip = self.device.cores_of(self.core.kind)
        self.allowed = min(max_cores or self.on_chip, self.on_chip)  # the cores that advice may use
        # In a mixed launch the other kind of core may go on long after this one has ended.
        others = [core.cycles for core in cores if core.kind != self.core.kind]
        self.cycles = max([self.core.cycles, *others])
        self.ratio = share(self.core.busy[self.pipe], self.cycles)
        running = launch.cycles - min(block.start for block in launch.cores)
        self.hbm_use = share(self.metrics.hbm_bytes, running * self.device.hbm_bytes_per_cycle)
        self.l2_use = share(self.metrics.gm_bytes, running * self.device.l2_bytes_per_cycle)
        self.saturated = self.pipe in GM_PIPES and max(self.hbm_use, self.l2_use) >= SATURATED
        self.block = blocks_by_core(launch)[self.core.kind, self.core.number][0]
        first = (record.prepared for record in self.block.records if record.pipe != S)
        self.setup = next(first, self.block.start) - self.block.start  # no pipe can overlap it
        after_setup = share(
            self.core.busy[self.pipe], self.cycles - self.setup * (self.pipe != "S")
        )
        self.overlapped = after_setup >= OVERLAPPED
        self.busy = f"{pipe_label(self.pipe)} is busy {self.ratio:.0%} of the time"

    def in_us(self, cycles: float) -> str:
        return format_number(cycles / self.device.clock_mhz)

    def copy_bytes(self, pipe: str) -> float:
        return share(self.core.pipe_bytes[pipe], self.core.instructions[pipe])

    def queues(self, filled_by: int | None = None) -> dict[str, int]:
        """The buffer count of each queue that carries more than one tile."""
        uses = Counter(
            record.buffer.owner
            for record in self.block.records
            if record.buffer and record.op == "alloc_tensor" and filled_by in (None, record.pipe)
        )
        return Counter(buffer.owner for buffer in self.block.buffers if uses[buffer.owner] > 1)

    def tiles(self) -> int:
        return 1 + max((tile or 0 for tile in tiles_of(self.block)), default=0)

    def barriers(self) -> list[Record]:
        """The barriers that stop every pipe, if there are more than a start and an end need."""
        found = [r for r in self.block.records if r.kind == BARRIER and r.pipe == S]
        return found if len(found) > 2 else []

    def loops_in_tile(self) -> bool:
        """Whether a vector line runs several times a tile, so that larger tiles would save none."""
        calls = Counter(r.site for r in self.block.records if r.kind == WORK and r.pipe == V)
        return max(calls.values(), default=0) >= 2 * self.tiles()

    def takes_turns(self) -> bool:
        """Whether successive tiles are loaded to different places."""
        starts: dict[int | None, int] = {}
        for record, tile in zip(self.block.records, tiles_of(self.block), strict=True):
            if record.kind == TRANSFER and record.pipe == MTE2 and record.writes:
                starts[tile] = record.writes[0].start
        return len(set(list(starts.values())[1:])) > 1  # the first may also load constants

    def room_for_a_second_set(self) -> bool:
        """Whether the core writes to at most half of each of its memories."""
        spans = {(s.space, s.start, s.stop) for r in self.block.records for s in r.writes}
        return all(
            2 * union_length(span[1:] for span in spans if span[0] is space) <= space.size_bytes
            for space in self.free_bytes()
        )

    def free_bytes(self) -> dict[Space, float]:
        """What the buffers leave of each memory that they are in."""
        buffers = self.block.buffers
        return {
            space: space.size_bytes
            - union_length((b.start, b.start + b.size_bytes) for b in buffers if b.space is space)
            for space in dict.fromkeys(buffer.space for buffer in buffers)
        }

    def growth(self) -> float:
        """How many times as large all buffers could be, and still fit."""
        rooms = [(space.size_bytes, free) for space, free in self.free_bytes().items()]
        return min((size / max(size - free, 1) for size, free in rooms), default=math.inf)

    def without_room(self, owners: Collection[str]) -> dict[str, Space]:
        """Those of the queues whose memory cannot hold one more buffer for each of them."""
        free = self.free_bytes()
        second = {buffer.owner: buffer for buffer in self.block.buffers if buffer.owner in owners}
        for buffer in second.values():
            free[buffer.space] -= buffer.size_bytes
        return {owner: buffer.space for owner, buffer in second.items() if free[buffer.space] < 0}

    def bandwidth(self) -> str:
        return (
            f"The cores move {format_bytes(self.metrics.gm_bytes)} to and from GM, using "
            f"{self.hbm_use:.0%} of HBM's bandwidth and {self.l2_use:.0%} of L2's."
        )

    def latency_share(self) -> float:
        """The share of MTE2's busy time in which a load on an idle pipe waits for its data."""
        device, exposed, busy, free_from = self.device, 0.0, 0.0, 0.0
        for record in self.block.records:
            if record.kind == TRANSFER and record.pipe == MTE2:
                if record.start > free_from:
                    missed = record.detail.hbm_bytes > 0
                    exposed += device.hbm_latency_cycles if missed else device.l2_latency_cycles
                busy, free_from = busy + record.end - record.start, record.end
        return min(share(exposed, busy), 1.0)

    def evidence(self, pipe: str) -> tuple[str, ...]:
        """The pipes' busy shares, and the line that takes most of one pipe's time."""
        busy = self.core.busy
        lines = {site: c for (site, on), c in self.core.line_cycles.items() if on == pipe and c}
        if not lines:
            return ()
        shares = ", ".join(f"{p} {busy[p] / self.cycles:.0%}" for p in PIPE_NAMES if busy[p])
        site = max(lines, key=lambda site: lines[site])
        where = "goes on the work that leads up to" if pipe == "S" else "is on"
        return (
            f"Busy shares on {self.core.name}: {shares}.",
            f"{lines[site] / busy[pipe]:.0%} of {pipe}'s time {where} {located(site)}: "
            f"`{site.text.strip()}`",
        )
