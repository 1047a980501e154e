"""Which files of an operator project are built for Atlas A2, on each side."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from npulab.ascendc.building import sources
from npulab.ascendc.building.programs import Project
from npulab.ascendc.errors import FOR_THE_950, CompileError
from npulab.library.vendor_names import fold

# Files for other chips, and the aclnn functions, whose place a call takes.
_LEFT_OUT = re.compile(
    r"(^|[/_])(arch(?!22|32)\d+|apt|regbase|(ascend)?(950|910_95|310[pb]?)|op_api|aclnn)[/_.]"
)


def _files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*.*"), key=lambda path: (len(path.parts), path)):
        is_source = path.suffix in (".cpp", ".cc", ".asc") and path.is_file()
        if is_source and not _LEFT_OUT.search(path.relative_to(folder).as_posix()):
            yield path


def _dependencies(root: Path) -> Iterator[Path]:
    """In the vendor's libraries, operators share host code with those that their CMake names."""
    for path in root.glob("**/CMakeLists.txt"):
        for listed in re.findall(r"\bDEPENDENCIES\s([a-z\d_\s]+)", sources.read(path)):
            homes = (root.parent / name / "op_host" for name in listed.split())
            yield from filter(Path.is_dir, homes)


def sides(root: Path, name: str | None, settings: Project) -> tuple[str, Project, Project]:
    """The operator's name, its host side and its kernel. `settings` has all but the sources."""
    folders = [root / "op_host", root / "op_kernel"]
    shared = list(_dependencies(root))
    settings = replace(settings, include_dirs=[*folders, *shared, *settings.include_dirs])
    hosts, kernels = ([sources.source_of(path) for path in _files(each)] for each in folders)
    if not kernels and any(folders[1].rglob("*.cpp")):
        raise CompileError(f"{root.name} {FOR_THE_950}")
    host = replace(settings, sources=hosts)
    added = [each for unit in host.units for each in unit.noted("operator")]
    if not added or not kernels:
        raise ValueError(f"{root} needs an op_host with an OP_ADD(...), and an op_kernel")
    if (name or len(added) > 1) and name not in added:
        raise ValueError(f"{root} has {', '.join(added)}: name one of them")
    name = name or added[0]
    if len(added) > 1:  # the files of the other operators need not compile
        named = ((unit, unit.noted("operator") + unit.noted("steps")) for unit in host.units)
        hosts = [unit.source for unit, of in named if name in of or not of]
    others = (sources.source_of(path) for folder in shared for path in _files(folder))
    hosts = hosts + [each for each in others if re.search(rf"IMPL_OP\w*\({name}\)", each.text)]

    def is_entry(source: sources.Source) -> tuple[bool, bool]:
        functions = map(fold, re.findall(r"\bvoid\s+(\w+)", source.text))
        return fold(name) in functions, fold(Path(source.name).stem) == fold(name)

    # The macro stands for the structs that the vendor's build generates.
    entry = f'NPULAB_STRUCTS\n#include "{max(kernels, key=is_entry).name}"\n'
    host = host if hosts == host.sources else replace(host, sources=hosts)
    return name, host, replace(settings, sources=[sources.source_of(entry)])
