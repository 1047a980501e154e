"""A learner's copy of the course: what it holds, and how it is kept up to date."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from course.handing import NAME, edited, write

import npulab
from npulab.cli import main
from npulab.course import material
from npulab.course.install import copying, lab
from npulab.course.install.copying import update_course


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


def test_an_interrupted_copy_leaves_no_file_in_the_other_language(tmp_path, monkeypatch):
    written = []

    def interrupt(path, content):
        if len(written) == 6:
            raise KeyboardInterrupt
        written.append(material.write_bytes(path, content))

    with monkeypatch.context() as patch:
        patch.setattr(copying, "write_bytes", interrupt)
        assert main(["init", str(tmp_path), "--lang", "zh"]) == 130
    assert not update_course(tmp_path, lang="en").offered
    for path in material.installed_course().notebooks("notebooks"):
        assert (tmp_path / "notebooks" / path.name).read_bytes() == path.read_bytes()


def test_copies_at_once_give_a_whole_folder(tmp_path):
    command = [sys.executable, "-m", "npulab.cli", "init", tmp_path, "--lang"]
    runs = [subprocess.Popen([*command, lang]) for lang in ("zh", "en", "en")]
    assert [run.wait() for run in runs] == [0, 0, 0]
    again = update_course(tmp_path)
    assert not (again.copied or again.updated or again.offered)


def test_cells_and_terminals_find_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    command = shutil.which("npulab", path=lab.environment(tmp_path)["PATH"])
    assert subprocess.run([command, "--version"], check=False).returncode == 0
