"""From an address in a built program to the learner's file, line and function."""

from __future__ import annotations

import ctypes
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from npulab.ascendc.sources import Original
from npulab.machine.trace import Site

Table = dict[str, list[Any]]


def read_table(program: Path, files: Collection[str]) -> Table:
    """The compiler's own table of lines. Each row holds from its address up to the next row's."""
    from elftools.elf.elffile import ELFFile

    own = {Path(name).name: name for name in files}
    rows: dict[int, tuple[str, int] | None] = {}
    with program.open("rb") as stream:
        elf: Any = ELFFile(stream)
        dwarf = elf.get_dwarf_info()
        for unit in dwarf.iter_CUs():
            table = dwarf.line_program_for_CU(unit)
            names = [_full_name(table, entry, files, own) for entry in table["file_entry"]]
            if not any(names):
                continue
            for state in filter(None, (entry.state for entry in table.get_entries())):
                name = None if state.end_sequence else names[state.file - 1]
                if state.line and (not state.end_sequence or state.address not in rows):
                    rows[state.address] = (name, state.line) if name else None
        functions = {
            symbol["st_value"]: _plain_name(symbol.name)
            for symbol in elf.get_section_by_name(".symtab").iter_symbols()
            if rows.get(symbol["st_value"])
        }
    return {"lines": sorted(rows.items()), "functions": sorted(functions.items())}


def _full_name(table: Any, entry: Any, files: Collection[str], own: dict[str, str]) -> str | None:
    name = entry.name.decode("utf-8", "surrogateescape")
    if entry.dir_index:
        folder = table["include_directory"][entry.dir_index - 1].decode("utf-8", "surrogateescape")
        name = str(Path(folder, name))
    return name if name in files else None if Path(name).is_absolute() else own.get(Path(name).name)


def _plain_name(symbol: str) -> str:
    """`KernelAdd::CopyIn`, without template arguments and parameters."""
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name = (demangle(symbol.encode(), None, None, None) or symbol.encode()).decode()
    name = name.replace("(anonymous namespace)::", "")
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return name.split("(")[0].split()[-1]


class Lines:
    def __init__(self, table: Table, originals: dict[str, Original]) -> None:
        self._table, self._originals = table, originals

    def _at(self, column: str, address: int) -> Any:
        rows = self._table[column]
        after = bisect_right(rows, address, key=lambda row: row[0])
        return rows[after - 1][1] if after else None

    def site(self, returns: Iterable[int], outermost: str = "") -> Site | None:
        """The learner's line behind a stack of return addresses, with the calls that led there."""
        sites = []
        for address in returns:
            if place := self._at("lines", address - 1):
                (file, line), function = place, self._at("functions", address - 1) or ""
                sites.append(self._originals[file].site(line, function))
                if function.rpartition("::")[2] == outermost:
                    break
        return sites[0]._replace(callers=tuple(sites[1:])) if sites else None
