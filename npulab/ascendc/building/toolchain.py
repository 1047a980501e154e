"""Running the clang of the ziglang package, and keeping what it builds in a cache."""

from __future__ import annotations

import hashlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from npulab.ascendc.errors import CompileError, NoCompiler
from npulab.ascendc.language.names import INCLUDE

# Each is entered round every real compilation. The grader stops its clock with one.
watchers: list[Callable[[], AbstractContextManager[Any]]] = []

CACHED_BUILDS = 500
BUILD_SECONDS = 1800  # the first program with the C++ library also builds that
ZIG_CACHE, _ZIG_SCRATCH, _STAMP = "npulab-zig", "zig", "made-by-npulab"
# What zig and clang call each system. With the oldest glibc named, zig takes its own headers.
_SYSTEMS = {
    "linux": ("linux-gnu.2.28", "linux-gnu"),
    "win32": ("windows-gnu", "windows-gnu"),
    "darwin": ("macos.13.0", "apple-macosx13.0"),
}
_PROCESSORS = {"AMD64": "x86_64", "ARM64": "aarch64", "arm64": "aarch64"}
LANGUAGE = ["-std=gnu++17", "-fsigned-char", "-fno-threadsafe-statics", "-w"]
# These two are errors that are newer than the vendor's clang.
LANGUAGE += ["-Wno-missing-template-arg-list-after-template-kw"]
LANGUAGE += ["-Wno-c++11-narrowing-const-reference"]


class Target(NamedTuple):
    processor: str
    system: str


target = Target(_PROCESSORS.get(platform.machine(), platform.machine()), sys.platform)


class Failed(Exception):
    """The compiler has refused its input. This has all that it said."""


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("NPULAB_CACHE") or Path(home, "npulab")).absolute()


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    root = cache_folder()
    try:
        root.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=root)
    except OSError as error:
        why = f"C++ builds cannot be kept in {root} ({error.strerror})"
        raise NoCompiler(f"{why}: set NPULAB_CACHE to a folder that you can write to.") from None


def _zig() -> str:
    package = importlib.util.find_spec("ziglang")
    if not package or not package.origin or target.system not in _SYSTEMS:
        raise NoCompiler("Ascend C needs the ziglang package, on Linux, Windows or macOS.")
    return str(Path(package.origin).with_name("zig"))


def run(tool: str, arguments: Sequence[str], folder: Path, waiting_for: str = "") -> str:
    """What `zig c++`, `zig cc` or the bare `zig clang` says. Only the first two know libraries."""
    command = [_zig(), tool, "-target"]
    command += [f"{target.processor}-{_SYSTEMS[target.system][tool == 'clang']}", *arguments]
    # zig keeps its libraries in the first, and would keep a copy of each result in the second.
    environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": str(cache_folder() / ZIG_CACHE)}
    environment["ZIG_LOCAL_CACHE_DIR"] = str(folder / _ZIG_SCRATCH)
    try:
        process = psutil.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        raise NoCompiler(f"ziglang's compiler cannot start here: {error}.") from None
    with process:
        try:
            said = _wait(process, waiting_for).decode("utf-8", "surrogateescape")
        finally:
            with suppress(psutil.Error):  # a compiler starts programs of its own
                for each in [*process.children(True), process] if process.poll() is None else []:
                    each.kill()
    if process.returncode and re.search(f"{ZIG_CACHE}.*(No such file|not found)", said):
        raise NoCompiler(f"{cache_folder() / ZIG_CACHE} has lost files: delete that folder.")
    if process.returncode:
        raise Failed(said.replace("\r", ""))
    return said.replace("\r", "")


def _wait(process: Any, waiting_for: str) -> bytes:
    with ExitStack() as stack:
        for waited_s in range(BUILD_SECONDS):
            with suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=1)[0]
            if waiting_for and waited_s == 2:
                from tqdm import tqdm

                shown = tqdm(bar_format=f"{waiting_for}: {{elapsed}}", leave=False)
                stack.enter_context(shown)
            elif waiting_for and waited_s > 2:
                shown.update()
    raise CompileError(f"the compiler has not finished in {BUILD_SECONDS} s")


@cache
def _versions() -> str:
    """All that a build depends on beside its sources: the compiler, and this package."""
    _zig()
    files = sorted(path for path in INCLUDE.parent.rglob("*.*") if path.suffix != ".pyc")
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    return importlib.metadata.version("ziglang") + digest


def cached(key: object, make: Callable[[Path], object]) -> Path:
    """The folder for this key. `make` fills a new one, which appears only once it is whole."""
    root, everything = cache_folder(), json.dumps([key, target, _versions()])
    folder = root / hashlib.sha256(everything.encode()).hexdigest()[:24]
    if folder.is_dir():
        with suppress(OSError):
            os.utime(folder)
        with suppress(OSError):
            if set((folder / _STAMP).read_text().split()) <= set(os.listdir(folder)):
                return folder
        shutil.rmtree(folder, ignore_errors=True)  # something has deleted a part of it
    with scratch_folder() as making, ExitStack() as stack:
        for watcher in watchers:
            stack.enter_context(watcher())
        (scratch := Path(making, "build")).mkdir()
        make(scratch)
        shutil.rmtree(scratch / _ZIG_SCRATCH, ignore_errors=True)
        (scratch / _STAMP).write_text(" ".join(os.listdir(scratch)))
        with suppress(OSError):  # another process has made it meanwhile
            scratch.rename(folder)
    with suppress(OSError):
        ours = (stamp.parent for stamp in root.glob(f"{'[0-9a-f]' * 24}/{_STAMP}"))
        for old in sorted(ours, key=os.path.getmtime)[:-CACHED_BUILDS]:
            shutil.rmtree(old)
    return folder


def runtime() -> Path:
    """The object that every program is linked with. Where it cannot be built, nothing can."""
    arguments = [*LANGUAGE, "-O1", "-g0", "-fno-exceptions", "-fno-stack-protector", "-c"]
    arguments += [str(INCLUDE / "runtime.cpp"), "-o", "runtime.o"]
    try:
        return cached("runtime", lambda folder: run("c++", arguments, folder)) / "runtime.o"
    except Failed as failure:
        said = str(failure).strip().partition("\n")[0]
        raise NoCompiler(f"ziglang's compiler does not work here: {said}") from None


def link(objects: list[str], folder: Path, with_library: bool) -> None:
    """Make `program.exe`, a name that every system will run."""
    # Without -O2, zig would first build a library for debugging.
    arguments = ["-O2", "-s", str(runtime()), *objects, "-o", "program.exe"]
    if with_library:
        run("c++", arguments, folder, "Building the C++ library, this once, in a few minutes")
    else:  # the compiler's own library is slow to build, and only Windows cannot do without
        run("cc", arguments + ["-rtlib=none"] * (target.system != "win32"), folder)
