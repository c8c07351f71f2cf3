"""Time limits on both clients' calls, and the advice that their errors give."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from streamgen.kafka.clients.interface import Interrupted

_T = TypeVar("_T")
_CLOSING_SECONDS = 3.0
OTHER_MEMBERS = (
    "the consumer group has members that this worker cannot share it with: stop all workers of an "
    "earlier release, and any other application that uses the pipeline's name"
)
IF_IT_HANGS = (
    "if it lasts, a broker's crash has left it hanging: stop the workers, and run "
    "`streamgen state repair PIPELINE`"
)
CODEC_REFUSED = (
    "the broker does not take the codec in kafka.compression, which is zstd by default: "
    "set it to lz4, gzip or none"
)


def within(seconds: float, call: Callable[[], _T]) -> _T:
    """The watchdog: give up on a call that has no timeout of its own, and leave it behind."""
    outcome: Future[_T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise Interrupted(f"Kafka did not answer within {seconds:g} s")
    return outcome.result()


def close_quietly(close: Callable[[], object]) -> None:
    """Close a client that may be broken, or cut off from its broker."""
    with contextlib.suppress(Exception):
        within(_CLOSING_SECONDS, close)
