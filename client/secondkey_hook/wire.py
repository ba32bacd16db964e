"""Just enough HTTP/1.1. Importing `http.client` would be a third of the hook's time."""

import socket
from io import BufferedReader
from urllib.parse import urlsplit

from secondkey_hook.errors import HookError


class Connection:
    """It raises OSError or ValueError for an answer that is not whole, and must then be closed."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname or " " in url:
            raise HookError("SECONDKEY_URL must be an address that begins with http:// or https://")
        self._socket: socket.socket | None = None

    def request(
        self, method: str, path: str, headers: dict[str, str], body: bytes, timeout: float
    ) -> tuple[int, bytes]:
        headers = {"Host": self._url.netloc, "Content-Length": str(len(body)), **headers}
        lines = [f"{method} {self._url.path.rstrip('/')}{path} HTTP/1.1", *map(": ".join, headers.items())]
        if not all(line.isascii() and line.isprintable() for line in lines):
            raise HookError("SECONDKEY_URL or SECONDKEY_KEY has a character that cannot be sent")
        self._socket = self._socket or self._connect(timeout)
        self._socket.settimeout(timeout)
        self._socket.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        with self._socket.makefile("rb") as reader:
            status, fields = int(reader.readline(1000)[9:12]), {}
            while line := reader.readline(65_536).strip().lower():
                name, _, value = line.partition(b":")
                fields[name] = value.strip()
            if fields.get(b"transfer-encoding") == b"chunked":
                content = _chunks(reader)
            elif b"content-length" in fields:
                content = _exactly(reader, int(fields[b"content-length"]))
            else:
                content, fields[b"connection"] = reader.read(), b"close"
        if fields.get(b"connection") == b"close":
            self.close()
        return status, content

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connect(self, timeout: float) -> socket.socket:
        host, is_tls = self._url.hostname, self._url.scheme == "https"
        plain = socket.create_connection((host, self._url.port or (443 if is_tls else 80)), timeout)
        if not is_tls:
            return plain
        import ssl

        return ssl.create_default_context().wrap_socket(plain, server_hostname=host)


def _chunks(reader: BufferedReader) -> bytes:
    parts = []
    while size := int(reader.readline(1000).partition(b";")[0], 16):
        parts.append(_exactly(reader, size + 2)[:-2])
    while reader.readline(65_536).strip():
        pass
    return b"".join(parts)


def _exactly(reader: BufferedReader, size: int) -> bytes:
    if len(data := reader.read(size)) != size:
        raise ConnectionError("the answer was cut short")
    return data
