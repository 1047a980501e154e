"""The course as it arrives from a wheel, from a git URL and on Binder."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from npulab.course.material import Course

ROOT = Path(__file__).parents[3]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
FOLDERS = ("notebooks", "exercises", "solutions")
# Only this package is built and installed, so the test needs no network.
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def call(*command, **settings):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_wheel(checkout):
    call(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", "dist", ".", cwd=checkout)
    return next((checkout / "dist").glob("npulab-*.whl"))


def as_git_url(checkout):
    if not shutil.which("git"):
        pytest.skip("installing from a git URL needs git")
    settings = ["user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    for command in ("init", "add .", "commit -m test"):
        call(*git, *command.split(), cwd=checkout)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_installed_package_gives_the_whole_course(package, tmp_path):
    checkout, site, copy = (tmp_path / name for name in ("checkout", "site", "copy"))
    for folder in ("npulab", "docs", *FOLDERS):
        shutil.copytree(ROOT / folder, checkout / folder)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, checkout)
    call(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", site, package(checkout))

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = "from npulab.course.material import installed_course as c; print(c().root)"
    assert Path(call(sys.executable, "-c", where, **outside).strip()).is_relative_to(site.resolve())
    call(sys.executable, "-m", "npulab.cli", "init", copy, "--solutions", **outside)
    for folder in FOLDERS:
        shipped, given = (Course(root).notebooks(folder) for root in (copy, checkout))
        given = [path for path in given if path != Course(checkout).find("18", "solutions")]
        assert [path.read_bytes() for path in shipped] == [path.read_bytes() for path in given]
    assert (copy / "docs" / "api.md").is_file()
    data = [path for path in (checkout / "npulab").rglob("*.*") if path.suffix != ".pyc"]
    assert all((site / path.relative_to(checkout)).exists() for path in data)
    # The files are those that nbval runs in the checkout, so one lesson shows that they work here.
    tour = [Course(copy).find("00", folder) for folder in ("notebooks", "solutions")]
    if package is as_wheel:  # which is also what pip makes of a git URL
        call(sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", *tour, **outside)


def test_binder_pins_every_dependency_within_its_range():
    text = (ROOT / "binder" / "requirements.txt").read_text(encoding="utf-8")
    pins = dict(re.findall(r"^(\S+)==(\S+)$", text, re.MULTILINE))
    for needed in map(Requirement, PROJECT["dependencies"]):
        assert pins[needed.name] in needed.specifier


def test_binder_opens_the_first_lesson():
    workspace = json.loads((ROOT / "binder" / "workspace.json").read_bytes())["data"]
    shown = workspace[workspace["layout-restorer:data"]["main"]["current"]]["data"]["path"]
    assert ROOT / shown == next(iter(Course(ROOT).lessons().values()))


def test_the_citation_has_the_packages_version():
    citation = (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert f"\nversion: {importlib.metadata.version('npulab')}\n" in citation
