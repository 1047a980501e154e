"""Which launch reads what another wrote, and how many bytes cross each edge."""

from __future__ import annotations

from dataclasses import dataclass

from npulab.machine.trace import Launch
from npulab.profile.selection import launches_of
from npulab.runtime import Run


@dataclass
class Edge:
    """All that one launch reads from one GM array, or writes to it."""

    array: str  # the kernel's parameter
    start: int  # the GM addresses that it lies between
    stop: int
    size_bytes: int = 0  # a byte that moves twice counts twice
    producer: int | None = None  # of a read: the latest earlier launch that wrote there
    consumers: tuple[int, ...] = ()  # of a write: the later launches that read it

    def meets(self, other: Edge) -> bool:
        return self.start < other.stop and other.start < self.stop


@dataclass
class Node:
    launch: Launch
    reads: list[Edge]
    writes: list[Edge]


def dataflow(run: Run) -> list[Node]:
    """A node for each launch, in order."""
    nodes: list[Node] = []
    for launch in launches_of(run):
        node = Node(launch, _edges(launch, "reads"), _edges(launch, "writes"))
        for read in node.reads:
            for place in reversed(range(len(nodes))):
                if writes := [write for write in nodes[place].writes if write.meets(read)]:
                    read.producer = place
                    for write in writes:
                        write.consumers += (len(nodes),)
                    break
        nodes.append(node)
    return nodes


def _edges(launch: Launch, side: str) -> list[Edge]:
    edges: dict[str, Edge] = {}
    for record in launch.records():
        for span in getattr(record, side):
            if span.space.kind == "GM":
                start, stop = span.space.base + span.start, span.space.base + span.stop
                edge = edges.setdefault(span.space.name, Edge(span.space.name, start, stop))
                edge.start, edge.stop = min(edge.start, start), max(edge.stop, stop)
                edge.size_bytes += span.size_bytes
    return list(edges.values())
