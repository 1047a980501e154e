"""Shutting a hand-in's process in, and those that it starts, with Landlock and seccomp."""

from __future__ import annotations

import errno
import os
import re
import site
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import landlockpy
from landlockpy import AccessFS, Scope

from npulab.course import catalog
from npulab.course.material import PACKAGE

LEAST_ABI = 3  # of Linux 6.2: the first Landlock that can keep a file from being truncated
READ_FILE = AccessFS.READ_FILE | AccessFS.EXECUTE
READ = READ_FILE | AccessFS.READ_DIR
WRITE = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK | AccessFS.MAKE_SYM)
# What Python needs under its prefixes. A prefix itself may be someone's home.
INSTALLED = ("bin", "lib", "lib64", "libexec", "share", "pyvenv.cfg", "*-linux-*")
SYSTEM = (
    "/dev/urandom /dev/zero /etc/fonts /etc/ld.so.cache /etc/localtime /etc/mime.types "
    "/proc/cpuinfo /proc/meminfo /proc/self /sys/devices/system/cpu"
)
# The variables that Python and Windows need. Any other may hold a secret.
VARIABLES = re.compile(
    r"PATH(EXT)?|LANG|LC_\w+|PYTHON(PATH|HOME)|(DY)?LD_LIBRARY_PATH|OPENBLAS_\w+"
    r"|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PROCESSOR_\w+|WINE\w+"
)


def available() -> bool:
    with suppress(OSError, RuntimeError):  # pyseccomp raises that where libseccomp is missing
        return landlockpy.abi_version() >= LEAST_ABI and bool(import_module("pyseccomp"))
    return False


def environment(scratch: Path) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if VARIABLES.fullmatch(name)}
    homes = ("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP", "IPYTHONDIR")
    return kept | dict.fromkeys(homes, str(scratch)) | {"PYTHONUSERBASE": site.getuserbase()}


def readable() -> list[Path]:
    """The installation, the exercises' definitions, and the files that were handed out."""
    prefixes = {*map(Path, ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix))}
    paths = [path for prefix in prefixes for part in INSTALLED for path in prefix.glob(part)]
    # A folder of installed packages, and not a clone, which may also hold the class.
    paths += [Path(folder) for folder in sys.path if any(Path(folder).glob("*.dist-info"))]
    for folder in catalog.folders():
        paths += [folder, catalog.course_beside(folder).root / "exercises"]
    return [path.resolve() for path in (*paths, PACKAGE) if path.exists()]


def enter(may_read: Iterable[str], may_write: Iterable[str]) -> None:
    """From now on this thread, and those that it starts, reach only these paths and no socket."""
    import pyseccomp

    # Until its tenth version, Landlock lets UDP through, or Unix sockets such as an SSH agent's.
    calls = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for name in ("socket", "connect", "io_uring_setup"):
        calls.add_rule(pyseccomp.ERRNO(errno.EACCES), name)
    calls.load()
    with landlockpy.Ruleset(scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:
        for path in filter(os.path.exists, [*may_read, *SYSTEM.split()]):
            rules.allow_path(path, READ if os.path.isdir(path) else READ_FILE)
        for path in may_write:
            rules.allow_path(path, WRITE)
        rules.allow_path(os.devnull, AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE)
        rules.restrict()
