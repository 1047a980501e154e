"""Which tile an instruction works on, and which store wrote a byte."""

from views.kernels import run_stream

from npulab import views
from npulab.profile.tiles import TileMap


def test_a_tile_keeps_its_number_from_load_to_store():
    core = run_stream(n=3 * 4096, steps=2).launches[0].cores[0]
    tiles = [views.tile_of(r) for r in core.records if r.op in ("data_copy", "adds")]
    assert tiles == [0] * 4 + [1] * 4 + [2] * 4


def test_a_tile_passes_through_the_scalar_unit():
    run = run_stream(n=48, tile=16, how="elements")
    assert [views.find_store(run, "z", 32 * tile).tile for tile in range(3)] == [0, 1, 2]


def test_a_partial_write_leaves_the_rest_of_a_buffer_alone():
    memory = TileMap()
    memory.write(0, 100, 5)
    memory.write(20, 40, 1)
    ranges = [(0, 20), (20, 40), (39, 41), (100, 200)]
    assert [memory.newest(*each) for each in ranges] == [5, 1, 5, -1]


def test_find_store_names_the_core_and_the_tile():
    run = run_stream(cores=4, n=1024, tile=256)
    store = views.find_store(run, "z", 2 * (2 * 1024 + 3 * 256 + 255))
    assert (store.core.block, store.tile, store.record.op) == (2, 3, "data_copy")
    assert views.find_store(run, "x", 0) is None
    assert views.find_store(run, "z", 2 * 4 * 1024) is None
