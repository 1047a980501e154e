"""Opens the course or tests it, on a machine that has only Python 3.11 or later.

    python start.py              opens the course in JupyterLab, in the folder npulab-course
    python start.py --lang zh    the same in Chinese
    python start.py test         runs all the tests
    python start.py setup        only installs, with the tools for development

Further arguments go to `npulab lab` or to pytest. All is installed in .venv beside this file,
or in the folder that NPULAB_VENV names.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = Path(os.environ.get("NPULAB_VENV") or ROOT / ".venv").resolve()
# The cells of a notebook share a kernel, so each file must stay in one process.
PYTEST = "pytest --nbval -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder"
PIP = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check")


def install(dev: bool) -> str:
    """Brings the environment up to date with pyproject.toml, and returns its Python."""
    scripts = sysconfig.get_path("scripts", "venv", {"base": str(VENV)})
    python = str(Path(scripts, "python"))
    stamp = VENV / ("npulab-dev.stamp" if dev else "npulab.stamp")
    wanted = f"{ROOT}\n{(ROOT / 'pyproject.toml').read_text(encoding='utf-8')}"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return python
    print(f"Installing npulab in {VENV}. The first time takes a few minutes.", flush=True)
    if subprocess.call([sys.executable, "-m", "venv", VENV]):
        sys.exit("Python could not make an environment. On Debian or Ubuntu, install python3-venv.")
    if subprocess.call([python, *PIP, "--editable", ".[dev]" if dev else "."], cwd=ROOT):
        sys.exit("pip could not install npulab: see its message above.")
    stamp.write_text(wanted, encoding="utf-8")
    return python


def build_library(python: str) -> subprocess.Popen[bytes]:
    """Starts building the C++ library, which host programs need, with what time the rest leaves."""
    command = [python, "-m", "npulab.ascendc.building", "--idle"]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (pip has not yet had the chance to say so)
        sys.exit(f"npulab needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    task = arguments.pop(0) if arguments and not arguments[0].startswith("-") else "lab"
    if task not in ("lab", "test", "setup") or arguments in (["-h"], ["--help"]):
        sys.exit(__doc__)
    python = install(dev=task != "lab")
    if task == "setup":
        return 0
    command = PYTEST.split() if task == "test" else ["npulab.cli", "lab", "npulab-course"]
    building = build_library(python) if task == "lab" else None
    child = subprocess.Popen([python, "-m", *command, *arguments], cwd=ROOT)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the child gets Ctrl-C too, and ends in order
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    status = child.wait()
    if building:
        building.terminate()  # the next start goes on from what is built
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
