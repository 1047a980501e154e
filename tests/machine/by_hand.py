"""Traces built by hand, and a device with round numbers, so that timelines can be worked out."""

from dataclasses import replace

from npulab.machine.device import Device
from npulab.machine.l2 import L2
from npulab.machine.scheduler import schedule
from npulab.machine.trace import (
    BARRIER,
    MTE2,
    MTE3,
    SET,
    TRANSFER,
    WAIT,
    WORK,
    CoreTrace,
    Detail,
    Launch,
    Record,
    Site,
    Space,
    Span,
    Step,
    V,
)

GM = Space("GM", "x", 1 << 24)
UB = Space("UB", "UB", 192 * 1024)

# Every fixed cost is 0 until a test sets it. A core copies one 512 B line in 4 cycles; HBM
# serves one in 2 cycles and L2 in 1.
ROUND = Device(
    **{name: 0 for name in vars(Device()) if name.endswith(("_cycles", "_us", "_share"))},
    **{name: 1 for name in vars(Device()) if name.endswith(("_cost", "_efficiency"))},
    hbm_copy_bytes=0,
    clock_mhz=1000,
    hbm_tb_per_s=0.256,
    l2_tb_per_s=0.512,
    ub_load_bytes_per_cycle=128,
    store_bytes_per_cycle=128,
)


class Core(CoreTrace):
    """Appends records, each on the line with its own number."""

    def __init__(self, block=0):
        super().__init__("vector", block)

    def add(self, kind, pipe, op, scalar_ops=0, reads=(), writes=(), awaits=None, **fields):
        site = Site("test", len(self.records) + 1, "kernel", op)
        step = Step(self, site, scalar_ops, kind, pipe, op, read_count=len(reads), **fields)
        self.records.append(Record(step, reads + writes, awaits))
        return self.records[-1]

    def work(self, pipe, cycles, **fields):
        return self.add(WORK, pipe, "work", cycles=cycles, **fields)

    def load(self, start, size_bytes=0, span=None, **detail):
        span = span or Span(GM, start, start + size_bytes)
        local = Span(UB, 0, span.size_bytes)
        return self.add(
            TRANSFER, MTE2, "load", reads=(span,), writes=(local,), detail=Detail(**detail)
        )

    def store(self, start, size_bytes, **detail):
        span, local = Span(GM, start, start + size_bytes), Span(UB, 0, size_bytes)
        return self.add(
            TRANSFER, MTE3, "store", reads=(local,), writes=(span,), detail=Detail(**detail)
        )

    def set(self, pipe):
        return self.add(SET, pipe, "set_flag")

    def wait(self, pipe, flag=None):
        return self.add(WAIT, pipe, "wait_flag", awaits=flag)

    def barrier(self, pipe):
        return self.add(BARRIER, pipe, "pipe_barrier")


def timed(*cores, l2=None, device=ROUND, **changes):
    launch = Launch("test", replace(device, **changes), list(cores))
    schedule(launch, l2 or L2(launch.device))
    return launch


def times(*records):
    return [(record.start, record.end) for record in records]


def pipeline(buffers, tiles=3):
    """Load 40 cycles, compute 30, store 40, with that many input and output buffers."""
    core, steps = Core(), []
    free_in, free_out = [()] * buffers, [()] * buffers
    for tile in range(tiles):
        core.wait(MTE2, *free_in[tile])
        load = core.load(tile * 5120, 5120)
        core.wait(V, core.set(MTE2))
        core.wait(V, *free_out[tile])
        compute = core.work(V, 30)
        free_in.append((core.set(V),))
        core.wait(MTE3, core.set(V))
        store = core.store((100 + tile) * 5120, 5120)
        free_out.append((core.set(MTE3),))
        steps.append((load, compute, store))
    return core, steps
