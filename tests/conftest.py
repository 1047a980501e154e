"""Settings that every test shares."""

import os
import signal
import sysconfig
from importlib import import_module

import pytest

# Tests run side by side, so BLAS threads would only fight over the cores. Kernels inherit this.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# nbgrader starts programs by name, and the environment may not have been activated.
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
# Some tests press Ctrl-C, which a job that a script starts in the background would ignore.
signal.signal(signal.SIGINT, signal.default_int_handler)
for variable in ("NPULAB_SEED", "NPULAB_EXERCISES"):
    os.environ.pop(variable, None)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Started first, the longest files do not hold up the end."""
    longest = ("test_lab.py", "test_every_lesson.py", "test_programs.py", "test_browser.py")
    items.sort(key=lambda item: item.path.name not in longest)


@pytest.fixture(autouse=True)
def no_passes_in_the_clone(monkeypatch, pytestconfig):
    """A clone is a copy of the course too, and what a test solves is not its owner's progress."""
    progress = import_module("npulab.course.progress")
    add = progress._add
    monkeypatch.setattr(
        progress, "_add", lambda root, passed: root == pytestconfig.rootpath or add(root, passed)
    )


@pytest.fixture(scope="session")
def browser():
    give_up = pytest.fail if os.environ.get("NPULAB_REQUIRE_BROWSER") else pytest.skip
    try:
        from scripts import browser
    except ModuleNotFoundError as error:
        give_up(f"the browser test needs the dev extra: {error}")
    if browser.find_chromium() is None:
        give_up(f"the browser test needs Chromium on PATH, or named by {browser.BROWSER_VARIABLE}")
    return browser
