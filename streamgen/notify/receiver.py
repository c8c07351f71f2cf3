"""What the notifier needs of whoever it tells."""

from typing import Any, Protocol

from streamgen.pipeline.incidents.ledger import Incident


class Pending:
    """A receiver's unfinished work, as JSON values by name. It must outlive the process.

    `unsaved` has the entries that changed since the last save, with None for one that is gone.
    """

    def __init__(self) -> None:
        self.entries: dict[str, Any] = {}
        self.unsaved: dict[str, Any] = {}

    def put(self, name: str, entry: Any) -> None:
        self.entries[name] = self.unsaved[name] = entry

    def remove(self, name: str) -> None:
        del self.entries[name]
        self.unsaved[name] = None


class Receiver(Protocol):
    """Keeps all that it must not forget in a `Pending`, which is saved before each delivery."""

    @property
    def is_failing(self) -> bool:
        """Whether its last attempt to send failed."""

    def take(self, change: Incident) -> None:
        """Note what a change calls for, and send nothing."""

    def deliver(self) -> None:
        """Send what is due. Whatever fails stays pending."""
