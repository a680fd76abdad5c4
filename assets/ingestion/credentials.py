"""Secrets come from the environment, as `${NAME}` in a URL, and stay out of every message."""

import os
import re
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import quote, unquote

from kgrec.models.errors import KgrecError

T = TypeVar("T")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_IN_URL = re.compile(
    r"://[^/:]*:(.+)@|[?&;](?:\w*(?:pass|pwd|secret|token|key|sig|credential)[\w-]*|odbc_connect|x-[\w-]+)=([^&;\s]+)",
    re.I,
)
_SECRET_VARIABLE = re.compile("PASSW|SECRET|TOKEN|ACCESS_KEY|ACCOUNT_KEY|CONNECTION_STRING")


def has_secret(url: str) -> bool:
    return any(not _VARIABLE.fullmatch(secret) for secret in _secrets_in(url))


def with_credentials(url: str, work: Callable[[str], T], name: str, remedy: str) -> T:
    """Call `work` with the URL filled in. Whatever a client raises becomes a message without the secrets."""
    for variable in _VARIABLE.findall(url):
        if variable not in os.environ:
            raise KgrecError(f"{name}: the environment variable {variable} is not set. Set it, and run again.")
    filled = _VARIABLE.sub(_value, url)
    try:
        return work(filled)
    except KgrecError as error:
        message = str(error)
    except Exception as error:
        cause = " ".join(str(getattr(error, "orig", None) or error).split()) or type(error).__name__
        message = f"{name}: reading failed ({cause}). {remedy}"
    secrets = [os.environ[each] for each in os.environ if _SECRET_VARIABLE.search(each) and len(os.environ[each]) > 5]
    secrets += [*_secrets_in(filled), *(os.environ[variable] for variable in _VARIABLE.findall(url))]
    for secret in sorted({form for each in secrets for form in (each, unquote(each)) if form}, key=len, reverse=True):
        message = message.replace(secret, "***")
    raise KgrecError(message)  # Outside `except`, since Dagster stores even a suppressed cause.


def _secrets_in(url: str) -> list[str]:
    return [password or token for password, token in _IN_URL.findall(url)] if "://" in url else []


def _value(variable: re.Match[str]) -> str:
    is_password = variable.string[variable.end() :].startswith("@")
    return quote(os.environ[variable[1]], safe="") if is_password else os.environ[variable[1]]
