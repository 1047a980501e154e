"""The stepper: tiles on their way from GM through a core's buffers and back."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from npulab.machine.trace import MTE2, MTE3, PIPES, Buffer, Launch, M, Record, S, Space, Span, V
from npulab.profile.moments import Moment, Walk
from npulab.profile.selection import pick_cores, pick_launch
from npulab.profile.sources import quoted
from npulab.runtime import Run
from npulab.runtime.sites import own_line
from npulab.views.canvas import Canvas, Point
from npulab.views.markup import with_warnings
from npulab.views.style import (
    GREY,
    INK,
    MARGIN,
    MUTED,
    PANEL,
    PAPER,
    RED,
    WIDTH,
    shorten,
    text_width,
    tile_colour,
    tint,
)
from npulab.views.timelines.still import timeline
from npulab.views.view import Picture
from npulab.views.widgets.explorer import Explorer, stepping

_TOP = 66
_SLOT_HEIGHT = 34
_ARRAY_HEIGHT = 50
_MOST_CELLS = 16
_CUBE_COLUMNS = {"L1": 1, "L0A": 2, "L0B": 2, "BT": 2, "L0C": 4}
_HEADINGS = {
    "vector": ("GM", "UB", "vector unit", "UB", "GM"),
    "cube": ("GM", "L1", "L0A, L0B", "cube unit", "L0C", "GM"),
}


class _Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class _Stage:
    """Where everything stands, which is the same at every step."""

    def __init__(self, run: Run | Launch, core: int | str, launch: int) -> None:
        self.launch = pick_launch(run, launch)
        self.core = pick_cores(self.launch, core)[0]
        self.walk = Walk(self.core)
        self.headings = _HEADINGS[self.core.kind]
        self.column_width = 104 if self.core.kind == "vector" else 88
        self.pitch = (WIDTH - 2 * MARGIN - 12 - self.column_width) / (len(self.headings) - 1)
        self.boxes: dict[Buffer | tuple[Space, bool], _Box] = {}
        self.labels: list[tuple[float, float, str]] = []
        self.unit_column = len(self.headings) - 3
        self._ends = [float(_TOP)] * len(self.headings)
        self.unit = self._take(self.unit_column, 56, gap=22)
        for key in self.walk.copies:
            self.boxes[key] = self._take(0 if key[1] else len(self.headings) - 1, _ARRAY_HEIGHT, 10)
        self._place_buffers()
        self.bottom = max(self._ends) + 2
        self.pipes = [PIPES[pipe] for pipe in dict.fromkeys(r.pipe for r in self.walk.work)]
        self.timeline = timeline(
            self.launch, cores=self.core.name, skip_launch=True, sources=False, title=""
        )

    def _left(self, column: int) -> float:
        return MARGIN + 6 + column * self.pitch

    def _take(self, column: int, height: float, gap: float) -> _Box:
        box = _Box(self._left(column), self._ends[column], self.column_width, height)
        self._ends[column] += height + gap
        return box

    def _place_buffers(self) -> None:
        columns: dict[str, int] = {}
        for record in self.walk.work:
            if record.pipe in (MTE2, MTE3):
                load = record.pipe == MTE2
                for buffer in self.walk.buffers_of(record.writes if load else record.reads):
                    columns.setdefault(buffer.owner, 1 if load else 3)
        owners = defaultdict(list)
        for buffer in self.walk.buffers:
            owners[buffer.owner, buffer.space.kind].append(buffer)
        for (owner, memory), buffers in owners.items():
            column = _CUBE_COLUMNS.get(memory) or columns.get(owner, self.unit_column)
            label = self._take(column, 16, 0)
            self.labels.append((label.x, label.y + 7, owner))
            for buffer in buffers:
                self.boxes[buffer] = self._take(column, _SLOT_HEIGHT, 3)
            self._ends[column] += 6

    def draw(self, step: int) -> Picture:
        moment = self.walk.moment(step)
        now_us = moment.cycle / self.launch.device.clock_mhz
        steps = len(self.walk.cycles)
        title = f"Step {step % steps} of {steps - 1}: {self.core.name} at {now_us:.2f} µs"
        canvas = Canvas(WIDTH, 0, title)
        for column, heading in enumerate(self.headings):
            left = self._left(column)
            if column != self.unit_column:
                canvas.rect(left - 6, 40, self.column_width + 12, self.bottom - 40, radius=5)
                canvas.text(left + self.column_width / 2, 53, heading, anchor="middle", bold=True)
        for x, y, owner in self.labels:
            canvas.remark(x, y, shorten(owner, self.column_width, 11))
        for key, box in self.boxes.items():
            if isinstance(key, Buffer):
                self._draw_buffer(canvas, box, key, moment)
            else:
                self._draw_array(canvas, box, key, moment)
        self._draw_unit(canvas, moment)
        for record in moment.running:
            self._draw_arrows(canvas, record)

        y = self._write_pipes(canvas, moment, self.bottom + 16) - 14
        canvas.place(self.timeline, 0, y)
        x = self.timeline.scale(now_us)
        top, bottom = y + self.timeline.top, y + self.timeline.bottom
        canvas.line([(x, top + 14), (x, bottom)], RED, width=2)
        canvas.polygon([(x - 5, bottom + 6), (x + 5, bottom + 6), (x, bottom - 2)], RED)
        canvas.height = y + self.timeline.height
        doing = ", ".join(f"{PIPES[r.pipe]} runs {r.label}" for r in moment.running)
        canvas.alt = f"{title}. {doing or 'Every pipe has finished'}"
        return canvas

    def _draw_buffer(self, canvas: Canvas, box: _Box, buffer: Buffer, moment: Moment) -> None:
        contents = moment.buffers[buffer]
        empty = contents.tile is None
        label = "\n".join(filter(None, ("" if empty else f"tile {contents.tile}", contents.state)))
        fill = PAPER if empty else tile_colour(contents.tile)
        canvas.box(*box, label, fill, size=11, dashed=contents.state == "free", tip=buffer.name)

    def _draw_array(
        self, canvas: Canvas, box: _Box, key: tuple[Space, bool], moment: Moment
    ) -> None:
        """An array as a row of the tiles that this core loads from it, or stores to it."""
        (space, load), copies = key, self.walk.copies[key]
        begun = sum(record.start <= moment.cycle for record in copies)
        canvas.rect(*box, PAPER, stroke=GREY, radius=4)
        count = f"{begun} of {len(copies)}"
        name = shorten(space.name, box.width - 18 - text_width(count, 10))
        canvas.text(box.x + 5, box.y + 12, name, bold=True)
        canvas.text(box.x + box.width - 5, box.y + 12, count, size=10, colour=MUTED, anchor="end")
        first = max(begun - 1, 0) // _MOST_CELLS * _MOST_CELLS
        width = (box.width - 9) / min(len(copies), _MOST_CELLS)
        for place, record in enumerate(copies[first : first + _MOST_CELLS]):
            tile = self.walk.tiles[record.index]
            still_there = (first + place >= begun) == load or record in moment.running
            fill = tile_colour(tile) if still_there else tint(tile_colour(tile)) if load else PANEL
            cell = (box.x + 5 + place * width, box.y + 24, width - 1, 20)
            canvas.cell(cell, "" if tile is None else str(tile), fill, 10)

    def _draw_unit(self, canvas: Canvas, moment: Moment) -> None:
        x, _, width, _ = self.unit
        canvas.text(x + width / 2, 53, self.headings[self.unit_column], anchor="middle", bold=True)
        record = next((record for record in moment.running if record.pipe in (V, M)), None)
        tile = self.walk.tiles[record.index] if record else None
        label = shorten(record.label, width - 8, 13) if record else "idle"
        label += "" if tile is None else f"\ntile {tile}"
        canvas.box(*self.unit, label, tile_colour(tile) if record else PAPER, stroke=INK, size=13)

    def _boxes(self, spans: tuple[Span, ...], load: bool) -> list[_Box]:
        """Of the buffers that the spans lie in, or else of their arrays."""
        keys = (self.walk.buffer_at(each.space, each.start) or (each.space, load) for each in spans)
        return [self.boxes[key] for key in dict.fromkeys(keys) if key in self.boxes]

    def _draw_arrows(self, canvas: Canvas, record: Record) -> None:
        sources = self._boxes(record.reads, True)
        targets = self._boxes(record.writes, False)
        if record.pipe in (V, M):
            inputs = [box for box in sources if box not in targets or box.x < self.unit.x]
            pairs = [(box, self.unit) for box in inputs]
            pairs += [(self.unit, box) for box in targets]
        else:
            pairs = [(source, target) for source in sources for target in targets]
        for source, target in pairs:
            points = _route(source, target, self.unit)
            canvas.arrow(points, INK, width=2)
            if record.pipe not in (V, M, S):
                x, y = (points[0][0] + points[-1][0]) / 2, min(points[0][1], points[-1][1]) - 11
                pipe = PIPES[record.pipe]
                canvas.text(x, y, pipe, size=11, anchor="middle", bold=True, halo=True)

    def _write_pipes(self, canvas: Canvas, moment: Moment, y: float) -> float:
        running = {PIPES[record.pipe]: record for record in moment.running}
        for pipe in self.pipes:
            canvas.text(MARGIN, y, pipe, bold=True)
            if record := running.get(pipe):
                tile = self.walk.tiles[record.index]
                what = ("" if tile is None else f"tile {tile}, ") + own_line(record.site).place
                code = shorten(quoted(record.site), WIDTH - MARGIN - 220, 11, mono=True)
                canvas.text(64, y, what)
                canvas.text(220, y, code, size=11, mono=True)
            else:
                canvas.text(64, y, "idle", colour=MUTED)
            y += 17
        return y


def _route(source: _Box, target: _Box, unit: _Box) -> list[Point]:
    y0, y1 = source.y + source.height / 2, target.y + target.height / 2
    if source.x < target.x:
        return [(source.x + source.width, y0), (target.x, y1)]
    if source.x > target.x:
        return [(source.x, y0 + 8), (target.x + target.width, y1 + 8)]
    # Within one column: up its left side to the unit, and down its right side from it.
    edge, out = (source.x, -18) if target == unit else (source.x + source.width, 18)
    y0, y1 = (y + 18 if box == unit else y for y, box in ((y0, source), (y1, target)))
    return [(edge, y0), (edge + out, y0), (edge + out, y1), (edge, y1)]


@with_warnings
def step_picture(run: Run | Launch, step: int, *, core: int | str = 0, launch: int = 0) -> Picture:
    """One step of the stepper, as a still."""
    return _Stage(run, core, launch).draw(step)


def stepper(run: Run | Launch, step: int = 0, *, core: int | str = 0, launch: int = 0) -> Explorer:
    """A widget that walks one core through a launch, a step for each instruction that starts."""
    stage = _Stage(run, core, launch)
    stage.walk.moment(step)  # refuses a step that the slider would silently move
    return stepping(stage.draw, step, len(stage.walk.cycles))
