"""The operator of docs/tools.md, with faults planted on request."""

import re
from pathlib import Path

from npulab.tools.cells import new_namespace, run_cell

PAGE = (Path(__file__).parents[2] / "docs" / "tools.md").read_text(encoding="utf-8")
OPERATOR, *USES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
NO_TAIL = ("* tile, n, asc", "* tile, n // tile * tile if n > tile else n, asc")


def documented(*edits):
    source, namespace = OPERATOR, new_namespace()
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    run_cell(source, namespace)
    return namespace
