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


def test_a_long_struct_shows_only_the_fields_that_have_a_meaning():
    params = asc.FixpipeParamsV220(n_size=16, m_size=16, src_stride=16, dst_stride=16)
    assert "relu_en" in views.fields(params).shapes()
    brief = views.fields(params, n_size="columns").shapes()
    assert "relu_en" not in brief
    assert "These are 1 of its 12 fields." in brief


def test_nd_to_nz_is_drawn_as_a_matrix_in_gm_and_in_l1():
    words = views.fields(asc.Nd2NzParams(1, 24, 40, 0, 64, 32, 1, 0)).shapes()
    assert "GM: ND" in words and "L1: Nz" in words
