"""docs/extending.md, followed step by step."""

import re
from pathlib import Path

import numpy as np
import pytest

from npulab.cli import main
from npulab.course import catalog, evaluate, get_exercise, original
from npulab.course.material import write_text
from npulab.course.testing import load_answer

PAGE = (Path(__file__).parents[3] / "docs" / "extending.md").read_text(encoding="utf-8")
DEFINITION, DRAFT, WRONG, DEVICE, VARIANT = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
OWN_COMMANDS, VARIANT_COMMANDS = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(catalog.FOLDERS_VARIABLE, "")


def follow(commands):
    for line in commands.splitlines():
        assert main(line.split()[1:]) == 0, line


def test_an_own_exercise(capsys):
    write_text(Path("definitions/lesson_20.py"), DEFINITION)
    write_text(Path("draft.py"), DRAFT)
    follow(OWN_COMMANDS)
    assert "20_relu: 2 of 2 marks" in capsys.readouterr().out
    follow("npulab grade exercises/20_relu.ipynb --exercises definitions")
    assert "20.1 is not started" in capsys.readouterr().out
    exec(WRONG, {})


def test_an_own_device(sample):
    names = {"negate": load_answer("90.1"), "x": np.ones(512, np.float16)}
    exec(DEVICE.replace("...  #", "negate(x)  #"), names)
    assert [launch.device.name for launch in names["run"].launches] == ["small"]
    assert names["run"].time_us == names["run"].cycles / 1000


def test_a_private_variant_has_its_own_tiers_and_leaves_the_course_alone(capsys):
    public = catalog.baseline_file(original("01.3"))
    public_text, before = public.read_bytes(), catalog.get_baseline(original("01.3"))
    write_text(Path("definitions/lesson_01.py"), VARIANT)
    follow(VARIANT_COMMANDS)
    assert re.search(r"01_vector_add: (\d+) of \1 marks", capsys.readouterr().out)
    result = evaluate(get_exercise("01.3"), load_answer("01.3"))
    assert result.run.device.name == "small"
    assert result.cost == catalog.get_baseline(result.exercise).solution_cost
    assert result.cost != before.solution_cost
    assert public.read_bytes() == public_text
