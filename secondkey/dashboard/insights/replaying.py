"""The page that replays a draft. It is for admins, because a draft's rules can probe redacted fields."""

import time
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from audit.models import CallRecord
from audit.search.records import decrypted
from dispatch.catalog.in_force import Catalog, current_catalog
from dispatch.catalog.problems import BadFile
from dispatch.configuring.apply import agents_of
from dispatch.configuring.importers.writing import as_yaml
from dispatch.values.units import DAY
from secondkey.analysis.drafts import load_draft
from secondkey.analysis.insights.periods import PERIODS, start_of
from secondkey.analysis.replay import REASONS, Finding, Replay
from secondkey.analysis.verdicts import with_shadows_in_force
from secondkey_common.viewers import Viewer, role_required, viewer_of

MOST_LISTED = 100
MOST_SECONDS = 15


class DraftForm(forms.Form):
    text = forms.CharField(
        label="Draft configuration",
        required=False,
        strip=False,
        widget=forms.Textarea(
            {"rows": 16, "class": "mono", "spellcheck": "false", "placeholder": "version: 1"}
        ),
    )
    file = forms.FileField(label="Or upload it", required=False)
    since = forms.ChoiceField(label="Calls from", choices=PERIODS, initial="30d")
    shadow = forms.BooleanField(label="Treat shadow rules as in force", required=False)

    def clean(self) -> None:
        if not (self.errors or self.cleaned_data["file"] or self.cleaned_data["text"].strip()):
            self.add_error("text", "Paste a configuration, or upload one.")

    def draft(self) -> tuple[str, bytes]:
        upload = self.cleaned_data["file"]
        return (upload.name, upload.read()) if upload else ("draft", self.cleaned_data["text"].encode())


@require_http_methods(["GET", "HEAD", "POST"])
@role_required("admin")
def replay(request: HttpRequest) -> HttpResponse:
    viewer = viewer_of(request)
    current = current_catalog(viewer.tenant_id)
    if request.method == "POST":
        form = DraftForm(request.POST, request.FILES)
    else:
        form = DraftForm(initial={"text": _as_yaml(current)} if "current" in request.GET else {})
    context: dict[str, Any] = {"form": form, "may_replay": True, "has_catalog": current.id is not None}
    try:
        context |= _results(viewer, form, current) if form.is_valid() else {}
    except BadFile as error:
        context["problems"] = error.problems[:MOST_LISTED]
    status = 422 if form.errors or "problems" in context else 200
    return render(request, "insights/replay.html", context, status=status)


def _results(viewer: Viewer, form: DraftForm, current: Catalog) -> dict[str, Any]:
    name, data = form.draft()
    loaded = load_draft(name, data, current, agents_of(viewer.tenant_id))
    draft = with_shadows_in_force(loaded.catalog) if form.cleaned_data["shadow"] else loaded.catalog
    deadline, is_cut = time.monotonic() + MOST_SECONDS, False
    replaying = Replay(viewer.tenant_id, draft, start_of(form.cleaned_data["since"]), deadline)
    changed: list[Finding] = []
    unjudged: list[Finding] = []
    for batch in replaying.batches(actor=f"user:{viewer.name}"):
        changed = [*changed, *(each for each in batch if each.after)][:MOST_LISTED]
        unjudged = [*unjudged, *(each for each in batch if not each.after)][:MOST_LISTED]
        if is_cut := time.monotonic() > deadline:
            break
    records = CallRecord.objects.filter(id__in=[each.call.id for each in (*changed, *unjudged)])
    stored = records.values_list("id", "contents")  # the redacted copy
    summaries = {id: decrypted("contents", contents)["summary"] for id, contents in stored}
    return {
        "replay": replaying,
        "name": name,
        "is_cut": is_cut,
        "notes": [*replaying.caveats(), *loaded.document.describe(loaded.warnings)[:MOST_LISTED]],
        "kinds": replaying.changes.most_common(),
        "reasons": [(REASONS[reason], count) for reason, count in replaying.unjudged.most_common()],
        "changes": replaying.changes.total(),
        "unjudgeable": replaying.unjudged.total(),
        "changed": [(each, summaries.get(each.call.id)) for each in changed],
        "unjudged": [(each, summaries.get(each.call.id)) for each in unjudged],
    }


def _as_yaml(catalog: Catalog) -> str:
    written = catalog.config.model_dump(mode="json", exclude_unset=True)
    # An MCP server's tools are made from its pins, and may not be written out.
    written["tools"] = {name: tool for name, tool in written.get("tools", {}).items() if "mcp" not in tool}
    if retention := written.get("retention"):
        written["retention"] = f"{retention / DAY:.10f}".rstrip("0").rstrip(".") + "d"
    return as_yaml(written)
