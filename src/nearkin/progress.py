"""A progress bar on standard error, for someone who is watching: on a terminal or in a notebook."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_PATIENCE = 0.5  # seconds before a bar is worth importing Rich for


@contextmanager
def bar(task: str) -> Iterator[Callable[[float], object] | None]:
    """Yields a function to tell the share of the work that is done, or None if nobody would see."""
    if not (sys.stderr and sys.stderr.isatty()) and "ipykernel" not in sys.modules:
        yield None
        return
    start, shown = time.monotonic(), list[Any]()
    with ExitStack() as stack:

        def show(share: float) -> None:
            if not shown and time.monotonic() > start + _PATIENCE:
                from rich.console import Console
                from rich.progress import Progress

                # Notebooks obey carriage returns, and Rich's own way there needs widgets.
                console = Console(stderr=True, force_terminal=True, force_jupyter=False)
                bars = Progress(console=console, transient=True, redirect_stdout=False)
                shown.extend([bars, stack.enter_context(bars).add_task(task, total=1)])
            if shown:
                shown[0].update(shown[1], completed=share)

        yield show


@contextmanager
def counter(task: str, total: int) -> Iterator[Callable[..., object] | None]:
    """A `bar` whose function takes the steps just finished, and optionally a better total."""
    done, lock = 0, threading.Lock()
    with bar(task) as show:

        def advance(finished: int, better_total: int = 0) -> None:
            nonlocal done, total
            with lock:
                done, total = done + finished, better_total or total
                assert show is not None
                show(min(done / max(total, 1), 1))

        yield show and advance
