"""Parameter structs, drawn field by field."""

import pytest

from npulab import asc, views


def test_gaps_count_bytes_in_gm_and_blocks_in_ub():
    params = asc.DataCopyExtParams(block_count=2, block_len=50, src_stride=30, dst_stride=1)
    shapes = views.fields(params).shapes()
    assert [shapes.count(f">{size} B<") for size in (50, 30, 32)] == [4, 1, 1]


def test_a_plain_copy_counts_blocks():
    shapes = views.fields(asc.DataCopyParams(block_count=2, block_len=8, dst_stride=4)).shapes()
    assert [shapes.count(f">{size} B<") for size in (256, 128)] == [4, 1]


def test_a_block_stride_of_0_takes_one_block_a_repeat():
    shapes = views.fields(asc.UnaryRepeatParams(src_blk_stride=0)).shapes()
    assert shapes.count(views.tint(views.ORANGE)) == 8 + 1 + 1  # dst, src and the legend


def test_any_struct_takes_meanings_for_its_own_fields():
    params = asc.Nd2NzParams(1, 16, 32, 0, 32, 16, 1, 0)
    picture = views.fields(params, n_value="rows")
    assert "n_value=16" in picture.alt and ">rows<" in picture.shapes()
    with pytest.raises(ValueError, match="no field rows"):
        views.fields(params, rows="16")
    with pytest.raises(TypeError, match="not tuple"):
        views.fields((1, 2))
