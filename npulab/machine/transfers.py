"""What a copy between GM and a core costs: on the core's own port, in L2 and in HBM."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from npulab.machine.device import LINE_BYTES, Device
from npulab.machine.l2 import L2, Lines
from npulab.machine.trace import FIX, MTE2, MTE3, Record, Span, Step

REMEMBERED_COPIES = 4096  # bounds the memory of a long launch, and changes no time


def gm_span(record: Record) -> Span:
    """The GM side of a TRANSFER."""
    return record.spans[0 if record.step.pipe == MTE2 else record.step.read_count]


def _with_traffic(step: Step, l2_hit_bytes: int, hbm_bytes: int) -> Step:
    detail = step.detail._replace(l2_hit_bytes=l2_hit_bytes, hbm_bytes=hbm_bytes)
    return replace(step, detail=detail)


@lru_cache(maxsize=4096)
def _lines_of(
    offset: int, extent_bytes: int, burst_bytes: int, pitch_bytes: int
) -> tuple[Lines, int, int, int, int]:
    """How a Span that starts `offset` bytes into a line falls on the lines of L2.

    Returns the lines, their runs, its pieces (one burst's part in one line), its bytes, and the
    bytes charged: each piece counts as a whole line, or as a whole burst if that is less.
    """
    burst_bytes = burst_bytes or extent_bytes
    starts = offset + np.arange(0, extent_bytes - burst_bytes + 1, pitch_bytes or 1)
    first, last = starts // LINE_BYTES, (starts + burst_bytes - 1) // LINE_BYTES
    grid = first[:, None] + np.arange((last - first).max() + 1)
    pieces = grid[grid <= last[:, None]]
    charged_bytes = len(pieces) * min(burst_bytes, LINE_BYTES)
    lines = np.unique(pieces)
    runs = 1 + int(np.count_nonzero(np.diff(lines) > 1))
    return lines, runs, len(pieces), len(starts) * burst_bytes, charged_bytes


class MemorySystem:
    """L2 and HBM during one launch. Each serves the copies of all cores one at a time, in the
    order in which they begin, so that together they can never beat its bandwidth."""

    def __init__(self, device: Device, l2: L2) -> None:
        self.device = device
        self.l2 = l2
        self.l2_rate = device.l2_bytes_per_cycle
        self.hbm_rate = device.hbm_bytes_per_cycle
        stores = {MTE3: device.store_bytes_per_cycle, FIX: device.fixpipe_bytes_per_cycle}
        self.port_rates = {
            "vector": {MTE2: device.ub_load_bytes_per_cycle, **stores},
            "cube": {MTE2: device.l1_load_bytes_per_cycle, **stores},
        }
        self.l2_free = 0.0  # when it will have served every copy so far
        self.hbm_free = 0.0
        self.arrivals: dict[int, float] = {}  # when the lines with an L2 stamp reach L2
        self.users: dict[int, float] = {}  # until when the latest copy at an address is under way
        self.forget_at = REMEMBERED_COPIES
        self.with_traffic = cache(_with_traffic)  # so that like copies still share a step

    def _forget(self, now: float) -> None:
        """Copies that are over cannot touch any that are still to begin."""
        self.arrivals = {stamp: end for stamp, end in self.arrivals.items() if end > now}
        self.users = {address: end for address, end in self.users.items() if end > now}
        self.forget_at = 2 * len(self.users) + REMEMBERED_COPIES

    def move(self, record: Record, begin: float) -> tuple[float, float, float]:
        """Time a TRANSFER. Calls must come in the order of `begin`.

        Returns the cycles that it needs on its port, when the port is free again, and when its
        last byte has arrived. This runs for every copy, so it says `if` where `max` is slower.
        """
        device, l2, step = self.device, self.l2, record.step
        load, detail = step.pipe == MTE2, step.detail
        span = gm_span(record) if 0 < step.read_count < len(record.spans) else None
        if span is None or span.stop <= span.start:
            return device.copy_cycles, begin + device.copy_cycles, begin + device.copy_cycles
        address = span.space.base + span.start
        first, offset = divmod(address if address > 0 else 0, LINE_BYTES)
        lines, runs, pieces, size_bytes, charged_bytes = _lines_of(
            offset, span.stop - span.start, span.burst_bytes, span.pitch_bytes
        )

        # Which bytes have to come from HBM, or go to it?
        fetches = load or detail.atomic
        stamp, on_its_way, absent = l2.filled, 0.0, 0
        if detail.bypass_l2:
            record.step = self.with_traffic(step, 0, size_bytes)
            hbm_bytes = max(charged_bytes, pieces * device.hbm_burst_bytes)
            missed, evicted_bytes = hbm_bytes / LINE_BYTES if fetches else 0, 0
        else:
            absent, newest = l2.touch(first, lines, not load)
            missed = absent if fetches else 0
            evicted_bytes = l2.write_back() * LINE_BYTES if absent else 0
            hit_bytes = size_bytes - size_bytes * absent // len(lines)
            record.step = self.with_traffic(step, hit_bytes, missed * LINE_BYTES + evicted_bytes)
            # Bursts that straddle lines fetch some of them twice.
            hbm_bytes = missed and min(missed * charged_bytes / size_bytes, pieces) * LINE_BYTES
            on_its_way = self.arrivals.get(newest, 0.0)  # a line that an earlier copy asked for

        # How long does it hold its own port?
        port_cycles = max(
            charged_bytes / self.port_rates[step.core.kind][step.pipe],
            pieces * device.burst_cycles,
            device.copy_cycles,
            step.cycles,
        )
        cost = device.same_address_cost if self.users.get(address, 0.0) > begin else 1.0
        if detail.atomic:
            port_cycles *= device.atomic_cost
            cost *= device.atomic_cost
        port_cycles += missed * (device.miss_cycles + device.jump_cycles * runs / len(lines))

        # Then its turn in L2 and in HBM. It is through when the slowest of the three is.
        turn = begin if begin > self.l2_free else self.l2_free
        self.l2_free = turn + cost * charged_bytes / self.l2_rate
        free = begin + port_cycles if begin + port_cycles > self.l2_free else self.l2_free
        if absent and not fetches:  # a store's new lines queue with those that loads ask for
            free = max(free, begin + device.store_wait_share * (self.hbm_free - begin))
        if hbm_bytes or evicted_bytes:
            hbm_bytes = cost * hbm_bytes + device.write_back_cost * evicted_bytes
            turn = begin if begin > self.hbm_free else self.hbm_free
            self.hbm_free = turn + (hbm_bytes + device.hbm_copy_bytes) / self.hbm_rate
            free = free if free > self.hbm_free else self.hbm_free
        self.users[address] = free
        if len(self.users) > self.forget_at:
            self._forget(begin)

        if not fetches:
            return port_cycles, free, free + device.store_latency_cycles
        end = free + (device.hbm_latency_cycles if missed else device.l2_latency_cycles)
        end = end if end > on_its_way else on_its_way
        if l2.filled > stamp:
            self.arrivals[stamp] = end
        return port_cycles, free, end
