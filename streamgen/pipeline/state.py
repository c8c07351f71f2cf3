"""All that an operator has learned, which its stages share and a change of settings keeps."""

from streamgen.pipeline.incidents.tracker import Tracker
from streamgen.pipeline.keys.silence import SilenceWatch
from streamgen.pipeline.keys.table import KeyTable
from streamgen.pipeline.output import Output
from streamgen.pipeline.side_state import SideState
from streamgen.pipeline.windows.journal import Journal
from streamgen.pipeline.windows.progress import Progress


class State:
    """One operator's state. It `is_whole` unless it is one partition of several.

    With `is_tracked` it remembers what a checkpoint must store.
    """

    def __init__(self, table: KeyTable, is_whole: bool = True, is_tracked: bool = False) -> None:
        self.table, self.is_tracked = table, is_tracked
        self.side, self.watch = SideState(is_tracked), SilenceWatch()
        self.tracker = Tracker(self.side, is_whole)
        self.progress, self.journal = Progress(), Journal()
        #: The position of the first record that has not been taken in.
        self.position = 0
        #: Keys that must be saved in the next checkpoint, as no replay could rebuild them.
        self.urgent: set[str | None] = set()
        self.output = Output()

    def take_output(self) -> Output:
        """Return what has come about since the last call."""
        output, self.output = self.output, Output()
        output.changes, self.tracker.changes = self.tracker.changes, []
        return output
