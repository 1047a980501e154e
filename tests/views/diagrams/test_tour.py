"""The drawings of the tour."""

from dataclasses import replace

from views.reading import texts

from npulab import DEVICES
from npulab.machine.trace import PIPES
from npulab.views import tour


def test_the_chip_diagram_takes_its_figures_from_the_device():
    shapes = tour.chip_diagram(replace(DEVICES["910B4"], ub_bytes=248 * 1024)).shapes()
    for words in ("910B4", "248 KiB", "96 MiB", "0.8 TB/s", "one of 20", "one of 40"):
        assert words in shapes


def test_a_device_s_name_stays_text():
    picture = tour.chip_diagram(replace(DEVICES["910B1"], name='<b>"{x}"'))
    assert texts(picture)[0].startswith('Inside the <b>"{x}"') and '<b>"{x}"' in picture.alt


def test_the_chip_diagram_names_every_pipe():
    shapes = tour.chip_diagram().shapes()
    for pipe in PIPES:
        assert f">{pipe}<" in shapes or f": {pipe}<" in shapes


def test_the_map_of_cann_has_the_libraries_and_the_languages():
    shapes = tour.cann_map().shapes()
    for name in ("Math", "NN", "Fused", "BLAS", "DVPP", "AIPP", "HCCL", "Ascend C", "pyasc", "TIK"):
        assert f">{name}<" in shapes
