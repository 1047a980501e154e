"""What a bar or a wait of a timeline is, in words: its line, its operands and what held it up."""

from __future__ import annotations

from npulab.machine.timeline import WORKING
from npulab.machine.trace import PIPES, Record, S
from npulab.profile.formats import format_bytes
from npulab.profile.tiles import tile_of
from npulab.runtime.sites import own_place
from npulab.views import markup
from npulab.views.display import stack
from npulab.views.listings import excerpt
from npulab.views.timelines.lanes import Bar, Wait, period
from npulab.views.view import View


def explain(item: Bar | Wait) -> tuple[View, Record | None]:
    """A note on the item, and the work that it waited for."""
    record, when = item.record, period(item.start, item.end)
    source = [own_place(record.site), excerpt(record.site, 2)]
    if isinstance(item, Bar) and item.lead_up:  # which waits for nothing
        return markup.note(f"Scalar work before {record.label}: {when}", stack(source)), None
    heading, chain = f"{_named(record)}: {when}", _chain(record.cause)
    if isinstance(item, Wait):
        heading = f"Waiting for {item.reason} before {heading}"
        chain = _chain(item.stall.cause) if item.stall.reason == "queue-full" else chain
    operands = _operands(record) if isinstance(item, Bar) else None
    note = markup.note(heading, stack(source, operands, _reasons(record, chain)))
    return note, chain[-1] if chain else None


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
        where = f"on {cause.core.name}, at {own_place(cause.site)}"
        parts += [f"{words} {_named(cause)}, {where}:", excerpt(cause.site, 0)]
        words = "That waited for"
    return parts


def _named(record: Record) -> str:
    tile = tile_of(record)
    return f"`{record.label}` on {PIPES[record.pipe]}" + ("" if tile is None else f", tile {tile}")


def _operands(record: Record) -> str:
    return " ".join(
        f"{verb} {format_bytes(span.size_bytes)} of `{span.space.name}` from byte {span.start:,}."
        for verb, spans in (("Reads", record.reads), ("Writes", record.writes))
        for span in spans
    )
