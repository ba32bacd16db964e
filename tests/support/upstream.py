"""A scripted HTTP service on loopback that records what it is sent."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = Seen(self.command, self.path, self.headers, body)
        self.server.seen.append(seen)
        script = self.server.routes.get(f"{self.command} {self.path.partition('?')[0]}", (404, {}))
        if (answer := script(seen) if callable(script) else script) is None:
            return  # hang up
        status, content, headers = (*answer, {})[:3]
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


@contextmanager
def scripted_upstream(tls=None, address=("127.0.0.1", 0)):
    """`routes` maps "GET /path" to (status, JSON or bytes[, headers]), or to a function that gives that."""
    server = ThreadingHTTPServer(address, Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.routes, server.seen = {}, []
    server.host = f"{address[0]}:{server.server_port}"
    server.url = f"{'https' if tls else 'http'}://{server.host}"
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
