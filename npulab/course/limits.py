"""The grader's limits, and the warning that a learner gets whose notebook comes near them."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from npulab.language import _

MARGIN = 3  # the machine that grades may be so much slower than the learner's


@dataclass(frozen=True)
class Limits:
    cell_seconds: float = 30  # for one top-level statement of a cell
    check_seconds: float = 60
    notebook_seconds: float = 600
    memory_mib: float = 2048


class Stopwatch:
    """The processor time of each cell's latest run, and of each exercise's latest check."""

    def __init__(self) -> None:
        self._cells: dict[object, tuple[float, str]] = {}
        self._checks: dict[str, float] = {}
        self._started = time.process_time()

    def watch(self, shell: Any) -> None:
        def start(_info: object) -> None:
            self._started = time.process_time()

        def stop(result: Any) -> None:
            if result and result.success:
                cell = result.info.raw_cell.strip()
                seconds = time.process_time() - self._started
                self._cells[result.info.cell_id or cell] = seconds, cell.partition("\n")[0]

        shell.events.register("pre_run_cell", start)
        shell.events.register("post_run_cell", stop)

    @contextmanager
    def checking(self, exercise_id: str) -> Iterator[None]:
        before = time.process_time()
        yield
        self._checks[exercise_id] = time.process_time() - before
        self._started += self._checks[exercise_id]  # a check has its own limit

    def warning(self, exercise_id: str) -> str:
        """What may pass a limit when the notebook is graded, if anything."""
        cell_s, line = max(self._cells.values(), default=(0.0, ""))
        # A check runs as a try_out, as itself, and again at the notebook's end.
        total_s = sum(cell[0] for cell in self._cells.values()) + 3 * sum(self._checks.values())
        for what, seconds, limit in (
            (_("This check"), self._checks[exercise_id], Limits.check_seconds),
            (_("The cell `{line}`").format(line=line[:40]), cell_s, Limits.cell_seconds),
            (_("This notebook"), total_s, Limits.notebook_seconds),
        ):
            if seconds > limit / MARGIN:
                return _(
                    "{what} takes {seconds:.0f} s to simulate. `npulab grade` has a time limit of "
                    "{limit} s, perhaps on a slower machine, and gives no marks for what it stops."
                ).format(what=what, seconds=seconds, limit=limit)
        return ""


stopwatch = Stopwatch()
