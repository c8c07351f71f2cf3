import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from streamgen.watch.paging import Pager
from streamgen.watch.run import own_store
from streamgen.watch.store.log import StoreLog
from streamgen.watch.watcher import Watcher
from tests.broker.waiting import wait_for
from tests.notify.conftest import alertmanager, no_proxy, sink  # noqa: F401


@pytest.fixture
def closed():
    """Returns its argument, which is closed after the test."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def watching(tmp_path):
    """Runs a watcher and any webhook's pager in this process. `until` waits for a condition."""

    @contextmanager
    def run(config, source, folder=tmp_path / "store"):
        stopping = threading.Event()
        with own_store(folder) as database, ThreadPoolExecutor(2) as threads:
            watcher = Watcher(log := StoreLog(database, config), source)
            parts = [watcher, *([Pager(log, "webhook")] if config.notify.webhook else [])]
            runs = [threads.submit(part.run, stopping) for part in parts]

            def until(condition):
                def holds():
                    assert not any(own.done() and own.result() is None for own in runs)
                    return condition()

                return wait_for(holds, "the watcher")

            watcher.until = until
            try:
                until(lambda: watcher.has_caught_up or source.health.problem)
                yield watcher
            finally:
                stopping.set()
            for own in runs:
                own.result()

    return run
