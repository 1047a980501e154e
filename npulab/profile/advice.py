"""The next step for a slow kernel. Each is tried against the room that its buffers leave."""

from __future__ import annotations

from collections.abc import Iterable

from npulab.machine.trace import PIPES
from npulab.profile.facts import SATURATED, LaunchFacts
from npulab.profile.formats import format_bytes
from npulab.profile.sources import located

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


def _doubling(facts: LaunchFacts, filled_by: int | None = None) -> str:
    """How to give a second buffer to the queues that have one, or nothing if none has."""
    single = [owner for owner, count in facts.queues(filled_by).items() if count == 1]
    single = [name for name in single if name in MATMUL_FIELDS or not name.startswith("Matmul ")]
    if not single:
        return ""
    tight = facts.without_room(single)
    names = [owner for owner in single if owner not in tight] or single
    fields = [MATMUL_FIELDS[owner] for owner in names if owner in MATMUL_FIELDS]
    step = f"give {_listed(names)} two buffers"
    if fields:
        step = f"double {_listed(fields)} in the tiling"
    if len(tight) < len(single):
        return step[0].upper() + step[1:]
    memories = " and ".join(dict.fromkeys(space.kind for space in tight.values()))
    what = "blocks" if facts.core.kind == "cube" else "tiles"
    return f"There is no room in {memories} for a second buffer: halve the {what}, then {step}"


def larger_tiles(facts: LaunchFacts, pipe: str) -> str:
    """How large a pipe's copies can get, or nothing if they fill buffers that cannot double."""
    largest_bytes = max((buffer.size_bytes for buffer in facts.block.buffers), default=1)
    size_bytes = facts.copy_bytes(pipe)
    aim_bytes = min(largest_bytes * facts.growth() // 1024 * 1024, FULL_COPY_BYTES)
    if aim_bytes < min(2 * size_bytes, FULL_COPY_BYTES) or size_bytes >= FULL_COPY_BYTES:
        return ""
    return (
        f"Use larger tiles: these copies move {format_bytes(size_bytes)} each, and there is room "
        f"for {format_bytes(aim_bytes)}."
    )


def barrier_advice(facts: LaunchFacts) -> str:
    """How to do without the barriers in a loop, or nothing if it has none."""
    if not (barriers := facts.barriers()):
        return ""
    place = located(barriers[1].site)
    several = len({barrier.site for barrier in barriers[1:-1]}) > 1
    which = f"the barriers, such as that at {place}," if several else f"the barrier at {place}"
    if single := _doubling(facts):
        return f"Remove {which} and rely on the queues. {single}."
    if facts.queues():
        return f"Remove {which} and rely on the queues, which have spare buffers already."
    if facts.takes_turns():
        return (
            f"Replace {which} with flags, so that a pipe waits only for the buffer that it needs."
        )
    return f"Replace {which} with queues of two buffers.{_making_room(facts)}"


def _making_room(facts: LaunchFacts) -> str:
    return "" if facts.room_for_a_second_set() else " Halve the tiles to make room."


def overlap_advice(facts: LaunchFacts) -> tuple[str, str]:
    single = _doubling(facts)
    lesson = "09_2_matmul_memory" if facts.core.kind == "cube" else "02_double_buffering"
    elsewhere = facts.cycles - facts.core.cycles + facts.core.stall_cycles
    if elsewhere > facts.cycles / 4 and facts.mixed:
        step = "Hand results over in smaller parts, so that cube and vector cores work at once."
        lesson = "11_cube_fusion"
    elif elsewhere - facts.core.busy["S"] > facts.cycles / 4:
        step = "The core waits long for other cores: meet less often, or do set-up before the wait."
        lesson = "12_profiling"
    elif facts.barriers():
        step = barrier_advice(facts)
    elif facts.tiles() <= 4 and not single:
        step = "Cut each core's share into more tiles"
        step += "." if facts.queues() else ", with two buffers in each queue."
    elif single:
        step = f"{single}, so that one tile moves while another is worked on."
    elif facts.queues():
        step = (
            "The queues have spare buffers: start the next tile's load sooner, or use more tiles, "
            "as the first load and the last store overlap with nothing."
        )
    elif facts.takes_turns():
        step = "Give each buffer its own flags, and let a pipe wait only for the one that it needs."
    else:
        step = "Use two sets of buffers in turn, so that one tile moves while another is worked on."
        step += _making_room(facts)
    return step, lesson


def copy_advice(facts: LaunchFacts) -> tuple[str, str]:
    cube = bool(facts.core.busy["M"])
    single = _doubling(facts, PIPES.index(facts.pipe))
    if single and not facts.saturated:
        step = f"{single}, so that the next copy need not wait for a free one."
        return step, "09_2_matmul_memory" if cube else "02_double_buffering"
    if cube and facts.hbm_use >= SATURATED:
        step = (
            "Fetch less from HBM: order the blocks so that L2 serves what is read again, or store "
            "the operands in a narrower dtype."
        )
        return step, "09_2_matmul_memory"
    if cube:
        free = facts.free_bytes()
        room = any(space.kind == "L0C" and 2 * free[space] >= space.size_bytes for space in free)
        how = "larger blocks or one operand kept in L1" if room else "one operand kept in L1"
        step = f"Use each loaded byte more often, with {how}, and load longer rows."
        return step, "09_1_matmul_tiling"
    if not facts.saturated and 2 * len(facts.peers) <= facts.allowed:
        step = "Use more cores: each brings its own copy pipes, and there is bandwidth to spare."
        return step, "01_vector_add"
    if not facts.saturated and (step := larger_tiles(facts, facts.pipe)):
        return step, "02_double_buffering"
    step = "Move fewer bytes: fuse this operator with its neighbours, or use a narrower dtype."
    return step, "10_vector_fusion"
