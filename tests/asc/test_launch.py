"""What a launch promises the host: clear refusals, no damage, and no state left behind."""

import gc
import io
import pdb
import signal
import threading
import traceback

import numpy as np
import pytest
from checks.kit import JOINED, drain, f32, gm, kinds, launch, line_of, load, refused, store, ub

import npulab
from npulab import asc


@asc.jit
def increment(x, z, count):
    start = asc.get_block_idx() * count
    tile = load(x + start, count)
    asc.adds(tile, tile, 1, count)
    store(z + start, tile, count)


def ones(size=16):
    return np.ones(size, np.float32)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("cores", "arguments", "cause"),
    [
        (1, ([1.0] * 16, ones(), 16), "x is a list"),
        (1, (ones(), ones(32)[::2], 16), "z is not contiguous"),
        (1, (ones(), ones().reshape(4, 4).T, 16), "z is not contiguous"),
        (1, (ones(), read_only(ones()), 16), "z is a read-only array"),
        (1, (ones().astype(complex), ones(), 16), "x has dtype complex128"),
        (1, (ones().astype(bool), ones(), 16), "x has dtype bool"),
        (1, (ones().astype(object), ones(), 16), "x has dtype object"),
        (1, (ones().astype(">f4"), ones(), 16), "x has dtype >f4"),
        (1, (ones(), None, 16), "z is"),
        (1, (ones(), ones(), "16"), "count is a str"),
        (1, (ones(), ones()), "missing a required argument: 'count'"),
        (1, (ones(), ones(), 16, 1), "too many"),
        (1, (ones(), ones(), 2**31), "count = 2,147,483,648 does not fit"),
        (0, (ones(), ones(), 16), "number of cores must be from 1"),
        (65536, (ones(), ones(), 16), "number of cores must be from 1"),
        (2.0, (ones(), ones(), 8), "number of cores must be an int"),
    ],
)
def test_a_bad_argument_gets_one_line_that_names_it(cores, arguments, cause):
    with pytest.raises((TypeError, ValueError, npulab.KernelError), match=cause) as caught:
        increment[cores](*arguments)
    assert "\n" not in str(caught.value)


def test_a_memory_must_be_whole_blocks():
    with pytest.raises(ValueError, match="ub_bytes must be above 0 and a multiple of 32"):
        npulab.Device(ub_bytes=100_001)


def test_read_only_inputs_keywords_and_numpy_integers_are_fine():
    z = ones()
    increment[np.int64(2)](read_only(ones()), count=np.int32(8), z=z)
    assert (z == 2).all()


def test_a_kernel_needs_its_cores_and_an_instruction_its_kernel():
    with pytest.raises(TypeError, match=r"increment\[8\]"):
        increment(ones(), ones(), 16)
    with pytest.raises(RuntimeError, match="only inside a kernel"):
        asc.get_block_idx()


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("step", [drain, asc.sync_all])
def test_an_endless_loop_stops_at_the_record_limit(strict, step):
    def endless(z):
        gm(z).set_value(16 * asc.get_block_idx(), 5)
        while True:
            step()

    z = ones(32)
    error = refused(
        "record-limit", endless, z, cores=2, options=JOINED, max_records=100, strict=strict
    )
    assert "max_records=" in error.message
    assert (z == 1).all()


def test_the_record_limit_is_two_million_a_core_and_can_be_raised():
    def busy(_):
        for _ in range(150):
            drain()

    assert npulab.simulate().max_records == 2_000_000
    refused("record-limit", busy, ones(), max_records=100)
    assert launch(busy, ones(), cores=4, max_records=200).cycles > 0


def interrupt():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize(
    ("trouble", "raised"),
    [
        (lambda: asc.wait_flag(asc.HardEvent.V_S), npulab.KernelError),
        (lambda: [][0], IndexError),
        (interrupt, KeyboardInterrupt),
    ],
)
def test_a_failed_launch_leaves_nothing_behind(waits, trouble, raised):
    def kernel(z):
        increment(z, z, 4)
        asc.set_atomic_add(f32)
        asc.set_mask_count()
        if waits:
            asc.sync_all()
        if asc.get_block_idx() == 2:
            trouble()
        while waits:
            asc.sync_all()

    fresh, z, threads = increment[4](ones(), ones(), 4), ones(), threading.active_count()
    with npulab.simulate() as run:
        with pytest.raises(raised):
            asc.jit(**JOINED)(kernel)[4](z)
        assert (z == 1).all()
        assert (threading.active_count(), gc.isenabled()) == (threads, True)
        increment[4](ones(), z, 4)
    assert (z == 2).all()
    assert (run.cycles, run.findings, len(run.launches)) == (fresh.cycles, [], 1)


def test_no_thread_starts_unless_a_core_waits():
    seen = set()
    launch(lambda _: seen.add(threading.current_thread()), ones(), cores=48)
    assert seen == {threading.current_thread()}


@pytest.mark.parametrize("offset", [-16, -1, 9, 13, 16, 10**9])
@pytest.mark.parametrize("atomic", [False, True])
def test_no_mode_touches_the_host_outside_an_array(offset, atomic):
    def kernel(z):
        tile = ub(f32, 0, 64)
        asc.duplicate(tile, 7, 64)
        drain()
        if atomic:
            asc.set_atomic_add(f32)
        asc.data_copy(gm(z + offset), tile, asc.DataCopyParams(3, 1, 0, 1))
        gm(z).set_value(offset, 7)
        asc.data_copy(tile, gm(z + offset), 64)
        assert 3 not in [tile.get_value(n) for n in range(64)]

    host = np.full(128, 3, np.float32)
    host[32:45] = 0
    assert "out-of-bounds" in kinds(launch(kernel, host[32:45], strict=False))
    assert (np.delete(host, range(32, 45)) == 3).all()


def test_empty_arrays_launch_and_refuse_any_access():
    assert not increment[2](ones(0), ones(0), 0).findings
    refused("out-of-bounds", increment.__wrapped__, ones(0), ones(), 1)


def test_aliased_arguments_are_the_same_bytes():
    data = ones(24)
    increment[2](data, data, 12)
    assert (data == 2).all()

    def shifted(x, _, z):
        increment(x, z, 8)

    refused("core-overlap", shifted, data, data[2:2], data[8:], cores=2)
    assert (data == 2).all()


def last_frame(error):
    return traceback.extract_tb(error.__traceback__)[-1]


@pytest.mark.parametrize("cores", [1, 3])
def test_a_traceback_ends_on_the_learners_line(cores):
    def at_once(z):
        asc.sync_all()
        asc.data_copy(ub(f32, 0, 8), gm(z), 5)

    def after_the_kernel(z):
        tile = ub(f32, 0, 8)
        asc.duplicate(tile, 1, 8)
        drain()
        asc.data_copy(gm(z), tile, 8 if asc.get_block_idx() == 0 else 0)
        asc.data_copy(ub(f32, 32, 8), gm(z), 8)  # reads back

    for kernel, text in ((at_once, "data_copy"), (after_the_kernel, "reads back")):
        with pytest.raises(npulab.KernelError) as caught:
            launch(kernel, ones(), cores=cores, options=JOINED)
        assert last_frame(caught.value).lineno == caught.value.line == line_of(kernel, text)


def test_print_printf_and_dump_tensor(capsys):
    def kernel(x):
        core, tile = asc.get_block_idx(), ub(f32, 0, 8)
        print("core", core, f"{core + 1:02d}")
        asc.printf("%d of %lu: %.1f%%\n", core, asc.get_block_num(), gm(x).get_value(0))
        asc.duplicate(tile, 2, 2)
        asc.dump_tensor(tile, 5, 3)

    launch(kernel, ones())
    first, second, third = capsys.readouterr().out.splitlines()
    assert (first, second) == ("core 0 01", "0 of 1: 1.0%")
    assert third.endswith("[2.0, 2.0, ?]")


def test_pdb_steps_through_a_kernel():
    script, shown = io.StringIO("next\nnext\np count * 2, tile\ncontinue\n"), io.StringIO()

    def kernel(x, count):
        pdb.Pdb(stdin=script, stdout=shown, nosigint=True, readrc=False).set_trace()
        tile = load(x, count)
        drain()
        store(x, tile, count)

    launch(kernel, ones(), 8)
    assert "(16, <LocalTensor of float32" in shown.getvalue()


def test_a_kernel_needs_no_source_file():
    source = "@asc.jit\ndef kernel(z):\n  for i in range(-3, -2):\n    gm(z).set_value(0, i // 2)\n"
    names, z = {"asc": asc, "gm": gm}, ones()
    exec(source, names)
    names["kernel"][1](z)
    assert z[0] == -1
    with pytest.raises(npulab.KernelError, match="<string>:4 in kernel"):
        names["kernel"][1](ones(0))


def test_timing_only_gives_the_same_cycles_and_leaves_the_arrays():
    z = ones(4096)
    quick = launch(increment.__wrapped__, ones(4096), z, 512, cores=8, timing_only=True)
    assert (z == 1).all()
    assert quick.cycles == increment[8](ones(4096), z, 512).cycles
