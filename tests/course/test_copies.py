"""A learner's copy of the course: what it holds, and how it is kept up to date."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from course.handing import NAME, edited, write

import npulab
from npulab.cli import main
from npulab.course import lab, material
from npulab.course.copying import update_course
from npulab.course.standing import progress_view


@pytest.fixture
def installed(own_sample, monkeypatch):
    monkeypatch.setattr(material, "installed_course", lambda: own_sample)
    return own_sample.root


def mend(path, cell):
    path.write_bytes(edited(path.read_bytes(), last=[cell]))


def test_unedited_files_are_renewed_and_edited_ones_get_a_neighbour(installed, tmp_path, capsys):
    write(installed, {"notebooks/kernels/add.asc": b"// 1\n", "notebooks/07_old.ipynb": b"{}"})
    mine = tmp_path / "mine"
    update_course(mine)
    lesson, exercises = f"notebooks/{NAME}", f"exercises/{NAME}"
    ran = json.loads((mine / lesson).read_bytes())
    ran["cells"][1] |= {"execution_count": 7, "outputs": [{"output_type": "stream", "text": "hi"}]}
    ran["cells"].append({"cell_type": "code", "source": []})
    write(mine, {lesson: json.dumps(ran).encode(), "notebooks/kernels/add.asc": b"// 1\r\n"})
    mend(mine / exercises, "my_work = 1")
    work = (mine / exercises).read_bytes()
    assert not update_course(mine).offered

    write(installed, {"notebooks/kernels/add.asc": b"// 2\n"})
    (installed / "notebooks/07_old.ipynb").unlink()
    for name in (lesson, exercises):
        mend(installed / name, "mended = 1")
    assert main(["init", str(mine)]) == 0
    assert "its new version is beside it: 90_sample.new.ipynb" in capsys.readouterr().out
    for name in (lesson, "notebooks/kernels/add.asc"):
        assert (mine / name).read_bytes() == (installed / name).read_bytes()
    assert not (mine / "notebooks/07_old.ipynb").exists()
    beside = mine / "exercises/90_sample.new.ipynb"
    assert beside.read_bytes() == (installed / exercises).read_bytes()
    assert not update_course(mine).offered

    mend(beside, "more_work = 1")
    mend(installed / exercises, "mended = 2")
    assert [new.name for new in update_course(mine).offered.values()] == ["90_sample.new2.ipynb"]
    assert b"more_work" in beside.read_bytes()
    assert (mine / exercises).read_bytes() == work
    assert material.Course(mine).find("90", "exercises") == mine / exercises


def test_each_page_that_a_message_cites_is_in_the_copy(tmp_path):
    update_course(tmp_path)
    sources = "".join(p.read_text("utf-8") for p in Path(npulab.__file__).parent.rglob("*.py"))
    cited = set(re.findall(r"\bdocs/[\w-]+\.md", sources))
    cited.remove("docs/teaching.md")
    assert "docs/api.md" in cited
    assert not (tmp_path / "docs/teaching.md").exists()
    assert [page for page in cited if not (tmp_path / page).is_file()] == []


def test_the_index_counts_the_saved_checks(own_sample):
    assert "0 of 4 exercises pass" in progress_view(own_sample.root).plain()
    path = own_sample.find("90", "exercises")
    notebook = json.loads(path.read_bytes())
    cells = {cell["id"]: cell for cell in notebook["cells"]}
    for key, line in (("1", "passes: 2 of 2"), ("3", "is not fast yet: 2 of 4")):
        report = {"text/plain": f"Exercise 90.{key} {line} marks.\n✓ right"}
        cells[f"check-90-{key}"]["outputs"] = [{"data": report}]
    path.write_text(json.dumps(notebook), "utf-8")
    shown = progress_view(own_sample.root).plain()
    assert "1 of 4 exercises pass\nNext: exercise 90.2, in `exercises/90_sample.ipynb`" in shown


def test_cells_and_terminals_find_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    command = shutil.which("npulab", path=lab.environment(tmp_path)["PATH"])
    assert subprocess.run([command, "--version"], check=False).returncode == 0
