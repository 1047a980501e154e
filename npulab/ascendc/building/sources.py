"""Preprocessing. The result has all that a build depends on, and knows where each line is from."""

from __future__ import annotations

import codecs
import hashlib
import linecache
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from npulab.ascendc.building import toolchain
from npulab.ascendc.errors import CompileError
from npulab.ascendc.language import declarations
from npulab.machine.trace import Site

OURS, SYSTEM = "<npulab>", "<system>"  # stand for the file of a line that is not the user's

# The vendor's headers. Ours come ahead of every file, so each of these is only a stand-in,
# which is made in the cache when the compiler first misses it.
_KERNEL_HEADERS = re.compile(
    r"(\w+/)*(kernel_(operator\w*|basic_intf|cube_intf|vec_intf|tiling|api|utils|common|log|type)"
    r"|matmul(_intf|_client)?|asc_(printf|dump|assert)|aclrtlaunch_\w+|tilingdata_base)\.h"
    r"|(lib|adv_api|basic_api|ascendc)(/\w+)+\.h"
)
_HOST_HEADERS = re.compile(
    r"(acl|tiling|register|graph|exe_graph|platform|log|util)(/\w+)+\.h|tiling_api\.h"
)
_STAND_IN = "#ifdef ASCENDC_CUBE_ONLY\n#pragma npulab_cube_only\n#endif\n"
# What the vendor's headers bring with them is slow to compile, so it comes only where it is named.
_KERNELS_STD = ["limits", "utility"]
_HOSTS_STD = ["algorithm", "cmath", "iostream", "memory", "string", "vector"]

MESSAGE = re.compile(r"(?m)^(.+?):(\d+):(\d+): (?:fatal )?(error|warning|note): (.*)")
_MISSING_HEADER = re.compile(r"error: '(.+)' file not found")
_MARKER = re.compile(r'(?m)^# (\d+) "(.*)"(.*)\n')
_STRING = r"""R"(?P<end>\w*)\((?s:.*?)\)(?P=end)"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'"""
_ANGLES = r"<(?:[^<>;]|<(?:[^<>;]|<[^<>;]*>)*>)*>"
_LAUNCH = rf"(?P<kernel>(?:::)?\b\w+(?:::\w+)*\s*(?:{_ANGLES}\s*)?)<<<(?P<how>[^;]*?)>>>"
_WHOLE = r"\b(?:0[xXbB][\da-fA-F']+|(?<!\.)\d[\d']*)"
_LONG = rf"(?<!long )\blong\b(?!\s+(?:long|double))|{_WHOLE}[uU]?[lL](?=[uU]?\b)"
_ATTRIBUTE = re.compile(r"__attribute__\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)")
_GM = "__attribute__((address_space(1)))"


class Source(NamedTuple):
    """A file to compile, or a text with the name that messages give it."""

    name: str
    text: str
    folder: str = ""  # for a text: where its headers are, which is the working folder of that time


def read(path: Path) -> str:
    """A file's text. Bytes that are not UTF-8, as in GBK comments, pass through unchanged."""
    text = path.read_text("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise ValueError(f"{path} has zero bytes, as UTF-16 does: save it as UTF-8")
    return text


def source_of(given: str | os.PathLike[str], name: str | None = None) -> Source:
    if isinstance(given, os.PathLike):
        path = Path(given).resolve()
        return Source(str(path), read(path))
    if not isinstance(given, str):
        raise TypeError(f"compile takes C++ text or a Path, not {type(given).__name__}")
    if "\n" not in given and given.endswith((".asc", ".cpp", ".h")):
        raise ValueError(f"a str is C++ text. For a file, pass pathlib.Path({given!r})")
    digest = hashlib.sha256(given.encode("utf-8", "replace")).hexdigest()[:6]
    return Source(name or f"<source {digest}>", given.removeprefix("\ufeff"), os.getcwd())


class Part(NamedTuple):
    """Lines that follow each other in one file."""

    file: str
    first_line: int
    text: str

    @property
    def is_users(self) -> bool:
        return self.file not in (OURS, SYSTEM)


@dataclass
class Unit:
    """A source after the preprocessor. The compiler counts its lines through, in all files."""

    source: Source
    parts: list[Part] = field(default_factory=list)
    stand_ins: set[str] = field(default_factory=set)  # the vendor's headers that it includes

    @cached_property
    def users_text(self) -> str:
        return "".join(part.text for part in self.parts if part.is_users)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\b[A-Za-z_]\w*", re.sub(_STRING, "", self.users_text)))

    @cached_property
    def originals(self) -> dict[str, list[str]]:
        """The lines of each of the user's files. Views find them in linecache."""
        names = {part.file for part in self.parts if part.is_users} - {self.source.name}
        texts = {name: read(Path(name)) for name in sorted(names) if os.path.isfile(name)}
        found = {}
        for name, text in ({self.source.name: self.source.text} | texts).items():
            readable = text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
            found[name] = [f"{line}\n" for line in readable.split("\n")]
            linecache.cache[name] = (0, None, found[name], name)
        return found

    @cached_property
    def _starts(self) -> list[int]:
        starts = [2]  # each part follows a line that says whose it is
        for part in self.parts:
            starts.append(starts[-1] + part.text.count("\n") + 1)
        return starts

    @cached_property
    def text(self) -> str:
        """What is compiled: C++ with our declarations in it, and with no file's name."""
        pieces = []
        for start, (file, _, text) in zip(self._starts, self.parts, strict=False):
            if file == OURS:
                text = re.sub(r"NPULAB_DECLARE\((\w+)\)", self._declarations, text)
            pieces.append(f'# {start} "unit"{" 3" * (file in (OURS, SYSTEM))}\n{text}')
        return "".join(pieces)

    def _declarations(self, marker: re.Match[str]) -> str:
        is_impl = marker[1] == "MatmulClient" and self.is_cube_only
        return declarations.section("MatmulImpl" if is_impl else marker[1], self.words)

    @property
    def is_cube_only(self) -> bool:
        """Whether a cube core drives its own Matmul, as ASCENDC_CUBE_ONLY has it."""
        return any("#pragma npulab_cube_only" in part.text for part in self.parts)

    @cached_property
    def lines(self) -> list[str]:
        return ["", *self.text.split("\n")]

    def origin(self, line: int) -> tuple[str, int]:
        """The file and the line that one of the compiler's lines is from."""
        number = min(bisect_right(self._starts, line), len(self.parts)) - 1
        part = self.parts[max(number, 0)]
        return part.file, part.first_line + line - self._starts[number]

    def site(self, line: int, function: str = "") -> Site | None:
        """The user's line, if it is one."""
        file, number = self.origin(line)
        if file in (OURS, SYSTEM):
            return None
        text = "".join(self.originals.get(file, [])[number - 1 : number])
        return Site(file, number, function, text.strip())

    def kernel_names(self) -> Iterable[str]:
        """Of all that it defines. The IR lacks a template until something instantiates it."""
        for head in re.findall(r'annotate\("kernel"\)\)\)([^;{]*){', self.users_text):
            yield from re.findall(r"(\w+)\s*\(", _ATTRIBUTE.sub("", head))[:1]

    def as_the_host_sees_it(self) -> Unit:
        """The vendor compiles host functions apart, and there `__gm__` means nothing."""
        parts = [p._replace(text=_plain_hosts(p.text)) if p.is_users else p for p in self.parts]
        return Unit(self.source, parts)


def preprocess(source: Source, macros: Mapping[str, object], folders: Sequence[Path]) -> Unit:
    unit = _preprocess(source, [], macros, folders)
    hosts = any(map(_HOST_HEADERS.fullmatch, unit.stand_ins - {"register/tilingdata_base.h"}))
    headers = ["host.h"] * (hosts or "main" in unit.words)
    if not unit.words.isdisjoint(("std", "Std")):
        headers += _HOSTS_STD if hosts else _KERNELS_STD
    if hosts and not unit.words.isdisjoint(("gert", "OpDef")):
        headers.append("operator.h")
    return _preprocess(source, headers, macros, folders) if headers else unit


def _preprocess(
    source: Source, headers: list[str], macros: Mapping[str, object], folders: Sequence[Path]
) -> Unit:
    toolchain.runtime()
    ours = (toolchain.INCLUDE / each if each.endswith(".h") else each for each in headers)
    prelude = [f"#include <{each}>" for each in (toolchain.INCLUDE / "tiling.h", *ours)]
    # After our headers and not by -D, where a macro such as M or T would break them.
    prelude += [f"#undef {name}\n#define {name} {value}" for name, value in macros.items()]
    stand_ins = toolchain.cache_folder() / "stand-ins"
    arguments = [*toolchain.LANGUAGE, "-E", "-include", "prelude.h", "-o", "unit.ii"]
    arguments += [f"-I{folder}" for folder in folders] + [f"-I{toolchain.INCLUDE / 'standard'}"]
    arguments += ["-idirafter", str(stand_ins), "-x", "c++"]
    arguments += ["-iquote", source.folder, "text.cpp"] if source.folder else [source.name]
    with toolchain.scratch_folder() as scratch:
        for name, text in (("prelude.h", "\n".join(prelude)), ("text.cpp", source.text)):
            Path(scratch, name).write_text(f"{text}\n", "utf-8", "surrogateescape")
        made: set[str] = set()
        while not Path(scratch, "unit.ii").exists():
            try:
                toolchain.run("c++", arguments, Path(scratch))
            except toolchain.Failed as failure:
                name = "".join(_MISSING_HEADER.findall(str(failure)))
                is_vendors = _KERNEL_HEADERS.fullmatch(name) or _HOST_HEADERS.fullmatch(name)
                if name in made or not is_vendors:
                    raise _explained(str(failure), source) from None
                made.add(name)
                Path(scratch, "new.h").write_text(_STAND_IN)
                (stand_ins / name).parent.mkdir(parents=True, exist_ok=True)
                os.replace(Path(scratch, "new.h"), stand_ins / name)
        return _parse(source, Path(scratch, "unit.ii").read_text("utf-8", "surrogateescape"))


def _explained(output: str, source: Source) -> CompileError:
    first = next((each for each in MESSAGE.finditer(output) if each[4] == "error"), None)
    if first is None:
        return CompileError(output.strip()[:2000], None, output)
    is_source, line, reason = first[1] in ("text.cpp", source.name), int(first[2]), first[5]
    text = source.text.split("\n")[line - 1] if is_source else linecache.getline(first[1], line)
    site = Site(source.name if is_source else first[1], line, "", text.strip())
    if missing := _MISSING_HEADER.search(first[0]):
        reason = (
            f"there is no header {missing[1]}. It has to be beside the file that includes it, "
            "in a folder named by -I or, for a cell, in the working folder."
        )
    elif "poisoned" in reason:
        reason = "npulab compiles once for both kinds of core: write `if ASCEND_IS_AIV` or `_AIC`."
    return CompileError(reason, site, output)


def _parse(source: Source, output: str) -> Unit:
    unit, stand_ins = Unit(source), toolchain.cache_folder() / "stand-ins"
    pieces, files = _MARKER.split(output)[1:], {}
    for line, quoted, flags, text in zip(*[iter(pieces)] * 4, strict=True):
        if quoted not in files:
            name = os.fsdecode(codecs.escape_decode(os.fsencode(quoted))[0])
            files[quoted] = SYSTEM if "3" in flags else os.path.normpath(name)
            if name.startswith(str(stand_ins)):
                unit.stand_ins.add(Path(name).relative_to(stand_ins).as_posix())
            elif name.startswith((str(toolchain.INCLUDE), "<")) or name.endswith("prelude.h"):
                files[quoted] = OURS
            elif name == "text.cpp":
                files[quoted] = source.name
        part = Part(files[quoted], int(line), text)
        if text.strip():
            unit.parts.append(part._replace(text=_as_cpp(text)) if part.is_users else part)
    return unit


def _as_cpp(text: str) -> str:
    """Launches become calls, and `long` is the chip's int64_t on every system."""

    def launch(found: re.Match[str]) -> str:
        call = f"[&](auto... npulab_all) {{ {found['kernel']}(npulab_all...); }}"
        return f"npulab::launch({call}, {found['how']})" if found["kernel"] else found[0]

    def longer(found: re.Match[str]) -> str:
        return found[0] + (" long" if found[0] == "long" else found[0][-1]) * bool(found["long"])

    text = re.sub(r"\bconstexpr(?=\s*\([^;{]*npulab_core)", "", text)  # as with g_coreType
    if "<<<" in text:
        text = re.sub(f"{_STRING}|{_LAUNCH}", launch, text)
    if toolchain.target.system != "linux":
        text = re.sub(f"{_STRING}|(?P<long>{_LONG})", longer, text)
    return text


def _plain_hosts(text: str) -> str:
    pieces, start, depth = [], 0, 0
    for token in re.finditer(rf'(?:namespace[\s\w:]*|extern\s*"C"\s*){{|{_STRING}|[;{{}}]', text):
        depth = max(depth + (token[0] == "{") - (token[0] == "}"), 0)
        if not depth and token[0][-1] in ";{}":
            piece, start = text[start : token.end()], token.end()
            is_function = re.match(r"[^{=]*\(", _ATTRIBUTE.sub("", piece))
            is_hosts = is_function and "annotate(" not in piece
            pieces.append(piece.replace(_GM, "") if is_hosts else piece)
    return "".join(pieces) + text[start:]
