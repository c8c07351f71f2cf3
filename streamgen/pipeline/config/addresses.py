"""The addresses of HTTP servers in the pipeline file, and the accounts for them."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr


def check_url(url: str) -> str:
    """Refuse here what the HTTP client would refuse later, in words that quote the address."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.port != 0
        is_valid &= bool((parts.hostname or "").encode("idna"))
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", url):
        raise ValueError("should be an address that starts with https:// or http://, in ASCII")
    if "@" in parts.netloc:
        raise ValueError("should hold no account or password")
    return url


def check_base(url: str) -> str:
    if re.search(r"[?#]", check_url(url)):
        raise ValueError("should be an address with no ? or #")
    return url.rstrip("/")


def _fits_a_header(given: SecretStr) -> SecretStr:
    token = given.get_secret_value().strip()  # a mounted secret often ends in a newline
    if not re.fullmatch(r"[!-~]+", token):
        raise ValueError("should be printable ASCII, with no spaces")
    return SecretStr(token)


BaseUrl = Annotated[str, AfterValidator(check_base)]
Token = Annotated[SecretStr, AfterValidator(_fits_a_header)]
