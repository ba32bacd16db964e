"""The demo's shop, with a ledger of what reached it and ways to make it misbehave."""

import threading
from collections import deque

from secondkey.demo.shop import Reply, Shop


class WatchedShop(Shop):
    """ada owns ORDER-1 and ORDER-2, and ben ORDER-9. Each cost 100,000 cents. /echo returns its request."""

    def __init__(self):
        super().__init__()
        self.requests = []
        self.effects = []  # (order, body) for each write that changed something
        self._faults = {"GET": deque(), "POST": deque()}
        self._doors = []
        for order, owner in (("ORDER-1", "ada"), ("ORDER-2", "ada"), ("ORDER-9", "ben")):
            self.add_order(order, owner, 100_000)

    def __exit__(self, *details):
        for door in self._doors:
            door.set()
        super().__exit__(*details)

    @property
    def writes(self):
        return [request for request in self.requests if request.method == "POST"]

    def on_next(self, method, fault):
        """`fault(carry_on)` answers the next such request. `carry_on()` gives the shop's own answer."""
        self._faults[method].append(fault)

    def fail_next(self, method, status, *, after_effect=False, headers=None):
        def fault(carry_on):
            if after_effect:
                carry_on()
            return Reply(status, {"error": "scripted"}, headers or {})

        self.on_next(method, fault)

    def stall_next(self, method, *, after_effect=False):
        """The next such request waits. Returns two events: it has arrived; let it go."""
        arrived, go = threading.Event(), threading.Event()
        self._doors.append(go)

        def fault(carry_on):
            reply = carry_on() if after_effect else None
            arrived.set()
            go.wait(120)
            return reply or carry_on()

        self.on_next(method, fault)
        return arrived, go

    def answer(self, request):
        self.requests.append(request)
        try:
            fault = self._faults[request.method].popleft()
        except IndexError:
            return self._answer(request)
        return fault(lambda: self._answer(request))

    def write(self, order, action, request):
        reply = super().write(order, action, request)
        if reply.status == 200:
            self.effects.append((order["id"], request.body))
        return reply

    def _answer(self, request):
        if request.path.startswith("/echo"):
            return Reply(200, {"path": request.path, "body": request.body})
        return super().answer(request)

    def config(self, *, rules=(), refund=None, tools=None, **sections):
        """A catalog for this shop, which allows every tool. `refund` changes keys of refund_order."""
        order = {"type": "string", "pattern": "^[A-Z0-9-]{6,32}$"}
        orders = f"{self.url}/orders/{{order}}"
        inspect = {"url": orders, "id": '"order/" + args.order', "version": "string(resource.revision)"}
        anything = {"type": "object", "additionalProperties": True}
        standard = {
            "list_my_orders": {
                "description": "List the customer's orders.",
                "effect": "read",
                "http": {"url": f"{self.url}/customers/{{principal.id}}/orders", "credential": "shop"},
            },
            "get_order": {
                "description": "Get one order.",
                "effect": "read",
                "input": {"type": "object", "properties": {"order": order}, "required": ["order"]},
                "authorize": "resource.owner == principal.id",
                "http": {"url": orders, "credential": "shop", "inspect": inspect},
            },
            "echo": {
                "description": "A read that returns its arguments.",
                "effect": "read",
                "input": anything,
                "http": {"method": "POST", "url": f"{self.url}/echo"},
            },
            "send": {
                "description": "A write with no inspection.",
                "effect": "write",
                "input": anything,
                "http": {"method": "POST", "url": f"{self.url}/echo/send"},
            },
            "refund_order": {
                "description": "Refund part or all of an order.",
                "effect": "write",
                "high_impact": True,
                "conditional": True,
                "input": {
                    "type": "object",
                    "properties": {
                        "order": order,
                        "cents": {"type": "integer", "minimum": 1},
                        "note": {"type": "string"},
                    },
                    "required": ["order", "cents"],
                },
                "authorize": "resource.owner == principal.id",
                "http": {
                    "method": "POST",
                    "url": f"{orders}/refund",
                    "credential": "shop",
                    "body": '{"amount": args.cents}',
                    "headers": {"If-Match": "{version}"},
                    "inspect": {
                        **inspect,
                        "summary": '"Refund " + money(args.cents, "USD") + " on " + args.order',
                        "after": '{"refunded_cents": resource.refunded_cents + args.cents}',
                        "refuse": [
                            {
                                "when": "args.cents > resource.total_cents - resource.refunded_cents",
                                "code": "too_much",
                                "message": "More than was paid.",
                            }
                        ],
                    },
                },
                **(refund or {}),
            },
        }
        return {
            "version": 1,
            "credentials": {"shop": {"hosts": [self.address], "prefix": "Bearer ", "secret": "SHOP_TOKEN"}},
            "tools": standard | (tools or {}),
            "rules": [{"name": "support", "roles": ["support"], "then": "allow"}, *rules],
            **sections,
        }
