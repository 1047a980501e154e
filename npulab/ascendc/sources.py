"""Turning Ascend C into C++ that the host's compiler takes. Every line keeps its number."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from npulab.machine.trace import Site

# The vendor's headers. Ours are included ahead of every file, so these only say what is needed.
_KERNEL_HEADERS = re.compile(
    r"(.*/)?(kernel_(operator\w*|basic_intf|cube_intf|vec_intf|tiling|api|utils|common|log|type)"
    r"|matmul(_intf|_client)?|asc_(printf|dump|assert))\.h|(lib|adv_api|basic_api|ascendc)/.*|register/tilingdata_base\.h"
)
_HOST_HEADERS = re.compile(
    r"(acl|tiling|register|graph|exe_graph|platform|log|util)/.*|tiling_api\.h"
)
_NOT_CODE = re.compile(
    r'//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"'
    r"|(?<!\w)'(?:\\.|[^'\\\n])+'",
    re.S,
)
_INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]')
_ANGLES = r"<(?:[^<>;]|<(?:[^<>;]|<[^<>;]*>)*>)*>"
_LAUNCH = re.compile(rf"((?:::)?\b\w+(?:::\w+)*\s*(?:{_ANGLES}\s*)?)<<<([^;]*?)>>>")
KERNEL = re.compile(r"\b__global__\b[^;{}]*?\bvoid\s+(\w+)\s*\(([^;{}]*)\)[\s\\]*\{")
_CORES = {
    r"KERNEL_TYPE_(\w+)": r"\1",
    r"__mix__\s*\(\s*0\s*,\s*1\s*\)": "MIX_AIV_1_0",
    r"__mix__\s*\(\s*1\s*,\s*(\d)\s*\)": r"MIX_AIC_1_\1",
    r"__vector__": "vector",
    r"__cube__": "AIC_ONLY",
}
_LAUNCHER = 'extern "C" void npulab_launch_{}(int64_t blocks, npulab::Args args)'
Edit = tuple[int, int, str]


class Original(NamedTuple):
    name: str  # as messages give it
    lines: list[str]
    copy: str  # its rewritten twin in the build folder

    def site(self, line: int, function: str = "") -> Site:
        text = "".join(self.lines[line - 1 : line]).strip().encode("utf-8", "surrogateescape")
        return Site(self.name, line, function, text.decode("utf-8", "replace"))


@dataclass
class Sources:
    """A program's files, rewritten, and what the build has to know of them."""

    search: Sequence[Path] = ()
    # The template arguments of kernels that Python launches. With None, it launches no kernel.
    instances: Mapping[str, str] | None = None
    launches_by_name: bool = False  # some file uses ACLRT_LAUNCH_KERNEL
    files: dict[str, str] = field(default_factory=dict)  # by their names in the build folder
    originals: dict[str, Original] = field(default_factory=dict)  # by the compiler's names
    units: list[str] = field(default_factory=list)
    kernels: dict[str, bool] = field(default_factory=dict)  # whether each is a template
    parameters: dict[str, list[str]] = field(default_factory=dict)  # of each kernel
    code: str = ""  # all of it, without comments and strings
    has_host: bool = False

    def add_unit(self, name: str, text: str, folder: Path) -> None:
        self.units.append(self._add(name, text, folder, ".cpp"))

    def _add(self, name: str, text: str, folder: Path, suffix: str) -> str:
        if name in self.originals:
            return self.originals[name].copy
        copy = f"{len(self.originals)}{suffix}"
        # A cell's number changes with each run, so it must not reach the build.
        compiled = f"text{len(self.originals)}" if name.startswith("<") else name
        self.originals[compiled] = Original(name, text.split("\n"), copy)
        code = _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)
        self.code += code
        edits = [*self._includes(text, code, folder), *self._kernels(code), *_launches(text, code)]
        for start, stop, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[stop:]
        self.files[copy] = f"#line 1 {json.dumps(compiled, ensure_ascii=False)}\n{text}\n"
        return copy

    def _includes(self, text: str, code: str, folder: Path) -> list[Edit]:
        edits = []
        for match in _INCLUDE.finditer(text):
            if "#" not in code[match.start() : match.end()]:  # in a comment
                continue
            header, new = match[1], ""
            folders = [folder] * match[0].endswith('"') + list(self.search)
            if path := next((f / header for f in folders if (f / header).is_file()), None):
                path = path.resolve()
                new = f'#include "{self._add(str(path), read(path), path.parent, ".h")}"'
            elif launcher := re.fullmatch(r"aclrtlaunch_(\w+)\.h", header):
                new = f"{_LAUNCHER.format(launcher[1])};"
            elif not _KERNEL_HEADERS.fullmatch(header):
                if not _HOST_HEADERS.fullmatch(header):
                    continue
                self.has_host = True
            edits.append((*match.span(), new))
        return edits

    def _kernels(self, code: str) -> list[Edit]:
        """Each kernel first says what it is, and is offered to Python after its last brace."""
        edits = []
        for match in KERNEL.finditer(code):
            name, end = match[1], _closing(code, match.end())
            start = max(code.rfind(mark, 0, match.start()) for mark in ";{}") + 1
            whole = code[start:end]
            in_macro = code[: match.end()].rpartition("\n")[0].endswith("\\")
            found = ((re.search(pattern, whole), kind) for pattern, kind in _CORES.items())
            cores = next((hit.expand(kind) for hit, kind in found if hit), "")
            listed = re.sub(rf"{_ANGLES}|=[^,]*", "", match[2])
            self.parameters[name] = re.findall(r"(\w+)\s*(?:,|$)", listed)
            parameters = " ".join(self.parameters[name])
            opening = f'if (npulab::describe("{name}", "{cores}", "{parameters}")) return;'
            edits.append((match.end(), match.end(), opening))
            self.kernels[name] = bool(re.search(r"\btemplate\s*<", code[start : match.end()]))
            if self.launches_by_name and not (self.kernels[name] or in_macro):
                body = f"{{ npulab::launch_untyped({name}, blocks, args); }}"
                edits.append((end, end, f" {_LAUNCHER.format(name)} {body}"))
            arguments = (self.instances or {}).get(name)
            if self.instances is not None and (arguments is not None or not self.kernels[name]):
                instance = name if arguments is None else f"{name}<{arguments}>"
                offer = f"static int npulab_{end} = npulab::offer<{instance}>"
                edits.append((end, end, f' {offer}("{name}");' * (not in_macro)))
        return edits


def read(path: Path) -> str:
    """A file's text. Bytes that are not UTF-8, as in GBK comments, pass through unchanged."""
    text = path.read_text("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise ValueError(f"{path} has zero bytes, as UTF-16 does: save it as UTF-8")
    return text


def _closing(code: str, start: int) -> int:
    """Just past the brace that closes the one before `start`."""
    depth = 1
    for brace in re.compile(r"[{}]").finditer(code, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return len(code)


def _launches(text: str, code: str) -> list[Edit]:
    edits = []
    for match in _LAUNCH.finditer(code) if "<<<" in code else ():
        kernel, config = (text[slice(*match.span(group))] for group in (1, 2))
        call = f"[&](auto... npulab_all) {{ {kernel}(npulab_all...); }}"
        edits.append((*match.span(), f"npulab::launch({call}, {config})"))
    return edits
