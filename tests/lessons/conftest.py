"""What the lessons' tests share."""

import gc
from pathlib import Path

import pytest

from npulab.course.material import lesson_id
from npulab.course.testing import load_lesson


@pytest.fixture(scope="module")
def lesson(request):
    """The variables of the lesson that the test file is named after."""
    notebook = Path(request.path.stem.removeprefix("test_") + ".ipynb")
    yield load_lesson(lesson_id(notebook))
    load_lesson.cache_clear()


@pytest.fixture(scope="module", autouse=True)
def one_collection_a_file():
    """A lesson's traces stay alive through its file, and each collection would walk them all."""
    gc.disable()
    yield
    gc.enable()
    gc.collect()
