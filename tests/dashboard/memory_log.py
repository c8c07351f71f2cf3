"""A pipeline's log with no broker, whose worker is there only when the test says so."""

from streamgen.pipeline.config.settings import PipelineConfig
from streamgen.pipeline.incidents.commands import Confirmation, Orders


class MemoryLog:
    def __init__(self, board):
        self.config, self.given, self.has_worker = PipelineConfig(), [], True
        self.board, self._changes, self._orders = board, [], Orders()

    def record(self, *changes):
        for change in changes:
            self._changes.append((change, 0.0))
            self.board.add_change(change)

    def changes(self):
        return self._changes

    def orders(self):
        return self._orders

    def give(self, commands):
        self.given += commands
        self._add(commands)
        if self.has_worker:
            self.confirm(commands)
        return [self._orders.by_id[command.id] for command in commands]

    def confirm(self, commands):
        facts = {"partition": 0, "partitions": 1, "offset": 0, "found": True}
        self._add([Confirmation(confirms=command.id, **facts) for command in commands])

    def _add(self, records):
        for record in records:
            self._orders.add(record)
        self.board.add_commands(records)
