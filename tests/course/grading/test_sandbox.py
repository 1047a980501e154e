"""A hand-in reaches its own scratch folder and the installation, and nothing else."""

import socket

import pytest
from course.handing import FULL, NAME, edited, grade, points, write

from npulab.cli import main
from npulab.course.grading import sandbox

needs_one = pytest.mark.skipif(not sandbox.available(), reason="this system has no Landlock")


@needs_one
def test_it_reaches_no_file_variable_or_port_of_the_teachers(tmp_path, solved, monkeypatch):
    write(tmp_path, {"gradebook.txt": b"private", "cache/build": b"private"})
    monkeypatch.setenv("NPULAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TEACHERS_TOKEN", "private")
    with socket.create_server(("127.0.0.1", 0)) as server:
        refused = [
            f"open({str(tmp_path / 'gradebook.txt')!r}).read()",
            f"open({str(tmp_path / 'gradebook.txt')!r}, 'a')",
            f"open({str(tmp_path / 'class' / 'bo' / NAME)!r}).read()",
            f"open({str(tmp_path / 'cache' / 'build')!r}, 'a')",
            "open(npulab.__file__, 'a')",
            f"import socket; socket.create_connection({server.getsockname()!r})",
            "socket.socket(socket.AF_INET, socket.SOCK_DGRAM)",
            "socket.socket(socket.AF_UNIX)",
        ]
        own = "open('mine.txt', 'w').write('x'); import os; os.environ['TEACHERS_TOKEN']"
        notebook = edited(solved, last=[*refused, own])
        row = grade(tmp_path, {f"ada/{NAME}": notebook, f"bo/{NAME}": b""})["ada"]
    assert points(row) == FULL
    raised = [note.partition(" raises ")[2].partition(":")[0] for note in row.notes]
    assert raised == ["PermissionError"] * len(refused) + ["KeyError"]


@needs_one
def test_a_class_inside_what_hand_ins_can_read_is_refused(own_sample, solved, capsys):
    write(own_sample.root / "definitions/class", {f"ada/{NAME}": solved, f"bo/{NAME}": solved})
    assert main(["grade", "definitions/class", "--exercises", "definitions"]) == 2
    assert "hand-ins can read" in capsys.readouterr().err


def test_without_one_a_class_needs_the_flag_and_a_learner_does_not(
    tmp_path, solved, blank, monkeypatch, capsys
):
    monkeypatch.setattr(sandbox, "available", lambda: False)
    folder = write(tmp_path, {f"ada/{NAME}": solved, f"bo/{NAME}": blank})
    assert main(["grade", str(folder)]) == 2
    assert "container" in (said := capsys.readouterr().err) and "--no-sandbox" in said
    assert main(["grade", str(folder), "--no-sandbox"]) == 0
    assert main(["grade", str(folder / "ada")]) == 0
    assert "ada: 9 of 9 marks" in capsys.readouterr().out
