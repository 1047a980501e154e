"""The compiler, the cache, and files as people save them."""

import contextlib
import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest

import npulab
from npulab import ascendc
from npulab.ascendc.building import toolchain

KERNEL = """#include "kernel_operator.h"
__global__ __vector__ void kernel(GM_ADDR x) {
    AscendC::LocalTensor<half> t(AscendC::TPosition::VECCALC, 0, 128);
    %s
}
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty one, but for what takes long to build."""
    (folder := tmp_path / "builds").mkdir()
    for shared in (toolchain.runtime().parent, toolchain.cache_folder() / toolchain.ZIG_CACHE):
        (folder / shared.name).symlink_to(shared)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NPULAB_CACHE", "builds")
    return folder


def test_without_ziglang_one_line_says_so(monkeypatch, cache):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ascendc.NoCompiler, match=r"^[^\n]*ziglang[^\n]*$"):
        ascendc.compile(KERNEL % "")


def test_only_a_change_of_content_builds_again(cache, monkeypatch):
    builds, z = [], np.zeros(1, np.int32)
    monkeypatch.setattr(toolchain, "watchers", [lambda: contextlib.nullcontext(builds.append(1))])
    Path("k.asc").write_text(
        "#include NAME\n__global__ __aicore__ void k(__gm__ int* z) { *z = N * M; }"
    )
    for n, m, count in [(2, 3, 1), (2, 3, 1), (5, 3, 2), (5, 4, 3)]:
        Path("n.h").write_text(f"#define N {n}")
        ascendc.compile(Path("k.asc"), defines={"M": m, "NAME": '"n.h"'}).k[1](z)
        assert (z[0], len(builds)) == (n * m, count)


@pytest.mark.parametrize("target", [("x86_64", "win32"), ("aarch64", "darwin")])
def test_the_runtime_compiles_for_other_systems(monkeypatch, target):
    monkeypatch.setattr(toolchain, "target", toolchain.Target(*target))
    assert toolchain.runtime().read_bytes()[:2] in (b"\x64\x86", b"\xcf\xfa")  # COFF, Mach-O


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


def test_the_cache_removes_only_what_it_made(cache, monkeypatch):
    monkeypatch.setattr(toolchain, "CACHED_BUILDS", 2)
    kept = {"my_kernels_from_week_one": "made-by-npulab", "a" * 24: "work.txt"}
    for folder, file in (kept | {"b" * 24: "made-by-npulab"}).items():
        (cache / folder).mkdir(parents=True)
        (cache / folder / file).touch()
        os.utime(cache / folder, (1e9, 1e9))
    ascendc.compile(KERNEL % "")
    left = set(os.listdir("builds"))
    assert left > kept.keys() and "b" * 24 not in left


def test_a_build_that_has_lost_a_file_is_made_again(cache):
    module = ascendc.compile(KERNEL % "")
    module.program.path.unlink()
    with pytest.raises(ascendc.ProgramError, match="compile again"):
        module.kernel[1](None)
    assert not ascendc.compile(KERNEL % "").kernel[1](None).findings


def test_a_library_that_has_lost_a_file_names_the_folder_to_delete(tmp_path):
    lost = tmp_path / toolchain.ZIG_CACHE / "libc++.a"
    with pytest.raises(ascendc.NoCompiler, match="delete that folder"):
        toolchain.link([str(lost)], tmp_path, with_library=False)


def test_a_cache_that_cannot_be_made_names_the_variable(tmp_path, monkeypatch):
    (tmp_path / "taken").touch()
    monkeypatch.setenv("NPULAB_CACHE", str(tmp_path / "taken" / "builds"))
    with pytest.raises(ascendc.NoCompiler, match="set NPULAB_CACHE"):
        ascendc.compile(KERNEL % "")


def test_each_kind_of_core_gets_its_own_macros_and_lines(capsys):
    module = ascendc.compile("""#include "kernel_operator.h"
        __global__ __mix__(1, 1) void which(int fails) {
        #ifdef __DAV_C220_CUBE__
            printf("cube "), assert(!fails);
        #elif defined(SPLIT_CORE_VEC) && defined(__DAV_VEC__)
            printf("vector ");
        #endif
        }""")
    module.which[1](0)
    assert sorted(capsys.readouterr().out.split()) == ["cube", "vector"]
    with pytest.raises(npulab.KernelError) as caught:
        module.which[1](1)
    assert caught.value.line == 4


def test_an_instruction_can_be_a_templates_argument():
    module = ascendc.compile("""#include "kernel_operator.h"
        using Tensor = const AscendC::LocalTensor<float>&;
        template <void (*fill)(Tensor, const float&, const int32_t&)> __aicore__ float Filled(Tensor t) {
            return fill(t, 7, 8), t.GetValue(7);
        }
        __global__ __vector__ void seven(__gm__ float* z) {
            AscendC::TPipe pipe;
            *z = Filled<AscendC::Duplicate>(AscendC::LocalTensor<float>(AscendC::TPosition::VECCALC, 0, 8));
        }""")
    module.seven[1](z := np.zeros(1, np.float32))
    assert z[0] == 7
