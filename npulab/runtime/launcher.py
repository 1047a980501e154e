"""`launch`: the one way in which a front end runs a kernel."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from enum import IntEnum
from functools import partial
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np

from npulab.machine.memory import Argument
from npulab.machine.trace import CoreKind
from npulab.runtime import notebook, watchdog
from npulab.runtime.arrays import place
from npulab.runtime.chip import Chip
from npulab.runtime.core import Core, active
from npulab.runtime.findings import KernelError
from npulab.runtime.gc_pause import collector_paused
from npulab.runtime.run import Run
from npulab.runtime.session import DEFAULT_MAX_RECORDS, current_session
from npulab.runtime.sites import one_line, without_our_frames

Kernel = Callable[[Core, Mapping[str, Argument]], None]


class KernelType(IntEnum):
    """Which cores a block of the launch gets: AIC is a cube core, AIV a vector core."""

    AIV_ONLY, AIC_ONLY, MIX_AIV_HARD_SYNC, MIX_AIC_HARD_SYNC = range(4)
    MIX_AIV_1_0, MIX_AIC_1_0, MIX_AIC_1_1, MIX_AIC_1_2 = range(4, 8)


MAX_BLOCKS = 65535
_CORES: dict[KernelType, tuple[CoreKind, ...]] = {
    **{kind: ("cube",) if "AIC" in kind.name else ("vector",) for kind in KernelType},
    KernelType.MIX_AIC_1_1: ("cube", "vector"),
    KernelType.MIX_AIC_1_2: ("cube", "vector", "vector"),
}


def checked_blocks(blocks: Any) -> int:
    if isinstance(blocks, bool) or not isinstance(blocks, Integral):
        raise one_line(TypeError(f"the number of cores must be an int, not {blocks!r}"))
    if not 1 <= int(blocks) <= MAX_BLOCKS:
        limits = f"from 1 to {MAX_BLOCKS:,}"
        raise one_line(ValueError(f"the number of cores must be {limits}, not {blocks}"))
    return int(blocks)


@without_our_frames
def launch(
    name: str,
    kernel_type: KernelType,
    blocks: int,
    arrays: Mapping[str, Any],
    kernel: Kernel,
    *,
    insert_sync: bool = False,
    auto_sync: bool = True,
    matmul_cube_only: bool = False,
    wording: Callable[[str], str] = str,
) -> Run:
    """Place the arrays in GM, call `kernel(core, placed)` on every core, and time the result.

    If anything is raised, the arrays are as they were.
    `wording` may put the words of each finding in the front end's own terms.
    """
    if active.core is not None:
        raise RuntimeError(f"a kernel cannot launch another: call {name}(...) without [cores]")
    session = current_session()
    chip = Chip(name, session, _CORES[kernel_type], checked_blocks(blocks), _run_core.__code__)
    if chip.mixed and blocks > chip.resident_blocks:
        most = chip.resident_blocks
        raise ValueError(f"a mixed launch has at most {most} blocks on this chip, not {blocks}")
    placed = place(session, arrays)
    memories = {each.memory.space: each.memory for each in placed.values()}
    chip.memories.update(memories)
    chip.matmul_cube_only, chip.wording = matmul_cube_only, wording
    chip.auto_sync = auto_sync or insert_sync
    chip.cores_apart = kernel_type in (KernelType.AIV_ONLY, KernelType.AIC_ONLY)
    usual_hook = sys.breakpointhook
    if notebook.is_active():  # where debugpy has taken `breakpoint()` over, and ignores it
        sys.breakpointhook = sys.__breakpointhook__
    with collector_paused():
        cores = _make_cores(chip, insert_sync)
        try:
            jobs = (partial(_run_core, core, kernel, placed) for core in cores)
            spin_s = watchdog.SPIN_S * max(session.max_records / DEFAULT_MAX_RECORDS, 1)
            with watchdog.watching(partial(_progress, chip, cores), spin_s):
                chip.turns.run(jobs, on_error=partial(_stop, cores))
            run = chip.finish()
        except BaseException as error:
            for memory in memories.values():
                memory.undo()
            if isinstance(error, KernelError):
                site = error.finding.site
                error.__traceback__ = chip.sites.traceback_to(site, error.__traceback__)
            elif isinstance(error, KeyboardInterrupt):
                vars(error)["_render_traceback_"] = partial(notebook.show_failure, error)
            raise
        finally:
            sys.breakpointhook = usual_hook
            chip.release()
            cores.clear()  # each core holds this list
    session.stale += [space for space, memory in memories.items() if memory.stale]
    session.add(run)
    if run.findings and notebook.is_active() and all(each.warns for each in session.enclosing()):
        notebook.show_warnings(run.findings)
    return run


def _make_cores(chip: Chip, insert_sync: bool) -> list[Core]:
    cores: list[Core] = []
    make = next(filter(None, (each.core_type for each in chip.session.enclosing())), Core)
    numbers = {kind: count() for kind in chip.kinds}
    for kind in list(chip.kinds) * chip.blocks:
        core = make(chip, cores, kind, next(numbers[kind]))
        core.insert_sync = insert_sync
        cores.append(core)
        chip.launch.cores.append(core.trace)
    return cores


def _progress(chip: Chip, cores: list[Core]) -> tuple[int, int]:
    return chip.turns.running, sum(len(core.trace.records) + core.finished for core in cores)


def _stop(cores: list[Core]) -> None:
    """A core that is still running halts at its next instruction."""
    for core in cores:
        core.max_records = 0


def _run_core(core: Core, kernel: Kernel, placed: Mapping[str, Argument]) -> None:
    def note_trouble(*_: object) -> None:
        core.float_trouble = True

    active.core = core
    try:
        with np.errstate(all="call", under="ignore", call=note_trouble):
            kernel(core, placed)
        if core.scalar_ops:
            # The kernel's frame is gone, so its last record, if any, lends the line.
            if core.trace.records:
                core.pinned_site = core.trace.records[-1].site
            core.scalar_work("return", 0)
        core.state.leave(core)
    except watchdog.Spinning as stop:
        site = core.pinned_site or core.chip.sites.end_of(stop.__traceback__)
        core.give_up("the core has issued no instruction for several seconds.", site)
    finally:
        active.core = None
        core.finish()
