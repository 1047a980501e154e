"""The next step for a slow kernel. Each is tried against the room that its buffers leave."""

from __future__ import annotations

from collections.abc import Iterable

from npulab.machine.trace import PIPES
from npulab.profile.facts import SATURATED, Case
from npulab.profile.sources import located
from npulab.views.style import format_bytes

FULL_COPY_BYTES = 16 * 1024  # from here on a copy's latency hardly shows
# The queues inside adv.Matmul, and the tiling field that sets each one's buffers.
MATMUL_FIELDS = {
    "Matmul A1": "depth_a1",
    "Matmul B1": "depth_b1",
    "Matmul A2": "db_l0a",
    "Matmul B2": "db_l0b",
    "Matmul CO1": "db_l0c",
}


def _listed(names: Iterable[str]) -> str:
    *most, last = (f"`{name}`" for name in names)
    return f"{', '.join(most)} and {last}" if most else last


def _doubling(case: Case, filled_by: int | None = None) -> str:
    """How to give a second buffer to the queues that have one, or nothing if none has."""
    single = [owner for owner, count in case.queues(filled_by).items() if count == 1]
    single = [name for name in single if name in MATMUL_FIELDS or not name.startswith("Matmul ")]
    if not single:
        return ""
    tight = case.without_room(single)
    names = [owner for owner in single if owner not in tight] or single
    fields = [MATMUL_FIELDS[owner] for owner in names if owner in MATMUL_FIELDS]
    step = (
        f"double {_listed(fields)} in the tiling"
        if fields
        else f"give {_listed(names)} two buffers"
    )
    if len(tight) < len(single):
        return step[0].upper() + step[1:]
    memories = " and ".join(dict.fromkeys(space.kind for space in tight.values()))
    what = "blocks" if case.core.kind == "cube" else "tiles"
    return f"There is no room in {memories} for a second buffer: halve the {what}, then {step}"


def larger_tiles(case: Case, pipe: str) -> str:
    """How large a pipe's copies can get, or nothing if they fill buffers that cannot double."""
    largest_bytes = max((buffer.size_bytes for buffer in case.block.buffers), default=1)
    size_bytes = case.copy_bytes(pipe)
    aim_bytes = min(largest_bytes * case.growth() // 1024 * 1024, FULL_COPY_BYTES)
    if aim_bytes < min(2 * size_bytes, FULL_COPY_BYTES) or size_bytes >= FULL_COPY_BYTES:
        return ""
    return (
        f"Use larger tiles: these copies move {format_bytes(size_bytes)} each, and there is room "
        f"for {format_bytes(aim_bytes)}."
    )


def barrier_mend(case: Case) -> str:
    """How to do without the barriers in a loop, or nothing if it has none."""
    if not (barriers := case.barriers()):
        return ""
    place = located(barriers[1].site)
    several = len({barrier.site for barrier in barriers[1:-1]}) > 1
    which = f"the barriers, such as that at {place}," if several else f"the barrier at {place}"
    if single := _doubling(case):
        return f"Remove {which} and rely on the queues. {single}."
    if case.queues():
        return f"Remove {which} and rely on the queues, which have spare buffers already."
    if case.takes_turns():
        return (
            f"Replace {which} with flags, so that a pipe waits only for the buffer that it needs."
        )
    return f"Replace {which} with queues of two buffers.{_making_room(case)}"


def _making_room(case: Case) -> str:
    return "" if case.room_for_a_second_set() else " Halve the tiles to make room."


def overlap_mend(case: Case) -> tuple[str, str]:
    single = _doubling(case)
    lesson = "09_2_matmul_memory" if case.core.kind == "cube" else "02_double_buffering"
    elsewhere = case.cycles - case.core.cycles + case.core.stall_cycles
    if elsewhere > case.cycles / 4 and case.mixed:
        mend = "Hand results over in smaller parts, so that cube and vector cores work at once."
        lesson = "11_cube_fusion"
    elif elsewhere - case.core.busy["S"] > case.cycles / 4:
        mend = "The core waits long for other cores: meet less often, or do set-up before the wait."
        lesson = "12_profiling"
    elif case.barriers():
        mend = barrier_mend(case)
    elif case.tiles() <= 4 and not single:
        mend = "Cut each core's share into more tiles"
        mend += "." if case.queues() else ", with two buffers in each queue."
    elif single:
        mend = f"{single}, so that one tile moves while another is worked on."
    elif case.queues():
        mend = (
            "The queues have spare buffers: start the next tile's load sooner, or use more tiles, "
            "as the first load and the last store overlap with nothing."
        )
    elif case.takes_turns():
        mend = "Give each buffer its own flags, and let a pipe wait only for the one that it needs."
    else:
        mend = "Use two sets of buffers in turn, so that one tile moves while another is worked on."
        mend += _making_room(case)
    return mend, lesson


def copy_mend(case: Case) -> tuple[str, str]:
    cube = bool(case.core.busy["M"])
    single = _doubling(case, PIPES.index(case.pipe))
    if single and not case.saturated:
        mend = f"{single}, so that the next copy need not wait for a free one."
        return mend, "09_2_matmul_memory" if cube else "02_double_buffering"
    if cube and case.hbm_use >= SATURATED:
        mend = (
            "Fetch less from HBM: order the blocks so that L2 serves what is read again, or store "
            "the operands in a narrower dtype."
        )
        return mend, "09_2_matmul_memory"
    if cube:
        room = any(
            s.kind == "L0C" and 2 * free >= s.size_bytes for s, free in case.free_bytes().items()
        )
        how = "larger blocks or one operand kept in L1" if room else "one operand kept in L1"
        mend = f"Use each loaded byte more often, with {how}, and load longer rows."
        return mend, "09_1_matmul_tiling"
    if not case.saturated and 2 * len(case.peers) <= case.allowed:
        mend = "Use more cores: each brings its own copy pipes, and there is bandwidth to spare."
        return mend, "01_vector_add"
    if not case.saturated and (mend := larger_tiles(case, case.pipe)):
        return mend, "02_double_buffering"
    mend = "Move fewer bytes: fuse this operator with its neighbours, or use a narrower dtype."
    return mend, "10_vector_fusion"
