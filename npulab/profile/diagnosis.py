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
from npulab.profile.advice import barrier_mend, copy_mend, larger_tiles, overlap_mend
from npulab.profile.facts import OVERLAPPED, Case
from npulab.profile.metrics import (
    MSPROF_PIPES,
    findings_of,
    launches_of,
    measure_launches,
    share,
)
from npulab.runtime import Run
from npulab.views.style import format_bytes, format_number, plural

# Rules of thumb, not properties of the chip.
LAUNCH_SHARE = 0.6  # of one launch's time
LAUNCHES_SHARE = 0.4  # of the time of several, which can be fused
LATENCY_SHARE = 0.3  # of MTE2's busy time
NEARLY_BUSIEST = 0.8  # of the busiest pipe's time
UNEVEN = 1.3  # the busiest core's work over the mean
CONFLICT_SHARE = 0.2  # of the vector pipe's time
TINY_COPY_BYTES = 2048
TINY_BURST_BYTES = 128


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


def _idle_blocks(case: Case) -> Diagnosis | None:
    idle = sum(not core.instructions for core in case.peers)
    if 2 * idle < len(case.peers) or idle == len(case.peers):
        return None
    return Diagnosis(
        "idle cores",
        f"Idle cores: {idle} of the {len(case.peers)} cores that were launched get no work.",
        "Cut the work into at least as many parts as there are cores, and give each its own.",
        "04_host_tiling",
    )


def _imbalance(case: Case) -> Diagnosis | None:
    # A copy's time depends on its luck with the shared memory system. Its bytes do not.
    work = [core.pipe_bytes[case.pipe] or core.busy[case.pipe] for core in case.peers]
    uneven = share(max(work) * len(work), math.fsum(work))
    if uneven < UNEVEN or case.saturated:
        return None
    times = [core.cycles / case.device.clock_mhz for core in case.peers]
    return Diagnosis(
        "imbalance",
        f"Imbalance: the busiest core has {uneven:.1f} times the mean core's work, and the run "
        "lasts until it ends.",
        "Spread the work evenly: cut it finer, so that no core has more than one part extra.",
        "09_1_matmul_tiling" if case.core.kind == "cube" else "04_host_tiling",
        (f"Cores run for {format_number(min(times))} to {format_number(max(times))} µs.",),
    )


def _scalar(case: Case) -> Diagnosis | None:
    if case.pipe != "S" or (case.mixed and case.ratio < 0.5):
        return None
    accesses = case.core.instructions["S"]
    if accesses > sum(case.core.instructions.values()) / 2:
        evidence = f"The core reads or writes single elements {plural(accesses, 'time')}."
        mend = "Replace the loop over `get_value` and `set_value` with vector instructions."
        lesson = "01_vector_add"
    else:
        evidence = "The other pipes wait for the scalar unit to issue their instructions."
        larger = ", and take larger blocks" if case.core.busy["M"] else ", and use larger tiles"
        larger = larger if case.growth() >= 2 and not case.loops_in_tile() else ""
        mend = f"Hoist what does not change out of the loop{larger}, for fewer instructions."
        # Behind a barrier, the time of the other pipes would take the scalar unit's place.
        mend = f"{mend} {barrier_mend(case)}".strip()
        lesson = "12_profiling"
    return Diagnosis("scalar", f"Scalar-bound: {case.busy}.", mend, lesson, (evidence,))


def _tiny_transfers(case: Case) -> Diagnosis | None:
    # Where no pipe is kept busy, tiny loads are the likely cause even if another pipe leads.
    pipe = "MTE2" if case.pipe == "V" and case.ratio < OVERLAPPED else case.pipe
    if case.core.bursts[pipe] < 4:
        return None
    copy_bytes = case.copy_bytes(pipe)
    burst_bytes = case.core.pipe_bytes[pipe] / case.core.bursts[pipe]
    if burst_bytes < min(TINY_BURST_BYTES, copy_bytes):
        what = f"in bursts of {format_bytes(burst_bytes)}"
        mend = "Copy longer rows, or whole rows at once, and pick the parts out on the core."
        lesson = "03_alignment_and_tails"
    elif copy_bytes < TINY_COPY_BYTES and not case.saturated:
        what = f"{format_bytes(copy_bytes)} at a time"
        mend = larger_tiles(case, pipe) or "Drop or share buffers, to make room for larger tiles."
        if case.core.instructions["S"] >= case.core.instructions[pipe]:  # an index for each copy
            mend = "Rows picked by index cannot be joined: start many copies before waiting once."
        lesson = "02_double_buffering"
    else:
        return None
    return Diagnosis(
        "tiny transfers",
        f"Tiny transfers: {pipe} moves data {what}, so it pays mostly for starting.",
        mend,
        "09_2_matmul_memory" if case.core.kind == "cube" else lesson,
        (case.bandwidth(),),
        pipe,
    )


def _bank_conflicts(case: Case) -> Diagnosis | None:
    lost = share(case.core.conflict_cycles, case.core.busy["V"])
    if lost < CONFLICT_SHARE or case.core.busy["V"] < NEARLY_BUSIEST * case.core.busy[case.pipe]:
        return None
    if case.ratio < OVERLAPPED and case.core.conflict_cycles < case.cycles * (1 - case.ratio):
        return None  # overlap has more to give
    return Diagnosis(
        "bank conflicts",
        f"Bank conflicts: V is busy {case.core.busy['V'] / case.cycles:.0%} of the time, and "
        f"conflicts take {lost:.0%} of that, or "
        f"{case.core.conflict_cycles / case.launch.cycles:.0%} of the run.",
        "Pad or offset the buffers, or change the block stride, so that the blocks of one repeat "
        "fall in different UB banks.",
        "05_bank_conflicts",
        pipe="V",
    )


def _no_overlap(case: Case) -> Diagnosis | None:
    if case.saturated or not case.core.instructions:
        return None
    # A lone load counts as busy while it waits, so a full MTE2 lane can hide a lack of overlap.
    unhidden = case.pipe == "MTE2" and all(count == 1 for count in case.queues(MTE2).values())
    latency = case.latency_share() if unhidden else 0.0
    if case.ratio < OVERLAPPED and case.mixed:
        why = (
            f"of all the cube and vector cores' pipes even the busiest, the {case.core.kind} "
            f"core's {case.pipe}, works for only {case.ratio:.0%} of the launch"
        )
        floor_cycles = case.core.busy[case.pipe]
    elif case.ratio < OVERLAPPED:
        why = (
            f"the pipes wait for each other, and even the busiest, {case.pipe}, works only "
            f"{case.ratio:.0%} of the time"
        )
        floor_cycles = case.core.busy[case.pipe]
    elif latency > LATENCY_SHARE:
        why = f"loads do not queue up, so MTE2 spends {latency:.0%} of its busy time on latency"
        others = [case.core.busy[pipe] for pipe in MSPROF_PIPES if pipe != "MTE2"]
        floor_cycles = max(case.core.busy["MTE2"] * (1 - latency), *others)
    else:
        return None
    now_us, floor_us = (
        format_number(c / case.device.clock_mhz) for c in (case.cycles, floor_cycles)
    )
    evidence = f"With full overlap the core could come down from {now_us} towards {floor_us} µs."
    mend, lesson = overlap_mend(case)
    return Diagnosis("no overlap", f"Too little overlap: {why}.", mend, lesson, (evidence,))


def _copy(case: Case) -> Diagnosis | None:
    if case.pipe in ("S", "V", "M"):
        return None
    verdict = f"Copy-bound: {case.busy}"
    if case.saturated:
        memory = "HBM" if case.hbm_use >= case.l2_use else "L2"
        verdict += (
            f", and the cores use {max(case.hbm_use, case.l2_use):.0%} of {memory}'s bandwidth"
        )
    return Diagnosis("copy", verdict + ".", *copy_mend(case), (case.bandwidth(),))


def _vector(case: Case) -> Diagnosis | None:
    if case.pipe != "V":
        return None
    startup = share(
        case.core.instructions["V"] * case.device.vector_startup_cycles, case.core.busy["V"]
    )
    if startup > 0.5:
        larger = "larger tiles, or " if case.growth() >= 2 and not case.loops_in_tile() else ""
        mend = f"Give each instruction more data: use {larger}repeats in place of a loop."
        lesson = "03_alignment_and_tails"
    else:
        mend = "Do less vector work for each element: fewer or cheaper instructions, fewer casts."
        lesson = "12_profiling"
    evidence = f"Starting instructions takes {startup:.0%} of V's time."
    return Diagnosis("vector", f"Vector-bound: {case.busy}.", mend, lesson, (evidence,))


def _cube(case: Case) -> Diagnosis | None:
    if case.pipe != "M":
        return None
    mend = "Only less cube work helps: avoid padded blocks, or use a narrower dtype such as int8."
    if len(case.peers) < case.allowed:
        mend = (
            f"Spread the work over more of the {case.on_chip} cube cores, or use a narrower dtype."
        )
    rate = share(case.core.multiply_adds, case.core.busy["M"])
    evidence = f"While busy, the cube does {format_number(rate)} useful multiply-adds a cycle."
    return Diagnosis("cube", f"Cube-bound: {case.busy}.", mend, "09_1_matmul_tiling", (evidence,))


def _few_cores(case: Case) -> Diagnosis | None:
    # Last of the rules: more cores hide a core's faults without mending them.
    if 2 * len(case.peers) > case.allowed or case.saturated:
        return None
    if case.metrics.launch_us > case.metrics.time_us / 4:
        return None
    return Diagnosis(
        "idle cores",
        f"Idle cores: the launch uses {len(case.peers)} of the chip's {case.on_chip} "
        f"{case.core.kind} cores.",
        "Launch more cores, and split the work between them.",
        "01_vector_add",
    )


def _lone_core(case: Case) -> Diagnosis | None:
    # Overlap gains three times at best. A tile for every core of the chip gains far more.
    alone = len(case.launch.cores) == 1 and case.core.kind == "vector"
    return _few_cores(case) if alone and case.tiles() >= case.on_chip else None


_RULES: tuple[Callable[[Case], Diagnosis | None], ...] = (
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


def _launch_overhead(launches: list[Launch]) -> Diagnosis | None:
    metrics = measure_launches(launches)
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
        return Diagnosis("error", f"Mend the {where} first: until then its speed means nothing.")
    if not launches:
        return Diagnosis("none", "Nothing was launched.")
    kernel_us: defaultdict[str, float] = defaultdict(float)
    for launch in launches:
        kernel_us[launch.name] += launch.time_us
    launch = max(launches, key=lambda launch: (kernel_us[launch.name], launch.cycles))
    case = Case(launch, max_cores)
    found = [_launch_overhead(launches), *(rule(case) for rule in _RULES)]
    first, *rest = (replace(each, pipe=each.pipe or case.pipe) for each in found if each)
    verdict = first.verdict
    if len(kernel_us) > 1 and not found[0]:
        part = share(kernel_us[launch.name], math.fsum(kernel_us.values()))
        verdict = verdict.replace(":", f" in `{launch.name}` ({part:.0%} of the run):", 1)
    elif min(other.cycles for other in launches) * UNEVEN < launch.cycles and not found[0]:
        which = f"launch {launches.index(launch) + 1} of {len(launches)}"
        verdict = verdict.replace(":", f" in {which}, the longest:", 1)
    # That some pipe is the busiest says nothing once another rule has explained why.
    plain = ("copy", "vector", "cube", first.bottleneck)
    return replace(
        first,
        verdict=verdict,
        evidence=first.evidence + case.evidence(first.pipe or case.pipe),
        also=tuple(other for other in rest if other.bottleneck not in plain),
    )
