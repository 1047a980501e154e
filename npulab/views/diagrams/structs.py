"""A parameter struct, field by field, over the bytes that it describes."""

from __future__ import annotations

import dataclasses
from typing import Any

from npulab.machine.device import BLOCK_BYTES
from npulab.views.canvas import HATCH, Canvas
from npulab.views.style import BLUE, GREY, MARGIN, MUTED, ORANGE, PANEL, tile_colour, tint, wrap

_CARD_PX, _LEFT_PX, _SHOWN_BURSTS, _SHOWN_BLOCKS = 118, 96, 3, 32
_MOST_FIELDS = 8  # of a longer struct, the fields without a meaning are left out

# By field, or by "Struct.field" where structs give one name different units.
MEANINGS = {
    "block_count": "how many bursts",
    "DataCopyExtParams.block_len": "a burst's length, in bytes",
    "DataCopyExtParams.src_stride": "the source's gap: bytes in GM, 32 B blocks in UB",
    "DataCopyExtParams.dst_stride": "the destination's gap, likewise",
    "DataCopyParams.block_len": "a burst's length, in 32 B blocks",
    "DataCopyParams.src_stride": "the source's gap, in 32 B blocks",
    "DataCopyParams.dst_stride": "the destination's gap, in 32 B blocks",
    "rsv": "reserved: always 0",
    "dtype": "the elements' type",
    "is_pad": "whether to use padding_value",
    "left_padding": "extra elements before each burst",
    "right_padding": "extra elements after each burst",
    "padding_value": "what they hold",
    **{f"{name}_blk_stride": "from block to block" for name in ("dst", "src", "src0", "src1")},
    **{f"{name}_rep_stride": "from repeat to repeat" for name in ("dst", "src", "src0", "src1")},
}


def fields(params: Any, **meanings: str) -> Canvas:
    """Each field's name, value and meaning. Bursts (of a load) and strides are drawn below.

    The keywords give meanings. Past eight fields, only those with one are then shown.
    """
    struct = type(params).__name__
    names = getattr(type(params), "struct_fields", None)  # an asc.Struct's
    if names is None and not dataclasses.is_dataclass(type(params)):
        raise TypeError(f"fields draws a parameter struct, not {struct}")
    names = names or [field.name for field in dataclasses.fields(params)]
    values = {name: getattr(params, name) for name in names}
    if unknown := sorted(meanings.keys() - values.keys()):
        raise ValueError(f"{struct} has no field {unknown[0]}")
    known = {name: MEANINGS.get(f"{struct}.{name}", MEANINGS.get(name, "")) for name in values}
    alt = ", ".join(f"{name}={value}" for name, value in values.items())
    canvas = Canvas(title=struct, alt=f"{struct}({alt})")
    known |= meanings
    brief = bool(meanings) and len(values) > _MOST_FIELDS
    shown = {name: value for name, value in values.items() if known[name] or not brief}
    y = _cards(canvas, shown, known)
    if len(shown) < len(values):
        y = canvas.paragraph(MARGIN, y, f"These are {len(shown)} of its {len(values)} fields.") + 6
    if struct in ("DataCopyParams", "DataCopyExtParams"):
        y = _bursts(canvas, y, params, in_blocks=struct == "DataCopyParams")
    elif struct == "Nd2NzParams":
        y = _nd_to_nz(canvas, y, params)
    elif "dst_blk_stride" in values:
        y = _strides(canvas, y, values)
    canvas.height = y + 6
    return canvas


def _cards(canvas: Canvas, values: dict[str, Any], meanings: dict[str, str]) -> float:
    room_px, names, y = canvas.width - 2 * MARGIN, list(values), canvas.top
    across = len(names) if len(names) * _CARD_PX <= room_px else 4
    width = room_px / across
    for first in range(0, len(names), across):
        bottom = y
        for column, name in enumerate(names[first : first + across]):
            x = MARGIN + column * width
            middle, words = x + width / 2 - 3, wrap(meanings[name], width - 10)
            canvas.rect(x, y, width - 6, 46, PANEL, radius=4, stroke=GREY)
            canvas.text(middle, y + 13, name, anchor="middle")
            canvas.text(middle, y + 32, str(values[name]), size=15, bold=True, anchor="middle")
            below = y + 52 + 7.5 * len(words)
            canvas.text(middle, below, "\n".join(words), colour=MUTED, anchor="middle")
            bottom = max(bottom, y + 52 + 15 * len(words))
        y = bottom + 12
    return y


def _bursts(canvas: Canvas, y: float, params: Any, in_blocks: bool) -> float:
    unit_bytes = BLOCK_BYTES if in_blocks else 1
    burst_bytes, count = params.block_len * unit_bytes, min(params.block_count, _SHOWN_BURSTS)
    sides = [  # the place, the padding, the gap's field, and the gap
        ("from GM", 0, "src_stride", params.src_stride * unit_bytes),
        ("to UB", -burst_bytes % BLOCK_BYTES, "dst_stride", params.dst_stride * BLOCK_BYTES),
    ]
    longest_bytes = max(count * (burst_bytes + pad + gap) for _, pad, _, gap in sides)
    scale = (canvas.width - MARGIN - _LEFT_PX) / max(longest_bytes, 1)
    for place, pad_bytes, gap_field, gap_bytes in sides:
        canvas.text(MARGIN, y + 13, place)
        pieces = [
            (burst_bytes, "block_len", tint(BLUE)),
            (pad_bytes, "padding", HATCH),
            (gap_bytes, gap_field, PANEL),
        ]
        x = float(_LEFT_PX)
        for index, (size_bytes, name, fill) in enumerate((pieces * count)[:-1]):
            width = size_bytes * scale
            if size_bytes:
                label = f"{size_bytes:,} B" if fill != HATCH else ""
                canvas.cell((x, y, width, 26), label, fill, 12, stroke=GREY)
            if width > 50 and index < len(pieces):
                canvas.text(x + width / 2, y + 36, name, colour=MUTED, anchor="middle")
            x += width
        if params.block_count > count:
            canvas.text(min(x + 4, canvas.width - MARGIN), y + 13, "…")
        y += 52
    return y


def _nd_to_nz(canvas: Canvas, y: float, params: Any) -> float:
    """One matrix of a 16-bit type, in slices of 32 B."""
    rows, columns, side = params.n_value, params.d_value, BLOCK_BYTES // 2
    pitch, high = max(params.src_d_value, columns, 1), max(params.dst_nz_c0_stride, rows, 1)
    gm_x, l1_x, top = _LEFT_PX, canvas.width / 2 + 50, y + 26
    across, down = (canvas.width / 2 - _LEFT_PX) / pitch, 96 / high
    canvas.text(gm_x, y + 10, "GM: ND, row after row", bold=True)
    canvas.text(l1_x, y + 10, "L1: Nz, slice after slice", bold=True)
    canvas.rect(gm_x, top, pitch * across, rows * down, PANEL, stroke=GREY)
    for number, first in enumerate(range(0, columns, side)):
        used_px, fill = min(side, columns - first) * across, tint(tile_colour(number))
        canvas.rect(l1_x + first * across, top, side * across, high * down, HATCH, stroke=GREY)
        for left in (gm_x, l1_x):
            canvas.rect(left + first * across, top, used_px, rows * down, fill, stroke=GREY)
    middle, bottom = top + rows * down / 2, top + high * down
    canvas.arrow([(canvas.width / 2 + 10, middle), (l1_x - 10, middle)])
    canvas.text(gm_x - 8, middle, "n_value", colour=MUTED, anchor="end")
    for line, (name, count) in enumerate({"d_value": columns, "src_d_value": pitch}.items()):
        at = top + rows * down + 10 + 28 * line
        canvas.arrow([(gm_x, at), (gm_x + count * across, at)], width=1)
        canvas.text(gm_x, at + 12, name, colour=MUTED)
    canvas.text(l1_x, bottom + 14, "Each is dst_nz_c0_stride rows high.", colour=MUTED)
    canvas.text(l1_x, bottom + 30, "Hatched: padding.", colour=MUTED)
    return bottom + 60


def _strides(canvas: Canvas, y: float, values: dict[str, Any]) -> float:
    width = (canvas.width - MARGIN - _LEFT_PX) / _SHOWN_BLOCKS
    fills = {"repeat 0": tint(BLUE), "repeat 1": tint(ORANGE)}
    for operand in (name.removesuffix("_blk_stride") for name in values if "_blk_" in name):
        canvas.text(MARGIN, y + 14, operand)
        for block in range(_SHOWN_BLOCKS):
            canvas.rect(_LEFT_PX + block * width, y, width, 28, PANEL, stroke=GREY)
        for repeat, fill in enumerate(fills.values()):
            start = repeat * values[f"{operand}_rep_stride"]
            blocks = {start + step * values[f"{operand}_blk_stride"] for step in range(8)}
            for block in sorted(blocks & set(range(_SHOWN_BLOCKS))):
                # Each repeat has its own half of the row, as both may use one block.
                canvas.rect(_LEFT_PX + block * width, y + 14 * repeat, width, 14, fill, stroke=GREY)
        y += 36
    note = f"The first {_SHOWN_BLOCKS} blocks of each tensor. Strides count 32 B blocks."
    return canvas.paragraph(_LEFT_PX, canvas.legend(_LEFT_PX, y, fills), note)
