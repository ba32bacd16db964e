"""Trying a call against policy. Nothing is inspected, run, reserved or recorded."""

from typing import Any

from django import forms
from django.http import QueryDict

from accounts.models import Agent
from dispatch.catalog import current_catalog
from dispatch.facts import facts_now
from dispatch.models import Call, Run
from dispatch.values import strict
from secondkey.tuning.verdicts import Verdict, judge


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

    def verdict(self) -> Verdict:
        given = self.cleaned_data
        agent, principal, resource = self.agents[given["agent"]], given["principal"], given["resource"]
        if principal and not agent.may_act_for(principal["id"]):
            return Verdict("deny", message="This agent may not act for that principal.")
        run = Run(name="trial", calls=1, labels=given["labels"].replace(",", " ").split())
        call = Call(
            arguments=strict.canonical(given["arguments"] or {}),
            principal=principal,
            facts=facts_now(agent, run),
            inspection=None if resource is None else {"resource": resource, "version": ""},
        )
        return judge(self.catalog, self.catalog.tools[given["tool"]], call)
