"""The part of a run that a timeline shows: which cores, their lanes, and which stretch of time."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from numbers import Integral
from typing import Literal, NamedTuple

from npulab.machine.timeline import critical_path
from npulab.machine.trace import CoreKind, Launch, Site
from npulab.profile.metrics import PIPE_NAMES
from npulab.profile.selection import launches_of, pick_cores
from npulab.profile.usage import blocks_by_core
from npulab.runtime import Run
from npulab.runtime.gc_pause import collector_paused
from npulab.views.timelines.lanes import Lane, add_block

Cores = int | Iterable[int | str] | Literal["all"] | None
Window = tuple[float, float]
CoreKey = tuple[CoreKind, int]


class CoreLanes(NamedTuple):
    name: str
    lanes: list[Lane]
    time_us: float  # that it runs for
    end_us: float


def core_name(key: CoreKey) -> str:
    return f"{key[0]} core {key[1]}"


class Panel:
    """The lanes of the chosen cores of one run."""

    heading = ""

    @collector_paused()
    def __init__(self, run: Run | Launch, cores: Cores, critical: bool) -> None:
        self.launches, self.critical = launches_of(run), critical
        if not self.launches:
            raise ValueError("this run has no launch to draw")
        self.all_cores = sorted({key for each in self.launches for key in blocks_by_core(each)})
        *starts_us, self.time_us = accumulate((x.time_us for x in self.launches), initial=0.0)
        self.starts_us = dict(zip(self.launches, starts_us, strict=True))
        self._path = {record for x in self.launches if critical for record in critical_path(x)}
        self.cores = [self._lanes(key) for key in self._chosen(run, cores) or self._telling_cores()]
        self.lanes = [lane for core in self.cores for lane in core.lanes]

    def _lanes(self, key: CoreKey) -> CoreLanes:
        lanes: dict[str, Lane] = {}
        running_us = end_us = 0.0
        for launch, start_us in self.starts_us.items():
            for block in blocks_by_core(launch).get(key, ()):
                add_block(lanes, block, start_us, launch.device.clock_mhz, self._path)
                running_us += (block.end - block.start) / launch.device.clock_mhz
                end_us = start_us + block.end / launch.device.clock_mhz
        ordered = [lanes[pipe] for pipe in PIPE_NAMES if pipe in lanes]
        return CoreLanes(core_name(key), ordered, running_us, end_us)

    def _chosen(self, run: Run | Launch, cores: Cores) -> list[CoreKey]:
        if cores is None or cores == "all":
            return self.all_cores if cores else []
        wanted = [cores] if isinstance(cores, int | Integral | str) else list(cores)
        blocks = (block for each in wanted for block in pick_cores(run, each))
        # Blocks beyond the chip's cores are drawn in the lanes of the core that they share.
        on_chip = self.launches[0].device.cores_of
        return sorted({(block.kind, block.block % on_chip(block.kind)) for block in blocks})

    def _telling_cores(self) -> list[CoreKey]:
        """The first core of each kind, or the last to end where that one tells more."""
        chosen = []
        for kind in dict(self.all_cores):
            launches = [x for x in self.launches if any(core.kind == kind for core in x.cores)]
            blocks = blocks_by_core(max(launches, key=lambda launch: launch.cycles))
            spans = {key: (b[0].start, b[-1].end) for key, b in blocks.items() if key[0] == kind}
            first, last = min(spans), max(spans, key=lambda key: spans[key][1])
            slower = spans[last][1] - spans[last][0] > 1.3 * (spans[first][1] - spans[first][0])
            everywhere = all(last in blocks_by_core(launch) for launch in launches)
            chosen.append(last if everywhere and (self.critical or slower) else first)
        return chosen

    @cached_property
    def lines(self) -> dict[Site, int]:
        """A number for each source line that gives work to a pipe other than S."""
        sites = (bar.site for lane in self.lanes if lane.pipe != "S" for bar in lane.bars.items)
        return {site: number for number, site in enumerate(dict.fromkeys(sites))}

    def first_start_us(self, launch: Launch) -> float:
        """When the first of a launch's cores starts."""
        return self.starts_us[launch] + min(c.start for c in launch.cores) / launch.device.clock_mhz

    def after_launch(self) -> Window:
        """From just before the first core starts to the end."""
        start = self.first_start_us(self.launches[0])
        return max(start - (self.time_us - start) / 30, 0), self.time_us + 1e-9

    def window_of(self, tiles: Iterable[int]) -> Window:
        wanted = set(tiles)
        bars = [bar for lane in self.lanes for bar in lane.bars.items if bar.tile in wanted]
        if not bars:
            raise ValueError(f"the cores drawn have none of the tiles {sorted(wanted)}")
        start, end = min(bar.start for bar in bars), max(bar.end for bar in bars)
        return max(start - (end - start) / 50, 0), end + (end - start) / 50
