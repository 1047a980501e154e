"""A parameter struct, field by field, over the bytes that it describes."""

from __future__ import annotations

import dataclasses
from typing import Any

from npulab.views.canvas import HATCH, MARGIN, Canvas, wrap
from npulab.views.style import BLUE, GREY, MUTED, ORANGE, PANEL, tint

BLOCK_BYTES = 32
_CARD_PX, _LEFT_PX, _SHOWN_BURSTS, _SHOWN_BLOCKS = 118, 96, 3, 32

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
    """Each field's name, value and meaning. Bursts (of a load) and strides are drawn below."""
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
    y = _cards(canvas, values, known | meanings)
    if struct in ("DataCopyParams", "DataCopyExtParams"):
        y = _bursts(canvas, y, params, in_blocks=struct == "DataCopyParams")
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
                canvas.rect(x, y, width, 26, fill, stroke=GREY)
            if width > 60 and fill != HATCH:
                canvas.text(x + width / 2, y + 13, f"{size_bytes:,} B", anchor="middle")
            if width > 50 and index < len(pieces):
                canvas.text(x + width / 2, y + 36, name, colour=MUTED, anchor="middle")
            x += width
        if params.block_count > count:
            canvas.text(min(x + 4, canvas.width - MARGIN), y + 13, "…")
        y += 52
    return y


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
