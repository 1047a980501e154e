"""Answers that are right for the usual sizes and values, and wrong elsewhere in the range."""

import pytest
from lessons.kit import assert_fails

from npulab.course.testing import load_answer

PART_K = "-(-k // (parts * base_k)) * base_k"
INVERT = "asc.muls(wide, wide, 1.0 /"
ADAM = "tile or 4096, cores or 48, buffers or 2"


def all_cores(count, above_rows):
    """Edits of 04.3 that start every core, whether or not a share is left for it."""
    cores = ((old, str(count)) for old in ("min(rows // 64, 24)", "math.ceil(rows / share)"))
    return ("rows > 256", f"rows > {above_rows}"), *cores


def whole_shares(cores, up_to):
    """Edits of 15.3 that give a short tensor one tile for each core."""
    return (
        ("cores = std::clamp", f"cores = total <= {up_to} ? {cores} : std::clamp"),
        ("tile = 8192", f"tile = total <= {up_to} ? (blocks / cores + 1) * 8 : 8192"),
    )


# The exercise, words of the report, and the edits of the solution.
# fmt: off
WRONG = [
    ("01.2", "n = 65,536", ("size = tile *", "size = share *")),
    ("01.3", "n = 8,192", (
        "    tile = min(n // cores, 8192)",
        "    cores, tile = (32, 8192) if n > 4096 else (1, 4096)",
    )),
    ("02.2", "n = 51,200", ("z_queue, 2, tile *", "z_queue, 2, n *")),
    ("02.3", "n = 720,896: capacity", ("4096", "x.size // 128 if x.size < 10**6 else 4096")),
    ("02.3", "n = 720,896: misaligned", ("4096", "min(5456, max(4096, x.size // 144))")),
    ("04.2", "9 × 113", ("/ 32)", "/ 33)")),
    ("04.3", "512 × 9", ("rows // 64, 24", "rows % 64, 24")),
    ("04.3", "961 × 5", *all_cores(32, above_rows=300)),
    ("04.3", "729 × 5: uninitialized", *all_cores(28, above_rows=600)),
    ("04.3", "1,225 × 5: uninitialized", *all_cores(36, above_rows=1024)),
    ("04.3", "1,521 × 5: uninitialized", *all_cores(40, above_rows=1000)),
    ("05.1", "0x40e0", ("// 32 + i", "// 32 - i")),
    ("05.3", "It launches 8 cores",
        ("pipe.init_buffer(spacer, 256)", "pass"),
        ("range(tiles)", "range(asc.get_block_idx(), tiles, 8)"),
        ("recur_kernel[1]", "recur_kernel[8]")),
    ("06.2", "one score 200 above", ("-1.0 * result.get_value(0)", "-1.0 * row.get_value(0)")),
    ("06.2", "one score 200 above", ("reduce_max", "reduce_min")),
    ("06.2", "start or end 200 above", ("row, scratch, cols)", "row, scratch, min(cols, 512))")),
    ("08.3", "K = 2,100", ("base_n=256, base_k=128", "base_n=16, base_k=-(-k // 16) * 16")),
    ("08.3", "K = 129: capacity", ("base_k=128", "base_k=-(-k // 16) * 16 if k < 200 else 128")),
    ("09_1.3", "ZeroDivisionError", ("max(1, 24 // blocks)", "24 // blocks")),
    ("09_1.3", "K = 383: parameter", (PART_K, "k // parts // 16 * 16 if k > 300 else k")),
    ("09_1.3", "K = 3,071: parameter", (PART_K, "k // parts // 128 * 128 if k > 1024 else k")),
    ("10.3", "n = 794,624", ("        h_queue.free_tensor(h_tile)\n", "")),
    ("10.3", "n = 794,624", ("tile, size, asc", "tile, min(size, 48 * 8192), asc")),
    ("11.3", "7 heads, 896 tokens: no core stores",
        ("SIDE, asc.get_block_num())", "SIDE, 1000)"),
        ("kernel[24]", "kernel[48]")),
    ("12.1", "8 core", ('max(core["aiv_time(us)"] for core in cores)', 'cores[0]["aiv_time(us)"]')),
    ("12.1", "8 core", ('_time(us)"] for core in cores) for', '_time(us)"] for core in cores[-1:]) for')),  # noqa: E501
    ("12.2", "8 row(s): `result[0, 0]`", ("z_row[8:], width)", "z_row[8:], width - 8)")),
    ("12.2", "8 row(s): `result[1, 0]`",
        ("x_row, z_row[8:], width)", "x_row[8:], z_row[8:], width - 8)")),
    ("12.3", "n = 98,304", ("8, 4096", "8, min(x.size // 8, 8192)")),
    ("12.3", "n = 163,840: no core stores",
        ("8, 4096", "8, 8192 if 131072 <= x.size <= 262144 else 4096")),
    ("13.2", "16 rows of 9", ("filler = -3e38", "filler = -1000.0")),
    ("13.3", "65 × 1", ("(keys + STEP - 1) // STEP", "(keys + STEP - 2) // STEP")),
    ("13.3", "65 × 1", ("at_most(queries - first, HALF)", "at_most(keys - first, HALF)")),
    ("15.3", "n = 99,999: capacity", *whole_shares(8, up_to=100_000)),
    ("15.3", "n = 999,999: capacity", *whole_shares(48, up_to=1_000_000)),
    ("15.3", "n = 999,999: capacity", *whole_shares(16, up_to=1_000_000)),
    ("16.2", "100 rows", (INVERT, f"asc.maxs(scale, scale, 1e-8, 1); {INVERT}")),
    ("16.2", "19 rows", ("other, work, WIDTH)", "other, work, WIDTH - 1)")),
    ("17.3", "n = 99,328: misaligned", ("or 4096", "or min(4096, max(1024, w.size // 96))")),
    ("17.3", "n = 99,328: capacity",
        (ADAM, "(w.size // 64 * 8, 8, 1) if w.size < 200_000 else (4096, 48, 2)")),
    ("17.3", "n = 599,040: capacity",
        ("or 4096", "or (-(-w.size // 768) * 8 if w.size < 600_000 else 4096)")),
]
UNSAFE = [
    ("03.3", "255 × 65: out-of-bounds", ("= 128", "= 128 if x.shape[1] > 80 else 255")),
    ("03.3", "255 × 81: out-of-bounds", ("= 128", "= 128 if x.shape[1] > 96 else 255")),
    ("10.3", "n = 106,496: out-of-bounds",
        ("tile = 4096", "tile = min(4096, size // 384 * 8) if size > 100_000 else 4096")),
    ("11.2", "64 experts: race", ("// 15", "% 4")),
]
# fmt: on


@pytest.mark.parametrize("row", WRONG, ids=lambda row: f"{row[0]} {row[1]}")
def test_a_tempting_wrong_answer_fails(row):
    exercise, reason, *edits = row
    assert_fails(exercise, load_answer(exercise, *edits), "right", reason)


@pytest.mark.parametrize("row", UNSAFE, ids=lambda row: f"{row[0]} {row[1]}")
def test_right_values_do_not_hide_a_broken_rule(row):
    exercise, reason, *edits = row
    assert_fails(exercise, load_answer(exercise, *edits), "safe", reason)


def test_spreading_the_rows_over_cores_is_not_the_one_core_task():
    rows = ("range(0, rows, tile_rows)", "range(asc.get_block_idx(), rows, 48)")
    answer = load_answer("03.3", rows, ("kernel[1]", "kernel[48]"), starter=True)
    assert_fails("03.3", answer, "right", "It launches 48 cores, and the exercise allows 1")
