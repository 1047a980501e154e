"""Compilers, their errors, the cache, and files as people save them."""

import contextlib
import importlib.util
import os
import shutil

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import npulab
from npulab import ascendc
from npulab.ascendc import build

KERNEL = """#include "kernel_operator.h"
__global__ __vector__ void kernel(GM_ADDR x) {
    AscendC::LocalTensor<half> t(AscendC::TPosition::VECCALC, 0, 128);
    %s
}
"""
COMPILERS = [name for name in ("g++", "clang++") if shutil.which(name)]


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("AscendC::LocalTensor<float> u = t;", "LocalTensor<float>"),
        (
            "AscendC::AippSwapParams channels;",
            "AippSwapParams is Ascend C, but npulab does not model",
        ),
        ("TPipe pipe;", "AscendC::TPipe"),
        ("AscendC::DataCpy(t, t, 16);", "did you mean '?DataCopy"),
        ('t.SetValue(0, "text");', "half"),  # fails inside one of our templates
    ],
)
def test_a_compilers_error_is_the_learners_line_and_one_reason(monkeypatch, compiler, line, words):
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(ascendc.CompileError, match=words) as caught:
        ascendc.compile(KERNEL % line, name="<cell 3>")
    reason, quoted = str(caught.value).split("\n")
    assert reason.startswith("cell 3, line 4: ") and quoted.endswith(line)


def test_an_instruction_that_is_not_modelled_says_so_when_it_is_reached():
    module = ascendc.compile(KERNEL % "if (x) AscendC::Conv2D(t, t, t);")
    assert not module.kernel[1](None).findings
    with pytest.raises(npulab.KernelError, match="Conv2D is Ascend C, but npulab does not model"):
        module.kernel[1](np.zeros(8, np.uint8))


def test_without_a_compiler_one_line_says_how_to_get_one(monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ascendc.NoCompiler, match=r"^[^\n]*install g\+\+[^\n]*ziglang[^\n]*$"):
        ascendc.compile(KERNEL % "")


def test_only_a_change_of_content_builds_again(tmp_path, monkeypatch):
    builds = []
    monkeypatch.setenv("NPULAB_CACHE", str(tmp_path / "cache"))
    build.warm()
    monkeypatch.setattr(build, "watchers", [lambda: contextlib.nullcontext(builds.append(1))])
    source = tmp_path / "k.asc"
    source.write_text('#include "n.h"\n__global__ void k(int* z) { *z = N * M; }')
    z = np.zeros(1, np.int32)
    for n, m, count in [(2, 3, 1), (2, 3, 1), (5, 3, 2), (5, 4, 3)]:
        (tmp_path / "n.h").write_text(f"#define N {n}")
        ascendc.compile(source, defines={"M": m}).k[1](z)
        assert (z[0], len(builds)) == (n * m, count)


def test_a_file_from_windows_runs_and_keeps_its_lines(tmp_path):
    folder = tmp_path / "算子 开发"
    folder.mkdir()
    text = "// 搬入\n" + KERNEL % "AscendC::Abs(t[1], t, 16);  // 未对齐"
    for encoding in ("utf-8-sig", "gbk"):
        (folder / "核.asc").write_text(text, encoding, newline="\r\n")
        with pytest.raises(npulab.KernelError, match=r"核\.asc:5 in kernel"):
            ascendc.compile(folder / "核.asc").kernel[1](None)
    (folder / "核.asc").write_text(text, "utf-16")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        ascendc.compile(folder / "核.asc")


def test_the_cache_removes_only_what_it_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NPULAB_CACHE", "builds")
    monkeypatch.setattr(build, "CACHED_BUILDS", 2)
    kept = {"my_kernels_from_week_one": "compiler.log", "a" * 24: "work.txt"}
    for folder, file in (kept | {"b" * 24: "compiler.log"}).items():
        (tmp_path / "builds" / folder).mkdir(parents=True)
        (tmp_path / "builds" / folder / file).touch()
        os.utime(tmp_path / "builds" / folder, (1e9, 1e9))
    ascendc.compile(KERNEL % "")
    left = set(os.listdir("builds"))
    assert left > kept.keys() and "b" * 24 not in left


def test_a_cache_that_cannot_be_made_names_the_variable(tmp_path, monkeypatch):
    build.compiler()
    (tmp_path / "taken").touch()
    monkeypatch.setenv("NPULAB_CACHE", str(tmp_path / "taken" / "builds"))
    with pytest.raises(ascendc.NoCompiler, match="set NPULAB_CACHE"):
        ascendc.compile(KERNEL % "")


@pytest.fixture
def shell():
    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext npulab", store_history=True).raise_error()
    yield shell
    InteractiveShell.clear_instance()


def test_a_cell_binds_its_kernels_and_its_findings_count_the_magics_line(shell):
    build.compiler()
    cell = "%%ascendc module -DAT=1\n" + KERNEL % "AscendC::Abs(t[AT], t, 16);"
    shell.run_cell(cell, store_history=True).raise_error()
    assert shell.user_ns["module"].kernel is shell.user_ns["kernel"]
    with pytest.raises(npulab.KernelError, match=r"cell \d+, line 5 in kernel"):
        shell.user_ns["kernel"][1](None)


@pytest.mark.parametrize(
    ("old", "new", "cell_id"),
    [
        ("128);", "128)", None),
        ("void", "viod", None),
        ("__global__ __vector__", "__aicore__", None),
        ("void kernel", "void renamed", "the same"),
    ],
)
def test_an_edited_cell_leaves_no_old_kernel_bound(shell, old, new, cell_id):
    build.compiler()
    cell = "%%ascendc\n" + KERNEL % ""
    shell.run_cell(cell.replace("void kernel", "void other"), cell_id="another")
    shell.run_cell(cell, cell_id=cell_id)
    assert {"kernel", "other"} <= shell.user_ns.keys()
    shell.run_cell(cell.replace(old, new), cell_id=cell_id)
    assert {"kernel", "other"} & shell.user_ns.keys() == {"other"}
