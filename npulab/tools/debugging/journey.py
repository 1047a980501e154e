"""The way of each element from GM to the result, drawn instruction by instruction."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab.runtime.sites import own_line
from npulab.tools.debugging.lineage import Link, Offsets, padding, sources
from npulab.tools.debugging.watching import Call, Operand, Snapshot, Values
from npulab.views import style
from npulab.views.canvas import HATCH, Canvas
from npulab.views.style import MARGIN, WIDTH, heat, shorten, text_width, tint

MOST_STEPS, MOST_BANDS = 10, 64
WHOLE, IN_USE, WINDOW = 256, 512, 32  # elements: see `window`
LEFT, ROW, BAND = 164, 18, 26
SKIPPED, PADDING, UNWRITTEN, WRONG = "masked or skipped", "padding", "never written", "wrong"
MARKS = {SKIPPED: HATCH, PADDING: style.PURPLE, UNWRITTEN: style.ORANGE, WRONG: style.RED}
SOURCE_COLOURS = [tint(each, 0.05) for each in (style.BLUE, style.GREEN, style.MUTED)]
# The trace does not hold the order in which these move elements, so they are followed by value.
_REORDERS = re.compile("brcb|gather|trans|sort")


@dataclass
class Strip:
    """Some elements of an array or a buffer, at one moment. A mark is a key of MARKS, or empty."""

    memory: str
    name: str
    places: range
    values: NDArray[Any]
    marks: NDArray[Any]

    @property
    def pitch(self) -> float:
        return min(34, (WIDTH - LEFT - MARGIN) / len(self.places))

    def x(self, place: int) -> float:
        return LEFT + self.pitch * min(max(place - self.places.start, 0), len(self.places))


def window(size: int, used: range, focus: int | None) -> range:
    """All of a small array. Of another, what lies round `focus`, or else the part in use."""
    if max(size, used.stop) <= WHOLE:
        return range(min(used.start, 0), max(size, used.stop))
    start = used.start if focus is None else max(focus - focus % 8 - WINDOW // 2, used.start)
    return range(start, used.stop)[: IN_USE if focus is None else WINDOW]


def _strip(operand: Operand, seen: Snapshot, focus: Offsets, padded: Offsets) -> Strip:
    span, size, first = operand.span, operand.dtype.itemsize, operand.place(operand.span.start)
    used = range(first, first + seen.values.size)
    centre = operand.place(focus[0]) if focus.size else None
    places = window(operand.size_bytes // size, used, centre)
    index = np.clip(np.array(places) - first, 0, len(used) - 1)
    offsets = span.start + index * size
    touched = (index + first == places) & span.touches(offsets)
    cases = [~touched, np.isin(offsets, padded), seen.unwritten[index]]
    marks = np.select(cases, [SKIPPED, PADDING, UNWRITTEN], "")
    return Strip(span.space.kind, operand.label, places, seen.values[index].astype(float), marks)


def _origins(call: Call, n: int, seen: Snapshot, target: Strip) -> list[tuple[int, int, int]]:
    """For each element that an instruction writes, the first and last that it takes of source n."""
    written, read, op = call.writes[0], call.reads[n], call.record.op
    in_cube = not {written.span.space.kind, read.span.space.kind} <= {"GM", "UB"}
    kept = ~np.isin(target.marks, [SKIPPED, PADDING])
    elements = list(zip(np.array(target.places)[kept], target.values[kept], strict=True))
    if op != "mmad" and (in_cube or _REORDERS.search(op)):
        places = read.place(read.span.offsets()[:: read.dtype.itemsize])
        values = seen.values[places - places[0]].astype(float)
        found, after = [], places[0]
        for place, value in elements:
            same = places[values == value]
            # Of equal values only one is trusted: that which follows the last element's source.
            for origin in same[(same == after) | (same.size == 1)]:
                found.append((place, origin, origin))
                after = origin + 1
        if 2 * len(found) >= len(elements):
            return found
    offsets = (np.array([written.origin + p * written.dtype.itemsize]) for p, _ in elements)
    taken = (read.place(sources(call, offset)[n]) for offset in offsets)
    return [(p, own[0], own[-1]) for (p, _), own in zip(elements, taken, strict=True) if own.size]


def _bands(origins: Iterator[tuple[int, int, int]]) -> list[list[int]]:
    """Neighbours that go side by side, or come from the same elements, make one band."""
    bands: list[list[int]] = []  # first and last place in the target, then in the source
    for place, low, high in origins:
        first, last, lowest, highest = bands[-1] if bands else (0, -2, 0, 0)
        in_step = low == high == highest + 1 and last - first == highest - lowest
        if place == last + 1 and (in_step or (low, high) == (lowest, highest)):
            bands[-1] = [first, place, lowest, high]
        else:
            bands.append([place, place, low, high])
    return bands


def _digits(value: float, room: float) -> str:
    """Up to three, and all those before the point. Nothing, if they do not fit."""
    forms = [f"{value:.0f}"] if abs(value) >= 99.5 else [f"{value:.3g}", f"{value:.2g}"]
    forms += [re.sub(r"^(-?)0\.", r"\1.", form) for form in (*forms, f"{value:.2f}")]
    return next((form for form in forms if text_width(form, 9) < room), "")


class Journey(Canvas):
    """Under each line lie the elements that it reads. Bands lead from them to those it writes."""

    def __init__(
        self, title: str, steps: Sequence[tuple[Link, Values]], ends: list[Strip], more: str
    ) -> None:
        super().__init__(title=title)
        panels = [_strips(link, seen) for link, seen in steps]
        strips = [*ends, *(each for panel in panels for each in panel)]
        values = np.concatenate([each.values[each.marks == ""] for each in strips])
        self._levels, self.height = np.unique(values[np.isfinite(values)]), self.top
        several = len({link.call.record.core for link, _ in steps}) > 1
        for (link, seen), (*reads, target) in zip(steps, panels, strict=True):
            record, site = link.call.record, own_line(link.call.record.site)
            runs = f" → {record.label}" * (record.label not in site.text)
            self._heading(site.text + runs, f"{record.core.name}, " * several + site.place)
            self._step(link.call, seen, reads, target)
        self._heading(more, "")
        for strip in ends:
            self._row(strip)
        used = {mark: fill for mark, fill in MARKS.items() if any(mark in s.marks for s in strips)}
        fills = {"smallest value": heat(0), "largest value": heat(1), **used}
        self.height = self.legend(MARGIN, self.height + 10, fills) + MARGIN - 4

    def _heading(self, code: str, place: str) -> None:
        y, room = self.height + 16, WIDTH - 2 * MARGIN - text_width(place) - 8
        self.line([(MARGIN, y - 10), (WIDTH - MARGIN, y - 10)], style.RULE)
        self.text(MARGIN, y + 1, shorten(code, room, 11, mono=True), size=11, mono=True)
        self.remark(WIDTH - MARGIN, y + 1, place, "end")
        self.height = y + (12 if code else -2)

    def _step(self, call: Call, seen: Values, reads: list[Strip], target: Strip) -> None:
        for source, colour in zip(reads, SOURCE_COLOURS, strict=False):
            self._row(source, colour)
        top, bottom = self.height - 2, self.height + BAND * bool(reads)
        for n, (source, colour) in enumerate(zip(reads, SOURCE_COLOURS, strict=False)):
            start, stop = source.places.start, source.places.stop
            origins = _origins(call, n, seen.reads[n], target)
            in_sight = (each for each in origins if each[1] < stop and each[2] >= start)
            bands = _bands(in_sight)
            for first, last, low, high in bands[:: len(bands) // MOST_BANDS + 1]:
                corners = [(source.x(low), top), (source.x(high + 1), top)]
                corners += [(target.x(last + 1), bottom), (target.x(first), bottom)]
                self.polygon(corners, colour + "38", stroke=colour, stroke_width=0.5)
        self.height = bottom
        self._row(target)

    def _row(self, strip: Strip, colour: str = style.INK) -> None:
        y, pitch, extent = self.height, strip.pitch, f"[{strip.places.start}:{strip.places.stop}]"
        name = shorten(strip.name, LEFT - MARGIN - 34 - text_width(extent, 11), 11) + extent
        self.remark(MARGIN, y + ROW / 2, strip.memory)
        self.text(LEFT - 8, y + ROW / 2, name, size=11, colour=colour, anchor="end")
        ranks = np.searchsorted(self._levels, strip.values) / max(self._levels.size - 1, 1)
        fills = np.array([MARKS.get(m) or heat(r) for m, r in zip(strip.marks, ranks, strict=True)])
        # Narrow cells of one colour are one box, and overlap the next, to leave no seam.
        firsts = np.flatnonzero((pitch > 6) | (fills != np.append("", fills[:-1])))
        widths = pitch * np.diff(firsts, append=len(fills)) + (-1 if pitch > 6 else 0.3)
        for fill in dict.fromkeys(fills):
            boxes = np.c_[LEFT + pitch * firsts, widths][fills[firsts] == fill]
            self.rects(((x, y, width, ROW) for x, width in boxes), fill)
        self.elements.append('<g font-size="9" text-anchor="middle">')  # said once, to save bytes
        for n, (value, mark, fill) in enumerate(zip(strip.values, strip.marks, fills, strict=True)):
            if pitch >= 12 and mark != SKIPPED:
                words = "?" if mark == UNWRITTEN else _digits(value, 0.88 * pitch)
                self.text(LEFT + (n + 0.5) * pitch - 0.5, y + 8, words, colour=style.ink_on(fill))
        self.elements.append("</g>")
        self.height += ROW + 2


def _strips(link: Link, seen: Values) -> list[Strip]:
    """Of what an instruction reads, and last of what it writes."""
    call, reads = link.call, zip(link.call.reads, seen.reads, link.read, strict=True)
    target = _strip(call.writes[0], seen.after[0], link.written, padding(call))
    return [*(_strip(*each, link.written[:0]) for each in reads), target]
