"""What the cores of one launch share, and the checks that need all of them to have ended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from npulab.machine import data_cache, gm_races, scheduler, timeline
from npulab.machine.memory import GlobalMemory
from npulab.machine.races import shared_bytes
from npulab.machine.trace import CoreKind, CoreTrace, Launch, Record, Site, Space, V
from npulab.runtime import messages
from npulab.runtime.findings import WARNING_KINDS, Finding, KernelError, Severity
from npulab.runtime.run import Run
from npulab.runtime.session import Session
from npulab.runtime.sites import Sites
from npulab.runtime.turns import Turns

NOTICEABLE_SHARE = 0.1  # of the launch's time, for a bank conflict to earn a warning
SEVERE_SLOWDOWN = 4  # conflicts this bad are held against the vector pipe's time instead


class State(dict[Callable[[], Any], Any]):
    """State that a family of instructions keeps: one object of each class, made on first use.

    A class with a method `leave(owner)` checks there what the kernel has left behind.
    """

    def __missing__(self, holder: Callable[[], Any]) -> Any:
        return self.setdefault(holder, holder())

    def leave(self, owner: object) -> None:
        for state in list(self.values()):
            if hasattr(state, "leave"):
                state.leave(owner)


class Chip:
    def __init__(
        self, name: str, session: Session, kinds: Sequence[CoreKind], blocks: int, entry: CodeType
    ) -> None:
        """Each block gets one core for each of `kinds`. `entry` is the code that calls a kernel."""
        self.session = session
        self.device = session.device
        self.kinds = kinds
        self.blocks = blocks
        self.mixed = len(set(kinds)) > 1
        self.resident_blocks = min(self.device.cores_of(k) // kinds.count(k) for k in kinds)
        self.matmul_cube_only = False  # a cube core drives its own Matmul, and serves nobody
        self.cores_apart = False  # the kernel's type leaves the hardware that joins cores off
        self.auto_sync = True  # the compiler orders vector instructions, and the scalar unit
        self.flushes = data_cache.Flushes()
        self.wording: Callable[[str], str] = str  # puts a finding in the front end's terms
        self.launch = Launch(name, self.device, [])
        self.memories: dict[Space, GlobalMemory] = {}
        self.logs: dict[Space, list[tuple[Any, ...]]] = defaultdict(list)  # for gm_races.suspects
        self.findings: dict[object, Finding] = {}
        self.state = State()
        self.sites = Sites(entry)
        self.turns = Turns()

    def report(
        self,
        kind: str,
        message: str,
        core: CoreTrace | None,
        site: Site,
        other: Site | None = None,
        severity: Severity | None = None,
    ) -> None:
        severity = severity or ("warning" if kind in WARNING_KINDS else "error")
        # Only the first overflow is news; what follows from it is not.
        key = kind if kind == "overflow" else (kind, severity, site[:2], other and other[:2])
        if key not in self.findings:
            text = self.worded(message, core, site, other)
            self.findings[key] = Finding(kind, severity, text, site, other)
        if severity == "error" and self.session.strict:
            raise KernelError(self.findings[key])

    def worded(self, message: str, core: CoreTrace | None, site: Site, other: Site | None) -> str:
        where = core.name if core else "on the host"
        return messages.with_source(self.wording(message), where, site, other)

    def finish(self) -> Run:
        """When all cores have ended: hold them against each other, and time the launch."""
        self.state.leave(self)
        self._check_global_memory()
        self.logs.clear()  # room for the scheduler
        self.launch.arrays = list(self.memories)
        steps = {record.step for record in self.launch.cores[0].records}
        code = {(self.launch.name, step.site) for step in steps}
        self.launch.warm = code <= self.session.code
        self.session.code |= code
        scheduler.schedule(self.launch, self.session.l2)
        self._check_bank_conflicts()
        return Run(self.device, [self.launch], list(self.findings.values()))

    def release(self) -> None:
        """A traceback may keep the chip alive, so let go of all that is large."""
        for held in (self.memories, self.logs, self.state, self.sites):
            held.clear()

    def _check_global_memory(self) -> None:
        for space, rows in self.logs.items():
            if not (log := gm_races.suspects(rows)):
                continue
            told = set()
            for first, second in gm_races.unordered_pairs(log):
                both_store = all(each.writes and not each.atomic for each in (first, second))
                shared = shared_bytes(first.span, second.span)
                same = both_store and self.memories[space].stores_agree(shared)
                sites = second.record.site, first.record.site
                if first.core_number != second.core_number and (sites, same) not in told:
                    told.add((sites, same))
                    reused = gm_races.reuses_slot(log, first, second)
                    message = messages.core_overlap(first, second, same, reused)
                    self._clash(first, second, message, "warning" if same else "error")
                elif first.core_number == second.core_number and not same:
                    message = messages.race(second.record.core, first[:4], second[:4])
                    self._clash(first, second, message)
            for first, second in gm_races.shared_lines(log):
                self._clash(first, second, messages.shared_line(first, second))
            for first, second, stale in data_cache.incoherent_pairs(log, self.flushes):
                self._clash(first, second, messages.data_cache(first, second, stale))

    def _clash(self, first: Any, second: Any, message: str, severity: Severity = "error") -> None:
        kind = "race" if first.core_number == second.core_number else "core-overlap"
        later, earlier = second.record, first.record
        self.report(kind, message, later.core, later.site, earlier.site, severity)

    def _check_bank_conflicts(self) -> None:
        """Warn of conflicts that hold the launch back, and of severe ones wherever they are."""
        core = max(self.launch.cores, key=lambda each: each.end)
        vector_work = [r for r in core.records if r.spans and r.pipe == V]
        conflicted = [record for record in vector_work if _lost(record)]
        culprits = [r for r in conflicted if r.cycles >= SEVERE_SLOWDOWN * (r.cycles - _lost(r))]
        vector_cycles = sum(record.end - record.start for record in vector_work)
        if sum(map(_lost, culprits)) <= NOTICEABLE_SHARE * vector_cycles:
            threshold = NOTICEABLE_SHARE * self.launch.cycles
            if sum(map(_lost, conflicted)) < threshold:
                return
            culprits = [record for record in timeline.critical_path(self.launch) if _lost(record)]
            if sum(map(_lost, culprits)) < threshold:
                return
        by_site: dict[Site, list[Record]] = defaultdict(list)
        for record in culprits:
            by_site[record.site].append(record)
        worst = max(by_site.values(), key=lambda records: sum(map(_lost, records)))[0]
        message = messages.bank_conflict(worst, sum(map(_lost, culprits)), self.launch.cycles)
        self.report("bank-conflict", message, worst.core, worst.site)


def _lost(record: Record) -> float:
    return record.detail.conflict_cycles
