"""Whole programs: their memory, their streams and `npulab run`."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from ascendc.marked import cases, reason

import npulab
from npulab import ascendc
from npulab.ascendc.running import child
from npulab.cli import main

EXAMPLES = Path(__file__).parents[3] / "examples" / "ascendc"
SOURCE = """#include "acl/acl.h"
#include "kernel_operator.h"
__global__ __vector__ void twice(GM_ADDR x, __gm__ int* z) { AscendC::TPipe pipe; *z = 2 * *(__gm__ int*)x; }
__global__ __mix__(0, 1) void meet(__gm__ int* board) {
    AscendC::GlobalTensor<int> counts;
    counts.SetGlobalBuffer(board);
    AscendC::SyncAll(counts, AscendC::LocalTensor<int>(0));
}
__global__ __vector__ void ends(__gm__ int* z) { z[0] = z[32] = 1; }
void Launch(aclrtStream stream, GM_ADDR x, int* z) { twice<<<1, nullptr, stream>>>(x, z); }
#define COPY(to, from) aclrtMemcpy(to, 4, from, 4, ACL_MEMCPY_HOST_TO_DEVICE)
#define QUEUE(to, from) aclrtMemcpyAsync(to, 4, from, 4, ACL_MEMCPY_DEFAULT, stream)
#define WAIT if (!bad) aclrtSynchronizeStream(stream)
int main(int, char** words) {
    int how = atoi(words[1]), bad = atoi(words[2]), *z, *spare, *host, *fresh, plain = 3;
    uint8_t* x;
    aclrtStream stream, other;
    aclrtCreateStream(&stream), aclrtCreateStream(&other), aclrtMallocHost((void**)&host, 8);
    for (void* at : {(void*)&x, (void*)&z, (void*)&spare}) aclrtMalloc((void**)at, 4, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMallocHost((void**)&fresh, 32);
    *host = 3, COPY(x, host), Launch(stream, x, z);
    switch (how) {
    case 0: WAIT; COPY(host, z); return *host - 6;  // <- aclrtMemcpy reads memory that the kernel twice
    case 1: WAIT; COPY(x, host); break;  // <- may still be reading
    case 2: WAIT; aclrtFree(z); break;  // <- aclrtFree changes memory
    case 3: WAIT; aclrtMemset(z, 4, 0, 4); break;  // <- aclrtMemset changes memory
    case 4: QUEUE(host, z); WAIT; return *host - 6;  // <- the host code reads memory that aclrtMemcpyAsync
    case 5: QUEUE(host, z); WAIT; return !memcmp(words, host, 4);  // <- the host code reads
    case 6: QUEUE(x, host); host[1] = *host; WAIT; *host = 3; break;  // <- the host code changes
    case 7: QUEUE(x, host); WAIT; memset(host, 0, 4); break;  // <- the host code changes
    case 8: QUEUE(x, host); WAIT; aclrtFreeHost(host); break;  // <- aclrtFreeHost changes
    case 9: if (bad) aclrtSynchronizeStream(other); WAIT; twice<<<1, 0, other>>>(x, z); break;  // <- the kernel twice changes
    case 10: aclrtFree(spare); if (bad) aclrtFree(spare); break;  // <- aclrtFree frees memory a second time
    case 11: aclrtFreeHost(host); if (bad) aclrtFreeHost(host); break;  // <- a second time
    case 12: aclrtFree(bad ? host : nullptr); break;  // <- not from aclrtMalloc
    case 13: if (bad) aclrtFree(spare); COPY(spare, host); break;  // <- has been freed
    case 14: return bad ? *spare : 0;  // <- the host code reads or writes device memory
    case 15: aclrtMemcpy(spare, 64, words, bad ? 64 : 4, ACL_MEMCPY_HOST_TO_DEVICE); break;  // <- room for 32
    case 16: if (bad) twice(nullptr, nullptr); break;  // <- launch it as twice<<<
    case 17: if (bad) abort(); break;  // <- the host code aborts
    case 18: return *(bad ? nullptr : host) - 3;  // <- segmentation fault
    case 19: while (bad) puts("again"); break;  // <- prints without end
    case 20: aclrtDestroyStream(other); aclrtSynchronizeStream(bad ? other : stream); break;  // <- destroyed
    case 27: QUEUE(host + 1, z); WAIT; fwrite(host, 4, 2, stdout); break;  // <- the host code reads
    case 28: QUEUE(x, host); WAIT; memcpy_s(host, 4, &plain, 4); break;  // <- the host code changes
    case 29: QUEUE(host, z); if (!bad) aclrtResetDevice(0); return *host - 6;  // <- the host code reads
    case 30: if (bad) aclrtFreeHost(host); return *host - 3;  // <- uses memory that was freed at
    case 31: if (bad) aclrtFreeHost(host); COPY(spare, host); break;  // <- aclrtMemcpy uses memory that was freed
    case 32: COPY(spare, host); aclrtMemcpy((char*)host + 4 + bad, 4, spare, 4, {}); break;  // <- room for 3
    case 33: COPY(spare, bad ? nullptr : host); break;  // <- segmentation fault
    case 34: while (bad) putchar('.'); break;  // <- prints without end
    case 35: while (bad) fputs("again", stderr); break;  // <- prints without end
    case 36: aclrtMalloc((void**)&z, 256, {}), ends<<<1, 0, stream>>>(z);
        ends<<<1, 0, other>>>(z + (bad ? 0 : 16)); break;  // <- the kernel ends changes
    case 37: aclrtMallocHost((void**)&fresh, 4800);
        for (int i = 0; i < 300; ++i) QUEUE(fresh + 4 * i, z);
        WAIT; return *fresh - 6;  // <- the host code reads
    case 41: aclrtMemcpyAsync(host, 4, z, 4, bad ? ACL_MEMCPY_HOST_TO_DEVICE : ACL_MEMCPY_DEVICE_TO_HOST, stream); break;  // <- the kind ACL_MEMCPY_DEVICE_TO_HOST
    case 42: aclrtMemcpyAsync(spare, 4, z, 4, aclrtMemcpyKind(3 - bad), stream); break;  // <- the kind ACL_MEMCPY_DEVICE_TO_DEVICE
    case 43: aclrtMemcpyAsync(bad ? fresh : spare, 4, host, 4, aclrtMemcpyKind(!bad), stream); break;  // <- from the host to the host
    case 38: if (!bad) *fresh = 0; return *fresh;
    case 39: if (!bad) *fresh = 0; COPY(spare, fresh), Launch(stream, (uint8_t*)spare, z); break;
    case 40: aclrtMemset(spare, 4, 0, bad ? 2 : 4); Launch(stream, (uint8_t*)spare, z); break;
    case 21: QUEUE(&plain, z); COPY(host, x); return plain - 6;
    case 22: if (!bad) aclrtMemset(spare, 4, 0, 4); COPY(host, spare); break;
    case 23: if (!bad) aclrtMemset(spare, 4, 0, 4); Launch(stream, (uint8_t*)spare, z); break;
    case 26: if (!bad) aclrtMemset(spare, 4, 0, 4); meet<<<1, nullptr, stream>>>(spare); break;
    case 25: try { throw 5; } catch (int five) { return five - 5; }
    case 24: aclrtMalloc((void**)&z, 4L << 30, ACL_MEM_MALLOC_HUGE_FIRST), Launch(stream, x, z + (1L << 29));
    }
}
"""


@pytest.fixture(scope="module")
def program():
    return ascendc.compile(SOURCE)


@pytest.mark.parametrize(("how", "line", "words"), cases(SOURCE))
def test_a_misuse_is_an_error_on_its_line(program, monkeypatch, how, line, words):
    monkeypatch.setattr(child, "OUTPUT_BYTES", 1000)
    assert not program.main(str(how), "0").findings
    with pytest.raises(ascendc.ProgramError) as caught:
        program.main(str(how), "1")
    assert caught.value.site.line == line and words in reason(caught.value)


def test_host_code_may_catch_an_exception(program):
    assert len(program.main("25", "0").launches) == 1


def test_a_queued_copy_to_ordinary_memory_waits(program):
    assert not program.main("21", "0").findings


@pytest.mark.parametrize(
    ("how", "words"),
    [
        (22, "fetches 4 B"),
        (26, "polls bytes of board"),
        (38, "the host code reads bytes"),
        *((how, "GetValue reads bytes of x") for how in (23, 39, 40)),
    ],
)
def test_new_memory_is_not_taken_for_zero_in_silence(program, how, words):
    assert not program.main(str(how), "0").findings
    (finding,) = program.main(str(how), "1").findings
    assert (finding.kind, finding.severity) == ("uninitialized", "warning")
    assert words in finding.message


def test_a_launch_on_a_large_allocation_touches_little_of_it(program):
    try:
        assert len(program.main("24", "0").launches) == 2
    except ascendc.ProgramError as error:
        assert "This machine has" in str(error)
        pytest.skip("this machine has too little memory")


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.asc")), ids=lambda path: path.stem)
def test_each_example_is_right_and_clean(path, capsys):
    with npulab.simulate("910B4") as run:
        ascendc.compile(path).main()
    assert "elements are right" in capsys.readouterr().out
    assert len(run.launches) == 1 and not run.findings


THREADS = """#include <thread>
#include "acl/acl.h"
void Work(int own) {
    for (int i = own, back, *z; i < own + 200; ++i) {
        aclrtMalloc((void**)&z, 4, {}), aclrtMemcpy(z, 4, &i, 4, ACL_MEMCPY_HOST_TO_DEVICE);
        aclrtMemcpy(&back, 4, z, 4, ACL_MEMCPY_DEVICE_TO_HOST), aclrtFree(z);
        putchar(back == i ? '.' : 'X');
    }
}
int main() { std::thread a(Work, 0), b(Work, 1000); Work(2000), a.join(), b.join(); exit(99); }
"""


def test_threads_may_print_and_copy_at_once(capsys):
    with pytest.raises(ascendc.ProgramError, match="status 99"):
        ascendc.compile(THREADS).main()
    assert capsys.readouterr().out == "." * 600


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_a_program_reads_its_input_and_ctrl_c_names_its_line(tmp_path):
    (tmp_path / "a.cpp").write_text("""#include <stdio.h>
        int main() { printf("n? "); int n = getchar();
            for (putchar(n);;) {}
        }""")
    command = [sys.executable, "-m", "npulab.cli", "run", tmp_path / "a.cpp"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        assert process.stdout.read(3) == b"n? "
        process.stdin.write(b"7\n")
        echoed = process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert echoed == b"7" and b"a.cpp:3: for (" in process.stderr.read()
    assert process.returncode == 130


FILES = {
    "main.cpp": """#include <stdio.h>
        #include "aclrtlaunch_show.h"
        #include "two.h"
        void Wrapped(uint8_t*);
        int main(int, char** words) {
            int plan = TWO;
            puts(words[1]), Wrapped(nullptr), fputs("between\\n", stderr);
            return ACLRT_LAUNCH_KERNEL(show)(1, nullptr, (void*)0, 7, 2, &plan) + 7;
        }""",
    "show.asc": """#include "kernel_operator.h"
        struct Plan { int n; };
        extern "C" __global__ __aicore__ void show(GM_ADDR x, uint64_t n, float f, Plan plan) {
            printf("core %ld: %d %lu %.1f %d\\n", block_idx, x == nullptr, n, half(f), plan.n);
            AscendC::LocalTensor<float> t(AscendC::TPosition::VECCALC, 0, 8);
            Duplicate(t, f, 8), Abs(t, t, 8);
        }
        void Wrapped(GM_ADDR x) {
            show
                <<<2, nullptr, nullptr>>>(x, N, 0.5, Plan{1});
        }""",
    "include/two.h": "#define TWO 2",
}


def test_npulab_run_builds_several_files_and_gives_the_status(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("include").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    words = ["run", "main.cpp", "show.asc", "-DN=21", "-I", "include"]
    assert main([*words, "--cce-auto-sync", "--", "--first"]) == 7
    lines = ["--first", "core 0: 1 21 0.5 1", "core 1: 1 21 0.5 1", "core 0: 1 7 2.0 2"]
    said = capsys.readouterr()
    assert said.out.splitlines()[:4] == lines and said.err == "between\n"
    assert main(["run", "--cce-auto-sync=off", *words[1:], "--", "again"]) == 1
    assert "race: show.asc:6 in show" in capsys.readouterr().err


TWIN = """#include "tikicpulib.h"
struct Plan { int by; };
extern "C" __global__ __aicore__ void times(GM_ADDR x, GM_ADDR tiling) {
    REGISTER_TILING_DEFAULT(Plan);
    GET_TILING_DATA(plan, tiling);
    if (TILING_KEY_IS(7)) *(__gm__ int*)x *= plan.by;
}
int main() {
    int *x = (int*)AscendC::GmAlloc(12), *by = (int*)AscendC::GmAlloc(4);
    x[1] = 2, x[2] = 5, *by = 3;
    AscendC::SetKernelMode(KernelMode::AIV_MODE);
    for (int key : {7, 8, 7}) {
        ICPU_SET_TILING_KEY(key);
        ICPU_RUN_KF(times, 1, (uint8_t*)(x + 1), (uint8_t*)by);
        printf("%d %d, ", x[1], x[2]);
    }
    AscendC::GmFree(x), AscendC::GmFree(by);

    platform_ascendc::PlatformAscendC chip;
    for (int memory : {0, 2, 3, 5}) {
        uint64_t size;
        chip.GetCoreMemSize(platform_ascendc::CoreMemType(memory), size), printf("%d ", int(size));
    }
    printf("%d %d", chip.CalcTschNumBlocks(47, 24, 48), chip.CalcTschBlockDim(49, 24, 48));
}
"""


def test_the_cpu_twins_main_runs_and_gets_the_platforms_numbers(capsys):
    assert not ascendc.compile(TWIN).main().findings
    assert capsys.readouterr().out == "6 5, 6 5, 18 5, 65536 131072 524032 196352 24 0"
