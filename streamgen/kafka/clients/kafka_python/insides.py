"""Every use of kafka-python's private members. Each has a test that fails if the client changes."""

from typing import Any

from streamgen.kafka.clients.interface import PATIENCE


def let_joins_finish(consumer: Any) -> None:
    """Let a poll that is joining the group outstay its time.

    A join that ends between two polls is thrown away and begun again, which costs the whole group
    a second rebalance.
    """
    join = consumer._coordinator.ensure_active_group
    consumer._coordinator.ensure_active_group = lambda timeout_ms: join(PATIENCE * 1000 / 2)


def stop_sending(producer: Any) -> None:
    """End a producer's thread. `close` flushes first, and leaves it running if that times out."""
    producer._sender.force_close()
