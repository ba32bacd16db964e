"""Agents and people, as HTTP clients of a running gateway."""

from functools import cache

import httpx2


@cache
def http():
    return httpx2.Client(
        timeout=120, trust_env=False, verify=False, limits=httpx2.Limits(max_connections=None)
    )


class Client:
    def __init__(self, url, bearer):
        self.url, self.bearer = url, bearer

    def request(self, method, path, json=None, *, headers=None, content=None, **params):
        """The raw response. `path` is under /api/v1, and keywords go in the query."""
        headers = {
            "Authorization": f"Bearer {self.bearer}",
            "Content-Type": "application/json",
            **(headers or {}),
        }
        address = f"{self.url}/api/v1{path}"
        return http().request(
            method, address, json=json, content=content, headers=headers, params=params or None
        )

    def get(self, path, **params):
        return self.request("GET", path, **params)

    def post(self, path, json=None, **params):
        return self.request("POST", path, json, **params)


def understood(response):
    assert response.status_code in (200, 202), response.text
    return response.json()


class AgentClient(Client):
    def call(self, tool, arguments=None, *, on_behalf_of="ada", key=None, wait=60, **envelope):
        """The call object, once it is final, unknown or held."""
        body = {"tool": tool, "arguments": arguments, "on_behalf_of": on_behalf_of, **envelope}
        return understood(self.post("/calls", body, headers=key and {"Idempotency-Key": key}, wait=wait))

    def refund(self, cents=500, order="ORDER-1", **envelope):
        return self.call("refund_order", {"order": order, "cents": cents}, **envelope)

    def outcome(self, call, wait=60):
        """The call object once it has ended, waiting through any hold."""
        return understood(self.get(f"/calls/{call['id']}", wait=wait))

    def now(self, call):
        return self.outcome(call, wait=0)

    def plan(self, calls, *, key=None, wait=60, run="run", **more):
        """The plan object of (tool, arguments) pairs, once each is held, final or waiting its turn."""
        rows = [{"tool": tool, "arguments": arguments} for tool, arguments in calls]
        body = {"calls": rows, "run": run, "on_behalf_of": "ada", **more}
        return understood(self.post("/plans", body, headers=key and {"Idempotency-Key": key}, wait=wait))

    def plan_outcome(self, plan, wait=60):
        return understood(self.get(f"/plans/{plan['id']}", wait=wait))

    def turn(self, calls, *, run="run", turn=1, wait=60, **more):
        """An OpenAI Chat turn of (tool, arguments) pairs."""
        tool_calls = [
            {"id": f"id{number}", "type": "function", "function": {"name": tool, "arguments": arguments}}
            for number, (tool, arguments) in enumerate(calls)
        ]
        body = {"format": "openai-chat", "run": run, "turn": turn, "on_behalf_of": "ada", **more}
        return self.post(
            "/turns", {**body, "message": {"role": "assistant", "tool_calls": tool_calls}}, wait=wait
        )


class PersonClient(Client):
    """Each vote returns the raw response. It carries the digest that `call` shows, unless given another."""

    def decide(self, verb, call, **body):
        digest = body.pop("digest", None) or call["approval"]["digest"]
        return self.post(f"/approvals/{call['id']}/{verb}", {"digest": digest, **body})

    def approve(self, call, **body):
        return self.decide("approve", call, **body)

    def reject(self, call, **body):
        return self.decide("reject", call, **body)

    def edit(self, call, arguments):
        return self.decide("edit", call, arguments=arguments)

    def approval(self, call):
        return understood(self.get(f"/approvals/{call['id']}"))
