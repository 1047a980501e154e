"""The chip during one launch: it runs the cores, collects the findings and times the result."""

from __future__ import annotations

import gc
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from npulab.machine import explain, scheduler, sharing, timeline
from npulab.machine.collector import collector_paused
from npulab.machine.core import Core, active
from npulab.machine.findings import WARNING_KINDS, Finding, KernelError, Severity
from npulab.machine.hazards import shared_bytes
from npulab.machine.memory import GlobalMemory
from npulab.machine.run import Run
from npulab.machine.session import Session
from npulab.machine.sites import Sites, trim_misuse
from npulab.machine.trace import CoreKind, CoreTrace, Launch, Record, Site, Space, V
from npulab.machine.turns import Halt, Turns

SWEEP_RECORDS = 150_000
NOTICEABLE_SHARE = 0.1  # of the launch's time, for a bank conflict to earn a warning
SEVERE_SLOWDOWN = 4  # conflicts this bad are held against the vector pipe's time instead


class Chip:
    uncollected_records = 0  # made by all launches since the last full garbage collection

    def __init__(
        self, name: str, settings: Session, kinds: Sequence[CoreKind], blocks: int
    ) -> None:
        """Each of the `blocks` blocks gets one core of each entry of `kinds`."""
        self.settings = settings
        self.device = settings.device
        self.blocks = blocks
        self.mixed = len(set(kinds)) > 1
        self.group_size = len(kinds)
        self.resident_blocks = min(
            self.device.cores_of(kind) // kinds.count(kind) for kind in kinds
        )
        self.sites = Sites(Chip._run_core.__code__)
        self.cores: list[Core] = []
        counts: Counter[str] = Counter()
        for number, kind in enumerate(list(kinds) * blocks):
            self.cores.append(Core(self, kind, counts[kind], number))
            counts[kind] += 1
        self.launch = Launch(name, self.device, [core.trace for core in self.cores])
        self.memories: dict[Space, GlobalMemory] = {}
        self.logs: dict[Space, list[sharing.GlobalAccess]] = defaultdict(list)
        self.at_exit: list[Callable[[], None]] = []
        self.findings: dict[object, Finding] = {}
        self._state: dict[object, Any] = {}
        self._turns = Turns((), self._stop_cores)

    def state(self, holder: Callable[[Chip], Any]) -> Any:
        """This launch's one instance of a class that all cores share, made on first use."""
        if holder not in self._state:
            self._state[holder] = holder(self)
        return self._state[holder]

    def group(self, core: Core) -> list[Core]:
        """The cores of the same block: in a mixed launch, a cube core and then its vector cores."""
        first = core.number - core.number % self.group_size
        return self.cores[first : first + self.group_size]

    def wait_until(self, ready: Callable[[], bool]) -> bool:
        """Let other cores run until `ready()` holds. False if it never will."""
        return self._turns.wait_until(ready)

    def run(self, kernel: Callable[[Core], None]) -> Run:
        """Run the kernel on every core. If anything is raised, GM is as it was."""
        if gc.isenabled() and Chip.uncollected_records > SWEEP_RECORDS:
            gc.collect()  # while paused, the collector has not seen old traces pile up
            Chip.uncollected_records = 0
        with collector_paused():
            try:
                jobs = [partial(self._run_core, core, kernel) for core in self.cores]
                self._turns = Turns(jobs, self._stop_cores)
                self._turns.run()
                for check in self.at_exit:
                    check()
                self._check_global_memory()
                self.logs.clear()  # room for the scheduler
                self.launch.arrays = list(self.memories)
                scheduler.schedule(self.launch, self.settings.l2)
                self._check_bank_conflicts()
                return Run(self.device, [self.launch], list(self.findings.values()))
            except BaseException as error:
                for memory in self.memories.values():
                    memory.undo()
                if isinstance(error, KernelError):
                    site = error.finding.site
                    error.__traceback__ = self.sites.traceback_to(site, error.__traceback__)
                elif isinstance(error, Exception):
                    trim_misuse(error)
                raise
            finally:
                self._release()
                Chip.uncollected_records += sum(len(core.records) for core in self.launch.cores)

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
            text = explain.with_source(message, core.name if core else "on the host", site, other)
            self.findings[key] = Finding(kind, severity, text, site, other)
        if severity == "error" and self.settings.strict:
            raise KernelError(self.findings[key])

    def stop_runaway(self, core: Core) -> NoReturn:
        if self._turns.error is not None:
            raise Halt
        limit, site = self.settings.max_records, core.site()
        message = (
            f"the core has reached the limit of {limit:,} records, flags included. If the loop "
            f"does end, raise the limit: with npulab.simulate(max_records={limit * 4:_})."
        )
        text = explain.with_source(message, core.trace.name, site, None)
        raise KernelError(Finding("record-limit", "error", text, site))

    def _stop_cores(self) -> None:
        for core in self.cores:
            core.max_records = 0

    def _release(self) -> None:
        """Cores and chip refer to each other, so let go of all that is large without delay."""
        self.memories.clear()
        self.logs.clear()
        self._state.clear()
        self.at_exit.clear()
        self.sites.clear()

    def _run_core(self, core: Core, kernel: Callable[[Core], None]) -> None:
        def note_trouble(*_: object) -> None:
            core.float_trouble = True

        active.core = core
        try:
            with np.errstate(all="call", under="ignore", call=note_trouble):
                kernel(core)
            if core.scalar_ops:
                # The kernel's frame is gone, so its last record, if any, lends the line.
                if core.trace.records:
                    core.pinned_site = core.trace.records[-1].site
                core.scalar_work("return", 0)
            for check in core.at_exit:
                check()
        finally:
            active.core = None
            core.finish()

    def _check_global_memory(self) -> None:
        for space, log in self.logs.items():
            for first, second in sharing.unordered_pairs(log):
                both_store = all(each.writes and not each.atomic for each in (first, second))
                shared = shared_bytes(first.span, second.span)
                same = both_store and self.memories[space].stores_agree(shared)
                core, sites = second.record.core, (second.record.site, first.record.site)
                if first.core_number != second.core_number:
                    message = explain.core_overlap(first, second, same)
                    self.report(
                        "core-overlap", message, core, *sites, "warning" if same else "error"
                    )
                elif not same:
                    self.report("race", explain.race(core, first[:3], second[:3]), core, *sites)
            for first, second in sharing.shared_lines(log):
                sites = (second.record.site, first.record.site)
                self.report(
                    "core-overlap", explain.shared_line(first, second), second.record.core, *sites
                )

    def _check_bank_conflicts(self) -> None:
        """Warn of conflicts that hold the launch back, and of severe ones wherever they are."""
        core = max(self.launch.cores, key=lambda each: each.end)
        vector_work = [
            record for record in core.records if record.pipe == V and record.reads + record.writes
        ]
        conflicted = [record for record in vector_work if _lost(record)]
        culprits = [r for r in conflicted if r.cycles >= SEVERE_SLOWDOWN * (r.cycles - _lost(r))]
        if sum(map(_lost, culprits)) <= NOTICEABLE_SHARE * sum(
            r.end - r.start for r in vector_work
        ):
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
        message = explain.bank_conflict(worst, sum(map(_lost, culprits)), self.launch.cycles)
        self.report("bank-conflict", message, worst.core, worst.site)


def _lost(record: Record) -> float:
    return getattr(record.detail, "conflict_cycles", 0)
