"""Building a program, or finding it in the cache."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from npulab.ascendc.building import diagnostics, entries, ir, refusals, sources, toolchain
from npulab.ascendc.building.entries import INSTANCE
from npulab.ascendc.building.instrument import Place
from npulab.ascendc.building.sources import Source, Unit
from npulab.ascendc.errors import CompileError, errors_of
from npulab.ascendc.language import names
from npulab.machine.trace import Site

NOWHERE = Site("<C++>", 0, "", "")
_TRAPS = "array-bounds,integer-divide-by-zero,return"
_CUTS = "implicit-signed-integer-truncation,implicit-unsigned-integer-truncation"
_TO_IR = f"""
    -O0 -S -emit-llvm -fPIC -g -Xclang -debug-info-kind=limited -fno-discard-value-names
    -fno-builtin -fno-math-errno -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-stack-protector
    -Xclang -ffloat16-excess-precision=none -Xclang -fbfloat16-excess-precision=none
    -ftrivial-auto-var-init=pattern -ftrivial-auto-var-init-max-size=65536
    -Xclang -disable-llvm-passes -fno-caret-diagnostics -ferror-limit=500
    -Xclang -fsanitize={_TRAPS},{_CUTS}
    -Xclang -fsanitize-trap={_TRAPS} -Xclang -fsanitize-recover={_CUTS}
"""
# The vendor compiles a kernel once for each kind of core. So does npulab, where these are named.
_OF_VECTOR, _OF_CUBE = (
    dict.fromkeys([f"__DAV_{kind}__", f"__DAV_C220_{kind}__", f"SPLIT_CORE_{kind}"], "1")
    for kind in ("VEC", "CUBE")
)
_OF_A_CORE = re.compile(rf"\b({'|'.join(_OF_VECTOR | _OF_CUBE)})\b")
_ADDRESSES = (
    r"(\((?:\s*__attribute__\S+ uint8_t\*\s*\w*\s*,?)+\))"  # parameters that are all GM_ADDR
)
# The symbols that only the C++ library defines.
_OF_LIBRARY = re.compile(
    r"(?m)^(declare [^@]*@|@(?=\w+ = external))(_Z(\w*St|[nd][wal]|T[VI])|__cxa_(?!atexit)|__gxx)"
)


@dataclass(frozen=True)
class Project:
    """What a program is built from, and how."""

    sources: Sequence[Source]
    defines: Mapping[str, str]
    include_dirs: Sequence[Path]
    auto_sync: bool = True
    for_cube: bool = False

    @classmethod
    def of(
        cls,
        given: str | PathLike[str] | Sequence[str | PathLike[str]],
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[str | PathLike[str]] = (),
        auto_sync: bool = True,
        name: str | None = None,
    ) -> Project:
        for key in defines or {}:
            if not str(key).isidentifier():
                raise ValueError(f"{key!r} cannot be the name of a macro")
        listed = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
        return cls(
            [sources.source_of(each, name) for each in listed],
            {key: names.as_cpp(value) for key, value in (defines or {}).items()},
            [Path(folder).resolve() for folder in include_dirs],
            auto_sync,
        )

    def defining(self, macros: Mapping[str, object]) -> Project:
        """The same with these macros too, unless it has its own."""
        more = {name: names.as_cpp(value) for name, value in macros.items()}
        return replace(self, defines=more | dict(self.defines)) if macros else self

    @cached_property
    def units(self) -> list[Unit]:
        macros = (_OF_CUBE if self.for_cube else _OF_VECTOR) | dict(self.defines)
        return [sources.preprocess(each, macros, self.include_dirs) for each in self.sources]

    def build(self, template: str = "", arguments: str = "") -> Program:
        """The program, which for Python's sake may also have an instance of a kernel's template."""

        def make(folder: Path) -> None:
            try:
                _make(self.units, folder, template, arguments)
            except CompileError as error:
                hosts = [unit.as_the_host_sees_it() for unit in self.units]
                if not re.search("__gm__| AS1|none of the files", f"{error}{error.output}"):
                    raise
                if any(a.text != b.text for a, b in zip(hosts, self.units, strict=True)):
                    with suppress(CompileError):
                        return _make(hosts, folder, template, arguments)
                raise

        key = [[unit.text for unit in self.units], template, arguments]
        program = Program(toolchain.cached(key, make), self.units, self.auto_sync)
        texts = ("".join(lines) for unit in self.units for lines in unit.originals.values())
        if not self.for_cube and any(map(_OF_A_CORE.search, texts)):
            program.join(replace(self, for_cube=True).build(template, arguments))
        return program


class Program:
    def __init__(self, folder: Path, units: Sequence[Unit], auto_sync: bool) -> None:
        described = json.loads((folder / "program.json").read_text("utf-8"))
        self.path, self.units, self.auto_sync = folder / "program.exe", units, auto_sync
        self.kernels: list[dict[str, Any]] = described["kernels"]
        self.structs: dict[str, dict[str, Any]] = described["structs"]
        self.has_main: bool = described["has_main"]
        self.words = frozenset().union(*(unit.words for unit in units))
        self._places = [None, *(Place(*each) for each in described["places"])]
        self._sites: dict[str, tuple[Site, str]] = {}
        self.for_cube = self

    def join(self, for_cube: Program) -> None:
        """Give the cube cores a build of their own. A kernel needs the cores of both."""
        self.for_cube = for_cube
        if [each["name"] for each in self.kernels] != [each["name"] for each in for_cube.kernels]:
            raise CompileError("both kinds of core need each kernel: put the #if inside its body")
        for own, other in zip(self.kernels, for_cube.kernels, strict=True):
            if "AIC" in other["cores"] and own["cores"] != other["cores"]:
                own["cores"] = "MIX_AIC_1_2"
            own["has_workspace"] |= other["has_workspace"]

    def where(self, frames: str) -> tuple[Site, str]:
        """For numbers of places, innermost first: the line with its callers, and its subject."""
        if frames not in self._sites:
            places = [each for number in frames.split() if (each := self._places[int(number)])]
            sites = [self.units[p.unit].site(p.line, p.function) or NOWHERE for p in places]
            is_repeated = len(sites) > 1 and sites[0][:2] == sites[1][:2]
            if is_repeated and "operator()" in sites[0].function:
                del sites[0]  # the lambda that a launch becomes
            site = sites[0]._replace(callers=tuple(sites[1:])) if sites else NOWHERE
            self._sites[frames] = site, places[0].subject if places else ""
        return self._sites[frames]

    def reword(self, message: str) -> str:
        return names.reword(message, self.words)


def _make(units: Sequence[Unit], folder: Path, template: str, arguments: str) -> None:
    # Where nothing catches an exception, nothing has to be ready for one.
    more = [] if any("catch" in unit.words for unit in units) else ["-fignore-exceptions"]
    results = [_compile(unit, folder, more, template, arguments) for unit in units]
    errors = [error for unit in units for error in unit.missing]
    errors += [error for each in results if isinstance(each, list) for error in each]
    if errors:
        raise errors_of(errors)
    modules = [each for each in results if isinstance(each, ir.Module)]
    for module in modules:
        refusals.check(module)
    collected, texts = entries.Entries(modules), [f"{n}.ll" for n in range(len(units))]
    for number, name in enumerate(texts):
        (folder / name).write_text(collected.text_of(number), "utf-8", "surrogateescape")
    objects = [name.replace(".ll", ".o") for name in texts]
    try:
        toolchain.run("clang", ["-O0", "-w", "-fPIC", "-c", *texts], folder)
        toolchain.link(objects, folder, any(_OF_LIBRARY.search(each.rest) for each in modules))
    except toolchain.Failed as failure:
        raise diagnostics.of_linker(str(failure)) from None
    for name in ("unit.ii", "unit.ll", *texts, *objects):
        (folder / name).unlink()
    described = {
        "kernels": collected.kernels,
        "places": list(collected.places),
        "structs": {name: each for module in modules for name, each in module.structs().items()},
        "has_main": collected.defines("@main"),
    }
    (folder / "program.json").write_text(json.dumps(described), "utf-8")


def _compile(
    unit: Unit, folder: Path, more: list[str], template: str, arguments: str
) -> ir.Module | list[CompileError]:
    source, flags = folder / "unit.ii", [*toolchain.LANGUAGE, *more, "unit.ii"]
    if "annotate" not in unit.words:  # the vendor gives such a file to g++, which only warns
        flags.append("-Wno-c++11-narrowing")
    source.write_text(unit.text, "utf-8", "surrogateescape")

    def ask(*options: str) -> str:
        return toolchain.run("clang", [*flags, "-fsyntax-only", "-Xclang", *options], folder)

    try:
        if template in unit.kernel_names():
            full = re.findall(rf"(?m)^(.*::)?{template}$", ask("-ast-list"))[-1] + template
            # Its type picks it from among the C++ library's functions, if it is called acos or so.
            listed = re.search(rf"void\s+{template}\s*{_ADDRESSES}", unit.users_text)
            pointer = f"void (*{INSTANCE}){listed[1]}" if listed else f"auto* {INSTANCE}"
            instance = f"{pointer} = &{full.replace('(anonymous namespace)::', '')}"
            source.write_text(f"{unit.text}{instance}<{arguments}>;\n", "utf-8", "surrogateescape")
        toolchain.run("clang", [*flags, *_TO_IR.split(), "-o", "unit.ll"], folder)
    except toolchain.Failed as failure:
        return diagnostics.of_compiler(str(failure), unit)
    text = (folder / "unit.ll").read_text("utf-8", "surrogateescape")
    return ir.Module(text, unit, lambda of: ask("-ast-dump", "-Xclang", f"-ast-dump-filter={of}"))


def warm() -> list[Path]:
    """Do the slow parts of a first build now. Returns the cache's folders that all builds use."""
    for text in ("", "int main() { delete new int; }"):
        Project.of(f"{text}\n").build()
    return [toolchain.runtime().parent, toolchain.cache_folder() / toolchain.ZIG_CACHE]
