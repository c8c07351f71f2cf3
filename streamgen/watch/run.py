"""One process of `streamgen watch`: the watcher, its pagers and the dashboard, until any stops."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from streamgen.core.errors import ConfigError
from streamgen.dashboard.server import Server
from streamgen.files.write.locks import InUse, locked
from streamgen.notify.receivers import receivers
from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.watch.dashboard import WatchSource
from streamgen.watch.metrics import Metrics
from streamgen.watch.paging import Pager
from streamgen.watch.sources.source import Source
from streamgen.watch.store.database import Database, lock_path
from streamgen.watch.store.log import StoreLog
from streamgen.watch.watcher import Watcher

#: A command that looks for a watcher holds the lock for an instant.
_LOCK_TRIES = 5


@contextmanager
def own_store(folder: Path) -> Iterator[Database]:
    """Open a store, or make it, for this process alone. Only its user may read it."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot make the store {folder}: {error.strerror}") from None
    with ExitStack() as stack:
        for left in reversed(range(_LOCK_TRIES)):
            try:
                stack.enter_context(locked(lock_path(folder)))
                break
            except InUse:
                if not left:
                    raise ConfigError(
                        f"another `streamgen watch` is using the store {folder}: stop it, or give "
                        "another --store"
                    ) from None
                time.sleep(0.1)
        yield stack.enter_context(closing(Database(folder, create=True)))


class Watch:
    """`serve` makes the dashboard's server, whose address pages link to unless one is set."""

    def __init__(
        self,
        config: PipelineConfig,
        database: Database,
        source: Source,
        serve: Callable[[WatchSource], Server],
        allows_commands: bool = False,
    ) -> None:
        log, self._pagers = StoreLog(database, config), list[Pager]()
        self.watcher = Watcher(log, source)
        title = config.name if "name" in config.model_fields_set else source.title
        metrics = Metrics(config, self.watcher, self._pagers)
        self.page = WatchSource(log, self.watcher, metrics, title)
        if allows_commands:
            self.page.log = log
        self.server = serve(self.page)
        if "dashboard" not in config.notify.model_fields_set:
            notify = config.notify.model_copy(update={"dashboard": self.server.url.rstrip("/")})
            config = config.model_copy(update={"notify": notify})
        self._pagers += [Pager(StoreLog(database, config), name) for name in receivers(config)]

    def run(self, stopping: threading.Event) -> None:
        """A part that fails stops all, as the rest would look healthy."""
        parts = [self.watcher.run, self.page.run, *(pager.run for pager in self._pagers)]
        with ThreadPoolExecutor(len(parts) + 1) as threads:
            runs = [
                *(threads.submit(part, stopping) for part in parts),
                threads.submit(self.server.run),
            ]
            wait(runs, return_when=FIRST_COMPLETED)
            stopping.set()
            self.server.stop()
        for run in runs:
            run.result()
