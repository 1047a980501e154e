"""Preprocessing. The result has all that a build depends on, and knows where each line is from."""

from __future__ import annotations

import codecs
import hashlib
import linecache
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from npulab.ascendc.building import toolchain
from npulab.ascendc.errors import CompileError, errors_of
from npulab.ascendc.language import declarations
from npulab.machine.trace import Site
from npulab.runtime.sites import without_comment

OURS, SYSTEM = "<npulab>", "<system>"  # stand for the file of a line that is not the user's

# The vendor's headers. Ours come ahead of every file, so each of these is only a stand-in,
# which is made in the cache when the compiler first misses it.
_KERNEL_HEADERS = re.compile(
    r"(\w+/)*(kernel_(operator\w*|\w+_intf|tiling|api|utils|common|log|type|tpipe)|c_types"
    r"|matmul(_intf|_client)?|asc_(printf|dump|assert)|aclrtlaunch_\w+|tilingdata_base)\.h"
    r"|(lib|adv_api|basic_api|ascendc)(/\w+)+\.h"
)
_HOST_HEADERS = re.compile(
    r"(acl|tiling|register|graph|exe_graph|platform|log|util|op_common|op_host/util)(/\w+)+\.h"
    r"|(\w+/)?(tiling_api|tiling_base_(util|class)|infershape_\w+_util|securec|tikicpulib)\.h"
    r"|(base/(err_msg|alog_pub)|toolchain/slog|runtime/(\w+_context|storage_shape))\.h"
)
_STAND_IN = "#ifdef ASCENDC_CUBE_ONLY\n#pragma npulab_cube_only\n#endif\n"
# What the vendor's headers bring with them is slow to compile, so it comes only where it is named.
_KERNELS_HEADERS = {"limits utility": "std|Std"}
_HOSTS_HEADERS = {
    "algorithm cmath memory string vector": "std|Std|string|vector",
    "iostream": "cout|cerr|cin|ostream",
    "sstream": "[io]?stringstream",
    "set": "set",
    "map unordered_map": "(unordered_)?map",
    "array functional numeric mutex": "array|function|accumulate|mutex",
    "operator.h": "gert|OpDef|graphStatus",
    "utilities.h": "Ops|TypeUtils",
    "twin.h": "GmAlloc|ICPU_RUN_KF",
}
# The vendor has dozens of macros that log. Errors are shown, and the rest is dropped.
_LOGS = {
    r"(D_)?OP_LOG[DIW]\w*|REPORT_INNER_ERR\w+": "",
    "(Alog)?Check(Debug|Log)Level|AlogRecord|Dlog(Record|Sub)": "0",
    r"OP_LOGE_(FOR|WITH)_\w+": 'npulab::log("{}", __VA_ARGS__)',
    r"D_OP_LOGE|OP_LOGE_WITHOUT_REPORT": "OP_LOGE(__VA_ARGS__)",
}

MESSAGE = re.compile(r"(?m)^(.+?):(\d+):(\d+): (?:fatal )?(error|warning|note): (.*)")
_MISSING_HEADER = re.compile(r"error: '(.+)' file not found")
_MARKER = re.compile(r'(?m)^# (\d+) "(.*)"(.*)\n')
_STRING = r"""R"(?P<end>\w*)\((?s:.*?)\)(?P=end)"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'"""
_ANGLES = r"<(?:[^<>;]|<(?:[^<>;]|<[^<>;]*>)*>)*>"
_LAUNCH = rf"(?P<kernel>(?:::)?\b\w+(?:::\w+)*\s*(?:{_ANGLES}\s*)?)<<<(?P<how>[^;]*?)>>>"
_WHOLE = r"\b(?:0[xXbB][\da-fA-F']+|(?<!\.)\d[\d']*)"
_LONG = rf"(?<!long )\blong\b(?!\s+(?:long|double))|{_WHOLE}[uU]?[lL](?=[uU]?\b)"
_ATTRIBUTE = re.compile(r"__attribute__\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)")
_GRAPH_NODE = re.compile(r"(?s)\bREG_OP\(.*?\bOP_END_FACTORY_REG\(\w+\)")  # of no use to a call
_TEMPLATE_ARGUMENT = re.compile(r"[<,]\s*(?:AscendC::)?([A-Z]\w+)(?=(?:<\w+>)?\s*[,>])")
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
    missing: list[CompileError] = field(default_factory=list)  # for headers that are nowhere

    @cached_property
    def users_text(self) -> str:
        return "".join(part.text for part in self.parts if part.is_users)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\b[A-Za-z_]\w*", re.sub(_STRING, "", self.users_text)))

    def noted(self, kind: str) -> list[str]:
        """The arguments of the macros that steer the vendor's build. include/tiling.h has them."""
        return re.findall(rf'"npulab {kind} (.*?)"\)', self.users_text)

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
        struct = [*self.noted("default"), "NPULAB_TILING"][0]
        return "".join(pieces).replace("NPULAB_TILING", struct)

    @cached_property
    def _passed(self) -> frozenset[str]:
        return frozenset(_TEMPLATE_ARGUMENT.findall(self.users_text))

    def _declarations(self, marker: re.Match[str]) -> str:
        is_impl = marker[1] == "MatmulClient" and self.is_cube_only
        return declarations.section(
            "MatmulImpl" if is_impl else marker[1], self.words, self._passed
        )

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
        return Site(file, number, function, without_comment(text, "//").strip())

    def kernel_names(self) -> Iterable[str]:
        """Of all that it defines. The IR lacks a template until something instantiates it."""
        for head in re.findall(r'annotate\("kernel"\)\)\)([^;{]*){', self.users_text):
            yield from re.findall(r"(\w+)\s*\(", _ATTRIBUTE.sub("", head))[:1]

    def as_the_host_sees_it(self) -> Unit:
        """The vendor compiles host functions apart, and there `__gm__` means nothing."""
        parts = [p._replace(text=_plain_hosts(p.text)) if p.is_users else p for p in self.parts]
        return Unit(self.source, parts)


def preprocess(source: Source, macros: Mapping[str, object], folders: Sequence[Path]) -> Unit:
    """Once to see what it names, and again with our headers and macros for those names."""
    toolchain.runtime()
    with toolchain.scratch_folder() as scratch:
        preprocessor = _Preprocessor(source, folders, Path(scratch))
        unit = preprocessor.run([], macros)
        others = (each for each in unit.stand_ins if not _KERNEL_HEADERS.fullmatch(each))
        is_hosts, words = any(others), "\n".join(sorted(unit.words))
        headers, logs = ["host.h"] * (is_hosts or "main" in unit.words), dict[str, str]()
        for names, pattern in (_HOSTS_HEADERS if is_hosts else _KERNELS_HEADERS).items():
            headers += names.split() * bool(re.search(f"(?m)^({pattern})$", words))
        for pattern, body in _LOGS.items() if is_hosts else ():
            found = re.finditer(f"(?m)^({pattern})$", words)
            logs |= {f"{each[0]}(...)": body.format(each[0]) for each in found}
        return preprocessor.run(headers, logs | dict(macros)) if headers else unit


class _Preprocessor:
    """It stops at the first header that it misses, so that gets a stand-in, and it starts again."""

    def __init__(self, source: Source, folders: Sequence[Path], scratch: Path) -> None:
        self.source, self.folders, self.scratch = source, folders, scratch
        self.vendors = toolchain.cache_folder() / "stand-ins"
        self.others = scratch.joinpath(*"others")  # deep enough for a path that starts with ../
        self.others.mkdir(parents=True)
        self.missing: list[CompileError] = []
        self.made: set[str] = set()

    def run(self, headers: list[str], macros: Mapping[str, object]) -> Unit:
        source, scratch = self.source, self.scratch
        ours = (toolchain.INCLUDE / each if each.endswith(".h") else each for each in headers)
        prelude = [f"#include <{each}>" for each in (toolchain.INCLUDE / "tiling.h", *ours)]
        # After our headers and not by -D, where a macro such as M or T would break them.
        prelude += [f"#define {name} {value}" for name, value in macros.items()]
        folders = [*self.folders, toolchain.INCLUDE / "standard", self.others]
        arguments = [*toolchain.LANGUAGE, "-E", "-include", "prelude.h", "-o", "unit.ii"]
        arguments += [f"-I{folder}" for folder in folders]
        arguments += ["-idirafter", str(self.vendors), "-x", "c++"]
        arguments += ["-iquote", source.folder, "text.cpp"] if source.folder else [source.name]
        for name, text in (("prelude.h", "\n".join(prelude)), ("text.cpp", source.text)):
            (scratch / name).write_text(f"{text}\n", "utf-8", "surrogateescape")
        while True:
            try:
                toolchain.run("c++", arguments, scratch)
                output = (scratch / "unit.ii").read_text("utf-8", "surrogateescape")
                return _parse(Unit(source, missing=self.missing), output)
            except toolchain.Failed as failure:
                self._stand_in(str(failure))

    def _stand_in(self, output: str) -> None:
        errors = [each for each in MESSAGE.finditer(output) if each[4] == "error"]
        name = "".join(_MISSING_HEADER.findall(output))
        path = Path(os.path.normpath(self.others / name))
        if not name or name in self.made or not path.is_relative_to(self.scratch):
            raise errors_of([*self.missing, self._explained(errors[:1], output)])
        self.made.add(name)
        if _KERNEL_HEADERS.fullmatch(name) or _HOST_HEADERS.fullmatch(name):
            path, text = self.vendors / name, _STAND_IN
        elif sibling := next(_in_siblings(name, self.folders), None):
            text = f'#include "{sibling}"\n'
        else:
            text = "#pragma npulab_missing\n"  # or the text might be that of a build that worked
            self.missing.append(self._explained(errors[-1:], output))
        (self.scratch / "new.h").write_text(text, "utf-8")
        path.parent.mkdir(parents=True, exist_ok=True)
        os.replace(self.scratch / "new.h", path)

    def _explained(self, errors: list[re.Match[str]], output: str) -> CompileError:
        if not errors:
            return CompileError(output.strip()[:2000], None, output)
        source, (file, line, _, _, reason) = self.source, errors[0].groups()
        is_source = file in ("text.cpp", source.name)
        lines = source.text.split("\n") if is_source else linecache.getlines(file)
        text = "".join(lines[int(line) - 1 : int(line)]).strip()
        if missing := _MISSING_HEADER.search(errors[0][0]):
            reason = (
                f"there is no header {missing[1]}. It has to be beside the file that includes it, "
                "in a folder named by -I or include_dirs or, for a cell, in the working folder."
            )
        site = Site(source.name if is_source else file, int(line), "", text)
        return CompileError(reason, site, output)


def _in_siblings(header: str, folders: Sequence[Path]) -> Iterator[Path]:
    """The vendor's build lays all operators' op_kernel folders side by side, under their names."""
    if found := re.fullmatch(r"(?:\.\./)+(\w+)/([\w./-]+)", header):
        for folder in folders:
            home = folder.parents[1] if folder.name == "op_kernel" else folder
            for depth in ("", "*/"):
                yield from sorted(home.glob(f"{depth}{found[1]}/op_kernel/{found[2]}"))


def _parse(unit: Unit, output: str) -> Unit:
    source, stand_ins = unit.source, toolchain.cache_folder() / "stand-ins"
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

    text = _GRAPH_NODE.sub(lambda found: "\n" * found[0].count("\n"), text)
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
