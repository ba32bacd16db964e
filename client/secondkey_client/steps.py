"""The client's logic does no I/O. It yields steps, which the blocking and the async client each carry out."""

import base64
import dataclasses
import enum
import json
import logging
import random
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from datetime import date
from datetime import time as time_of_day
from decimal import Decimal
from typing import Any, Generic, TypeVar
from uuid import UUID

import httpx2

from secondkey_client.errors import Refused, Unavailable
from secondkey_client.objects import Json

T = TypeVar("T")

logger = logging.getLogger("secondkey_client")

# Each held call keeps a connection waiting, so a cap on them would stall every other call.
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20)

# Every request that the client makes can be repeated without a second effect.
_WORTH_RETRYING = {408, 429, 500, 502, 503, 504}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_TIME_TO_ANSWER = 30.0


@dataclass(frozen=True)
class Send:
    method: str
    url: str
    params: Json
    headers: dict[str, str]
    content: bytes | None
    timeout: float


@dataclass(frozen=True)
class Sleep:
    seconds: float


@dataclass(frozen=True)
class Invoke:
    """Call one of the application's functions."""

    function: Callable[[], Any]


Step = Send | Sleep | Invoke
Steps = Generator[Step, Any, T]


@dataclass(frozen=True)
class Raised:
    error: BaseException


@dataclass(frozen=True)
class Finished(Generic[T]):
    value: T


def advance(steps: Steps[T], outcome: Any) -> Step | Finished[T]:
    """Hand over what came of the last step, and get the next."""
    try:
        return steps.throw(outcome.error) if isinstance(outcome, Raised) else steps.send(outcome)
    except StopIteration as end:
        return Finished(end.value)


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._at = float("inf") if seconds is None else time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(self._at - time.monotonic(), 0)


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str = dataclasses.field(repr=False)
    patience: float

    def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        params: Json | None = None,
        idempotency_key: str | None = None,
        until: Deadline | None = None,
    ) -> Steps[Json]:
        """Tries until the deadline, or else for as long as its patience lasts."""
        params, until = params or {}, until or Deadline(self.patience)
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        if idempotency_key:
            headers["Idempotency-Key"] = idempotency_key
        content = None if body is None else to_json(body).encode()
        send = Send(
            method,
            f"{self.url}/api/v1{path}",
            params,
            headers,
            content,
            params.get("wait", 0) + _TIME_TO_ANSWER,
        )
        backoff = _FIRST_PAUSE
        while True:
            pause = backoff * random.uniform(0.5, 1)
            try:
                response: httpx2.Response = yield send
            except httpx2.TransportError as error:
                trouble = f"{type(error).__name__}: {error}"
            else:
                if response.status_code not in _WORTH_RETRYING:
                    return _body(response)
                trouble, pause = (
                    f"HTTP {response.status_code}: {_detail(response)}",
                    max(pause, _retry_after(response)),
                )
            complaint = f"Secondkey at {self.url} is not answering ({trouble})"
            if pause >= until.left:
                raise Unavailable(complaint, idempotency_key)
            if backoff == _FIRST_PAUSE:
                logger.warning("%s. Trying again.", complaint)
            yield Sleep(pause)
            backoff = min(backoff * 2, _LONGEST_PAUSE)


def to_json(value: Any, *, sort_keys: bool = False) -> str:
    """NaN is sent as it is, so that the gateway refuses that one call and tells the model why."""
    return json.dumps(value, default=plain, sort_keys=sort_keys)


def plain(value: Any) -> Any:
    """An SDK's object, or another that JSON has no form for, one step nearer to JSON."""
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True, exclude_none=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, date | time_of_day):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


def _json_object(response: httpx2.Response) -> Json | None:
    try:
        body = response.json()
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def _body(response: httpx2.Response) -> Json:
    if not response.is_success:
        raise Refused(response.status_code, _detail(response))
    if (body := _json_object(response)) is None:
        raise Refused(response.status_code, "The answer is not Secondkey's. Check the address.")
    return body


def _detail(response: httpx2.Response) -> str:
    return str((_json_object(response) or {}).get("detail") or response.reason_phrase)


def _retry_after(response: httpx2.Response) -> float:
    seconds = response.headers.get("retry-after", "")
    return float(seconds) if seconds.isdecimal() else 0
