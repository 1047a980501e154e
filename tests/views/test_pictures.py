"""Every picture is well-formed, keeps its text on the paper, and is the same everywhere."""

import base64
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from views.kernels import run_chain, run_in_turn, run_multiply, run_stream
from views.reading import texts

import npulab
from npulab import asc, views
from npulab.views.style import text_width

SVG = "{http://www.w3.org/2000/svg}"


TILES = [128, 512, 2048, 8192]


PICTURES = {
    "timeline": lambda: views.timeline(run_stream(buffers=1)),
    "critical path": lambda: views.timeline(run_stream(4), critical_path=True, tiles=[2, 3]),
    "all cores": lambda: views.timeline(run_stream(8, n=8192), cores="all", skip_launch=True),
    "launches": lambda: views.timeline(run_chain(3)),
    "compare": lambda: views.compare({"one": run_stream(buffers=1), "two": run_stream()}),
    "mixed": lambda: views.timeline(run_in_turn()),
    "cube memories": lambda: views.memory_map(run_multiply(steps=2)),
    "cube step": lambda: views.step_picture(run_multiply(steps=4), 9),
    "ub map": lambda: views.ub_map(run_stream()),
    "step": lambda: views.step_picture(run_stream(), 7),
    "cores": lambda: views.core_chart(run_stream(4, extra=8192)),
    "graph": lambda: views.operator_graph(run_chain(3), "Separate", width=380),
    "pipes": lambda: views.pipe_bars(run_stream()),
    "shares": lambda: views.share_bars({"a": run_stream()}),
    "plot": lambda: (
        views.Plot("T", "x", "y", log_x=True, log_y=True)
        .line(TILES, [9, None, 0, 3], "gaps")
        .mark(8192, 3, "at the right edge")
        .hline(2, "floor")
        .vline(128, "first")
        .band(200, 400, "band")
    ),
    "empty plot": lambda: views.Plot("T", "x", "y").line([], []),
    "one point": lambda: views.Plot("T", "x", "y").scatter([0], [0]),
    "bars": lambda: views.bars("T", "ab", {"x": [0, 2e6], "y": [None, 1]}, "B", limit=(3e6, "top")),
    "zero bars": lambda: views.bars("T", "ab", [0, 0], "B", stacked=True),
    "chip": views.tour.chip_diagram,
    "training step": views.tour.training_step,
    "CANN": views.tour.cann_map,
    "formats": views.floats.formats,
    "heat map": lambda: views.heatmap("T", [[1, None], [1, 1]], "ab", "cd", best="min"),
}


@pytest.mark.parametrize("name", PICTURES)
def test_text_stays_on_the_paper(name):
    picture = PICTURES[name]()
    ElementTree.fromstring(picture.html(live=True))
    assert not re.search(r'"[^"]*\b(nan|inf)\b|(width|height)="-', picture.svg())
    nodes = [n for n in ElementTree.fromstring(picture.svg()).iter(SVG + "text")]
    assert nodes
    for node in nodes:
        size, mono = float(node.get("font-size", 12)), "font-family" in node.attrib
        width = 0 if node.get("transform") else text_width(node.text, size, mono=mono)
        left = float(node.get("x")) - width * {"middle": 0.5, "end": 1}.get(
            node.get("text-anchor"), 0
        )
        assert 0 <= left <= left + width <= picture.width, node.text
        assert 0 < float(node.get("y")) < picture.height, node.text


def test_a_still_is_an_image_with_a_description(tmp_path):
    picture = views.timeline(run_stream())
    found = re.fullmatch(
        r'<img alt="(.+?)" .*src="data:image/svg\+xml;base64,(.+)">', picture.html()
    )
    picture.save(tmp_path / "a.svg")
    assert found[1].startswith("Timeline of stream")
    assert base64.b64decode(found[2]) + b"\n" == (tmp_path / "a.svg").read_bytes()
    assert "<title>" not in picture.svg()
    assert "<title>data_copy, tile 0" in picture.html(live=True)


def test_pictures_do_not_depend_on_the_process():
    script = (
        "import sys; from views.kernels import *; from npulab import views\n"
        "run = run_chain(2)\n"
        "print(ascii(views.stack(run, views.profile(run, full=True), views.step_picture(run, 3),"
        " views.operator_graph(run), views.ub_map(run)).html()))\n"
        "assert not {'matplotlib', 'ipywidgets', 'IPython'} & set(sys.modules)"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "12"
    }
    assert len(outputs) == 1


def test_markup_in_a_label_stays_text():
    label = '<b id="x">&'
    assert label in texts(views.bars(label, [label], [1], label))
    assert "<b id" not in views.table([[label]], [label]).html() + views.text(label).html()


def test_a_kernel_that_does_nothing_can_still_be_shown():
    @asc.jit
    def nothing(n: int):
        pass

    with npulab.simulate() as empty:
        pass
    assert "Nothing was launched" in views.profile_text(empty) + views.summary(empty).html()
    run = nothing[2](1)
    for view in (
        views.summary,
        views.core_chart,
        views.ub_map,
        views.pipe_bars,
        views.operator_graph,
    ):
        assert "<img" in view(run).html()
    assert "finished" in views.step_picture(run, 0).alt
    assert "Launch overhead" in views.profile_text(run)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda run: views.timeline(run, cores=5), "no core 5"),
        (lambda run: views.timeline(run, window_us=(3, 1)), "start < end"),
        (lambda run: views.timeline(run, tiles=[99]), "none of the tiles"),
        (lambda run: views.timeline("run"), "give a Run"),
        (lambda run: views.compare([run, run]), "dict of named runs"),
        (lambda run: views.memory_map(run, "L3"), "unknown memory"),
        (lambda run: views.ub_map(run, launch=1), "no launch 1"),
        (lambda run: views.stepper(run, 999), "no step 999"),
        (lambda run: views.timeline(run).save("a.png"), "saved as SVG"),
        (lambda run: views.Plot("T", "x", "y").line([1], [1, 2]), "must match"),
        (lambda run: views.Plot("T", "x", "y", log_y=True, y_range=(0, 1)), "above 0"),
        (lambda run: views.bars("T", "ab", [1], "B"), "one value for each"),
        (lambda run: views.heatmap("T", [[1]], "ab", "c"), "2 rows of 1"),
        (lambda run: views.table([[1, 2]], ["a"]), "one value for each"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(run_stream(n=4096))


def test_pictures_in_one_page_share_no_id():
    picture = views.timeline(run_stream(buffers=1))
    pages = [picture.html(live=True) for _ in range(2)]
    ids = [re.search(r'id="(.*?)"', page)[1] for page in pages]
    assert ids[0] != ids[1] and set(re.findall(r"url\(#(.*?)\)", pages[0])) == {ids[0]}
