"""What a long command owes its terminal: a progress bar, and a clean stop."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_QUIET_SECONDS, _REFRESH_SECONDS = 0.5, 0.1


class Stop(BaseException):
    """Ctrl-C or SIGTERM, at a moment when no model is half updated."""


class Abort(BaseException):
    """A second Ctrl-C or SIGTERM, which may have left a model half updated."""

    def __init__(self, signal: int) -> None:
        self.signal = signal


class StopGuard:
    """Holds a signal back while `busy`, as it is at first. A second waits only for a save."""

    def __init__(self) -> None:
        self.busy = True
        self.is_saving = False
        self.signal: int | None = None

    def __enter__(self) -> "StopGuard":
        self._previous = {n: signal.signal(n, self._on) for n in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def rest(self) -> None:
        """End a busy spell, and stop now if a signal came during it."""
        self.busy = False
        if self.signal is not None:
            raise Stop

    def _on(self, number: int, _frame: FrameType | None) -> None:
        if self.signal is not None and not self.is_saving:
            raise Abort(number)
        self.signal = number
        if not self.busy:
            raise Stop


def stop_on_signals() -> threading.Event:
    """Return an event that Ctrl-C or SIGTERM sets. A second signal ends the process at once."""
    stopping = threading.Event()

    def stop(number: int, _: object) -> None:
        stopping.set()
        signal.signal(number, signal.SIG_DFL)

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    return stopping


@contextmanager
def progress_bar(fraction: Callable[[], float | None], events: Callable[[], int]) -> Iterator[None]:
    """Show progress on standard error, if it is a terminal and the run turns out to be long."""
    if not sys.stderr.isatty():
        yield
        return
    done = threading.Event()

    def show() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        with Progress(console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=None if fraction() is None else 1.0)
            while not done.wait(_REFRESH_SECONDS):
                bar.update(task, completed=fraction(), description=f"{events():,} events")

    painter = threading.Thread(target=show)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()
