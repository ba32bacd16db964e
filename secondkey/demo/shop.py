"""A small shop on loopback, with versioned orders. It knows nothing of Secondkey. Its people are fictional.

GET  /customers/{id}/orders, /orders/{id}, /tickets/{id}
POST /orders/{id}/refund, /address, /notes and /reship, which honour If-Match and Idempotency-Key
"""

import json
import re
import secrets
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self

Json = dict[str, Any]


class Reply(NamedTuple):
    status: int
    body: Any
    headers: dict[str, str] = {}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Message
    body: Any


class Shop:
    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self.orders: dict[str, Json] = {}
        self.tickets: dict[str, Json] = {}
        self._replies: dict[str, Reply] = {}  # by idempotency key
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.shop = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), name="shop", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def add_order(self, order_id: str, owner: str, total_cents: int, **more: Any) -> None:
        order = {"id": order_id, "owner": owner, "status": "delivered", "total_cents": total_cents}
        self.orders[order_id] = {**order, "refunded_cents": 0, "notes": "", **more, "revision": 1}

    def change_order(self, order_id: str, **fields: Any) -> None:
        """What the shop's own staff do, behind any agent's back."""
        with self._lock:
            self._revise(self.orders[order_id], fields)

    def answer(self, request: Request) -> Reply:
        if not secrets.compare_digest(request.headers.get("Authorization", ""), f"Bearer {self.token}"):
            return Reply(401, {"error": "The token is wrong."})
        with self._lock:
            if found := re.fullmatch(r"/customers/([^/]+)/orders", request.path):
                return Reply(
                    200, [dict(order) for order in self.orders.values() if order["owner"] == found[1]]
                )
            if ticket := self.tickets.get(request.path.removeprefix("/tickets/")):
                return Reply(200, ticket)
            found = re.fullmatch(r"/orders/([^/]+)(?:/(refund|address|notes|reship))?", request.path)
            if not found or found[1] not in self.orders:
                return Reply(404, {"error": "There is no such order."})
            order = self.orders[found[1]]
            if request.method == "GET":
                return Reply(200, dict(order))
            key = request.headers.get("Idempotency-Key") or secrets.token_hex()
            if key not in self._replies:
                self._replies[key] = self.write(order, found[2], request)
            return self._replies[key]

    def write(self, order: Json, action: str, request: Request) -> Reply:
        if request.headers.get("If-Match", "").strip('"') not in ("", str(order["revision"])):
            return Reply(412, {"error": "The order has changed."})
        if action == "address":
            return Reply(200, self._revise(order, {"address": request.body}))
        if action == "notes":
            return Reply(
                200, self._revise(order, {"notes": f"{order['notes']}\n{request.body['text']}".strip()})
            )
        if action == "reship":
            self._revise(order, {"status": "reshipped"})
            return Reply(504, {"error": "The carrier did not answer."})  # it is always slow, but it does ship
        refunded = order["refunded_cents"] + request.body["amount"]
        if refunded > order["total_cents"]:
            return Reply(422, {"error": "That is more than was paid."})
        status = "refunded" if refunded == order["total_cents"] else "partly refunded"
        return Reply(200, self._revise(order, {"refunded_cents": refunded, "status": status}))

    def _revise(self, order: Json, fields: Json) -> Json:
        order.update(fields, revision=order["revision"] + 1)
        return dict(order)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    shop: Shop


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, json.loads(sent) if sent else None)
        status, body, headers = self.server.shop.answer(request)
        encoded = json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(encoded)))
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(encoded)

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass
