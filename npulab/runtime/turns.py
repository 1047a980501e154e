"""Running the cores of a launch one at a time, so that a core can wait for another.

Cores run to their end in order, on the caller's thread. Only when one has to wait does the next
get a thread of its own. Exactly one runs at any moment, in an order that never varies.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field


class Halt(BaseException):
    """Ends the current core quietly. A kernel's own `except Exception` cannot swallow it."""


@dataclass(eq=False)
class _Waiter:
    ready: Callable[[], bool]
    woken: threading.Event = field(default_factory=threading.Event)


class Turns:
    def __init__(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        self._waiters: list[_Waiter] = []
        self._threads: list[threading.Thread] = []
        self._done = threading.Event()
        self.error: BaseException | None = None
        self.one_has_failed = False  # so a wait that never ends is no news
        self.running = threading.get_ident()  # the thread whose turn it is

    def run(self, jobs: Iterable[Callable[[], None]], on_error: Callable[[], None]) -> None:
        """Run every job, and raise the first exception of any. `on_error` has to stop the rest."""
        self._jobs.extend(jobs)
        self._on_error = on_error
        try:
            self._work()
            while not self._done.wait(0.1):  # in steps, as Windows cannot interrupt a long wait
                pass
        except BaseException as interrupt:
            self._abort(interrupt)
        for thread in self._threads:
            thread.join(1)
        if self.error is not None:
            raise self.error

    def wait_until(self, ready: Callable[[], bool]) -> bool:
        """Let the other jobs run until `ready()` holds. False if none of them can make it so."""
        if ready():
            return True
        waiter = _Waiter(ready)
        self._waiters.append(waiter)
        self._hand_over()
        while self.error is None and not waiter.woken.wait(0.1):
            pass
        self.running = threading.get_ident()
        if self.error is not None or (self.one_has_failed and not ready()):
            raise Halt
        return ready()

    def _work(self) -> None:
        self.running = threading.get_ident()
        while self._jobs and self.error is None:
            try:
                self._jobs.popleft()()
            except Halt:
                pass
            except BaseException as error:
                self._abort(error)
        if self.error is None:
            self._hand_over()

    def _hand_over(self) -> None:
        if self._jobs:
            self._threads.append(threading.Thread(target=self._work, daemon=True))
            self._threads[-1].start()
        elif self._waiters:
            # If nobody is ready, the first waiter wakes to find that out.
            waiter = next((w for w in self._waiters if w.ready()), self._waiters[0])
            self._waiters.remove(waiter)
            waiter.woken.set()
        else:
            self._done.set()

    def _abort(self, error: BaseException) -> None:
        if self.error is None:
            self.error = error
        self._on_error()
        for waiter in list(self._waiters):
            waiter.woken.set()
        self._done.set()
