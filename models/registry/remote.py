"""Calls to an MLflow store on another machine, which may refuse them or be away."""

import re
from collections.abc import Callable
from functools import partial
from time import monotonic, sleep
from typing import Any, TypeVar, cast

from mlflow import MlflowClient, MlflowException

from kgrec.models.errors import KgrecError, redacted
from kgrec.models.system.progress import remark

T = TypeVar("T")
PAUSE_SECONDS = 5
CREDENTIALS = "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"
# MLflow words a failure in one way for its API, in another for artifacts, and in a third after its own retries.
STATUS = re.compile(r"failed with error code (\d{3})|too many (\d{3}) error|\b(\d{3}) (?:Client|Server) Error")
NO_ANSWER = re.compile(r"API request to \S+ failed with (timeout )?exception|Max retries exceeded|Connection aborted")
STATUS_OF_CODE = {"UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403, "TEMPORARILY_UNAVAILABLE": 503}
PASSING = (429, 502, 503, 504)


class _RemoteClient:
    def __init__(self, client: MlflowClient, patience: float) -> None:
        self.client, self.patience = client, patience

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.client, name)
        if not callable(member):
            return member
        return lambda *args, **kwargs: answered(
            partial(member, *args, **kwargs), self.client.tracking_uri, self.patience
        )


def remote_client(client: MlflowClient, patience: float = 0) -> MlflowClient:
    """The same client, with each call made through `answered`."""
    return cast(MlflowClient, _RemoteClient(client.client if isinstance(client, _RemoteClient) else client, patience))


def answered(call: Callable[[], T], tracking_uri: str, patience: float = 0) -> T:
    """Make the call, and repeat it for `patience` seconds while the server is away. No error quotes a password."""
    deadline, is_first = monotonic() + patience, True
    while True:
        try:
            return call()
        except (MlflowException, OSError) as error:
            if (failure := _failure(error, f"The MLflow server at {redacted(tracking_uri)}")) is None:
                raise
        message, may_pass = failure
        if not may_pass or monotonic() >= deadline:
            raise KgrecError(message)  # Outside `except`, since Dagster stores even a suppressed cause.
        if is_first:
            remark(f"The MLflow server is away. Waiting for it, for up to {patience:.0f} s.")
        is_first = False
        sleep(PAUSE_SECONDS)


def _failure(error: Exception, server: str) -> tuple[str, bool] | None:
    """The message, and whether waiting may help. None for an answer that the caller expects, such as "no such run"."""
    text, found = str(error), STATUS.search(str(error))
    status = int(found[found.lastindex or 1]) if found else STATUS_OF_CODE.get(getattr(error, "error_code", ""))
    if status == 401:
        return f"{server} asks who you are (401). Set {CREDENTIALS}, or correct them.", False
    if status == 403:
        return f"{server} refuses this request (403). Check your rights there, and its --allowed-hosts.", False
    if status in PASSING:
        return f"{server} is unavailable ({status}). Try again once it is back.", True
    if status is None and NO_ANSWER.search(text):
        return f"{server} does not answer. Start it, or correct tracking_uri.", True
    if found or redacted(text) != text:
        cause = redacted(text).partition("\n")[0][:300]
        return f"{server} failed: {cause}. Check tracking_uri, and the server's log.", False
    return None
