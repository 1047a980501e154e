"""`python -m npulab.ascendc.building [--idle]` builds the C++ library ahead of its first use."""

import signal
import sys

import psutil

from npulab.ascendc.building import programs

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the compiler ends too
    if "--idle" in sys.argv:
        psutil.Process().nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
    programs.warm()
