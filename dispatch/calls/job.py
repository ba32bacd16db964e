"""A call with its tool and its facts, as one thread advances it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from django.utils import timezone

from accounts.models import Agent
from accounts.secrets import Secrets
from accounts.vault import keyed_hash
from dispatch.calls.previews import preview_of
from dispatch.calls.tracing import Trace
from dispatch.catalog.in_force import Tool, catalog_by_id, content_hash
from dispatch.catalog.kind import Confinement, Failure, Inspection
from dispatch.models import Call, Run
from dispatch.oauth.connections import accounts_for
from dispatch.policy.effect import Account, Effect
from dispatch.policy.facts import AgentFacts, Circumstances, Facts, Timestamp
from dispatch.vouching.ledger import unvouched
from dispatch.vouching.marks import Sensitive, sensitive_values
from dispatch.vouching.stored import StoredLedger


@dataclass(frozen=True)
class Job:
    call: Call
    tool: Tool
    facts: Facts
    secrets: Secrets
    inspection: Inspection | None = None
    confinement: Confinement | None = None
    trace: Trace = field(default_factory=Trace)
    is_approved: bool = False  # and has yet to start
    accounts: Sequence[Account] = ()

    @classmethod
    def of(cls, call: Call, tool: Tool) -> Self:
        """As things stand now, and not yet inspected."""
        facts = facts_of(call, tool, circumstances(call.agent, call.run))
        facts, principal = with_unvouched(facts, tool, call.run), (call.principal or {}).get("id", "")
        accounts = accounts_for(call.tenant_id, tool.kind.oauth, tool.catalog.config, principal)
        return cls(call, tool, facts, Secrets(call.tenant_id), accounts=accounts).with_client_preview()

    @classmethod
    def as_decided(cls, call: Call, secrets: Secrets | None = None) -> Self:
        """As its latest decision had it, whatever has been applied since."""
        tool = catalog_by_id(call.catalog_id).tools[call.tool]
        job = cls(
            call,
            tool,
            facts_of(call, tool, call.facts),
            secrets or Secrets(call.tenant_id),
            accounts=call.accounts or (),
        )
        return job.inspected(Inspection(**call.inspection)) if call.inspection else job

    def inspected(self, found: Inspection) -> Self:
        facts = replace(self.facts, resource=found.resource, version=found.version)
        return replace(self, facts=facts, inspection=found)

    def with_client_preview(self) -> Self:
        """It came with the call. It is shown and bound, and no rule can read it."""
        found = self.tool.kind.runs_in_client and self.call.inspection
        return replace(self, inspection=Inspection(**found)) if found else self

    @property
    def is_write(self) -> bool:
        return self.tool.config.effect == "write"

    @property
    def tool_version(self) -> str:
        image = self.confinement and self.confinement.image
        return content_hash([self.tool.version, image]) if image else self.tool.version

    @property
    def idempotency_key(self) -> str:
        """The same for every retry. A new round or a conflict means another request, so another key."""
        call = self.call
        return content_hash([call.id, call.round, call.changes])[:40]

    @property
    def resource_key(self) -> str:
        """With no inspection, all that is known of a write's resource is its arguments and whom it is for."""
        call, facts = self.call, self.facts
        if self.inspection:
            return resource_key(call.tenant_id, self.inspection.id)
        if self.tool.kind.inspects or not self.is_write:
            return call.resource_key
        written = [self.tool.name, facts.args, facts.principal and facts.principal["id"]]
        return keyed_hash("write", call.tenant_id, json.dumps(written, sort_keys=True))

    @cached_property
    def effect(self) -> Effect:
        facts, found = self.facts, self.inspection
        effect = Effect(
            arguments=facts.args,
            principal=facts.principal,
            tool_version=self.tool_version,
            accounts=self.accounts,
        )
        if found is None:
            return replace(effect, request=self.tool.kind.request(facts.variables))
        return replace(
            effect,
            request=found.request,
            resource_id=found.id,
            version=found.version,
            resource=found.resource,
            preview=preview_of(found),
            volatile=found.volatile,
            rows=found.rows,
        )

    @property
    def decided_on(self) -> dict[str, Any]:
        """The call's fields to store with a decision, so that it can be resumed and replayed."""
        return {
            "catalog_id": self.tool.catalog.id,
            "effect": self.tool.config.effect,
            "facts": self.facts.circumstances,
            "inspection": self.inspection and self.inspection.to_store(),
            "accounts": self.accounts or None,
            "resource_key": self.resource_key,
        }

    def may_have_written(self, failure: Failure) -> bool:
        return self.call.is_write and not failure.no_effect


def agent_facts(agent: Agent) -> AgentFacts:
    return {"name": agent.name, "roles": agent.roles}


def circumstances(agent: Agent, run: Run) -> Circumstances:
    return {
        "agent": agent_facts(agent),
        "run": {"name": run.name, "labels": run.labels, "calls": run.calls, "task": run.task or ""},
        "now": Timestamp(timezone.now().isoformat()),
        "unvouched": [],
    }


def marked_values(tool: Tool, facts: Facts) -> list[Sensitive]:
    if (key := (sensitive_values, tool)) not in facts.memo:
        facts.memo[key] = sensitive_values(tool, facts.args)
    values: list[Sensitive] = facts.memo[key]
    return values


def with_unvouched(facts: Facts, tool: Tool, run: Run) -> Facts:
    if not tool.config.sensitive:
        return facts
    paths = unvouched(StoredLedger(run), tool, marked_values(tool, facts), run.task or "", run.labels)
    return replace(facts, unvouched=paths)


def facts_of(call: Call, tool: Tool, circumstances: Circumstances) -> Facts:
    if "task" not in circumstances["run"]:  # as 0.1 stored them
        circumstances = {**circumstances, "run": {**circumstances["run"], "task": call.run.task or ""}}
    return Facts(args=json.loads(call.arguments), tool=tool.facts, principal=call.principal, **circumstances)


def resource_key(tenant: str, resource_id: str) -> str:
    return keyed_hash("resource", tenant, resource_id)
