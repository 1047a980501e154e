"""What holds a run back, how we know, and what to try.

The busiest pipe of the busiest core sets a floor on a launch's time. Each rule below asks one
question about the gap to that floor, or about the floor itself. They are tried in order.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from npulab.machine.trace import MTE2, Launch
from npulab.profile.advice import barrier_advice, copy_advice, larger_tiles, overlap_advice
from npulab.profile.facts import LaunchFacts
from npulab.profile.formats import format_bytes, format_number, plural
from npulab.profile.metrics import PIPE_NAMES, measure, share
from npulab.profile.selection import findings_of, launches_of
from npulab.runtime import Run

# Rules of thumb, not properties of the chip.
LAUNCH_SHARE = 0.6  # of one launch's time
LAUNCHES_SHARE = 0.4  # of the time of several, which can be fused
LATENCY_SHARE = 0.3  # of MTE2's busy time
NEARLY_BUSIEST = 0.8  # of the busiest pipe's time
UNEVEN = 1.3  # the busiest core's work over the mean
CONFLICT_SHARE = 0.2  # of the vector pipe's time
TINY_COPY_BYTES = 2048
TINY_BURST_BYTES = 128
TILING_READS = 32  # up to so many single elements are no loop
_HOIST = "Hoist what does not change out of the loop"


@dataclass(frozen=True)
class Diagnosis:
    # "scalar", "copy", "vector", "cube", "no overlap", "tiny transfers", "bank conflicts",
    # "imbalance", "idle cores", "launch overhead"; "error" for a run that broke a rule, and
    # "none" for one with no launch.
    bottleneck: str
    verdict: str  # one sentence
    mend: str = ""
    lesson: str = ""  # the notebook that treats it, without ".ipynb"
    evidence: tuple[str, ...] = ()
    pipe: str | None = None  # the pipe at fault, or else the busiest
    also: tuple[Diagnosis, ...] = ()  # what else applies, to look at next


def _idle_blocks(facts: LaunchFacts) -> Diagnosis | None:
    idle = sum(not core.instructions for core in facts.peers)
    if 2 * idle < len(facts.peers) or idle == len(facts.peers):
        return None
    return Diagnosis(
        "idle cores",
        f"Idle cores: {idle} of the {len(facts.peers)} cores that were launched get no work.",
        "Cut the work into at least as many parts as there are cores, and give each its own.",
        "04_host_tiling",
    )


def _imbalance(facts: LaunchFacts) -> Diagnosis | None:
    # A copy's time depends on its luck with the shared memory system. Its bytes do not.
    work = [core.pipe_bytes[facts.pipe] or core.busy[facts.pipe] for core in facts.peers]
    uneven = share(max(work) * len(work), math.fsum(work))
    if uneven < UNEVEN or facts.saturated:
        return None
    cycles = [core.cycles for core in facts.peers]
    return Diagnosis(
        "imbalance",
        f"Imbalance: the busiest core has {uneven:.1f} times the mean core's work, and the run "
        "lasts until it ends.",
        "Spread the work evenly: cut it finer, so that no core has more than one part extra.",
        "09_1_matmul_tiling" if facts.core.kind == "cube" else "04_host_tiling",
        (f"Cores run for {facts.in_us(min(cycles))} to {facts.in_us(max(cycles))} µs.",),
    )


def _scalar(facts: LaunchFacts) -> Diagnosis | None:
    if facts.pipe != "S" or (facts.mixed and facts.ratio < 0.5):
        return None
    accesses, block, busy = facts.core.instructions["S"], facts.block, facts.core.busy["S"]
    calls = sum(record.buffer is not None for record in block.records)
    if accesses > max(sum(facts.core.instructions.values()) / 2, TILING_READS):
        evidence = f"The core reads or writes single elements {plural(accesses, 'time')}."
        step = "Replace the loop over `get_value` and `set_value` with vector instructions."
        step, lesson = block.wording(step), "01_vector_add"
    elif (setup := facts.setup) > busy / 2:
        evidence = f"Set-up before the first instruction takes {setup / busy:.0%} of its time."
        step, lesson = (
            "Give each core more work, so that its set-up counts for less.",
            "10_vector_fusion",
        )
    else:
        queues = share(calls * facts.device.queue_call_cycles, busy)
        evidence = "The other pipes wait for the scalar unit to issue their instructions."
        evidence += f" Calls of queues take {queues:.0%} of its time." if calls else ""
        larger = ", and take larger blocks" if facts.core.busy["M"] else ", and use larger tiles"
        larger = larger if facts.growth() >= 2 and not facts.loops_in_tile() else ""
        first = "Pass fewer tensors through queues" if queues > 0.5 else _HOIST
        step = f"{first}{larger}, for fewer instructions."
        # Behind a barrier, the time of the other pipes would take the scalar unit's place.
        step = f"{step} {barrier_advice(facts)}".strip()
        lesson = "12_profiling"
    return Diagnosis("scalar", f"Scalar-bound: {facts.busy}.", step, lesson, (evidence,))


def _tiny_transfers(facts: LaunchFacts) -> Diagnosis | None:
    # Where no pipe is kept busy, tiny loads are the likely cause even if another pipe leads.
    pipe = "MTE2" if facts.pipe == "V" and not facts.overlapped else facts.pipe
    if facts.core.bursts[pipe] < 4:
        return None
    copy_bytes = facts.copy_bytes(pipe)
    burst_bytes = facts.core.pipe_bytes[pipe] / facts.core.bursts[pipe]
    if burst_bytes < min(TINY_BURST_BYTES, copy_bytes):
        what = f"in bursts of {format_bytes(burst_bytes)}"
        step = "Copy longer rows, or whole rows at once, and pick the parts out on the core."
        lesson = "03b_strides"
    elif copy_bytes < TINY_COPY_BYTES and not facts.saturated:
        what = f"{format_bytes(copy_bytes)} at a time"
        step = larger_tiles(facts, pipe) or "Drop or share buffers, to make room for larger tiles."
        if facts.core.instructions["S"] >= facts.core.instructions[pipe]:  # an index for each copy
            step = "Rows picked by index cannot be joined: start many copies before waiting once."
        lesson = "02_double_buffering"
    else:
        return None
    return Diagnosis(
        "tiny transfers",
        f"Tiny transfers: {pipe} moves data {what}, so it pays mostly for starting.",
        step,
        "09_2_matmul_memory" if facts.core.kind == "cube" else lesson,
        (facts.bandwidth(),),
        pipe,
    )


def _bank_conflicts(facts: LaunchFacts) -> Diagnosis | None:
    lost = share(facts.core.conflict_cycles, facts.core.busy["V"])
    if lost < CONFLICT_SHARE or facts.core.busy["V"] < NEARLY_BUSIEST * facts.core.busy[facts.pipe]:
        return None
    if not facts.overlapped and facts.core.conflict_cycles < facts.cycles * (1 - facts.ratio):
        return None  # overlap has more to give
    return Diagnosis(
        "bank conflicts",
        f"Bank conflicts: V is busy {facts.core.busy['V'] / facts.cycles:.0%} of the time, and "
        f"conflicts take {lost:.0%} of that, or "
        f"{facts.core.conflict_cycles / facts.launch.cycles:.0%} of the run.",
        "Pad or offset the buffers, or change the block stride, so that the blocks of one repeat "
        "fall in different UB banks.",
        "05_bank_conflicts",
        pipe="V",
    )


def _no_overlap(facts: LaunchFacts) -> Diagnosis | None:
    if facts.saturated or not facts.core.instructions:
        return None
    # A lone load counts as busy while it waits, so a full MTE2 lane can hide a lack of overlap.
    unhidden = facts.pipe == "MTE2" and all(count == 1 for count in facts.queues(MTE2).values())
    latency = facts.latency_share() if unhidden else 0.0
    floor_cycles = facts.core.busy[facts.pipe]
    if not facts.overlapped and facts.mixed:
        busiest = f"the busiest, the {facts.core.kind} core's {facts.pipe}"
        why = f"of all the cube and vector cores' pipes even {busiest}, works for only"
        why += f" {facts.ratio:.0%} of the launch"
    elif not facts.overlapped:
        busiest = f"the busiest, {facts.pipe}, works only {facts.ratio:.0%} of the time"
        why = f"the pipes wait for each other, and even {busiest}"
    elif latency > LATENCY_SHARE:
        why = f"loads do not queue up, so MTE2 spends {latency:.0%} of its busy time on latency"
        others = [facts.core.busy[pipe] for pipe in PIPE_NAMES if pipe != "MTE2"]
        floor_cycles = max(floor_cycles * (1 - latency), *others)
    else:
        return None
    now_us, floor_us = facts.in_us(facts.cycles), facts.in_us(floor_cycles)
    evidence = f"With full overlap the core could come down from {now_us} towards {floor_us} µs."
    step, lesson = overlap_advice(facts)
    return Diagnosis("no overlap", f"Too little overlap: {why}.", step, lesson, (evidence,))


def _copy(facts: LaunchFacts) -> Diagnosis | None:
    if facts.pipe in ("S", "V", "M"):
        return None
    verdict = f"Copy-bound: {facts.busy}"
    if facts.saturated:
        memory = "HBM" if facts.hbm_use >= facts.l2_use else "L2"
        used = max(facts.hbm_use, facts.l2_use)
        verdict += f", and the cores use {used:.0%} of {memory}'s bandwidth"
    return Diagnosis("copy", verdict + ".", *copy_advice(facts), (facts.bandwidth(),))


def _vector(facts: LaunchFacts) -> Diagnosis | None:
    if facts.pipe != "V":
        return None
    startup_cycles = facts.core.instructions["V"] * facts.device.vector_startup_cycles
    startup = share(startup_cycles, facts.core.busy["V"])
    if startup > 0.5:
        larger = "larger tiles, or " if facts.growth() >= 2 and not facts.loops_in_tile() else ""
        step = f"Give each instruction more data: use {larger}repeats in place of a loop."
        lesson = "03b_strides"
    else:
        step = "Do less vector work for each element: fewer or cheaper instructions, fewer casts."
        lesson = "12_profiling"
    evidence = f"Starting instructions takes {startup:.0%} of V's time."
    return Diagnosis("vector", f"Vector-bound: {facts.busy}.", step, lesson, (evidence,))


def _cube(facts: LaunchFacts) -> Diagnosis | None:
    if facts.pipe != "M":
        return None
    step = "Only less cube work helps: avoid padded blocks, or use a narrower dtype such as int8."
    if len(facts.peers) < facts.allowed:
        cores = f"more of the {facts.on_chip} cube cores"
        step = f"Spread the work over {cores}, or use a narrower dtype."
    rate = share(facts.core.multiply_adds, facts.core.busy["M"])
    evidence = f"While busy, the cube does {format_number(rate)} useful multiply-adds a cycle."
    return Diagnosis("cube", f"Cube-bound: {facts.busy}.", step, "09_1_matmul_tiling", (evidence,))


def _few_cores(facts: LaunchFacts) -> Diagnosis | None:
    # Last of the rules: more cores hide a core's faults without fixing them.
    if 2 * len(facts.peers) > facts.allowed or facts.saturated:
        return None
    if facts.metrics.launch_us > facts.metrics.time_us / 4:
        return None
    return Diagnosis(
        "idle cores",
        f"Idle cores: the launch uses {len(facts.peers)} of the chip's {facts.on_chip} "
        f"{facts.core.kind} cores.",
        "Launch more cores, and split the work between them.",
        "01_vector_add",
    )


def _lone_core(facts: LaunchFacts) -> Diagnosis | None:
    # Overlap gains three times at best. A tile for every core of the chip gains far more.
    alone = len(facts.launch.cores) == 1 and facts.core.kind == "vector"
    return _few_cores(facts) if alone and facts.tiles() >= facts.on_chip else None


_RULES: tuple[Callable[[LaunchFacts], Diagnosis | None], ...] = (
    _idle_blocks,
    _imbalance,
    _scalar,
    _tiny_transfers,
    _bank_conflicts,
    _lone_core,
    _no_overlap,
    _copy,
    _vector,
    _cube,
    _few_cores,
)


def _launch_overhead(run: Run | Launch) -> Diagnosis | None:
    launches, metrics = launches_of(run), measure(run)
    several = len(launches) > 1
    if metrics.launch_us < (LAUNCHES_SHARE if several else LAUNCH_SHARE) * metrics.time_us:
        return None
    return Diagnosis(
        "launch overhead",
        f"Launch overhead: {share(metrics.launch_us, metrics.time_us):.0%} of the time goes on "
        f"starting {plural(len(launches), 'launch') if several else 'the cores'}, as there is so "
        "little work.",
        "Fuse the launches into one."
        if several
        else "Give the launch more work, or start fewer cores: they start one after another.",
        "10_vector_fusion",
        (
            f"The slowest cores run for {format_number(metrics.time_us - metrics.launch_us)} of "
            f"the {format_number(metrics.time_us)} µs.",
        ),
    )


def diagnose(run: Run | Launch, *, max_cores: int | None = None) -> Diagnosis:
    """The bottleneck of a run. Of several kernels, that of the one that takes longest in all.

    No step asks for more than `max_cores`. A run that broke a rule gets no verdict on its speed.
    """
    launches = launches_of(run)
    if errors := findings_of(run, "error"):
        where = f"`{errors[0].kind}` at {errors[0].site.place}"
        return Diagnosis("error", f"Fix the {where} first: until then its speed means nothing.")
    if not launches:
        return Diagnosis("none", "Nothing was launched.")
    kernel_us: defaultdict[str, float] = defaultdict(float)
    for launch in launches:
        kernel_us[launch.name] += launch.time_us
    launch = max(launches, key=lambda launch: (kernel_us[launch.name], launch.cycles))
    facts = LaunchFacts(launch, max_cores)
    found = [_launch_overhead(run), *(rule(facts) for rule in _RULES)]
    first, *rest = (replace(each, pipe=each.pipe or facts.pipe) for each in found if each)
    verdict = first.verdict
    if len(kernel_us) > 1 and not found[0]:
        part = share(kernel_us[launch.name], math.fsum(kernel_us.values()))
        verdict = verdict.replace(":", f" in `{launch.name}` ({part:.0%} of the run):", 1)
    elif min(other.cycles for other in launches) * UNEVEN < launch.cycles and not found[0]:
        which = f"launch {launches.index(launch) + 1} of {len(launches)}"
        verdict = verdict.replace(":", f" in {which}, the longest:", 1)
    # That some pipe is the busiest says nothing once another rule has explained why.
    plain = ("copy", "vector", "cube", first.bottleneck)
    also = tuple(other for other in dict.fromkeys(rest) if other.bottleneck not in plain)
    evidence = first.evidence + facts.evidence(first.pipe or facts.pipe)
    return replace(first, verdict=verdict, evidence=evidence, also=also)
