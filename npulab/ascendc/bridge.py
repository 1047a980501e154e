"""Replaying a child's calls on the simulator, each on the C++ line that made it."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from npulab import ops
from npulab.ascendc import calls, gm, language
from npulab.ascendc.build import Program
from npulab.ascendc.child import Child, Gone
from npulab.machine.memory import Argument
from npulab.machine.trace import Site
from npulab.runtime import Core, KernelType, Run, current_core, launch

TELL, MAKE, ASK = range(3)
STUCK_SECONDS = 60  # the child stops a busy loop itself; this is for one that sleeps
SYSTEM_WORKSPACE_BYTES = 16 << 20
_NOWHERE = Site("<C++>", 0, "", "")
_SIGNALS = {  # by name, as Windows lacks some
    "SIGSEGV": "reaches memory that it does not own, at {address:#x} (a segmentation fault). "
    "Look for a null or stale pointer, an index past a C array, or endless recursion",
    "SIGFPE": "divides an integer by zero",
    "SIGABRT": "aborts: an assert has failed, or an exception was not caught",
    "SIGVTALRM": "has run for seconds without an instruction, so this loop seems endless. "
    "Check that its counter changes, and that an unsigned one is not compared with 0",
}


@dataclass(slots=True)
class Line:
    """One place that calls, with all the calls that lead to it."""

    site: Site
    mode: int
    name: str
    templates: list[Any]
    function: Callable[..., Any] | None = None


def crash_message(number: int, address: int) -> str:
    name = signal.Signals(number).name
    return _SIGNALS.get(name, f"is stopped by {name}").format(address=address)


def misuse(name: str, error: Exception) -> str:
    """Why a call failed, where the simulator's function would not take its arguments."""
    if isinstance(error, calls.Refused):
        return str(error)
    if isinstance(error, TypeError) and "argument" in str(error):
        return (
            f"npulab has no form of {name.lstrip('.')} with these arguments: docs/api.md lists "
            "what it has."
        )
    return f"{name.lstrip('.')}: {error}"


class Bridge:
    """What the host side and the cores of one child share."""

    def __init__(self, program: Program, child: Child) -> None:
        self.program, self.child = program, child
        self.allocations = gm.Allocations()
        self.lines: list[Line] = []
        self._kernel = ""
        self._free_slots: list[int] = []
        self._slots = 0

    def site(self, frames: Sequence[int]) -> Site:
        return self.program.lines.site(frames, self._kernel) or _NOWHERE

    def batch(self, timeout_s: float | None = None) -> Iterator[list[Any]]:
        """The next calls. New lines are noted first, as another core may need them meanwhile."""
        messages = self.child.receive(timeout_s)
        for message in messages:
            if message[0] == "site":
                _, frames, mode, name, (_, *templates) = message
                self.lines.append(Line(self.site(frames), mode, name, templates))
        return (message for message in messages if message[0] != "site")

    def launch(self, name: str, cores: str, names: str, blocks: int, pointers: list[int]) -> Run:
        """Run the kernel that the child has just described."""
        labels = {number: f"allocation {number}" for number in self.allocations}
        passed = zip(names.split(), pointers, strict=False)
        for label, pointer in reversed(list(passed)):
            if (number := gm.split(pointer)[0]) in labels:
                del labels[number]
                labels = {number: label} | labels
        workspace = 0
        if not self.program.names.isdisjoint(("Matmul", "MatmulImpl", "GetSysWorkSpacePtr")):
            workspace = self.allocations.add(np.zeros(SYSTEM_WORKSPACE_BYTES, np.uint8))
            labels[gm.split(workspace)[0]] = "the system workspace"

        def on_core(core: Core, placed: dict[str, Argument]) -> None:
            arguments = {number: placed[label] for number, label in labels.items()}
            self._run_core(core, gm.Placed(self.allocations, arguments), workspace)

        kind, self._kernel = KernelType[self._cores(cores)], name
        try:
            run = launch(
                name or "kernel",
                kind,
                blocks,
                {label: self.allocations[number] for number, label in labels.items()},
                on_core,  # type: ignore[arg-type]
                matmul_cube_only=self.program.cube_only or kind is KernelType.AIC_ONLY,
                wording=partial(language.reword, own_names=self.program.names),
            )
            run.launches[0].compiled = True
            return run
        finally:
            self._kernel = ""
            self.allocations.pop(gm.split(workspace)[0], None)

    def _cores(self, declared: str) -> str:
        """For a kernel that does not say, as the vendor's compiler goes by its instructions."""

        def uses(words: str) -> bool:
            return not self.program.names.isdisjoint(words.split())

        if declared == "vector":  # the vendor's own samples call SyncAll under __vector__
            return "MIX_AIV_1_0" if uses("SyncAll") else "AIV_ONLY"
        if declared:
            return declared
        if uses("Mmad Fixpipe LoadData MatmulImpl") or (uses("Matmul") and self.program.cube_only):
            return "MIX_AIC_1_2" if uses("VECIN VECOUT VECCALC UB") else "AIC_ONLY"
        if uses("Matmul"):
            return "MIX_AIC_1_2"
        return "MIX_AIV_1_0" if uses("SyncAll CrossCoreSetFlag") else "AIV_ONLY"

    def _run_core(self, core: Core, placed: gm.Placed, workspace: int) -> None:
        if not self._free_slots:
            self._free_slots.append(self._slots)
            self._slots += 1
        slot, per_block = self._free_slots.pop(), core.chip.kinds.count(core.kind)
        core.pinned_site = _NOWHERE
        try:
            where = core.block, core.chip.blocks, core.block % per_block, per_block
            self.child.start(slot, *where, core.kind == "cube", workspace)
            self._replay(core, slot, placed)
        except Gone as gone:
            core.abort("crash", f"the kernel {gone}, some time after this line.", core.site())
        finally:
            self._free_slots.append(slot)

    def _replay(self, core: Core, slot: int, placed: gm.Placed) -> None:
        decoder, lines = calls.Decoder(partial(placed.address, core)), self.lines
        decode, objects, calls_left = decoder.each, decoder.objects, 2 * core.max_records + 1000
        while True:
            result = None
            for head, *values in self.batch(STUCK_SECONDS):
                calls_left -= 1
                if type(head) is str:
                    if head == "end":
                        return
                    self._event(core, placed, head, values)
                    continue
                line = lines[head]
                core.pinned_site = line.site
                try:
                    args = decode(values)
                    if line.function is None:
                        line.function = _OWN.get(line.name) or calls.prepare(
                            line.name, decode(line.templates), args
                        )
                    result = line.function(*args)
                except (TypeError, ValueError, AttributeError) as error:
                    core.fail("parameter", misuse(line.name, error))
                if line.mode == MAKE:
                    objects.append(result)
                    result = None
            if calls_left < 0:
                core.give_up("the kernel makes calls without end.", core.site())
            if isinstance(result, ops.GlobalTensor):
                result = placed.pointer(result.get_phy_addr())
            self.child.answer(slot, 0 if result is None else result)

    def _event(self, core: Core, placed: gm.Placed, kind: str, values: list[Any]) -> None:
        if kind == "print":
            print(values[0], end="")
        elif kind == "store":
            placed.store(core, values[0], values[1:])
        else:
            frames, number, address = values
            core.pinned_site = self.site(frames)
            if kind == "crash":
                core.abort("crash", f"the kernel {crash_message(number, address)}.", core.site())
            self.child.poke(*placed.page(core, address), page=True)


def gap_at(site: Site) -> NotImplementedError:
    """The error of an exercise whose gap is still empty."""
    error = NotImplementedError()
    error.add_note(f"{site.place}: put your code in the place of NPULAB_TODO();")
    error.site = site  # type: ignore[attr-defined]
    return error


def _todo() -> NoReturn:
    raise gap_at(current_core().site())


def _failed(condition: str) -> NoReturn:
    core = current_core()
    core.abort("crash", f"an assertion fails: {condition}.", core.site())


_OWN: dict[str, Callable[..., Any]] = {"todo": _todo, "failed": _failed}
