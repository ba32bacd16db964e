"""Trying a call against policy. Nothing is inspected, run, reserved or recorded."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import QueryDict

from accounts.models import Agent
from dispatch import policy
from dispatch.catalog import Tool, current_catalog
from dispatch.facts import facts_now, variables_of
from dispatch.models import Call, Run
from dispatch.policy import Decision
from dispatch.values import strict
from dispatch.values.repair import repair


@dataclass(frozen=True)
class Verdict:
    outcome: str  # allow, hold, deny or invalid
    reason: str = ""
    decision: Decision | None = None
    provisional: bool = False  # something reads the resource, which was not given


class ObjectField(forms.CharField):
    """A JSON object, read as strictly as a real call's."""

    widget = forms.Textarea({"rows": 4, "class": "mono", "spellcheck": "false"})

    def clean(self, value: Any) -> dict[str, Any] | None:
        text = super().clean(value)
        try:
            return strict.read_arguments(text) if text else None
        except strict.StrictError as error:
            raise forms.ValidationError(str(error)) from error


class TrialForm(forms.Form):
    agent = forms.ChoiceField()
    tool = forms.ChoiceField()
    arguments = ObjectField(required=False, help_text="A JSON object, as the model would write it.")
    principal = forms.CharField(
        required=False,
        label="Principal (optional)",
        help_text="An id, or a JSON object with id and attributes.",
    )
    resource = ObjectField(
        required=False, label="Resource (optional)", help_text="What the inspection would find, as JSON."
    )
    labels = forms.CharField(
        required=False, label="The run's labels (optional)", help_text="Such as: untrusted"
    )

    def __init__(self, data: QueryDict | None, *, tenant: str, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        self.tools = current_catalog(tenant).tools
        self.agents = {agent.name: agent for agent in Agent.objects.filter(tenant_id=tenant)}
        for field, names in (("agent", self.agents), ("tool", self.tools)):
            self.fields[field] = forms.ChoiceField(choices=[(name, name) for name in sorted(names)])

    def clean_principal(self) -> dict[str, Any] | None:
        text = self.cleaned_data["principal"]
        given = ObjectField().clean(text) if text.startswith("{") else {"id": text}
        if not given or not isinstance(given.get("id"), str):
            raise forms.ValidationError("Give the principal an id.")
        return {"attributes": {}, "locale": "", **given} if text else None

    def verdict(self) -> Verdict:
        given = self.cleaned_data
        agent, tool, principal = self.agents[given["agent"]], self.tools[given["tool"]], given["principal"]
        if principal and not agent.may_act_for(principal["id"]):
            return Verdict("deny", "This agent may not act for that principal.")
        arguments = given["arguments"] or {}
        if tool.config.repair:
            arguments, _ = repair(arguments, tool.input)
        if errors := tool.input.errors(arguments):
            return Verdict("invalid", "; ".join(errors))
        call = Call(
            arguments=strict.canonical(arguments),
            principal=principal,
            facts=facts_now(
                agent, Run(name="trial", calls=1, labels=given["labels"].replace(",", " ").split())
            ),
            inspection=None if given["resource"] is None else {"resource": given["resource"], "version": ""},
        )
        return _judge(tool, call)


def _judge(tool: Tool, call: Call) -> Verdict:
    inspected = bool(call.inspection) or not tool.kind.inspects
    decision = policy.decide(tool, variables_of(call, tool), inspected=inspected)
    if decision.denial:
        return Verdict("deny", decision.denial.message, decision)
    undecided = any(rule.result == "undecided" for rule in decision.rules)
    provisional = undecided or (not inspected and policy.reads_resource(tool.config.authorize))
    return Verdict(decision.outcome, "", decision, provisional)
