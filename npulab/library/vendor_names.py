"""The vendor's names: how tables list them, and those that npulab lacks in both languages."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path


def fold(name: str) -> str:
    """What the two languages' spellings of a name have in common."""
    return name.replace("_", "").lower()


def expand(names: str) -> Iterator[str]:
    """The words of a text, with `Get{A,B}` as GetA and GetB."""
    for word in names.split():
        parts = (part.split(",") for part in re.split("[{}]", word))
        yield from map("".join, product(*parts))


UNMODELLED, OTHER_NAMES = (
    frozenset(expand(re.sub("#.*", "", part)))
    for part in Path(__file__).with_name("unmodelled.txt").read_text("utf-8").split("\n\n")
)
