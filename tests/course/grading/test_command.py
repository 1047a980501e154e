"""`npulab grade` on a class of hand-ins as people really save them."""

import csv
import errno
import io
import json
import re
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from course.handing import FULL, NAME, edited, grade, hand_ins, points, write, zipped

from npulab.cli import main
from npulab.course.grading import files, outputs, supervisor
from npulab.course.grading.handins import read_hand_in
from npulab.course.grading.marks import Mark, Row
from npulab.course.grading.sheets import Sheets


def test_however_it_is_saved_the_same_code_is_graded(tmp_path, solved, blank, published):
    notebook = json.loads(solved)
    bare = [{"cell_type": c["cell_type"], "source": c["source"]} for c in notebook["cells"]]
    version_3 = [{"cell_type": c["cell_type"], "input": c["source"]} for c in notebook["cells"]]
    old = edited(solved, ("2048", "64"))
    gbk = zipped({"xxxx\\90.ipynb": solved}).replace(b"xxxx", "作业".encode("gbk"))
    contents = {
        f"clean/{NAME}": solved,
        "张三/第 1 周/新建文件夹/作业 (2).IPYNB": solved,
        "loose.ipynb": solved,
        "download/90_sample.ipynb.json": solved,
        f"bom/{NAME}": b"\xef\xbb\xbf"
        + solved.replace(b"\n", b"\r\n").replace(b'\\n"', b'\\r\\n"'),
        f"utf16/{NAME}": solved.decode().encode("utf-16"),
        f"bare/{NAME}": json.dumps({"cells": bare, "nbformat": 4, "nbformat_minor": 0}).encode(),
        f"v3/{NAME}": json.dumps({"worksheets": [{"cells": version_3}], "nbformat": 3}).encode(),
        f"kernel/{NAME}": solved.replace(b'"python3"', b'"conda-env-mine"'),
        f"checkpoint/{NAME}": solved,
        "checkpoint/.ipynb_checkpoints/90_sample-checkpoint.ipynb": old,
        f"twice/{NAME}": solved,
        "twice/copy.ipynb": solved,
        f"whole/exercises/{NAME}": blank,
        f"whole/solutions/{NAME}": published,
        "whole/mine.ipynb": solved,
        "mac.zip": zipped({f"hw/{NAME}": solved, f"__MACOSX/hw/._{NAME}": b"\0\5\26\7"}),
        "windows.zip": gbk,
        "moodle/upload.ZIP": zipped({"inner.zip": zipped({f"../../{NAME}": solved})}),
        ".DS_Store": b"",
        "roster.csv": b"",
    }
    found = hand_ins(write(tmp_path, contents))
    assert len(found) == 15
    for one in found.values():
        assert one.problems == [], one.student
        assert one.notebooks["90"].cells == found["clean"].notebooks["90"].cells, one.student


def test_a_hand_in_that_cannot_be_graded_gets_a_row_with_the_cause(tmp_path, solved, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100_000)
    locked = bytearray(zipped({NAME: solved}))
    locked[locked.rindex(b"PK\1\2") + 8] |= 1
    contents = {
        f"cut/{NAME}": solved[:900],
        f"ansi/{NAME}": solved.decode().encode("gb18030"),
        f"empty/{NAME}": b"",
        f"list/{NAME}": b"[1, 2]",
        f"typo/{NAME}": solved.replace(b'"code"', b'"Code"', 1),
        f"page/{NAME}": b"<!DOCTYPE html>",
        "broken.zip": zipped({NAME: solved})[:200],
        "locked.zip": bytes(locked),
        "bomb.zip": zipped({NAME: b" " * 5_000_000}),
        "packed.rar": b"Rar!",
        "report/homework.pdf": b"%PDF",
        f"unsure/{NAME}": solved,
        "unsure/final.ipynb": edited(solved, ("2048", "64")),
        f"good/{NAME}": solved,
    }
    rows = grade(tmp_path, contents)
    assert points(rows.pop("good")) == FULL
    causes = {
        "cut": "cut short",
        "ansi": "not UTF-8: open it in a text editor, and save it again",
        "empty": "empty",
        "list": "not a notebook",
        "typo": "unknown type 'Code'",
        "page": "web page",
        "broken": "not a zip",
        "locked": "password",
        "bomb": "too large",
        "packed": "only packed.rar",
        "report": "only homework.pdf",
        "unsure": "ambiguous: 2 different notebooks hold lesson 90 (90_sample.ipynb, final.ipynb)",
    }
    assert rows.keys() == causes.keys()
    for student, cause in causes.items():
        assert cause in rows[student].problems[0]
        assert (rows[student].total, rows[student].out_of) == (0, 9)


def test_marks_come_from_the_code_and_one_failure_costs_one_exercise(tmp_path, solved, blank):
    forged = edited(blank, ("npulab.check(", "print('passes', "), ("tile = 128", "tile = 128 #"))
    contents = {
        "blank.ipynb": blank,
        "forged.ipynb": forged,
        "wrong.ipynb": edited(solved, ("-1.0", "1.0"), ("2048", "256")),
        "syntax.ipynb": edited(solved, ("def scale(x, z, factor):", "def scale(x, z, factor)")),
        "reused.ipynb": edited(solved, ("square_kernel", "negate_kernel")),
        "unchecked.ipynb": edited(solved, ("npulab.check(", "print(")),
        "late.ipynb": edited(solved, ("= 2048", "= TILE"), last=["TILE = 2048"]),
    }
    rows = grade(tmp_path, contents, "--csv", str(tmp_path / "marks.csv"))
    assert {student: points(row) for student, row in rows.items()} == {
        "blank": [0, 0, 0, 0],
        "forged": [0, 0, 0, 0],
        "wrong": [0, 2, 2, 1],
        "syntax": [2, 0, 4, 1],
        "reused": FULL,
        "unchecked": FULL,
        "late": FULL,
    }
    assert {mark.status for mark in rows["forged"].marks + rows["blank"].marks} == {"not started"}
    assert "SyntaxError" in rows["syntax"].marks[1].headline
    for encoding in ("utf-8", "utf-8-sig"):
        with (tmp_path / "marks.csv").open(encoding=encoding, newline="") as table:
            totals = {line["student"]: int(line["total"]) for line in csv.DictReader(table)}
        assert totals == {student: row.total for student, row in rows.items()}


def test_scratch_cells_cost_nothing_and_touch_no_hand_in(tmp_path, solved):
    marker = tmp_path / "marker"
    scratch = [
        f"%%bash\ntouch {marker}",
        f"%matplotlib inline\n!touch {marker}\n%pip list\nlen?",
        "name = input('Your name? ')",
        "import missing_module\nfrom helper import TILE",
        "print('unclosed",
        "exit()",
        f"open('{NAME}', 'w').close()",
        "while True:\n    try:\n        pass\n    except BaseException:\n        pass",
        "import os; os._exit(3)",
        "hoard = []\nwhile True: hoard.append(b'x' * 10**7); __import__('time').sleep(0.01)",
    ]
    timed = ("def count_tiles", "%%time\ndef count_tiles")
    notebook = edited(solved, timed, ("= 2048", "= TILE"), first=scratch)
    contents = {f"ada/{NAME}": notebook, "ada/helper.py": b"TILE = 2048"}
    row = grade(tmp_path, contents, "--cell-seconds", "2", "--memory-mib", "300")["ada"]
    assert points(row) == FULL
    for words in ("EOFError", "time limit of 2 s", "status 3", "more than 300 MiB"):
        assert any(words in note for note in row.notes), row.notes
    assert not marker.exists()
    assert (tmp_path / "class" / "ada" / NAME).read_bytes() == notebook


def test_an_endless_answer_costs_only_its_exercise(tmp_path, solved):
    endless = ("def scale(x, z, factor):", "def scale(x, z, factor):\n    while True: pass")
    row = grade(tmp_path, {f"ada/{NAME}": edited(solved, endless)}, "--check-seconds", "2")["ada"]
    assert points(row) == [2, 0, 4, 1]
    assert "time limit of 2 s" in row.marks[1].headline


def test_a_private_seed_changes_the_cases(tmp_path, solved):
    contents = {f"ada/{NAME}": edited(solved, ("-1.0", "1.0"))}
    public, private = (grade(tmp_path, contents, "--seed", seed)["ada"] for seed in ("", "secret"))
    assert points(public) == points(private) == [0, 2, 4, 1]
    assert public.marks[0].remarks != private.marks[0].remarks
    assert "secret" not in (tmp_path / "marks.json").read_text(encoding="utf-8")


def test_a_learner_sees_their_marks_and_what_to_do_next(tmp_path, solved, published, blank, capsys):
    contents = {
        f"exercises/{NAME}": edited(solved, ("2048", "256")),
        f"solutions/{NAME}": published,
    }
    assert main(["grade", str(write(tmp_path / "mine", contents))]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith("mine: 7 of 9 marks")
    assert "against a budget" in shown
    assert "Next: Fix exercise 90.3" in shown
    # With the exercises untouched, the published solutions beside them earn nothing.
    assert read_hand_in(write(tmp_path / "mine", {f"exercises/{NAME}": blank})).untouched == {"90"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_an_interrupted_run_keeps_its_marks_and_resumes(tmp_path, solved):
    gate, count, marks = tmp_path / "gate", tmp_path / "count", tmp_path / "marks.json"
    counts = f"with open({str(count)!r}, 'a') as file: file.write('x')"
    waits = f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.05)"
    contents = {"a.ipynb": edited(solved, first=[counts]), "b.ipynb": edited(solved, first=[waits])}
    command = ["grade", write(tmp_path / "class", contents), "--json", marks, "--jobs", "1"]
    command += ["--csv", sheet := tmp_path / "marks.csv", "--no-sandbox"]  # to reach the gate
    resume = ("--resume", "--no-sandbox")
    grader = subprocess.Popen([sys.executable, "-m", "npulab.cli", *command])
    while not marks.exists() and grader.poll() is None:
        time.sleep(0.05)
    grader.send_signal(signal.SIGTERM)
    assert grader.wait(60) == 130
    stored = json.loads(marks.read_bytes())
    assert (stored["format"], stored["complete"]) == (1, False)
    assert [(row["student"], row["total"]) for row in stored["students"]] == [("a", 9)]

    table = list(csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines()))
    assert [(line["total"], line["problem"][:14]) for line in table] == [
        ("9", ""),
        ("", "not graded yet"),
    ]

    gate.touch()
    assert [row.total for row in grade(tmp_path, contents, *resume).values()] == [9, 9]
    assert count.read_bytes() == b"x"

    # A second run that is stopped leaves the finished files as they are.
    gate.unlink()
    finished, aside = [marks.read_bytes(), sheet.read_bytes()], tmp_path / "marks.unfinished.csv"
    grader = subprocess.Popen(
        [sys.executable, "-m", "npulab.cli", *command], stderr=subprocess.PIPE
    )
    while not aside.exists() and grader.poll() is None:
        time.sleep(0.05)
    grader.send_signal(signal.SIGTERM)
    assert aside.name.encode() in grader.communicate(timeout=60)[1]
    assert [marks.read_bytes(), sheet.read_bytes()] == finished

    gate.touch()
    contents["a.ipynb"] = edited(solved, ("-1.0", "1.0"))
    assert [row.total for row in grade(tmp_path, contents, *resume).values()] == [7, 9]
    assert not (tmp_path / "marks.unfinished.json").exists()


def test_a_learners_text_stays_text(sample):
    text = "=1+1 <script>alert(1)</script> \x1b[2J"
    row = Row(text, text, "", [Mark("90.1", "failed", 0, 2, text, [f"`{text}`"])], [text], [text])
    (line,) = csv.DictReader(io.StringIO(outputs.as_csv([row])))
    assert line["student"].startswith("'=1+1")
    assert line["problem"].startswith("'=1+1")
    assert "<script" not in outputs.as_html(row)
    assert "&lt;script" in outputs.as_html(row)
    assert "\x1b" not in outputs.as_text(row) + outputs.as_table([row])
    names = outputs.page_names(["../up", "Ada", "ada", "张三", "NUL"])
    assert names == ["_up.html", "Ada.html", "ada-2.html", "张三.html", "NUL-2.html"]


def test_a_feedback_page_is_formatted_and_names_cells_that_can_be_found(tmp_path, solved):
    edits = ("2048", "256"), ("def scale(x, z, factor):", "def scale(x, z, factor):\n    1 / 0")
    grade(tmp_path, {f"ada/{NAME}": edited(solved, *edits)}, "--html", str(tmp_path / "pages"))
    page = (tmp_path / "pages" / "ada.html").read_text("utf-8")
    assert "<b>Try:</b>" in page
    assert "the 1st code cell under Exercise 90.2, line " in page
    assert not re.search(r"\*\*|cell \d", page)


def test_a_missing_file_is_a_problem(tmp_path, solved):
    notebook = edited(solved, ("= 2048", "= TILE"), first=["from my_sizes import TILE"])
    (problem,) = grade(tmp_path, {f"ada/{NAME}": notebook})["ada"].problems
    assert "not handed in: No module named 'my_sizes'" in problem


def test_the_graders_own_files_are_no_hand_ins(tmp_path, blank):
    pages = tmp_path / "class" / "feedback"
    for _ in range(2):
        rows = grade(tmp_path, {"ada.ipynb": blank, "bo.ipynb": blank}, "--html", str(pages))
    assert list(rows) == ["ada", "bo"]
    assert "Start on exercise 90.1" in (pages / "bo.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "there is no nowhere"),
        ("ada.ipynb --lesson 77", "no lesson 77"),
        ("ada.ipynb --json ada.ipynb", "will not write marks over"),
        ("ada.ipynb --csv old.json", "will not write marks over"),
        ("ada.ipynb --json old.json --resume", "it has format 0"),
        ("ada.ipynb --csv old.json/marks.csv", "cannot write old.json/marks.csv"),
        ("ada.ipynb --class", "not a folder"),
    ],
)
def test_a_bad_command_names_the_cause(tmp_path, blank, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(write(tmp_path, {"ada.ipynb": blank, "old.json": b'{"format": 0}'}))
    assert main(["grade", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "ada.ipynb").read_bytes() == blank


def test_a_full_disk_is_named_by_its_file_and_leaves_nothing(tmp_path, monkeypatch):
    def fill(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(OSError, match=r"marks\.csv: No space left"):
        Sheets(tmp_path / "marks.csv", None, None)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("where", ["SMALL = {}", "def count_cases(rng):\n    {}"])
def test_a_mistake_in_a_definition_is_one_line(own_sample, capsys, where):
    file = own_sample.root / "definitions" / "lesson_90.py"
    mistake = f"import npulab\n{where.format('npulab.Device(vector_core=8)')}\nNEGATE ="
    file.write_text(file.read_text("utf-8").replace("NEGATE =", mistake), "utf-8")
    assert main(["grade", f"exercises/{NAME}", "--exercises", "definitions"]) == 2
    assert re.fullmatch(r".*lesson_90.py, line \d+: .*'vector_core'.*\n", capsys.readouterr().err)


def test_a_worker_is_spared_ctrl_c_on_windows(monkeypatch):
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 512, raising=False)
    assert runpy.run_path(supervisor.__file__)["OWN_GROUP"]["creationflags"] == 512


def test_the_sources_beside_a_notebook_come_along_and_so_do_the_courses(own_sample, solved):
    write(own_sample.root, {"solutions/given/sizes.py": b"CORES = 4"})
    assert main(["author", "generate", "90"]) == 0
    imports = "from given.sizes import CORES\nfrom mine.deep.tiles import TILE"
    notebook = edited(solved, ("= 2048", "= TILE"), ("[4]", "[CORES]"), first=[imports])
    own = {NAME: notebook, "mine/deep/tiles.py": b"TILE = 2048"}
    assert points(grade(own_sample.root, {"ada.zip": zipped(own)})["ada"]) == FULL
    lone = read_hand_in(write(own_sample.root / "alone", own | {"other/no.py": b""}) / NAME)
    assert list(lone.notebooks["90"].scripts) == ["mine/deep/tiles.py"]
