"""Printing from a kernel."""

from ops.kit import f32, gm, launch, ones, ub

from npulab import asc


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
