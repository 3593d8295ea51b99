"""A progress bar on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 1.0
_WIDTH = 30


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """Yield a callback for (done, total), or None if standard error is no terminal.

    The bar shows only once the work has taken a while, and is wiped at the end.
    """
    if not sys.stderr.isatty():
        yield None
        return
    share = 0.0
    finished = threading.Event()

    def update(done: int, total: int) -> None:
        nonlocal share
        share = done / total if total else 1.0

    def draw() -> None:
        if finished.wait(_DELAY_SECONDS):
            return
        seconds = _DELAY_SECONDS
        while True:
            line = f"[{'#' * round(share * _WIDTH):{_WIDTH}}] {share:4.0%} {seconds:.0f}s"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            seconds += 0.2
            if finished.wait(0.2):
                break
        print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=draw, daemon=True)
    thread.start()
    try:
        yield update
    finally:
        finished.set()
        thread.join()
