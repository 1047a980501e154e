"""The live timeline, predictions, errors and saved widgets, in real JupyterLab under Chromium."""

import json
import os
import re
from pathlib import Path

import nbformat
import pytest

TESTS = Path(__file__).parents[1]
SET_UP = f"""import sys
sys.path.insert(0, {str(TESTS)!r})
from npulab import views
from views.kernels import run_stream
run = run_stream(cores=2, n=4 * 4096, buffers=1, steps=6)"""
CELLS = [
    SET_UP,
    "views.live_timeline(run)",
    "views.explore(lambda n: views.timeline(run_stream(steps=n)), n=[1, 2]).with_still()",
    'views.predict("Faster?", {"Twice": "Tempting.", "Less": "Copies."}, answer="Less")',
    "import npulab\nnpulab.debug(run_stream, cores=2, n=4096, tile=1024).stepper()",
    "run_stream(n=65536, tile=65536)",
]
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
def browser():
    give_up = pytest.fail if os.environ.get("NPULAB_REQUIRE_BROWSER") else pytest.skip
    try:
        from scripts import browser
    except ModuleNotFoundError as error:
        give_up(f"the browser test needs the dev extra: {error}")
    if browser.find_chromium() is None:
        give_up("the browser test needs Chromium")
    return browser


def write_notebook(folder, notebook):
    (folder / "exercises").mkdir(exist_ok=True)
    (folder / "exercises" / "a.ipynb").write_text(json.dumps(notebook), encoding="utf-8")
    return [folder / "exercises"]


def new_notebook(cells):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    return nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)], metadata=kernel)


def check_live_timeline(page, expect):
    live, canvas = page.locator(".npulab-live"), page.locator(".npulab-live canvas")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()

    def window():
        return [float(us) for us in live.get_attribute("data-window").split()]

    def at(share, lane):
        return box["x"] + 104 + share * (box["width"] - 116), box["y"] + 31 + 30 * lane

    def painted():
        return canvas.evaluate("node => node.toDataURL()")

    whole = window()
    page.mouse.move(*at(0.5, 2))
    page.mouse.down()
    page.mouse.move(*at(0.8, 2))
    page.mouse.up()
    assert window() == pytest.approx([0.5 * whole[1], 0.8 * whole[1]], rel=0.01)

    for step in range(20):  # along the lane of V, to its first bar
        page.mouse.move(*at(step / 20, 2))
        if live.locator(".tip").inner_text().startswith("adds, tile"):
            break
    expect(live.locator(".tip")).to_contain_text("asc.adds(z_local")
    page.mouse.click(*at(step / 20, 2))
    expect(live.locator(".details")).to_contain_text("It waited for")
    expect(live.locator(".details")).to_contain_text("kernels.py:")
    expect(live.locator(".legend")).to_contain_text("tile 2, 8")
    assert re.match(r"adds, tile \d: [\d.]+ µs", live.locator(".tip").inner_text())

    before = painted()
    live.get_by_label("critical path").check()
    assert painted() != before
    live.locator("[name=colour]").select_option("line")
    expect(live.locator(".legend")).to_contain_text("asc.data_copy(x_local")
    expect(live.get_by_label("core")).to_have_value("vector core 1")  # which ends the run
    expect(live.locator(".details")).to_be_empty()
    before = painted()
    live.get_by_label("core").select_option("vector core 0")
    page.wait_for_function(
        "before => document.querySelector('.npulab-live canvas').toDataURL() != before", arg=before
    )
    live.get_by_text("Whole run").click()
    assert window() == whole


def check_a_narrow_tab(page):
    """As wide as one of ten in a window of 1280 px, an exercise's tab has room for its number."""
    label = page.locator(".lm-DockPanel-tabBar .lm-mod-current .lm-TabBar-tabLabel")
    prefix = "node => getComputedStyle(node, '::before').content"
    assert label.evaluate(prefix) == '"Exercises · "'
    label.evaluate("node => node.parentNode.style.maxWidth = '92px'")
    assert label.evaluate(prefix) == '"E "' and label.bounding_box()["width"] > 50


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_notebook_is_used_saved_and_opened_by_another_server(browser, theme, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)

    def suits_the_theme(picture):
        return (page.evaluate(BRIGHTNESS, list(picture.screenshot())) < 128) == (theme == "dark")

    folders = write_notebook(tmp_path, new_notebook(CELLS))
    with browser.jupyterlab(folders, theme) as lab, lab.open("exercises/a.ipynb") as shown:
        page, fetched = lab.page, []
        page.on("request", lambda request: fetched.append(request.url))
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells'); }")

        expect(page.locator(".npulab-finding")).to_contain_text("Error: capacity")
        error = page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        expect(error).to_contain_text("KernelError: capacity")
        assert len(error.inner_text().strip().splitlines()) == 1
        assert len(shown.errors()) == 1

        check_live_timeline(page, expect)
        assert suits_the_theme(page.locator(".npulab-live canvas"))
        assert suits_the_theme(page.locator(".npulab-output svg"))
        stepper = page.locator(".npulab-explore").last
        for button, words in (("Next", "Step 1 of"), ("Back", "Step 0 of")):
            stepper.get_by_role("button", name=button).click()
            expect(stepper).to_contain_text(words)
        expect(stepper).to_contain_text("before")
        assert suits_the_theme(stepper)
        assert all(url.startswith(("http://127.0.0.1", "blob:", "data:")) for url in fetched)

        expect(page.locator(".npulab-predict").get_by_text("Tempting.")).to_be_hidden()
        page.locator("summary", has_text="Twice").click()
        expect(page.locator(".npulab-predict").get_by_text("Tempting.")).to_be_visible()

        page.evaluate(f"{browser.PANEL}.context.save()")
        saved = page.evaluate("jupyterapp.serviceManager.contents.get('exercises/a.ipynb')")[
            "content"
        ]

        if theme == "light":
            dead = page.get_by_text("Run this cell again").locator("visible=true")
            expect(dead).to_have_count(0)
            page.evaluate(
                f"async () => {{ await {browser.PANEL}.sessionContext.restartKernel(); }}"
            )
            expect(dead).to_have_count(3)
            expect(page.locator(".npulab-live .details")).to_be_hidden()
            check_a_narrow_tab(page)

    assert "widget-view" not in json.dumps(saved)  # which a trusted notebook would try to show
    if theme == "light":  # a second server is slow to start, and one theme shows enough
        return
    with (
        browser.jupyterlab(write_notebook(tmp_path, saved), theme) as lab,
        lab.open("exercises/a.ipynb"),
    ):
        page = lab.page
        expect(page.get_by_text("Run this cell")).to_have_count(3)
        expect(page.get_by_alt_text("Timeline of stream")).to_have_count(2)
        assert suits_the_theme(page.get_by_alt_text("Timeline of stream").first)
        expect(page.locator(".npulab-predict").get_by_text("Copies.")).to_be_hidden()
        expect(page.locator("summary")).to_have_count(2)
