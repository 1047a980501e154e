"""One look for every picture: its colours and its type."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import pairwise

# Okabe and Ito's palette, whose colours stay apart under the common kinds of colour blindness.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
SKY = "#56b4e9"
PURPLE = "#cc79a7"
YELLOW = "#f0e442"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED, YELLOW)
TILE_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, YELLOW)  # red is kept for what is wrong

# A picture brings its own paper, so it can be read wherever it lands. `dark_rules` turns it dark.
PAPER = "#ffffff"
INK = "#1f2328"
MUTED = "#59636e"
GREY = "#8c959f"
RULE = "#d8dee4"
PANEL = "#f3f5f7"

WIDTH = 760  # fits a notebook beside JupyterLab's file browser on a laptop
MARGIN = 16
SANS = "Arial,Helvetica,'Liberation Sans',sans-serif"
MONO = "Menlo,Consolas,'DejaVu Sans Mono',monospace"

# Widths in ems of the three fonts in SANS, which share their metrics. Layout must not ask the
# host's fonts, or a picture would differ from machine to machine.
_WIDTHS = {
    "ijl'|": 0.23,
    " .,:;!/[]ftI·": 0.28,
    'r()-"`{}²³': 0.34,
    "cksvxyzJ*^": 0.5,
    "+=<>×−~FTZ": 0.6,
    "ABEKPSVXY&": 0.67,
    "CDHNRUGOQw": 0.75,
    "mM%": 0.86,
    "W@→←…": 1.0,
}
_EMS = {letter: width for letters, width in _WIDTHS.items() for letter in letters}
_HEAT_STOPS = ("#fff7d6", "#c7e9b4", "#5fc0c0", "#2280b8", "#1c2f80")


def text_width(text: str, size: float = 12, *, bold: bool = False, mono: bool = False) -> float:
    """About how many pixels the text takes."""
    if mono:
        return len(text) * size * 0.603
    ems = sum(_EMS.get(letter, 1.0 if letter >= "\u2e80" else 0.56) for letter in text)
    return ems * size * (1.07 if bold else 1)


def shorten(text: str, width: float, size: float = 12, *, mono: bool = False) -> str:
    """The text, cut with an ellipsis if it is wider than `width` pixels."""
    if text_width(text, size, mono=mono) <= width:
        return text
    text = text[: int(width)]
    while text and text_width(text + "…", size, mono=mono) > width:
        text = text[:-1]
    return text.rstrip() + "…" if text else ""


def wrap(text: str, width: float, size: float = 12, *, bold: bool = False) -> list[str]:
    """The text as lines of at most `width` pixels, broken at spaces."""
    lines: list[str] = []
    for paragraph in text.split("\n"):
        line, *words = paragraph.split(" ")
        for word in words:
            if text_width(f"{line} {word}", size, bold=bold) > width:
                lines.append(line)
                line = word
            else:
                line += f" {word}"
        lines.append(line)
    return lines


def _channels(colour: str) -> list[int]:
    if len(colour) != 7 or colour[0] != "#":
        raise ValueError(f"give a colour as '#rrggbb', such as views.BLUE, not {colour!r}")
    return [int(colour[place : place + 2], 16) for place in (1, 3, 5)]


def _blend(first: str, second: str, share: float) -> str:
    pairs = zip(_channels(first), _channels(second), strict=True)
    return "#" + "".join(f"{round(a + (b - a) * share):02x}" for a, b in pairs)


def tint(colour: str, share: float = 0.75) -> str:
    """The colour with `share` of white mixed in: a background for dark text."""
    return _blend(colour, PAPER, share)


HEAT = (
    *(_blend(pale, dark, step / 8) for pale, dark in pairwise(_HEAT_STOPS) for step in range(8)),
    _HEAT_STOPS[-1],
)
_BLACK, _WHITE = "#000000", "#fefefe"
# These carry a meaning, or lie on one that does, so they are the same in both themes.
_STEADY = frozenset({*COLOURS, *HEAT, GREY, _BLACK, _WHITE})


def heat(level: float) -> str:
    """A colour from pale (0) to dark (1), whose order survives a grey print."""
    return HEAT[round(min(max(level, 0.0), 1.0) * (len(HEAT) - 1))]


@lru_cache(maxsize=256)
def ink_on(fill: str) -> str:
    """Dark or white, whichever reads better on that fill."""
    if not fill.startswith("#"):
        return INK
    red, green, blue = _channels(fill)
    dark, light = (_BLACK, _WHITE) if fill in _STEADY else (INK, PAPER)
    return dark if 0.299 * red + 0.587 * green + 0.114 * blue > 125 else light


def _in_the_dark(colour: str) -> str:
    """The colour for a dark theme: its hue, with its lightness turned over."""
    channels = _channels(colour)
    shift = 255 - max(channels) - min(channels)
    return "#" + "".join(f"{round(24 + 0.9 * (channel + shift)):02x}" for channel in channels)


def dark_rules(svg: str, scope: str = "") -> str:
    """CSS that gives the elements of `svg` under the selector `scope` their dark colours."""
    used = sorted(set(re.findall(r' (fill|stroke)="(#[0-9a-f]{6})"', svg)))
    return "".join(
        f"{scope}[{part}='{colour}']{{{part}:{_in_the_dark(colour)}}}"
        for part, colour in used
        if colour not in _STEADY
    )


def tile_colour(tile: int | None) -> str:
    """The colour of tile number `tile`; grey for work that belongs to no tile."""
    return GREY if tile is None else TILE_COLOURS[tile % len(TILE_COLOURS)]
