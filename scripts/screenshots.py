"""Pictures of a notebook in JupyterLab, a screen each, freshly opened and after Run All."""

from __future__ import annotations

import argparse
from pathlib import Path

from scripts.browser import jupyterlab


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.screenshots", description=__doc__)
    parser.add_argument("notebook", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--theme", choices=["light", "dark"], default="light")
    parser.add_argument("--only", choices=["fresh", "run"])
    options = parser.parse_args()
    notebook = options.notebook.resolve(strict=True)
    options.folder.mkdir(parents=True, exist_ok=True)
    with (
        jupyterlab([notebook.parent], options.theme) as started,
        started.open(f"{notebook.parent.name}/{notebook.name}") as shown,
    ):
        for stage in [options.only] if options.only else ["fresh", "run"]:
            if stage == "run":
                shown.run_all()
            stem = f"{notebook.parent.name}-{notebook.stem}-{options.theme}-{stage}"
            for old in options.folder.glob(f"{stem}-[0-9][0-9].png"):
                old.unlink()
            print(*shown.photograph(options.folder / stem), sep="\n")


if __name__ == "__main__":
    main()
