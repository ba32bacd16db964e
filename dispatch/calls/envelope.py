"""What the application, never the model, says about a call: who is calling, for whom, and in which run."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from accounts.models import Agent, AgentKey
from accounts.secrets import Secrets
from dispatch.calls import tracing
from dispatch.catalog.in_force import Catalog
from secondkey_common.errors import Forbidden

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


@dataclass(frozen=True)
class Caller:
    """An authenticated agent, with the catalog that was in force when its request arrived."""

    key: AgentKey
    catalog: Catalog

    @property
    def agent(self) -> Agent:
        return self.key.agent

    @property
    def actor(self) -> str:
        return f"agent:{self.agent.name}"


@dataclass(frozen=True)
class Envelope:
    caller: Caller
    run: str | None
    principal: dict[str, Any] | None
    traceparent: str
    toolset: str = ""
    task: str | None = None

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.caller.agent.tenant_id)

    @property
    def principal_id(self) -> str:
        return self.principal["id"] if self.principal else ""


def address(
    caller: Caller,
    *,
    run: str | None = None,
    on_behalf_of: dict[str, Any] | None = None,
    traceparent: str = "",
    toolset: str = "",
    task: str | None = None,
) -> Envelope:
    if not _TRACEPARENT.fullmatch(traceparent):
        traceparent = tracing.make_up()
    return Envelope(caller, run, _principal(caller.key, on_behalf_of), traceparent, toolset, task)


def _principal(key: AgentKey, asserted: dict[str, Any] | None) -> dict[str, Any] | None:
    verified = key.verified_principal
    if verified and asserted and asserted["id"] != verified["id"]:
        raise Forbidden("on_behalf_of names another principal than the token does.")
    principal = verified or asserted
    if principal is None:
        return None
    if not key.agent.may_act_for(principal["id"]):
        raise Forbidden("This agent may not act for that principal. An admin can widen its --acts-for.")
    return {
        "id": principal["id"],
        "attributes": principal.get("attributes") or {},
        "locale": principal.get("locale") or "",
    }
