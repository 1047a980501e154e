"""`npulab init`, `lab` and `run`."""

import http.client
import json
import os
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from npulab.cli import main
from npulab.course import material
from scripts.server import await_server

NPULAB = [sys.executable, "-m", "npulab.cli"]
SCRIPT = """
import sys
import numpy as np
import asc

@asc.jit
def copy_kernel(x: asc.GlobalAddress, z: asc.GlobalAddress, n: int):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    tile = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, 64)
    asc.data_copy(tile, x_gm, n)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, tile, n)

if __name__ == "__main__":
    print("arguments:", sys.argv[1:])
    x = np.ones(64, np.float16)
    copy_kernel[1](x, np.zeros_like(x), int(sys.argv[2]))
    sys.exit(int(sys.argv[3]))
"""


@pytest.fixture
def sample_installed(sample, monkeypatch):
    monkeypatch.setattr(material, "installed_course", lambda: sample)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.mark.usefixtures("sample_installed")
def test_init_adds_what_is_missing_and_changes_nothing(tmp_path):
    folder = tmp_path / "我的 课程"
    assert main(["init", str(folder)]) == 0
    assert set(contents(folder)) == {"notebooks/90_sample.ipynb", "exercises/90_sample.ipynb"}
    (folder / "exercises" / "90_sample.ipynb").write_bytes(b"my work")
    before = contents(folder)
    (folder / "notebooks" / "90_sample.ipynb").unlink()
    assert main(["init", str(folder), "--solutions"]) == 0
    after = contents(folder)
    assert after.pop("solutions/90_sample.ipynb")
    assert after == before


@pytest.mark.usefixtures("sample_installed")
def test_init_into_a_file_is_one_line(tmp_path, capsys):
    (tmp_path / "taken").write_bytes(b"mine")
    assert main(["init", str(tmp_path / "taken")]) == 2
    assert capsys.readouterr().err.count("\n") == 1
    assert contents(tmp_path) == {"taken": b"mine"}


def test_lab_copies_the_course_and_serves_the_first_lesson(tmp_path):
    homes = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
    environment = os.environ | dict.fromkeys(homes, str(tmp_path / "jupyter"))
    command = [*NPULAB, "lab", "--no-browser", "--ip", "127.0.0.1", "--port", "0"]
    lab = subprocess.Popen(command, cwd=tmp_path, env=environment)
    try:
        server = await_server(lab, tmp_path / "jupyter", 120)
        assert server is not None
        connection = http.client.HTTPConnection(urlsplit(server["url"]).netloc, timeout=120)
        connection.request("GET", "/", headers={"Authorization": f"token {server['token']}"})
        location = connection.getresponse().getheader("Location")
        connection.close()
    finally:
        lab.terminate()
        lab.wait(60)
    assert "/lab/tree/notebooks/00_ai_core_tour.ipynb" in location
    assert os.path.samefile(server["root_dir"], tmp_path / "npulab-course")
    assert (tmp_path / "npulab-course" / "exercises" / "00_ai_core_tour.ipynb").exists()


@pytest.fixture
def run(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT, encoding="utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    settings = {"cwd": tmp_path, "env": environment, "capture_output": True, "encoding": "ascii"}
    return lambda line: subprocess.run([*NPULAB, "run", *line.split()], **settings)


def test_run_passes_arguments_and_status_and_writes_the_trace(run, tmp_path):
    done = run("--device 910B4 --trace t.json --csv tables script.py --device 64 3")
    assert done.returncode == 3, done.stderr
    assert "arguments: ['--device', '64', '3']" in done.stdout
    assert "copy_kernel" in done.stdout
    assert "910B4" in done.stdout
    assert json.loads((tmp_path / "t.json").read_bytes())["traceEvents"]
    assert any((tmp_path / "tables").glob("*.csv"))


def test_run_fails_on_a_finding_strict_or_not(run):
    strict, lax = run("script.py -n 13 0"), run("--no-strict script.py -n 13 0")
    assert strict.returncode == lax.returncode == 1
    assert "misaligned" in strict.stderr
    assert "runpy" not in strict.stderr
    assert "misaligned" in lax.stdout


@pytest.mark.parametrize("name", ["script.py", "prototype.json"])
def test_a_trace_is_written_over_nothing_but_a_trace(run, tmp_path, name):
    (tmp_path / name).write_text(SCRIPT, encoding="utf-8")
    assert "will not write the trace over" in run(f"--trace {name} script.py -n 64 0").stderr
    assert (tmp_path / name).read_text(encoding="utf-8") == SCRIPT
    (tmp_path / "old.json").write_text('{"traceEvents": []}', encoding="utf-8")
    assert run("--trace old.json script.py -n 64 0").returncode == 0


def test_run_says_that_a_notebook_is_one(tmp_path, capsys):
    (tmp_path / "work.IPYNB").write_text("{}", encoding="utf-8")
    assert main(["run", str(tmp_path / "work.IPYNB")]) == 2
    assert "is a notebook" in capsys.readouterr().err


def test_run_without_its_script_is_one_line(capsys):
    assert main(["run", "nowhere.py"]) == 2
    assert capsys.readouterr().err == "npulab run: there is no script nowhere.py\n"
