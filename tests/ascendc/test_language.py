"""C++ reaches the same instructions as Python, so it gets the same bytes and the same costs."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import npulab
from npulab import asc, ascendc, library, ops
from npulab.ascendc import language

EXAMPLES = Path(__file__).parents[2] / "examples" / "ascendc"
SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
namespace mine {
template <typename T, int COUNT> __global__ __vector__ void forms(__gm__ T* x, __gm__ T* z) {
    GlobalTensor<T> xGm, zGm;
    xGm.SetGlobalBuffer(x);
    zGm.SetGlobalBuffer(z);
    LocalTensor<T> t(TPosition::VECCALC, 0, COUNT), u(TPosition::VECCALC, 4096, COUNT);
    DataCopy(t, xGm, {2, COUNT * sizeof(T) / 64, 0, 0});
    PipeBarrier<PIPE_ALL>();
    Muls(u, t, T(3), COUNT);
    uint64_t odd[2] = {0xAAAAAAAAAAAAAAAA, 0};
    Add(u, u, t, odd, 2, {1, 1, 1, 8, 8, 8});
    SetVectorMask<T>(5);
    Adds<T, false>(u, u, T(0.1), MASK_PLACEHOLDER, 1, UnaryRepeatParams());
    ResetMask();
    ReduceRepeat<ReduceType::SUM>(u[64], t, 32, 2, 1, 1, 8);
    PipeBarrier<PIPE_ALL>();
    DataCopyPad(zGm, u, {1, (COUNT - 1) * sizeof(T), 0, 0, 0});
}
}
__global__ __vector__ void narrow(double* x, half* h, bfloat16_t* b, float* back, int n) {
    for (int i = 0; i < n; i++) h[i] = x[i], b[i] = (float)x[i], back[i] = h[i];
}
"""


@asc.jit
def forms(x: asc.GlobalAddress, z: asc.GlobalAddress, count: asc.ConstExpr[int]):
    x_gm, z_gm, size = asc.GlobalTensor(), asc.GlobalTensor(), x.dtype.sizeof()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    t, u = (asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, at, count) for at in (0, 4096))
    asc.data_copy(t, x_gm, asc.DataCopyParams(2, count * size // 64, 0, 0))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.muls(u, t, 3, count)
    asc.add(u, u, t, [0xAAAAAAAAAAAAAAAA, 0], 2, asc.BinaryRepeatParams())
    asc.set_vector_mask(5)
    asc.adds(u, u, 0.1, 0, 1, asc.UnaryRepeatParams(), is_set_mask=False)
    asc.reset_mask()
    asc.whole_reduce_sum(u[64:], t, 32, 2, 1, 1, 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy_pad(z_gm, u, asc.DataCopyExtParams(1, (count - 1) * size))


@pytest.fixture(scope="module")
def module():
    return ascendc.compile(SOURCE)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_both_languages_give_the_same_bytes_and_costs(module, dtype):
    x = np.random.default_rng(0).standard_normal(256).astype(dtype)
    ours, theirs = np.zeros_like(x), np.zeros_like(x)
    runs = module.forms.of(dtype, 256)[1](x, ours), forms[1](x, theirs, 256)
    assert ours[:-1].all() and ours.tobytes() == theirs.tobytes()
    first, second = ([(r.op, r.pipe, r.cycles) for r in run.launches[0].records()] for run in runs)
    assert first == second


def test_a_template_asks_for_its_arguments(module):
    with pytest.raises(TypeError, match=r"forms\.of"):
        module.forms[1]


def test_half_and_bfloat16_round_as_numpy_does(module):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    every = np.sort(every[~np.isnan(every)].astype(np.float64))
    ties = (every[1:-2] + every[2:-1]) / 2
    x = np.concatenate([every, ties, np.nextafter(ties, 0), [65519.9, 65520, 1e-30, 1e300]])
    h, b, back = (np.ones(x.size, kind) for kind in (np.float16, ml_dtypes.bfloat16, np.float32))
    module.narrow[1](x, h, b, back, x.size)
    with np.errstate(over="ignore"):
        assert h.tobytes() == x.astype(np.float16).tobytes()
        assert b.tobytes() == x.astype(np.float32).astype(b.dtype).tobytes()
    assert back.tobytes() == h.astype(np.float32).tobytes()


def test_every_instruction_has_a_name_in_cpp():
    reached = {language.fold(language.form_of(name).python) for name in language.FUNCTIONS}
    python_only = (
        "array ascend_is_aic ascend_is_aiv ceildiv get_gather_mask_remain_count number printf "
        "property register_matmul"
    )
    functions = {
        name
        for module in (ops, library)
        for name, value in vars(module).items()
        if callable(value) and not isinstance(value, type) and name.islower() and name[0] != "_"
    }
    assert {name for name in functions if language.fold(name) not in reached} == set(
        python_only.split()
    )


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.asc")), ids=lambda path: path.stem)
def test_each_example_is_right_and_clean(path, capsys):
    run = ascendc.compile(path).main()
    assert "elements are right" in capsys.readouterr().out
    assert len(run.launches) == 1 and not run.findings


PROGRAM = """#include "acl/acl.h"
#include "kernel_operator.h"
int twice(int);
__global__ __vector__ void hang() { AscendC::WaitFlag<AscendC::HardEvent::V_S>(0); }
__global__ __vector__ void hello(int n) { printf("core %ld has %d\\n", block_idx, n); }
int main(int count, char** words) {
    std::cout << words[1] << std::endl;
    int* device;
    aclrtMalloc((void**)&device, 64, ACL_MEM_MALLOC_HUGE_FIRST);
    if (*words[1] == 'h') hang<<<1>>>();
    if (*words[1] == 'r') return *device;
    if (*words[1] == 'c') aclrtMemcpy(device, 128, words, 128, ACL_MEMCPY_HOST_TO_DEVICE);
    hello
        <<<2, nullptr, nullptr>>>(twice(N));
    return 7;
}
"""


@pytest.mark.parametrize(
    ("word", "status", "said"),
    [
        ("--fine", 7, "--fine\ncore 0 has 42\ncore 1 has 42\nhello on 2 vector cores"),
        ("hang", 1, "deadlock: main.asc:4 in hang"),
        ("read", 1, "main.asc:11 in main: the host code reads or writes device memory"),
        ("copy", 1, "main.asc:12 in main: aclrtMemcpy takes 128 B, where there is room for 64"),
    ],
)
def test_npulab_run_builds_a_program_and_gives_its_status(tmp_path_factory, word, status, said):
    folder = tmp_path_factory.getbasetemp() / "program"
    (folder / "include").mkdir(parents=True, exist_ok=True)
    (folder / "main.asc").write_text(PROGRAM)
    (folder / "twice.cpp").write_text('#include "two.h"\nint twice(int n) { return TWO * n; }')
    (folder / "include" / "two.h").write_text("#define TWO 2")
    words = ["run", "main.asc", "twice.cpp", "-DN=21", "-I", "include", "--", word]
    done = subprocess.run(
        [sys.executable, "-m", "npulab.cli", *words], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == status and said in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_a_host_file_launches_another_files_kernel_by_its_name(capsys):
    kernel = """struct Plan { int n; };
        extern "C" __global__ __aicore__ void show(GM_ADDR x, uint64_t n, float f, Plan plan) {
            printf("%d %lu %.1f %d", x == nullptr, n, f, plan.n);
        }"""
    host = """#include "aclrtlaunch_show.h"
        int main() {
            int plan = 9;
            return ACLRT_LAUNCH_KERNEL(show)(1, nullptr, (void*)0, 7, 2, &plan);
        }"""
    assert len(ascendc.compile([host, kernel]).main().launches) == 1
    assert capsys.readouterr().out == "1 7 2.0 9"


def test_a_kernel_takes_part_in_simulate():
    kernel = ascendc.compile(EXAMPLES / "add.asc").add
    x = np.arange(4096, dtype=np.float16)
    y, z = np.empty_like(x), np.empty_like(x)
    with npulab.simulate("910B4") as run:
        kernel[2](x, x, y, x.size)
        kernel[1](x, y, z, x.size)
    assert len(run.launches) == 2 and np.array_equal(z, x + (x + x))
