"""Write the tables of names in docs/api.md from the code: python -m scripts.api_tables"""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path
from types import ModuleType
from typing import Any

from npulab import asc

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
_GENERATED = re.compile(r"(?<=<!--generated-->\n).*(?=<!--/generated-->)", re.DOTALL)
_TYPES = re.compile(r"dst = .*, for (.*)\.\n")  # in the docstring of an elementwise instruction
_FAMILIES = {"memory": "Memory", "vector": "Vector", "cube": "Cube", "sync": "Synchronisation"}


def public(module: ModuleType) -> dict[str, Any]:
    return {
        name: value
        for name, value in sorted(vars(module).items())
        if not name.startswith("_") and not isinstance(value, ModuleType)
    }


def table(heading: str, rows: dict[str, list[str]]) -> str:
    lines = [f"| {heading} | Names |", "|---|---|"]
    lines += [f"| {label} | `{'`, `'.join(names)}` |" for label, names in rows.items()]
    return "\n".join(lines) + "\n"


def tables() -> str:
    families: dict[str, list[str]] = {label: [] for label in ("General", *_FAMILIES.values())}
    by_types: dict[str, list[str]] = defaultdict(list)
    for name, value in public(asc).items():
        folder, file = value.__module__.split(".")[-2:]
        folder = "memory" if file == "copies" else folder
        if folder == "vector" and (types := _TYPES.match(value.__doc__ or "")):
            by_types[types[1]].append(name)
        else:
            families[_FAMILIES.get(folder, "General")].append(name)
    # One rule in docs/library.md stands for all the size helpers.
    families["`adv`"] = [name for name in public(asc.adv) if not name.endswith("_tmp_size")]
    return f"\n{table('Family', families)}\n{table('Elementwise, for', by_types)}\n"


def updated(page: str) -> str:
    return _GENERATED.sub(lambda _: tables(), page)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
