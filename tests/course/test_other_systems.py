"""What Windows and macOS lack: POSIX's names, a UTF-8 console, and a C++ compiler."""

import os
import subprocess
import sys

import nbformat
from course.handing import write

from npulab.course.install.copying import update_course
from npulab.course.material import Course, installed_course
from npulab.course.saved import read_saved

LIKE_WINDOWS = """
import importlib, os, pkgutil, select, signal, sys, types
import anywidget, hypothesis, IPython, landlockpy, matplotlib, numpy, psutil, tqdm, filelock

for module in (signal, select, os):  # psutil knows what system this is
    for user in (psutil, psutil._psposix):
        setattr(user, module.__name__, types.SimpleNamespace(**vars(module)))
for name in dir(signal):
    if name.startswith(("SIG", "ITIMER_")) and name[3:] not in (
        "ABRT FPE ILL INT SEGV TERM _DFL _IGN".split()
    ):
        delattr(signal, name)
for module, names in {
    signal: "alarm pause pthread_kill pthread_sigmask setitimer",
    select: "poll epoll",
    os: "fork geteuid getuid killpg sched_getaffinity setsid sysconf uname O_PATH",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))

import npulab
from npulab.cli import main

for module in pkgutil.walk_packages(npulab.__path__, "npulab."):
    if not module.name.endswith(("in_pyasc", "pytest_plugin")) and "authoring" not in module.name:
        importlib.import_module(module.name)
assert main(["init", "课程", "--solutions"]) == 0
assert main(["grade", "课程/solutions/00_ai_core_tour.ipynb", "--no-sandbox"]) == 0
"""


def test_every_module_imports_and_the_commands_work_with_only_what_windows_has(tmp_path):
    settings = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0"}
    script = write(tmp_path, {"script.py": LIKE_WINDOWS.encode()}) / "script.py"
    said = subprocess.check_output([sys.executable, script], cwd=tmp_path, env=settings)
    assert b"Exercise 00.1 passes" in said


def test_with_no_compiler_a_lesson_passes_nbval_and_a_cpp_exercise_fails(tmp_path):
    update_course(tmp_path, solutions=True)
    write(tmp_path, {"broken/ziglang/__init__.py": b""})  # whose compiler cannot start
    course, search = Course(tmp_path), [str(tmp_path / "broken"), *sys.path]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(search)}
    paths = [course.find("14"), course.find("15"), course.find("15", "solutions")]
    command = ["pytest", "--nbval", "--nbval-current-env", "-p", "npulab.pytest_plugin", "-rsf"]
    done = subprocess.run(
        [sys.executable, "-m", *command, *paths], cwd=tmp_path, env=settings, capture_output=True
    )
    failed = [line for line in done.stdout.splitlines() if line.startswith(b"FAILED")]
    assert len(failed) == 4 and all(b"solutions" in line for line in failed), done.stdout.decode()
    assert b"This cell is skipped, as it needs C++." in done.stdout


def test_a_progress_bar_is_no_output_under_nbval(tmp_path):
    cell = nbformat.v4.new_code_cell("import tqdm; tqdm.tqdm().close()", execution_count=1)
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "slow.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env"]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0


def test_a_kernel_that_starts_in_another_folder_finds_the_helpers(tmp_path):
    setup = read_saved(installed_course().find("01", "exercises").read_bytes()).code[0]
    script = write(tmp_path, {"setup.ipy": setup.encode()}) / "setup.ipy"
    settings = os.environ | {"IPYTHONDIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-m", "IPython", script], env=settings).returncode == 0
