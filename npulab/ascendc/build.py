"""Finding a C++ compiler, and building programs with it. Builds are cached by their content."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from npulab.ascendc import diagnostics, header, lines, skipping
from npulab.ascendc.sources import Original, Sources

# Each is entered round every real compilation. The grader stops its clock with one.
watchers: list[Callable[[], AbstractContextManager[Any]]] = []

CACHED_BUILDS = 500
BUILD_SECONDS = 900  # ziglang's first build also compiles its C++ library
_PROGRESS_SECONDS = 5
_LOG, _ZIG_CACHE = "compiler.log", "npulab-zig"
# No optimisation and frame pointers keep every call on the stack, on its own line.
_FLAGS = "-std=gnu++17 -w -fno-pie -fno-omit-frame-pointer -fno-strict-aliasing -fsigned-char"
_FOR_PROGRAMS = "-O0 -gdwarf-4 -g1 -fwrapv -Wno-narrowing -Wfatal-errors"


class NoCompiler(RuntimeError):
    """This machine cannot build C++."""

    def __init__(self, why: str) -> None:
        super().__init__(why)
        skipping.skip_cells_on(NoCompiler)

    def _render_traceback_(self) -> list[str]:
        return [f"NoCompiler: {self}"]


@dataclass(frozen=True)
class Program:
    path: Path
    lines: lines.Lines
    names: frozenset[str]  # every word of its code and its defines
    cube_only: bool


def compiler() -> tuple[str, ...]:
    """The command: $CXX, or the system's g++ or clang++, or the ziglang package."""
    if sys.platform != "linux":
        raise NoCompiler("npulab runs Ascend C on Linux only: use WSL, a container or Binder.")
    if chosen := shlex.split(os.environ.get("CXX", "")):
        if not shutil.which(chosen[0]):
            raise NoCompiler(f"$CXX names {chosen[0]}, which is no program: unset it, or fix it.")
        return tuple(chosen)
    for name in ("g++", "clang++"):
        if (path := shutil.which(name)) and _version(path) >= 11:
            return (path,)
    if importlib.util.find_spec("ziglang"):
        return (sys.executable, "-m", "ziglang", "c++")
    raise NoCompiler(
        "Ascend C needs a C++ compiler: install g++ 11 or later, or `pip install ziglang`."
    )


@cache
def _version(path: str) -> int:
    said = subprocess.run([path, "-dumpversion"], capture_output=True, text=True).stdout
    return int(re.findall(r"\d+|$", said)[0] or 0)


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("NPULAB_CACHE") or Path(home, "npulab")).absolute()


def warm() -> list[Path]:
    """Do the slow part of a first build now. Returns the cache's folders that all builds use."""
    sources = Sources()
    sources.add_unit("<warm>", "#include <acl/acl.h>\nint main() { std::cout << 1; }", Path())
    build(sources, {})
    return [_runtime().parent, *cache_folder().glob(_ZIG_CACHE)]


@cache
def _our_files() -> list[str]:
    return [path.read_text("utf-8") for path in sorted(header.INCLUDE.iterdir()) if path.is_file()]


def _cached(key: object, make: Callable[[Path], None]) -> Path:
    """The folder for this key. `make` fills a new one, which appears only once it is whole."""
    root, command = cache_folder(), compiler()
    tool = os.stat(shutil.which(command[0]) or command[0])
    everything = [key, command, tool.st_mtime, _FLAGS, _FOR_PROGRAMS, _our_files()]
    folder = root / hashlib.sha256(json.dumps(everything).encode()).hexdigest()[:24]
    if folder.is_dir():
        with suppress(OSError):  # a shared cache may be read-only
            folder.touch()
        return folder
    try:
        root.mkdir(parents=True, exist_ok=True)
        making = tempfile.TemporaryDirectory(dir=root)
    except OSError as error:
        why = f"C++ builds cannot be kept in {root} ({error.strerror})"
        raise NoCompiler(f"{why}: set NPULAB_CACHE to a folder that you can write to.") from None
    with making, ExitStack() as stack:
        for watcher in watchers:
            stack.enter_context(watcher())
        scratch = Path(making.name, "build")
        scratch.mkdir()
        make(scratch)
        with suppress(OSError):  # another process has made it meanwhile
            scratch.rename(folder)
    with suppress(OSError):
        ours = (log.parent for log in root.glob(f"{'[0-9a-f]' * 24}/{_LOG}"))
        for old in sorted(ours, key=os.path.getmtime)[:-CACHED_BUILDS]:
            shutil.rmtree(old)
    return folder


def _run(arguments: list[str], folder: Path, originals: dict[str, Original]) -> None:
    command = [*compiler(), *_FLAGS.split(), f"-I{header.INCLUDE}", *arguments]
    if "ziglang" in command:
        command.append("-fno-sanitize=undefined")
    settings = {"LC_ALL": "C", "ZIG_GLOBAL_CACHE_DIR": str(cache_folder() / _ZIG_CACHE)}
    environment, log = os.environ | settings, folder / _LOG
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output, process_group=0
        )
    try:
        _wait(process, is_zig="ziglang" in command)
    finally:
        if process.poll() is None:  # a compiler starts programs of its own
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if process.returncode:
        raise diagnostics.explain(log.read_text("utf-8", "replace"), originals)


def _wait(process: subprocess.Popen[bytes], is_zig: bool) -> None:
    for waited_s in range(0, BUILD_SECONDS, _PROGRESS_SECONDS):
        if is_zig and waited_s:
            text = f"ziglang builds its C++ library, this once, in a few minutes: {waited_s} s"
            print(text, end="\r", file=sys.stderr, flush=True)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_PROGRESS_SECONDS)
            return
    raise diagnostics.CompileError(f"the compiler has not finished in {BUILD_SECONDS} s")


def _runtime() -> Path:
    arguments = ["-O1", "-g0", "-c", str(header.INCLUDE / "runtime.cpp"), "-o", "runtime.o"]
    return _cached("runtime", lambda folder: _run(arguments, folder, {})) / "runtime.o"


def build(sources: Sources, defines: Mapping[str, object]) -> Program:
    # After our headers and not by -D, where a macro such as M or T would break them.
    macros = "".join(f"#undef {name}\n#define {name} {value}\n" for name, value in defines.items())
    code = "\n".join([sources.code, macros, *(sources.instances or {}).values()])
    names = frozenset(re.findall(r"\b[A-Za-z_]\w*", code))
    templated = frozenset(re.findall(r"(\w+)\s*<", code))
    files = sources.files | {
        "prelude.h": header.prelude(names, templated, sources.has_host) + macros
    }
    flags = [f"-I{folder.resolve()}" for folder in sources.search]

    def make(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8", "surrogateescape")
        compiling = [*_FOR_PROGRAMS.split(), *flags, "-include", "prelude.h", *sources.units]
        linking = [str(runtime), "-no-pie", "-Wl,--as-needed", "-o", "program"]
        _run([*compiling, *linking], folder, sources.originals)
        table = lines.read_table(folder / "program", sources.originals)
        (folder / "lines.json").write_text(json.dumps(table), "utf-8")

    runtime = _runtime()
    folder = _cached([files, flags], make)
    table = json.loads((folder / "lines.json").read_text("utf-8"))
    cube_only = bool(re.search(r"#\s*define\s+ASCENDC_CUBE_ONLY\b", code))
    return Program(folder / "program", lines.Lines(table, sources.originals), names, cube_only)
