"""`npulab translate FILE...`, and the environment of its own that pyasc needs."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from npulab.ascendc.building.toolchain import cache_folder
from npulab.tools.translate.modules import modules_of
from npulab.tools.translate.refusals import explain

PYASC = "pyasc==1.1.1"


def pyasc_python() -> str:
    """A Python that has pyasc. It pins NumPy 1, so it cannot share npulab's environment."""
    folder = cache_folder() / PYASC.replace("==", "-")
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        print(f"Installing {PYASC} in {folder}, this once (170 MB).", flush=True)
        pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", PYASC]
        if subprocess.call([sys.executable, "-m", "venv", folder]) or subprocess.call(pip):
            shutil.rmtree(folder, ignore_errors=True)
            raise ValueError(
                f"pip could not install {PYASC}, which has no build for some systems, nor for "
                "Python 3.13 and later. Name a Python that has it with --pyasc."
            )
        ready.touch()
    return str(python)


def translate(modules: Sequence[Path], python: str) -> dict[Path, str]:
    """Write a .cpp file beside each module. For those that pyasc refuses, return why."""
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(
            [python, "-I", Path(__file__).with_name("in_pyasc.py"), scratch],
            input=json.dumps(list(map(str, modules))),
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise ValueError(f"{python} cannot run pyasc: {done.stderr.strip().splitlines()[-1]}")
    refusals = (json.loads(line) for line in done.stdout.splitlines() if line.startswith('["'))
    return {Path(path): explain(said, line) for path, said, line in refusals}


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "npulab translate",
        description="Run a script or a notebook, and have pyasc write Ascend C for each kernel.",
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--out", type=Path, default=Path("translated"), metavar="DIR")
    parser.add_argument("--pyasc", default=os.environ.get("PYASC_PYTHON"), metavar="PYTHON")
    options = parser.parse_args(arguments)
    for file in options.files:
        if file.suffix not in (".py", ".ipynb") or not file.is_file():
            raise ValueError(f"{file} is no script (.py) or notebook (.ipynb)")
        if (options.out / file.stem).exists():  # the C++ there may have been edited since
            raise ValueError(
                f"{options.out / file.stem} exists: remove it, or choose another --out"
            )
    python, written = options.pyasc or pyasc_python(), []
    for file in options.files:
        for name, module in modules_of(file).items():
            written.append(path := options.out / file.stem / f"{name}.py")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(module), encoding="utf-8")
    if not written:
        raise ValueError("no Python kernel was launched, and only a launch gives a kernel's types")
    refused = translate(written, python)
    for path in written:
        print(f"{path}: {refused[path]}" if path in refused else path.with_suffix(".cpp"))
    print(f"pyasc translated {len(written) - len(refused)} of {len(written)} kernels.")
    return int(bool(refused))
