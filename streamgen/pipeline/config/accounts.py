"""The header for the account that the settings give an HTTP server."""

from pydantic import SecretStr

from streamgen.core.errors import ConfigError
from streamgen.core.http import basic_auth
from streamgen.pipeline.config.sources import variable


def credentials(
    prefix: str, token: SecretStr | None, username: str | None, password: SecretStr | None
) -> dict[str, str]:
    """`prefix` is what the settings' names start with, such as "notify.webhook_"."""
    if token and (username or password):
        raise ConfigError(f"{prefix[:-1]} takes a token, or a username and password: not both")
    if token:
        return {"Authorization": f"Bearer {token.get_secret_value()}"}
    if username and password:
        return basic_auth(username, password.get_secret_value())
    if username or password:
        secret = variable(*f"{prefix}password".split("."))
        raise ConfigError(f"basic authentication needs both {prefix}username and {secret}")
    return {}
