"""Event ids. A pair of pipes has eight, which queues, TPipe and hand-set flags all draw on."""

from __future__ import annotations

from npulab.machine.trace import PIPES, Site
from npulab.ops.enums import HardEvent
from npulab.runtime.core import Core

EVENT_IDS = 8
RESERVED_IDS = 0b11000000
EVENT_PIPES = {event: tuple(map(PIPES.index, event.name.split("_"))) for event in HardEvent}


class Pool:
    """The ids of one event, such as MTE2_V. An id is a bit here, so that queues stay quick."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.taken = 0  # by a queue's flag that is up, or by alloc_event_id
        self.reserved = 0  # those of alloc_event_id
        self.fetched = 0  # ever, by fetch_event_id
        self.kept = RESERVED_IDS  # by the vendor's library, so not to be chosen by hand
        self.by_hand: dict[int, Site] = {}  # raised by set_flag, and not yet waited for
        self.holders: dict[int, str] = {}  # who took each id last

    def lowest_free(self, core: Core, op: str) -> int:
        bit = ~self.taken & (self.taken + 1)
        if bit >> EVENT_IDS:
            core.fail(
                "capacity",
                f"{op} needs an id of {self.name}, but all {EVENT_IDS} are taken, and the chip "
                f"would hang. They are held by {', '.join(self.holders.values())}. A queue's "
                "buffer holds one while it is enqueued, and again once it is freed. Use fewer "
                "buffers, pack several inputs into one, or call free_all_event on a queue "
                "that is done.",
            )
        return bit

    def take(self, core: Core, op: str, holder: str) -> int:
        bit = ~self.taken & (self.taken + 1)
        if bit >> EVENT_IDS or bit in self.by_hand:
            self.lowest_free(core, op)
            self.clash(core, bit, f"{op} of {holder}", "set_flag", self.by_hand[bit])
        self.taken |= bit
        self.holders[bit] = holder
        return bit

    def clash(self, core: Core, bit: int, second: str, first: str, site: Site | None) -> None:
        core.report(
            "race",
            f"{second} raises flag {self.name} {bit.bit_length() - 1}, which is still up for "
            f"{first}. Queues use the same ids as set_flag, and a flag is one bit, so one set is "
            "lost. Take the id from pipe.alloc_event_id, or for a set and a wait back to back "
            "from pipe.fetch_event_id.",
            other=site,
        )


class Pools(dict[tuple[int, ...], Pool]):
    """A core's pools, by source and target pipe."""

    def __missing__(self, pipes: tuple[int, ...]) -> Pool:
        return self.setdefault(pipes, Pool(f"{PIPES[pipes[0]]}_{PIPES[pipes[1]]}"))


def pool_of(core: Core, op: str, event: HardEvent) -> Pool:
    core.expect(op, "event", event, HardEvent)
    return core.state[Pools][EVENT_PIPES[event]]
