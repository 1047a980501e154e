"""The live timeline, predictions, errors and saved widgets, in real JupyterLab under Chromium."""

import json
import re
from pathlib import Path

import nbformat
import pytest

PATIENCE_MS = 60_000
TESTS = Path(__file__).parents[1]
SET_UP = f"""import sys
sys.path.insert(0, {str(TESTS)!r})
from npulab import views
from views.kernels import run_stream
run = run_stream(cores=2, n=4 * 4096, buffers=1, steps=6)"""
CELLS = [
    SET_UP,
    "views.live_timeline(run)",
    "views.explore(lambda n: views.timeline(run_stream(tile=n)), n=[4096, 65536]).with_still()",
    'views.predict("Faster?", {"Twice": "Tempting.", "Less": "Copies."}, answer="Less")',
    "import npulab\nnpulab.debug(run_stream, cores=2, n=4096, tile=1024).stepper()",
    "run_stream(n=65536, tile=65536)",
]
DARK = "() => jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
OPEN_WITH_NO_KERNEL = """async path => {
    const kernelPreference = {shouldStart: false, canStart: false};
    await jupyterapp.commands.execute("docmanager:open", {path, kernelPreference});
}"""
# The mean brightness of a picture's pixels, from 0 to 255.
BRIGHTNESS = """async png => {
    const image = await createImageBitmap(new Blob([new Uint8Array(png)]));
    const pen = new OffscreenCanvas(image.width, image.height).getContext("2d");
    pen.drawImage(image, 0, 0);
    const { data } = pen.getImageData(0, 0, image.width, image.height);
    const greens = data.filter((_, i) => i % 4 == 1);
    return greens.reduce((sum, green) => sum + green, 0) / greens.length;
}"""


@pytest.fixture(scope="module")
def expect(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    return expect


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS]
    folder = tmp_path_factory.mktemp("course") / "exercises"
    folder.mkdir()
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "a.ipynb")
    return folder


@pytest.fixture(scope="module")
def fetched():
    return []


@pytest.fixture(scope="module")
def shown(browser, expect, folder, fetched):
    """The notebook after Run All. A server is slow to start, so the tests share it, in order."""
    with browser.serving(folder.parent) as lab, lab.open("exercises/a.ipynb") as shown:
        lab.page.set_default_timeout(PATIENCE_MS)
        lab.page.on("request", lambda request: fetched.append(request.url))
        lab.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells'); }")
        expect(lab.page.locator(".npulab-finding")).to_contain_text("Error: capacity")
        expect(lab.page.locator(".npulab-output")).to_have_count(3)
        yield shown


def is_dark(picture):
    return picture.page.evaluate(BRIGHTNESS, list(picture.screenshot())) < 128


def test_an_error_is_a_box_and_one_line(shown, expect):
    error = shown.page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
    expect(error).to_contain_text("KernelError: capacity")
    assert len(error.inner_text().strip().splitlines()) == len(shown.errors()) == 1


def test_the_live_timeline_answers_the_pointer_and_the_keys(shown, expect):
    live, mouse = shown.page.locator(".npulab-live"), shown.page.mouse
    bar = live.locator("[data-tip^='data_copy, tile 2']").first
    whole = bar.get_attribute("width")
    bar.hover()
    expect(live.get_by_role("tooltip")).to_contain_text(re.compile(r"µs.*asc.data_copy\(x_", re.S))
    box = bar.bounding_box()
    mouse.down()
    mouse.up()
    expect(live).to_contain_text("It waited for")

    mouse.move(box["x"] - box["width"], box["y"])
    mouse.down()
    mouse.move(box["x"] + 2 * box["width"], box["y"])
    mouse.up()
    expect(live.locator("text", has_text="data_copy, 0.").first).to_be_visible()
    zoomed = bar.get_attribute("width")
    assert float(zoomed) == pytest.approx(200, rel=0.05)  # a third of the lanes' width
    shown.page.keyboard.press("-")
    expect(bar).not_to_have_attribute("width", zoomed)
    live.get_by_role("button", name="Whole run").click()
    expect(bar).to_have_attribute("width", whole)

    live.get_by_label("colour").select_option("line")
    expect(live.locator("text", has_text="asc.data_copy(x_local")).to_be_visible()
    live.get_by_label("critical path").check()
    expect(live.locator("text", has_text="vector core 1")).to_be_visible()  # which ends the run


def test_the_debugger_steps_both_ways(shown, expect):
    stepper = shown.widgets()[2]
    for button, words in (("Next", "Step 1 of"), ("Back", "Step 0 of")):
        stepper.get_by_role("button", name=button).click()
        expect(stepper).to_contain_text(words)
    expect(stepper).to_contain_text("before")


def test_a_finding_keeps_the_room_of_the_picture_that_it_replaces(shown, expect):
    widget = shown.widgets()[1]
    height = widget.bounding_box()["height"]
    shown.move(widget, shown.controls(widget)[0])
    expect(widget).to_contain_text("Error: capacity")
    assert widget.bounding_box()["height"] == pytest.approx(height, abs=1)
    shown.move(widget, shown.controls(widget)[0])


def test_a_prediction_opens_on_a_click(shown, expect):
    reason = shown.page.locator(".npulab-predict").get_by_text("Tempting.")
    expect(reason).to_be_hidden()
    shown.page.locator("summary", has_text="Twice").click()
    expect(reason).to_be_visible()


def test_a_narrow_tab_has_room_for_an_exercise_s_number(shown):
    label = shown.page.locator(".lm-DockPanel-tabBar .lm-mod-current .lm-TabBar-tabLabel")
    prefix = "node => getComputedStyle(node, '::before').content"
    assert label.evaluate(prefix) == '"Exercises · "'
    label.evaluate("node => node.parentNode.style.maxWidth = '92px'")  # one of ten, at 1280 px
    assert label.evaluate(prefix) == '"E "' and label.bounding_box()["width"] > 50


def test_widgets_follow_the_theme_and_need_no_network(shown, expect, fetched):
    live, explorer, stepper = shown.widgets()
    pictures = [live.locator(".npulab-picture"), explorer.locator(".npulab-picture"), stepper]
    assert not any(map(is_dark, pictures))
    shown.page.evaluate(DARK)
    expect(shown.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(shown.page.locator("#jupyterlab-splash")).to_have_count(0)
    assert all(map(is_dark, pictures))
    assert all(url.startswith(("http://127.0.0.1", "blob:", "data:")) for url in fetched)


def test_widgets_say_when_their_kernel_has_gone(shown, browser, expect):
    dead = shown.page.get_by_text("Run this cell again").locator("visible=true")
    expect(dead).to_have_count(0)
    shown.page.evaluate(f"async () => {{ await {browser.PANEL}.sessionContext.restartKernel(); }}")
    expect(dead).to_have_count(3)
    expect(shown.page.locator(".npulab-live .npulab-output")).to_have_css("opacity", "0.2")


def test_a_saved_notebook_shows_stills_to_a_reader_who_does_not_trust_it(shown, expect, folder):
    shown.save()
    saved = nbformat.read(folder / "a.ipynb", 4)
    assert "widget-view" not in json.dumps(saved)  # which a trusted notebook would try to show
    saved.cells[0].source += "\n# Changed, so that it loses its signature."
    nbformat.write(saved, folder / "b.ipynb")
    shown.page.evaluate(DARK)
    shown.page.evaluate(OPEN_WITH_NO_KERNEL, "exercises/b.ipynb")
    page = shown.page.locator(".jp-Notebook").last
    expect(page.get_by_text("Run this cell, after")).to_have_count(3)
    expect(page.get_by_alt_text("Timeline of stream")).to_have_count(2)
    assert is_dark(page.get_by_alt_text("Timeline of stream").first)
    expect(page.locator(".npulab-predict").get_by_text("Copies.")).to_be_hidden()
    expect(page.locator("summary")).to_have_count(2)
