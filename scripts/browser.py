"""Driving real JupyterLab in Chromium, for the browser tests."""

from __future__ import annotations

import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

from npulab.course.authoring.notebooks import AuthoringError
from npulab.course.install import lab
from npulab.views.notebook import WIDGET_MIME
from npulab.views.view import HATCH_ID
from scripts.server import await_server

BROWSER_VARIABLE = "NPULAB_CHROMIUM"
BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 300_000  # generous, as the machine may be busy with other tests
PANEL = "window.jupyterapp.shell.currentWidget"
HATCH = re.compile(rf"{HATCH_ID}-\w+")  # which each drawing names anew
CONTROLS = (
    ".noUi-handle, select:enabled, input[type=checkbox], .widget-button:enabled, "
    ".widget-toggle-buttons, .widget-radio-box"
)


def find_chromium() -> str | None:
    names = [os.environ[BROWSER_VARIABLE]] if os.environ.get(BROWSER_VARIABLE) else BROWSER_NAMES
    return next(filter(None, map(shutil.which, names)), None)


@dataclass
class NotebookPage:
    """One notebook, open in JupyterLab."""

    page: Page

    def run_all(self) -> None:
        command = "window.jupyterapp.commands.execute('notebook:run-all-cells')"
        # Playwright puts no time limit on `evaluate`, so the wait is a step of its own.
        self.page.evaluate(f"() => {{ window.ran = false; {command}.finally(() => ran = true); }}")
        self.page.wait_for_function("window.ran")
        # An output that holds a widget is blank until the widget's model has arrived.
        self.page.wait_for_function(
            f"""[...{PANEL}.model.cells].flatMap(cell => cell.outputs?.toJSON() ?? [])
                .filter(output => output.data?.['{WIDGET_MIME}'])
                .length <= document.querySelectorAll('.jp-OutputArea-output > .jupyter-widgets')
                .length"""
        )

    def save(self) -> None:
        self.page.evaluate(f"() => {PANEL}.context.save()")

    def errors(self) -> list[str]:
        """Exceptions in cells and in widgets."""
        in_cells = self.page.evaluate(
            f"""[...{PANEL}.model.cells]
                .flatMap(cell => cell.outputs?.toJSON() ?? [])
                .filter(output => output.output_type == 'error')
                .map(output => output.ename + ': ' + output.evalue)"""
        )
        return in_cells + self.page.locator(".npulab-error").all_inner_texts()

    def widgets(self) -> list[Locator]:
        return self.page.locator(".npulab-explore").all()

    def controls(self, widget: Locator) -> list[Locator]:
        return widget.locator(CONTROLS).all()

    def move(self, widget: Locator, control: Locator, key: str = "") -> bool:
        """Takes a control one step, or presses `key` on a slider, and waits for the redraw.

        Returns whether the picture changed.
        """
        picture = widget.locator(".npulab-output")
        draw, before = picture.get_attribute("data-draw") or "", picture.inner_html()
        classes = control.get_attribute("class") or ""
        if "noUi-handle" in classes:
            now, top = (control.get_attribute(f"aria-value{name}") for name in ("now", "max"))
            if now == top and key == "End":
                return False
            control.press(key or ("ArrowLeft" if now == top else "ArrowRight"))
        elif control.evaluate("node => node.tagName") == "SELECT":
            index = control.evaluate("node => (node.selectedIndex + 1) % node.length")
            control.select_option(index=index)
        elif "widget-button" in classes or control.get_attribute("type") == "checkbox":
            control.click()
        else:
            control.locator("button:not(.mod-active), input:not(:checked)").first.click()
        expect(picture).not_to_have_attribute("data-draw", draw, timeout=PATIENCE_MS)
        return HATCH.sub("", picture.inner_html()) != HATCH.sub("", before)

    def photograph(self, stem: Path) -> list[Path]:
        """Saves the notebook from top to bottom, one screen a file."""
        scroller = self.page.locator(".jp-Notebook .jp-WindowedPanel-outer")
        box = scroller.bounding_box()
        assert box is not None
        step_px = int(box["height"]) - 40
        end_px = scroller.evaluate("node => node.scrollHeight - node.clientHeight")
        files = []
        for number, top_px in enumerate(range(0, end_px + step_px, step_px), 1):
            scroller.evaluate("(node, top) => node.scrollTop = top", top_px)
            self.page.wait_for_timeout(150)
            files.append(stem.with_name(f"{stem.name}-{number:02}.png"))
            self.page.screenshot(path=files[-1], clip=box)
        return files


@dataclass
class Lab:
    """JupyterLab in a browser. It is slow to load, so one page shows each notebook in turn."""

    page: Page

    @contextmanager
    def open(self, relative_path: str) -> Iterator[NotebookPage]:
        """Opens a notebook as a newcomer gets it, untrusted, and waits for its kernel."""
        self.page.evaluate(
            """async path => {
                await window.jupyterapp.restored;
                await window.jupyterapp.commands.execute('docmanager:open', {path});
            }""",
            relative_path,
        )
        try:
            self.page.wait_for_function(
                f"""path => {PANEL}?.context?.path == path && {PANEL}.context.isReady
                    && {PANEL}.sessionContext.session?.kernel?.status == 'idle'""",
                arg=relative_path,
            )
            self.page.wait_for_selector("#jupyterlab-splash", state="detached")
            yield NotebookPage(self.page)
        finally:
            self.page.evaluate(
                f"async () => {{ await {PANEL}.sessionContext.shutdown(); {PANEL}.dispose(); }}"
            )


def _write_settings(folder: Path, theme: str) -> None:
    settings = {
        "notebook-extension/tracker": {"windowingMode": "none", "scrollPastEnd": False},
        "docmanager-extension/plugin": {"autosave": False},
        "apputils-extension/themes": {"theme": f"JupyterLab {theme.capitalize()}"},
    }
    for name, values in settings.items():
        file = folder / "@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values), encoding="utf-8")


@contextmanager
def _server(root: Path, home: Path, token: str) -> Iterator[str]:
    """Serves `root` on a free local port, apart from the user's own Jupyter settings."""
    folders = ["JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME"]
    folders += ["JUPYTERLAB_SETTINGS", "JUPYTERLAB_WORKSPACES"]
    environment = lab.environment(root) | {f"{name}_DIR": str(home / name) for name in folders}
    command = [*lab.command_line(root), "--no-browser", "--ip=127.0.0.1", "--port=0"]
    command += ["--LabApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly"]
    log = home / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            command,
            env=environment | {"JUPYTER_TOKEN": token},
            cwd=root,
            stdout=output,
            stderr=output,
        )
    try:
        info = await_server(server, home / "JUPYTER_RUNTIME", PATIENCE_MS / 1000)
        if info is None:
            raise AuthoringError(f"JupyterLab did not start:\n{log.read_text('utf-8')}")
        yield info["url"]
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


@contextmanager
def jupyterlab(folders: Sequence[Path], theme: str = "light") -> Iterator[Lab]:
    """JupyterLab on a scratch copy of the folders, so nothing in them can change."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        for folder in folders:
            shutil.copytree(folder, Path(root, folder.name), ignore=shutil.ignore_patterns(".*"))
        with serving(Path(root), theme) as started:
            yield started


@contextmanager
def serving(root: Path, theme: str = "light") -> Iterator[Lab]:
    """JupyterLab on this very folder, as `npulab lab` starts it."""
    chromium = find_chromium()
    if chromium is None:
        raise AuthoringError(f"no Chromium on PATH; {BROWSER_VARIABLE} can name one")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        _write_settings(home / "JUPYTERLAB_SETTINGS", theme)
        token = secrets.token_hex(16)
        url = stack.enter_context(_server(root, home, token))
        playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        stack.callback(browser.close)
        page = browser.new_page(viewport={"width": 1280, "height": 1300})
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{url}lab?token={token}")
        page.wait_for_function("window.jupyterapp !== undefined")
        yield Lab(page)
