"""The `ctx` that a Python tool is given."""

from __future__ import annotations

import _thread
import os
from json import dumps, loads

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, NoReturn


class Ending(BaseException):
    """Not an Exception, so that a tool's `except Exception` lets it through."""

    def __init__(self, **header: str) -> None:
        self.header = header


class HttpError(Exception):
    """`reason` is denied or unreachable (nothing was sent), or interrupted, timeout, too_large or status."""

    def __init__(self, reason: str, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.reason = reason
        self.status = status


class Headers(dict[str, str]):
    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


class Response:
    def __init__(self, status: int, headers: dict[str, str], content: bytes) -> None:
        self.status = self.status_code = status
        self.ok = 200 <= status < 300
        self.headers = Headers(headers)
        self.content = content

    @property
    def text(self) -> str:
        charset = self.headers.get("content-type", "").partition("charset=")[2].split(";")[0].strip('" ')
        try:
            return self.content.decode(charset or "utf-8", errors="replace")
        except LookupError:
            return self.content.decode(errors="replace")

    def json(self) -> Any:
        return loads(self.content)

    def raise_for_status(self) -> Response:
        if not self.ok:
            raise HttpError("status", f"The answer's status was {self.status}.", self.status)
        return self


def _form(fields: Any) -> str:
    from urllib.parse import urlencode

    return urlencode(fields, doseq=True)


class Http:
    def __init__(self, send: Callable[[wire.Header, bytes], None], responses: wire.Reader) -> None:
        self._send = send
        self._responses = responses
        self._one_at_a_time = _thread.allocate_lock()

    def __call__(
        self,
        method: str,
        url: str,
        *,
        params: Any = None,
        headers: Mapping[str, object] | None = None,
        json: Any = None,
        data: Any = None,
        timeout: float | None = None,
    ) -> Response:
        given = {
            str(name).lower(): str(value) for name, value in (headers or {}).items() if value is not None
        }
        if params:
            url += ("&" if "?" in url else "?") + _form(params)
        if json is not None:
            data = dumps(json, default=str, allow_nan=False)
            given.setdefault("content-type", "application/json")
        elif data is not None and not isinstance(data, (str, bytes)):
            data = _form(data)
            given.setdefault("content-type", "application/x-www-form-urlencoded")
        request = {"method": str(method), "url": str(url), "headers": given, "timeout": float(timeout or 0)}
        with self._one_at_a_time:
            self._send({"type": "http", **request}, data.encode() if isinstance(data, str) else data or b"")
            answer, body = self._responses.next()
        if "error" in answer:
            raise HttpError(answer["error"], answer["message"])
        return Response(answer["status"], answer["headers"], body)


class Principal(dict[str, object]):
    """Read as `principal.id`, as in rules, or as `principal["id"]`."""

    def __getattr__(self, name: str) -> object:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Context:
    HttpError = HttpError

    def __init__(self, facts: dict[str, Any], http: Http) -> None:
        vars(self).update(facts)
        self.principal = Principal(facts["principal"]) if facts["principal"] else None
        self.http = http

    def fail(self, code: str, message: str) -> NoReturn:
        raise Ending(outcome="fail", code=str(code)[:100], message=str(message)[:4000])

    def conflict(self) -> NoReturn:
        raise Ending(outcome="conflict")

    def tunnel(self, target: str) -> tuple[str, int]:
        """The address and port that lead to one of the tool's `tunnels`."""
        host, _, port = target.rpartition(":")
        address, number = loads(os.environ["SECONDKEY_TUNNELS"]).get(target.lower(), (host, port))
        return address, int(number)
