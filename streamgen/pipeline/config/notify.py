"""The `notify` section of the pipeline file."""

from streamgen.pipeline.config.section import Settings


class NotifySettings(Settings):
    """Who hears of incidents."""

    alertmanager: str | None = None
    webhook: str | None = None
