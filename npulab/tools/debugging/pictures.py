"""What the debugger shows: where an output is wrong, an element's history, and one step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npulab import views
from npulab.machine.trace import PIPES
from npulab.runtime.sites import own_line, own_place
from npulab.tools.debugging.lineage import Link, Offsets, padding
from npulab.tools.debugging.watching import Call, Key, Operand, Snapshot, Values
from npulab.views import markup
from npulab.views.axes import row_names
from npulab.views.listings import excerpt
from npulab.views.style import GREEN, MARGIN, RED, WIDTH, tint

SHOWN = 4  # elements at each end of an operand
_MARKS = {
    "masked": "opacity:0.45;text-decoration:line-through",
    "padding": "background-color:rgba(0,114,178,0.25);font-style:italic",
    "never written": "background-color:rgba(213,94,0,0.3)",
}
_CODE = "font-family:var(--jp-code-font-family),monospace;font-size:12px;line-height:17px"


def wrong_map(shares: dict[str, dict[int, float]], title: str) -> views.Picture:
    """A row for each core and a cell for each tile, given the share of it that is wrong."""
    canvas = views.Canvas(title=title, alt=title)
    tiles = 1 + max((tile for row in shares.values() for tile in row), default=0)
    left, top, pitch = 104, canvas.top + 18, min(22, 264 / max(len(shares), 1))
    width = min(56, (WIDTH - left - MARGIN) / tiles)
    for tile in range(0, tiles, int(-(-48 // width))):
        canvas.remark(left + tile * width, top - 9, f"tile {tile}")
    fills = {"right": tint(GREEN, 0.6), "some wrong": tint(RED, 0.5), "all wrong": RED}
    row_names(canvas, left - 8, top, pitch, list(shares))
    boxes = defaultdict(list)
    for row, cells in enumerate(shares.values()):
        for tile, share in cells.items():
            box = (left + tile * width, top + row * pitch, max(width - 2, 1), max(pitch - 2, 1))
            boxes[{0.0: "right", 1: "all wrong"}.get(share, "some wrong")].append(box)
    for name, fill in fills.items():
        canvas.rects(boxes[name], fill)
    canvas.height = canvas.legend(left, top + len(shares) * pitch + 6, fills) + MARGIN - 4
    return canvas


def number(value: Any, unlike: Any = None) -> str:
    """The digits that tell a value from its neighbours, or eight that differ from `unlike`."""
    if isinstance(value, np.integer) or (float(value).is_integer() and abs(float(value)) < 1e15):
        return str(int(value))
    for digits in range(5, 18):
        text = f"{float(value):.{digits}g}"
        exact = type(value)(float(text)) == value
        if exact or (unlike is not None and digits >= 8 and text != f"{float(unlike):.{digits}g}"):
            break
    return text


def _scalar(value: float) -> str:
    return number(value if value.is_integer() else np.float32(value))


def _part(operand: Operand, snapshot: Snapshot, offsets: Offsets) -> str:
    """`x[5] = 1.5`, or for several elements their range, their count and the first few."""
    size = operand.dtype.itemsize
    places = np.unique((offsets - operand.span.start) // size)
    if not places.size:
        return "padding"
    shown = ["?" if snapshot.unwritten[n] else number(snapshot.values[n]) for n in places[:3]]
    first, last = places[[0, -1]] + (operand.span.start - operand.origin) // size
    if places.size == 1:
        return f"{operand.label}[{first}]\xa0=\xa0**{shown[0]}**"
    listed = ", ".join(shown + ["…"] * (places.size > 3))
    return f"{operand.label}[{first}:{last + 1}], **{places.size:,} values**: {listed}"


def history(links: Sequence[Link], values: Mapping[Key, Values], title: str) -> views.View:
    rows = []
    for link in links:
        call, site = link.call, own_line(link.call.record.site)
        seen = values[call.key]
        takes = list(map(_part, call.reads, seen.reads, link.read))
        takes += [f"the scalar **{_scalar(call.scalar)}**"] if call.scalar is not None else []
        gives = _part(call.writes[0], seen.after[0], link.written) if call.writes else "a scalar"
        where = f"`{site.text}`\n{site.place}"
        where += f", which runs `{call.record.label}`" * (site != call.record.site)
        rows.append([where, "\n".join(takes), gives])
    return views.table(rows, ["line", "takes", "gives"], title=title)


def _columns(count: int, first: int) -> NDArray[np.intp]:
    start = min(max(first, 0), max(count - 2 * SHOWN, 0))
    return np.union1d(np.arange(start, min(start + SHOWN, count)), np.arange(count)[-SHOWN:])


def _row(label: str, cells: list[tuple[str, str]], columns: Offsets) -> tuple[str, str]:
    """One line of an operand, as markup and as text. A cell is its words and its mark."""
    html = f'<td style="text-align:left;white-space:nowrap">{escape(label)}</td>'
    plain: list[str] = []
    for n, (words, mark) in enumerate(cells):
        if n and columns[n] != columns[n - 1] + 1:
            html, plain = f"{html}<td>…</td>", [*plain, "…"]
        style = f"text-align:right;padding:1px 4px;{_MARKS.get(mark, mark)}"
        html += f'<td style="{style}">{words}</td>'
        plain.append(f"{words} ({mark})" if mark in _MARKS else words)
    return f'<tr style="background:none">{html}</tr>', f"{label}: {' '.join(plain)}"


def _operand_rows(
    verb: str, operand: Operand, snapshots: dict[str, Snapshot], padded: Offsets, first: int
) -> list[tuple[str, str]]:
    span, size = operand.span, operand.dtype.itemsize
    columns = _columns(next(iter(snapshots.values())).values.size, first)
    offsets = span.start + columns * size
    touched, pads = span.touches(offsets), np.isin(offsets, padded)
    places = [(str((offset - operand.origin) // size), "opacity:0.6") for offset in offsets]
    rows = [_row(f"{verb} {operand.label}", places, columns)]
    for when, snapshot in snapshots.items():
        cells = []
        for n, column in enumerate(columns):
            unwritten = snapshot.unwritten[column]
            mark = "padding" if pads[n] and when == "after" else "never written" * bool(unwritten)
            words = "?" if unwritten else number(snapshot.values[column])
            cells.append((words, mark if touched[n] else "masked"))
        rows.append(_row(f"{operand.dtype} {when}".strip(), cells, columns))
    return rows


def step(call: Call, values: Values, heading: str, first: int) -> views.View:
    """An instruction beside its source, with its operands before and after."""
    record, nothing, rows = call.record, np.zeros(0, np.intp), []
    for operand, snapshot in zip(call.reads, values.reads, strict=True):
        rows += _operand_rows("reads", operand, {"": snapshot}, nothing, first)
    for operand, before, after in zip(call.writes, values.before, values.after, strict=True):
        both = {"before": before, "after": after}
        rows += _operand_rows("writes", operand, both, padding(call), first)
    scalar = "" if call.scalar is None else f" Its scalar is {_scalar(call.scalar)}."
    words = f"**{heading}: {record.label}** on {PIPES[record.pipe]}, {own_place(record.site)}."
    legend = " ".join(f'<span style="{s};padding:0 4px">{m}</span>' for m, s in _MARKS.items())
    html, plain = "".join(row[0] for row in rows), "\n".join(row[1] for row in rows)
    table = f'<table style="{_CODE};margin:0 0 6px;table-layout:auto">{html}</table>'
    operands = markup.Html(f'{table}<div style="font-size:12px">{legend}</div>', plain)
    return views.stack(words + scalar, excerpt(record.site, 4), operands)
