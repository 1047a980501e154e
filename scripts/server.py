"""Waiting for a Jupyter server that was just started."""

from __future__ import annotations

import json
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit


def await_server(
    process: subprocess.Popen[bytes], runtime: Path, patience_s: float
) -> dict[str, Any] | None:
    """The server's address and token once it takes connections, or None if it never does."""
    deadline = time.monotonic() + patience_s
    while process.poll() is None and time.monotonic() < deadline:
        # Jupyter writes this page after the file that holds its address, but before it listens.
        if any(runtime.glob("jpserver-*-open.html")):
            info = json.loads(next(runtime.glob("jpserver-*.json")).read_bytes())
            url = urlsplit(info["url"])
            address = (url.hostname, url.port or 80)
            with suppress(ConnectionError), socket.create_connection(address):
                return info
        time.sleep(0.1)
    return None
