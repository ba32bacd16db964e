"""Trying a call against policy. Nothing is inspected, run, reserved or recorded."""

from dataclasses import replace
from typing import Any

from django import forms
from django.http import QueryDict

from accounts.models import Agent
from dispatch.calls.job import circumstances
from dispatch.calls.loading import freeze_on
from dispatch.calls.meters import Gauge
from dispatch.catalog.in_force import current_catalog
from dispatch.catalog.problems import suggestion
from dispatch.models import Run
from dispatch.policy import budgets
from dispatch.policy.facts import Facts
from dispatch.policy.state import Standing, State
from dispatch.policy.terms import Budget
from dispatch.values import strict
from dispatch.vouching.ledger import SupposedLedger
from secondkey.analysis.verdicts import Verdict, verdict_on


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
    task = forms.CharField(required=False, label="The run's task (optional)", max_length=20_000)

    def __init__(self, data: QueryDict | None, *, tenant: str, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        self.catalog = current_catalog(tenant)
        self.agents = {agent.name: agent for agent in Agent.objects.filter(tenant_id=tenant)}
        for field, names in (("agent", self.agents), ("tool", self.catalog.tools)):
            self.fields[field] = forms.ChoiceField(choices=[(name, name) for name in sorted(names)])

    def clean_principal(self) -> dict[str, Any] | None:
        text = self.cleaned_data["principal"]
        given = ObjectField().clean(text) if text.startswith("{") else {"id": text}
        if not given or not isinstance(given.get("id"), str):
            raise forms.ValidationError("Give the principal an id.")
        return {"attributes": {}, "locale": "", **given} if text else None

    def clean_labels(self) -> list[str]:
        known = {label for tool in self.catalog.config.tools.values() for label in tool.labels}
        labels: list[str] = self.cleaned_data["labels"].replace(",", " ").split()
        for label in labels:
            if label not in known:
                raise forms.ValidationError(
                    f"No tool gives the label {label}{suggestion(label, known) or '.'}"
                )
        return labels

    def verdict(self) -> Verdict:
        given = self.cleaned_data
        agent, principal, resource = self.agents[given["agent"]], given["principal"], given["resource"]
        if principal and not agent.may_act_for(principal["id"]):
            return Verdict("deny", message="This agent may not act for that principal.")
        run = Run(tenant_id=agent.tenant_id, agent=agent, name="trial", calls=1, labels=given["labels"])
        run.task = given["task"]
        run.principal_id = principal["id"] if principal else ""
        tool = self.catalog.tools[given["tool"]]
        facts = Facts(
            args=given["arguments"] or {}, tool=tool.facts, principal=principal, **circumstances(agent, run)
        )
        if resource is not None and tool.kind.inspects:
            facts = replace(facts, resource=resource, version="")
        is_frozen = freeze_on(agent.tenant_id, agent.name, tool.name, tool.config.effect) is not None

        def has_room(budget: Budget, amount: int) -> bool:
            return budgets.has_room(budget, amount, used=Gauge.of(budget, run).used())

        return verdict_on(
            tool, facts, has_room, State(standing=Standing(is_frozen=is_frozen)), SupposedLedger()
        )
