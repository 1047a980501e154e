"""Starting JupyterLab on a copy of the course."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from npulab.course.material import Course
from npulab.language import language_of

SETTINGS = Path(__file__).resolve().parent / "jupyter"


def command_line(root: Path) -> list[str]:
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={root}", "--custom-css"]
    command.append(f"--ServerApp.tornado_settings={ {'static_custom_path': [str(SETTINGS)]} }")
    if os.name == "posix":
        # Jupyter would start a login shell, which sets PATH anew and so loses `npulab`.
        shell = {"shell_command": [os.environ.get("SHELL") or "sh"]}
        command.append(f"--ServerApp.terminado_settings={shell}")
        command += ["--allow-root"] if os.geteuid() == 0 else []  # as in a container
    return command


def environment(root: Path) -> dict[str, str]:
    """With `npulab` on the PATH of cells and terminals, though nobody activated its environment."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    # These are defaults, so the learner's own settings win. A language's folder sets the menus'.
    folders = [
        os.environ.get("JUPYTER_CONFIG_PATH"),
        SETTINGS / (language_of(root) or "en"),
        SETTINGS,
    ]
    settings = os.pathsep.join(str(folder) for folder in folders if folder)
    data = os.pathsep.join(filter(None, [os.environ.get("JUPYTER_PATH"), str(SETTINGS)]))
    return os.environ | {"PATH": path, "JUPYTER_CONFIG_PATH": settings, "JUPYTER_PATH": data}


def serve(root: Path, options: list[str]) -> int:
    """Opens the first lesson, and returns JupyterLab's exit status."""
    first = next(iter(Course(root).lessons().values()))
    command = [*command_line(root), f"--LabApp.default_url=/lab/tree/notebooks/{first.name}"]
    sys.stdout.flush()
    server = subprocess.Popen([*command, *options], cwd=root, env=environment(root))
    # JupyterLab gets Ctrl-C too, and asks before it stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    return server.wait()
