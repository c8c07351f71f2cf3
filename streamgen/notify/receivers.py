"""The receivers that a pipeline's settings name."""

from collections.abc import Callable

from streamgen.notify.alertmanager import Alertmanager
from streamgen.notify.receiver import Pending, Receiver
from streamgen.notify.webhook import Webhook
from streamgen.pipeline.config.settings import PipelineConfig


def receivers(config: PipelineConfig) -> dict[str, Callable[[PipelineConfig, Pending], Receiver]]:
    kinds: dict[str, Callable[[PipelineConfig, Pending], Receiver]]
    kinds = {"alertmanager": Alertmanager, "webhook": Webhook}
    return {title: kind for title, kind in kinds.items() if getattr(config.notify, title)}
