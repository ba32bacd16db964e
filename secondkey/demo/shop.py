"""A small shop on loopback, with versioned orders. It knows nothing of Secondkey. Its people are fictional.

GET  /customers/{id}/orders, /orders/{id}, /tickets/{id}
POST /orders/{id}/refund, /address, /notes and /reship, which honour If-Match and Idempotency-Key
"""

import re
import secrets
import threading
from typing import Any

from secondkey.demo.service import Reply, Request, Service

Json = dict[str, Any]


class Shop(Service):
    def __init__(self) -> None:
        super().__init__()
        self.token = secrets.token_urlsafe(24)
        self.orders: dict[str, Json] = {}
        self.tickets: dict[str, Json] = {}
        self._replies: dict[str, Reply] = {}  # by idempotency key
        self._lock = threading.Lock()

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
