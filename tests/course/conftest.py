"""The sample lesson, built as an instructor would build their own."""

import shutil
from pathlib import Path

import pytest

from npulab.course import catalog
from npulab.course.authoring import build, notebooks
from npulab.course.material import Course

SAMPLE = Path(__file__).parent / "sample"
collect_ignore = ["releases"]  # notebooks as a release saved them: test_stored_work.py grades them


@pytest.fixture(autouse=True)
def only_the_courses_exercises(monkeypatch):
    monkeypatch.setattr(catalog, "added", [])


@pytest.fixture(scope="session")
def built_sample(tmp_path_factory):
    root = tmp_path_factory.mktemp("sample")
    shutil.copytree(SAMPLE / "definitions", root / "definitions")
    for draft, folder in (("lesson.py", "notebooks"), ("solution.py", "solutions")):
        notebooks.import_draft(SAMPLE / "drafts" / draft, root / folder / "90_sample.ipynb")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(catalog.FOLDERS_VARIABLE, str(root / "definitions"))
        build.generate(root / "solutions" / "90_sample.ipynb", measure=True)
    return Course(root)


@pytest.fixture
def sample(built_sample, monkeypatch):
    """The sample course, with its exercises known. Do not change its files."""
    monkeypatch.setenv(catalog.FOLDERS_VARIABLE, str(built_sample.root / "definitions"))
    return built_sample


@pytest.fixture
def own_sample(built_sample, tmp_path, monkeypatch):
    """A copy of the sample course for one test to change, as the current folder."""
    root = shutil.copytree(built_sample.root, tmp_path / "course")
    monkeypatch.setenv(catalog.FOLDERS_VARIABLE, str(root / "definitions"))
    monkeypatch.chdir(root)
    return Course(root)


@pytest.fixture
def published(sample):
    return sample.find("90", "solutions").read_bytes()


@pytest.fixture
def solved(published):
    return published.replace(b"### BEGIN SOLUTION", b"# mine")


@pytest.fixture
def blank(sample):
    return sample.find("90", "exercises").read_bytes()
