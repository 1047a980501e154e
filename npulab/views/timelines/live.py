"""The live timeline. Python sends a core's bars once, and live.js zooms and hovers by itself."""

from __future__ import annotations

import linecache
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets

from npulab.machine.timeline import WORKING
from npulab.machine.trace import PIPES, Launch, Record, S, Site
from npulab.profile.formats import format_bytes
from npulab.profile.metrics import PIPE_JOBS
from npulab.profile.selection import launches_of
from npulab.profile.sources import quoted
from npulab.profile.tiles import tile_of
from npulab.profile.usage import blocks_by_core
from npulab.runtime import Run
from npulab.runtime.sites import detours, own_line
from npulab.views import markup
from npulab.views.display import stack
from npulab.views.notebook import WHEN_DEAD, live_bundle, run_this_cell
from npulab.views.style import GREY, TILE_COLOURS, ink_on
from npulab.views.timelines.lanes import Bar, Wait, period
from npulab.views.timelines.still import Cores, Panel, timeline
from npulab.views.view import View

_WORK, _CRITICAL, _WAIT = range(3)  # as in live.js


class LiveTimeline(anywidget.AnyWidget):
    """Observe `selected` to follow the reader's clicks: `record` is then what was clicked."""

    _esm = Path(__file__).with_name("live.js").read_text("utf-8")
    _css = Path(__file__).with_name("live.css").read_text("utf-8")
    choices: Any = traitlets.List().tag(sync=True)
    core = traitlets.Unicode().tag(sync=True)
    colour = traitlets.Enum(["tile", "line"], "tile").tag(sync=True)
    critical_path = traitlets.Bool(False).tag(sync=True)
    scene: Any = traitlets.Dict().tag(sync=True)
    selected = traitlets.Int(-1).tag(sync=True)  # a place among the scene's bars and waits
    awaited = traitlets.Int(-1).tag(sync=True)  # likewise: what that one waited for
    details = traitlets.Unicode().tag(sync=True)

    def __init__(self, run: Run | Launch, cores: Cores, **settings: Any) -> None:
        self._run = run
        self._items: list[Bar | Wait] = []
        self.still = timeline(run, cores=cores, critical_path=settings["critical_path"])
        panel = Panel(run, cores, critical=settings["critical_path"])
        first = " + ".join(core.name for core in panel.cores)
        names = [first, *(f"{kind} core {number}" for kind, number in panel.all_cores)]
        super().__init__(choices=list(dict.fromkeys(names)), **settings)
        self.core = first
        self.add_class("jupyter-widgets")  # which the stock widgets have, and anywidget leaves off

    @property
    def record(self) -> Record | None:
        if not 0 <= self.selected < len(self._items):
            return None
        item = self._items[self.selected]
        return item.record if isinstance(item, Bar) else item.stall.record

    @traitlets.observe("core")
    def _load(self, _change: object) -> None:
        panel = Panel(self._run, self.core.split(" + "), critical=True)
        self._items = []
        lanes, codes = [], []
        sites: dict[Site, int] = {}
        words: dict[str, int] = {}
        for core in panel.cores:
            for lane in core.lanes:
                own: list[Bar | Wait] = [*lane.bars, *lane.waits]
                first = len(self._items)
                self._items += sorted(own, key=lambda item: item.start)
                name = f"{lane.pipe} {PIPE_JOBS[lane.pipe]}"
                lanes.append(
                    {"core": core.name, "name": name, "from": first, "to": len(self._items)}
                )
                for item in self._items[first:]:
                    kind, tile, site, what = _facts(item, lane.pipe)
                    line = sites.setdefault(site, len(sites))
                    codes.append((kind, tile, line, words.setdefault(what, len(words))))
        with self.hold_sync():
            self.selected = -1
            self.scene = {
                "title": self.still.alt.removeprefix("Timeline of ").partition(", with")[0],
                "end": panel.time_us,
                "lanes": lanes,
                "times": np.array(
                    [(item.start, item.end) for item in self._items], "<f8"
                ).tobytes(),
                "codes": np.array(codes, "<i4").tobytes(),
                "lines": [[own_line(site).place, quoted(site)] for site in sites],
                "words": list(words),
                "fills": [[fill, ink_on(fill)] for fill in (GREY, *TILE_COLOURS)],
                "warnings": stack(self.still.warnings).html(),
                "dead": WHEN_DEAD,
            }

    @traitlets.observe("critical_path")
    def _follow_the_path(self, _change: object) -> None:
        """Go to the core that ends the run, where all of this one would fade."""
        on_path = any(isinstance(item, Bar) and item.critical for item in self._items)
        if self.critical_path and self._items and not on_path:
            blocks = blocks_by_core(launches_of(self._run)[-1])
            kind, number = max(blocks, key=lambda key: blocks[key][-1].end)
            self.core = f"{kind} core {number}"

    @traitlets.observe("selected")
    def _explain(self, _change: object) -> None:
        record = self.record
        if record is None:
            self.details, self.awaited = "", -1
            return
        item = self._items[self.selected]
        # A scalar bar leads up to its record, and waits for nothing.
        leads_up = isinstance(item, Bar) and item.lead_up
        heading = f"Scalar work before {record.op}" if leads_up else _named(record)
        parts: list[object] = [_source(record.site)]
        chain = [] if leads_up else _chain(record.cause)
        if isinstance(item, Wait):
            heading = f"Waiting for {item.reason} before {heading}"
            if item.stall.reason == "queue-full":
                chain = _chain(item.stall.cause)
        elif not leads_up:
            parts += _operands(record)
        parts += [] if leads_up else _reasons(record, chain)
        cause = chain[-1] if chain else None
        bars = (i for i, x in enumerate(self._items) if _is_work(x, cause))
        with self.hold_sync():
            self.details = markup.note(f"{heading}: {period(item)}", stack(parts)).html()
            self.awaited = next(bars, -1)

    def _stand_in(self) -> View:
        return stack(run_this_cell("to zoom, hover and click"), self.still)

    def __repr__(self) -> str:
        return self._stand_in().plain()

    def _repr_mimebundle_(self, **_: Any) -> Any:
        return live_bundle(self, self._stand_in())


def _facts(item: Bar | Wait, pipe: str) -> tuple[int, int, Site, str]:
    if isinstance(item, Wait):
        assert item.stall.record is not None
        return _WAIT, -1, item.stall.record.site, f"waits for {item.reason}"
    kind = _CRITICAL if item.critical else _WORK
    tile = -1 if item.tile is None else item.tile
    return kind, tile, item.record.site, "scalar work" if item.lead_up else item.record.op


def _is_work(item: Bar | Wait, record: Record | None) -> bool:
    return isinstance(item, Bar) and item.record is record and not item.lead_up


def _chain(cause: Record | None) -> list[Record]:
    """The flags that held something up, each by the next, and last the work behind them."""
    chain = []
    while cause is not None:
        chain.append(cause)
        cause = None if cause.kind in WORKING else cause.cause
    return chain


def _reasons(record: Record, chain: list[Record]) -> list[object]:
    """What a record waited for. If that was its issue, what had held the scalar unit."""
    work = [each for each in chain[-1:] if each.kind in WORKING]
    on_scalar = [r for r in chain if r.pipe == S and r.core is record.core and r.end > r.start]
    holder = on_scalar[:1] if record.pipe != S else []
    held = (record.start if record.kind in WORKING else record.end) > record.issued
    if not holder and not work:
        return ["**It waited for** the scalar unit to issue it, and for no other pipe."]
    words = "**It waited for**"
    if holder or (not held and record.pipe != S and record.issued == record.prepared):
        words += " the scalar unit to issue it, which was last held up by"
    parts: list[object] = []
    for cause in dict.fromkeys(holder + work):
        parts += [f"{words} {_named(cause)}, on {cause.core.name}:", _source(cause.site, 0)]
        words = "That waited for"
    return parts


def _named(record: Record) -> str:
    tile = tile_of(record)
    return f"`{record.op}` on {PIPES[record.pipe]}" + ("" if tile is None else f", tile {tile}")


def _operands(record: Record) -> list[str]:
    sides = {"Reads": record.reads, "Writes": record.writes}
    return [
        " ".join(
            f"{verb} {format_bytes(span.size_bytes)} of `{span.space.name}` "
            f"from byte {span.start:,}."
            for verb, spans in sides.items()
            for span in spans
        )
    ]


def _source(site: Site, context: int = 2) -> View:
    """The learner's own line among its neighbours."""
    own = own_line(site)
    lines = [own.place]
    for number in range(max(own.line - context, 1), own.line + context + 1):
        text = linecache.getline(own.file, number).rstrip()
        if number == own.line:
            lines.append(f">{number:>4} | {text or own.text}")
            lines += [f"      | {words}" for words in detours(site)]
        elif text:
            lines.append(f"{number:>5} | {text}")
    return markup.preformatted("\n".join(lines))
