"""The order of taking, saving and sending that lets a receiver's work outlive a crash."""

from collections.abc import Callable, Sequence

from streamgen.notify.grouping import Grouping
from streamgen.notify.receiver import Receiver
from streamgen.pipeline.incidents.ledger import Incident, Ledger


class Dispatcher:
    """Passes changes to one receiver, whether they come from a topic or from a store."""

    def __init__(self, grouping: Grouping, receiver: Receiver) -> None:
        self._grouping, self._receiver = grouping, receiver

    def begin(self, history: Sequence[Incident]) -> None:
        """On a first start, take up the incidents that `history` leaves open."""
        for incident in self._grouping.label(Ledger((own, None) for own in history).open()):
            self._receiver.take(incident)

    def turn(self, changes: Sequence[Incident], save: Callable[[], None], is_behind: bool) -> None:
        """`save` stores the pending work together with the place after `changes`."""
        for change in self._grouping.take(changes):
            self._receiver.take(change)
        save()  # before sending, or a crash could orphan an alert
        if not is_behind:  # or an alert that has expired and ended would fire again
            self._receiver.deliver()
            save()
