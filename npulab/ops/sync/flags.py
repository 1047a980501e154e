"""Flags and barriers, between the pipes of a core and between cores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from npulab.machine.data_cache import line_of
from npulab.machine.races import Flag
from npulab.machine.trace import PIPES, Record, S
from npulab.ops.enums import CacheLine, DcciDst, HardEvent, PipeID
from npulab.ops.memory.events import EVENT_IDS, EVENT_PIPES, Pool, pool_of
from npulab.ops.memory.tensors import GlobalTensor, LocalTensor
from npulab.ops.scalars import Int
from npulab.runtime.chip import Chip
from npulab.runtime.core import Core, Signal, current_core
from npulab.runtime.sites import own_place

MOST_POLLS = 2000
CROSS_CORE_COUNT = 15  # the sets that one cross-core flag can count
_NAMES = {event: [f"{event.name} {n}" for n in range(EVENT_IDS)] for event in HardEvent}


class _Raised(dict[str, Flag]):
    """A core's hand-set flags that no wait has taken yet."""

    def leave(self, core: Core) -> None:
        for name, (record, _, _) in self.items():
            core.report(
                "leftover-state",
                f"flag {name} is still up when the kernel ends, and would let a wait in the next "
                "kernel through. Give every set_flag a wait_flag, after the loop if need be.",
                record.site,
            )


def _flag(core: Core, op: str, event: HardEvent, event_id: Int) -> tuple[str, Pool, int]:
    """The flag's name, its pool, and its bit there."""
    pool = pool_of(core, op, event)
    number = core.field(op, "event_id", event_id, 3, "Reuse ids, such as i % 2.")
    return _NAMES[event][number], pool, 1 << number


def set_flag(event: HardEvent, event_id: Int = 0) -> None:
    """Raise a flag once the event's source pipe has finished what it has been given so far."""
    core = current_core()
    (name, pool, bit), raised = _flag(core, "set_flag", event, event_id), core.state[_Raised]
    if pool.taken & ~pool.reserved & bit:
        pool.clash(core, bit, "set_flag", pool.holders[bit], None)
    if bit & pool.kept & ~pool.reserved & ~pool.fetched:
        message = (
            f"flag {name} is reserved. By hand, choose ids 0 to 5, and for M_MTE1 beside a TPipe "
            "3 to 5. Or take one from pipe.alloc_event_id."
        )
        core.report("portability", message, severity="warning")
    if name in raised:
        core.report(
            "race",
            f"flag {name} is set again while it is still up from "
            f"{own_place(raised[name][0].site)}. "
            "A flag is one bit, so one set is lost. Wait for it first, or use another id.",
            other=raised[name][0].site,
        )
    raised[name] = core.set(EVENT_PIPES[event][0], "set_flag", name)
    pool.by_hand[bit] = raised[name][0].site


def wait_flag(event: HardEvent, event_id: Int = 0) -> None:
    """Hold the event's target pipe until the flag is up, and take it down."""
    core = current_core()
    name, pool, bit = _flag(core, "wait_flag", event, event_id)
    pool.by_hand.pop(bit, None)
    flag = core.state[_Raised].pop(name, None)
    if flag is None:
        core.fail(
            "deadlock",
            f"wait_flag waits for ever on flag {name}, as no set_flag has raised it. Match the "
            "event and the id; if the set comes later in a loop, set the flag once before the "
            "loop.",
        )
    core.wait(EVENT_PIPES[event][1], "wait_flag", flag, name)


def _pipe(core: Core, op: str, pipe: PipeID) -> int:
    core.expect(op, "pipe", pipe, PipeID)
    if pipe in (PipeID.PIPE_S, PipeID.PIPE_ALL):
        core.refuse(f"{op} does not take {pipe.name}. Name the pipe that does the work.")
    return PIPES.index(pipe.name.removeprefix("PIPE_"))


def pipe_barrier(pipe: PipeID) -> None:
    """Let a pipe finish before it starts anything more. Only PIPE_ALL orders different pipes."""
    core = current_core()
    drained = S if pipe is PipeID.PIPE_ALL else _pipe(core, "pipe_barrier", pipe)
    core.barrier(drained, "pipe_barrier")


def data_cache_clean_and_invalid(
    entire_type: CacheLine, dst: GlobalTensor | LocalTensor, dcci_dst: DcciDst | None = None
) -> None:
    """Write the scalar unit's cache back to GM and empty it: all of it, or the line at `dst`."""
    core, op = current_core(), "data_cache_clean_and_invalid"
    core.expect(op, "entire_type", entire_type, CacheLine)
    if dcci_dst is DcciDst.CACHELINE_ATOMIC:
        core.refuse(f"{op} has no CACHELINE_ATOMIC on this chip. Use CACHELINE_OUT.")
    core.scalar_work(op, core.device.scalar_gm_cycles)
    if isinstance(dst, GlobalTensor) and dcci_dst is not DcciDst.CACHELINE_UB:
        drop_cached(core, dst if entire_type is CacheLine.SINGLE_CACHE_LINE else None)


def drop_cached(core: Core, at: GlobalTensor | None) -> None:
    """Note that one line, or with None every line, has left the scalar unit's cache."""
    line = None if at is None else line_of(at.argument.memory.space, at.address)
    flushes = core.chip.flushes[core.number, line]
    flushes.append(len(core.trace.records))
    if len(flushes) % MOST_POLLS == 0:
        _refuse_polling(core, core.trace.records[flushes[-MOST_POLLS] :])


def _refuse_polling(core: Core, latest: Sequence[Record]) -> None:
    """Cores take turns here, so one that spins on a value in GM would never let its writer run."""
    places = {(span.space, span.start) for record in latest for span in record.reads}
    if 0 < len(places) <= len(core.peers) and not any(record.writes for record in latest):
        message = (
            "the core keeps reading GM as if waiting for another core's store. npulab does not "
            "model such polling: use sync_all, or a cross-core flag."
        )
        core.abort("deadlock", message, core.site())


class _Counter:
    """One cross-core flag at one core. Its n-th wait needs the n-th set of every source."""

    def __init__(self) -> None:
        self.sources: Sequence[Core] = ()
        self.signals: dict[Core, list[Signal]] = defaultdict(list)
        self.waits: list[Record] = []

    def missing(self) -> list[Core]:
        return [core for core in self.sources if len(self.signals[core]) <= len(self.waits)]

    def ready(self) -> bool:
        latest_first, taken = reversed(self.sources), len(self.waits)  # the last is often late
        return bool(self.sources) and all(len(self.signals[c]) > taken for c in latest_first)


class _Counters(defaultdict[tuple[Core, str], _Counter]):
    def __init__(self) -> None:
        super().__init__(_Counter)

    def leave(self, chip: Chip) -> None:
        for (target, name), counter in () if chip.turns.one_has_failed else self.items():
            for source, signals in counter.signals.items():
                if len(signals) > len(counter.waits) and name != "sync_all":
                    message = (
                        f"{name} is set {len(signals)} time(s), but {target.trace.name} waits for "
                        f"it {len(counter.waits)} time(s). The count would carry into the next "
                        "kernel."
                    )
                    chip.report("leftover-state", message, source.trace, signals[-1].record.site)


def _send(op: str, pipe: int, name: str, sources: list[Core], targets: list[Core]) -> None:
    core, chip = current_core(), current_core().chip
    if chip.blocks > chip.resident_blocks:
        core.fail(
            "deadlock",
            f"{op} needs all blocks running at once, but the launch has {chip.blocks} and the "
            f"chip runs {chip.resident_blocks}. Launch no more blocks than that.",
        )
    signal = core.signal(pipe, op, name)
    for target in targets:
        counter = chip.state[_Counters][target, name]
        counter.sources = sources
        counter.signals[core].append(signal)
        # Only a wait that is ordered before this set is sure to have made room for it.
        freeing = len(counter.signals[core]) - CROSS_CORE_COUNT - 1
        waits = counter.waits[freeing : freeing + 1]
        if freeing >= 0 and not (waits and waits[0].index < signal.known[target.number, S]):
            core.report(
                "race",
                f"{name} may be set a {CROSS_CORE_COUNT + 1}th time before {target.trace.name} has "
                f"taken the first. It counts to {CROSS_CORE_COUNT}, so a set is lost and the chip "
                f"hangs. Change the id every {CROSS_CORE_COUNT} sets, or wait for a flag in "
                "return.",
            )


def _check_kernel_type(core: Core, op: str) -> None:
    if core.chip.cores_apart:
        unit = "AIV" if core.kind == "vector" else "AIC"
        core.report(
            "portability",
            f"{op} runs in a kernel of type {unit}_ONLY, for which the chip leaves off the "
            f"hardware that joins cores. Give the kernel the type MIX_{unit}_1_0: "
            f"@asc.jit(kernel_type=asc.KernelType.MIX_{unit}_1_0), or in C++ "
            f"__mix__({'0, 1' if core.kind == 'vector' else '1, 0'}).",
        )


def _receive(core: Core, op: str, name: str) -> None:
    counter = core.chip.state[_Counters][core, name]
    if not core.chip.turns.wait_until(counter.ready):
        missing = [each.trace.name for each in counter.missing()] or ["any core"]
        others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        number = len(counter.waits) + 1
        lacking = f"call {number} is" if op == name else f"wait {number} on {name} is"
        core.fail(
            "deadlock",
            f"{op} waits for ever: its {lacking} never matched by {missing[0]}{others}. Every "
            "core that takes part must get there equally often, even one that has no data.",
        )
    signals = [counter.signals[source][len(counter.waits)] for source in counter.sources]
    counter.waits.append(core.receive(op, signals, name))


def _cross_core_name(core: Core, op: str, flag_id: Int) -> str:
    return f"cross-core flag {core.field(op, 'flag_id', flag_id, 4, 'Reuse ids.')}"


def cross_core_set_flag(flag_id: Int, mode_id: int, pipe: PipeID) -> None:
    """Count one set at other cores, once `pipe` has finished what it has been given so far.

    Mode 0 joins all cores of this kind, and mode 1 the two vector cores of a pair. Mode 2 goes
    from a cube core to both its vector cores, or from both of them to it.
    """
    core, op = current_core(), "cross_core_set_flag"
    chip, mode_id = core.chip, core.field(op, "mode_id", mode_id, 32)
    if mode_id == 0:
        sources = targets = [each for each in core.peers if each.kind == core.kind]
    elif mode_id == 1 and core.kind == "vector":
        pair = core.group if chip.mixed else core.peers[core.block // 2 * 2 :][:2]
        sources = targets = [each for each in pair if each.kind == "vector"]
    elif mode_id == 2 and chip.mixed:
        sources = [each for each in core.group if each.kind == core.kind]
        targets = [each for each in core.group if each.kind != core.kind]
    else:
        core.refuse(
            f"{op} has mode {mode_id}. Mode 0 joins all cores of a kind, 1 a pair of vector cores, "
            "and 2 the cube and vector cores of a mixed launch "
            "(kernel_type=KernelType.MIX_AIC_1_2)."
        )
    _check_kernel_type(core, op)
    _send(op, _pipe(core, op, pipe), _cross_core_name(core, op, flag_id), sources, targets)


def cross_core_wait_flag(flag_id: Int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Hold back all later instructions until the flag has been set. The set decides the mode."""
    core, op = current_core(), "cross_core_wait_flag"
    _receive(core, op, _cross_core_name(core, op, flag_id))


def _check_zeroed(core: Core, workspace: GlobalTensor, slot: int) -> None:
    own = workspace[slot * 32 // workspace.dtype.size_bytes]
    data, outside = own.load(1, 32, 32)
    if core.compute and outside is None and data.any():
        core.report(
            "uninitialized",
            f"sync_all counts arrivals in {workspace.argument.name}, but this core's 32 B there "
            "are not zero, so the barrier may open early or never. Zero the workspace before the "
            "launch, or call sync_all() with no workspace.",
        )


def sync_all(
    gm_workspace: Any = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: Int = 0,
    is_aiv_only: bool = True,
) -> None:
    """A barrier for all vector cores, and for the cube cores too unless `is_aiv_only`."""
    core = current_core()
    if isinstance(gm_workspace, bool):
        gm_workspace, is_aiv_only = None, gm_workspace
    core.expect("sync_all", "is_aiv_only", is_aiv_only, bool)
    cores = core.peers
    if is_aiv_only and core.chip.mixed:
        if core.kind == "cube":
            return
        cores = [each for each in cores if each.kind == "vector"]
    if gm_workspace is None and ub_workspace is None and not used_cores:
        _check_kernel_type(core, "sync_all")
        if not is_aiv_only and not core.chip.mixed:
            core.fail(
                "deadlock",
                "sync_all with is_aiv_only=False waits for cube and vector cores, but the launch "
                f"has only {core.kind} cores. Leave is_aiv_only=True, or launch both kinds.",
            )
    else:
        # The software form counts in GM, a block for each core. Here it is only looked at.
        if core.field("sync_all", "used_cores", used_cores, 32) > len(cores):
            core.fail("deadlock", f"sync_all waits for {used_cores} cores, of {len(cores)}.")
        cores = cores[: int(used_cores) or None]
        core.expect("sync_all", "gm_workspace", gm_workspace, GlobalTensor)
        core.expect("sync_all", "ub_workspace", ub_workspace, LocalTensor)
        assert ub_workspace is not None
        size_bytes = 32 * len(cores)
        gm_workspace.span("sync_all", 1, size_bytes, size_bytes)
        ub_workspace.span("sync_all", size_bytes)
        if core not in cores:
            return
        _check_zeroed(core, gm_workspace, cores.index(core))
    core.barrier(S, "sync_all")
    _send("sync_all", S, "sync_all", cores, cores)
    _receive(core, "sync_all", "sync_all")
