"""Write the table of contracts in docs/library.md from the code: python -m scripts.library_table"""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

from npulab.library.contracts import BY_NAME, Contract, Work

PAGE = Path(__file__).parents[1] / "docs" / "library.md"
_GENERATED = re.compile(r"(?<=<!--generated-->\n).*(?=<!--/generated-->)", re.DOTALL)
_OPTIONS = {"broadcast": {"source": [8, 1], "axis": 1}, "select": {"mask_pitch": 1024}}


def _cells(name: str, contract: Contract) -> tuple[str, str]:
    shape = {"rows": 8, "pitch": 1024, "columns": 1024, **_OPTIONS.get(name, {})}
    works = [Work(size=size, **shape) for size in (2, 4)]
    in_place = [bool(contract.in_place(work)) for work in works]
    sizes = dict.fromkeys(f"{contract.scratch(work)[1]:,}" for work in works)
    reuses = contract.destroys(Work(reuse=True, is_largest=False))
    return "/".join(sizes) + "†" * bool(reuses), ("No", "In float16", "Yes")[sum(in_place)]


def table() -> str:
    rows: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, contract in BY_NAME.items():
        size, in_place = _cells(name, contract)
        rows[in_place][size].append(name)
    lines = ["| In place | Functions, and their least scratch |", "|---|---|"]
    for in_place, groups in rows.items():
        listed = "; ".join(f"`{'`, `'.join(names)}` {size}" for size, names in groups.items())
        lines.append(f"| {in_place} | {listed} |")
    return "\n" + "\n".join(lines) + "\n\n"


if __name__ == "__main__":
    PAGE.write_text(_GENERATED.sub(lambda _: table(), PAGE.read_text("utf-8")), "utf-8")
