"""Reading the catalog in force, and those before it. It is changed with `secondkey apply`."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from accounts.models import Role
from approvals import meters
from approvals.diffs import diff
from approvals.requests import tenant_of, text_in
from dispatch.catalog.in_force import Catalog, Tool, catalog_by_id, current_catalog
from dispatch.catalog.registry import kinds_named
from dispatch.configuring.differences import changes_between, entries_of
from dispatch.configuring.loading.shape import secrets_named
from dispatch.kinds.mock import MockKind
from dispatch.kinds.quarantine import quarantines
from dispatch.models import CatalogVersion
from dispatch.values.redaction import Redactor
from secondkey.dashboard.trial import TrialForm
from secondkey_common.errors import NotFound
from secondkey_common.viewers import role_required

PAGE = 100
TABS = (
    ("Tools", ""),
    ("Rules", "rules/"),
    ("Budgets", "budgets/"),
    ("Versions", "versions/"),
    ("Try a call", "try/"),
)
readers = role_required(Role.AUDITOR, Role.ADMIN)


def catalog_page(request: HttpRequest, template: str, tab: str, **context: Any) -> HttpResponse:
    versions = CatalogVersion.objects.filter(tenant_id=tenant_of(request)).defer("bundle")
    context |= {"tabs": TABS, "tab": tab, "in_force": versions.order_by("-number").first()}
    return render(request, template, context)


def _kind(tool: Tool, catalog: Catalog) -> str:
    [kind] = kinds_named(tool.config)
    if isinstance(tool.kind, MockKind) and tool.kind.emulates:
        return f"{kind}, emulated"
    isolation = tool.kind.least_isolation()
    return f"{kind}, isolation {isolation}" if isolation else kind


def _redacted(entry: Any, catalog: Catalog) -> Any:
    """Masks whatever looks like a secret. A stored secret's name is not one, and a change to it matters."""
    names = {name for _, name in secrets_named(catalog.config)}

    def with_names(written: Any, masked: Any) -> Any:
        if isinstance(written, dict) and isinstance(masked, dict):
            return {key: with_names(written.get(key), value) for key, value in masked.items()}
        return written if isinstance(written, str) and written in names else masked

    return with_names(entry, Redactor().value(entry))


@readers
@require_safe
def tools(request: HttpRequest) -> HttpResponse:
    text, catalog = text_in(request.GET, "q"), current_catalog(tenant_of(request))
    found = [
        tool
        for name, tool in sorted(catalog.tools.items())
        if text.casefold() in f"{name} {tool.config.description}".casefold()
    ]
    page = Paginator(found, PAGE).get_page(request.GET.get("page"))
    quarantined = quarantines(tenant_of(request), catalog)
    rows = [(tool, _kind(tool, catalog), quarantined.get(tool.name)) for tool in page]
    return catalog_page(request, "catalog/tools.html", "Tools", page=page, rows=rows, text=text)


@readers
@require_safe
def tool(request: HttpRequest, name: str) -> HttpResponse:
    catalog = current_catalog(tenant_of(request))
    if (found := catalog.tools.get(name)) is None:
        raise NotFound("The catalog in force has no such tool.")
    settings = found.config.model_dump(mode="json", exclude_unset=True, exclude={"description", "input"})
    return catalog_page(
        request,
        "catalog/tool.html",
        "Tools",
        tool=found,
        kind=_kind(found, catalog),
        quarantine=quarantines(tenant_of(request), catalog).get(name),
        rules=found.rules,
        settings=_redacted(settings, catalog),
        sources={file: Redactor().text(text) for file, text in catalog.bundle.sources.get(name, {}).items()},
    )


@readers
@require_safe
def rules(request: HttpRequest) -> HttpResponse:
    return catalog_page(
        request, "catalog/rules.html", "Rules", rules=current_catalog(tenant_of(request)).config.rules
    )


@readers
@require_safe
def budgets(request: HttpRequest) -> HttpResponse:
    tenant = tenant_of(request)
    rows = [(budget, meters.fullest(tenant, budget)) for budget in current_catalog(tenant).config.budgets]
    return catalog_page(request, "catalog/budgets.html", "Budgets", rows=rows)


@readers
@require_safe
def versions(request: HttpRequest, number: int | None = None) -> HttpResponse:
    """One version, by default the latest, against the one before it."""
    every = CatalogVersion.objects.filter(tenant_id=tenant_of(request)).defer("bundle").order_by("-number")
    chosen = (every if number is None else every.filter(number=number)).first()
    if chosen is None:
        if number is not None:
            raise NotFound("There is no such version of the catalog.")
        return catalog_page(request, "catalog/versions.html", "Versions")
    earlier = every.filter(number__lt=chosen.number).first()
    changes = _changes(catalog_by_id(earlier.id if earlier else None), catalog_by_id(chosen.id))
    return catalog_page(
        request,
        "catalog/versions.html",
        "Versions",
        versions=every.filter(number__lt=chosen.number + PAGE // 2)[:PAGE],
        chosen=chosen,
        page=Paginator(changes, PAGE).get_page(request.GET.get("page")),
    )


def _changes(old: Catalog, new: Catalog) -> list[tuple[Any, Any]]:
    sides = [(entries_of(catalog), catalog) for catalog in (old, new)]
    return [
        (change, diff(*(_redacted(side.get((change.what, change.name)), catalog) for side, catalog in sides)))
        for change in changes_between(old, new)
    ]


@readers
@require_http_methods(["GET", "POST"])
def trial(request: HttpRequest) -> HttpResponse:
    form = TrialForm(
        request.POST or None, tenant=tenant_of(request), initial={"tool": request.GET.get("tool")}
    )
    verdict = form.verdict() if form.is_valid() else None
    return catalog_page(request, "catalog/trial.html", "Try a call", form=form, verdict=verdict)
