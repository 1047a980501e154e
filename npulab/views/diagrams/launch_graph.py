"""A run's launches as a graph, with the bytes that pass between them through GM."""

from __future__ import annotations

from npulab.profile.dataflow import Edge, Node, dataflow
from npulab.profile.formats import format_bytes, format_number, plural
from npulab.runtime import Run
from npulab.views.canvas import Canvas
from npulab.views.markup import with_warnings
from npulab.views.style import BLUE, GREY, INK, MARGIN, ORANGE, WIDTH, shorten, tint
from npulab.views.view import Picture

_BETWEEN = tint(ORANGE, 0.45)
_MOST_NODES = 24


@with_warnings
def operator_graph(run: Run, title: str = "", *, width: float = WIDTH) -> Picture:
    """The launches from top to bottom, with the bytes that each reads from GM and writes to it.

    Give `width=380` to set two graphs `beside` each other.
    """
    nodes = dataflow(run)
    moved = sum(edge.size_bytes for node in nodes for edge in node.reads + node.writes)
    totals = [plural(len(nodes), "launch"), format_bytes(moved), f"{format_number(run.time_us)} µs"]
    heading = f"{title}: " * bool(title) + ", ".join(totals)
    names = ", ".join(node.launch.name for node in nodes[:_MOST_NODES])
    canvas = Canvas(width, 0, heading, alt=f"Operator graph. {heading}: {names}")
    y = canvas.top + 4
    passed_in: Edge | None = None
    for place, node in enumerate(nodes[:_MOST_NODES]):
        # One result that the next launch reads is drawn between the two. The rest go to the sides.
        following = nodes[place + 1].reads if place + 1 < min(len(nodes), _MOST_NODES) else []
        link = next(((w, r) for w in node.writes for r in following if w.meets(r)), None)
        reads = [edge for edge in node.reads if edge is not passed_in]
        writes = [edge for edge in node.writes if not link or edge is not link[0]]
        y = _draw_node(canvas, y, place, node, reads, writes)
        y = _draw_link(canvas, y, *link) if link else y + 14
        passed_in = link[1] if link else None
    if len(nodes) > _MOST_NODES:
        y = canvas.paragraph(MARGIN, y, f"and {plural(len(nodes) - _MOST_NODES, 'more launch')}")
    fills = {"launch": BLUE, "array in GM": tint(GREY)}
    if any(write.consumers for node in nodes for write in node.writes):
        fills["passed on through GM"] = _BETWEEN
    canvas.height = canvas.legend(MARGIN, y, fills) + 10
    return canvas


def _draw_node(
    canvas: Canvas, y: float, place: int, node: Node, reads: list[Edge], writes: list[Edge]
) -> float:
    middle, half = canvas.width / 2, min(canvas.width * 0.15, 100)
    array_width = min(canvas.width * 0.15, 110)
    arrow = min(middle - half - array_width - MARGIN, 110)
    height = max(44, 36 * len(reads), 36 * len(writes))
    name = shorten(f"{place + 1}. {node.launch.name}", 2 * half - 10)
    label = f"{name}\n{format_number(node.launch.time_us)} µs"
    canvas.box(middle - half, y, 2 * half, height, label, BLUE, stroke=None, tip=node.launch.name)
    for edges, side in ((reads, -1), (writes, 1)):
        for row, edge in enumerate(edges):
            level = y + height * (row + 0.5) / len(edges)
            near, far = middle + side * half, middle + side * (half + arrow)
            ends = [(near, level), (far, level)][::side]
            canvas.arrow(ends, INK, label=format_bytes(edge.size_bytes))
            label = shorten(edge.array, array_width - 8, 11)
            if edge.producer is not None or edge.consumers:
                others = ", ".join(str(other + 1) for other in dict.fromkeys(edge.consumers))
                note = f"to {others}" if edge.producer is None else f"from {edge.producer + 1}"
                label += "\n" + shorten(note, array_width - 8, 11)
            fill = _BETWEEN if "\n" in label else tint(GREY)
            left = far - array_width if side < 0 else far
            canvas.box(left, level - 15, array_width, 30, label, fill, size=11, tip=edge.array)
    return y + height


def _draw_link(canvas: Canvas, y: float, write: Edge, read: Edge) -> float:
    middle = canvas.width / 2
    name = write.array if write.array == read.array else f"{write.array} → {read.array}"
    canvas.arrow([(middle, y), (middle, y + 24)], INK, label=format_bytes(write.size_bytes))
    canvas.box(middle - 56, y + 24, 112, 22, shorten(name, 104, 11), _BETWEEN, size=11, tip=name)
    canvas.arrow([(middle, y + 46), (middle, y + 70)], INK, label=format_bytes(read.size_bytes))
    return y + 70
