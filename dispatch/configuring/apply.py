"""Putting a configuration in force."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from accounts.models import Agent, Secret, Tenant
from audit.log import record
from dispatch import events
from dispatch.catalog.in_force import Catalog, catalog_by_id, content_hash
from dispatch.catalog.problems import Problem, warning
from dispatch.configuring.checks.advice import PromptCost, advice, prompt_costs
from dispatch.configuring.checks.names import Agents
from dispatch.configuring.differences import Change, changes_between
from dispatch.configuring.load import load
from dispatch.configuring.loading.mcp_tools import as_written
from dispatch.configuring.loading.shape import secrets_named
from dispatch.configuring.observing import observing_problems, switched_off
from dispatch.models import CatalogVersion

__all__ = ["Report", "agents_of", "apply_file", "changes_between"]


@dataclass(frozen=True)
class Report:
    hash: str
    number: int  # of the version that is in force afterwards, or would be
    changed: bool
    changes: list[Change]
    warnings: list[str]
    prompt_costs: list[PromptCost]
    switched_off: list[str]  # by `observe`


def apply_file(
    tenant: str, path: Path | str, *, actor: str, commit: str = "", dry_run: bool = False
) -> Report:
    """Check a file and store it as the tenant's next catalog. A bad or unchanged file changes nothing."""
    agents, now = agents_of(tenant), timezone.now()
    loaded = load(path, agents)
    catalog = loaded.catalog
    doubts = [*observing_problems(catalog, now), *loaded.warnings, *advice(catalog)]
    warnings = loaded.document.describe(
        as_written([*doubts, *_unset_secrets(tenant, catalog)], catalog.config)
    )
    costs, unenforced = prompt_costs(catalog), switched_off(catalog, agents, now)
    stored = catalog.bundle.model_dump(mode="json", exclude_unset=True)
    digest = content_hash(stored)
    with transaction.atomic():
        # The tenant's row is the lock, so simultaneous applies take turns and each sees the one before.
        Tenant.objects.select_for_update(no_key=True).get(name=tenant)
        latest = CatalogVersion.objects.filter(tenant_id=tenant).defer("bundle").order_by("-number").first()
        if latest and latest.hash == digest:
            return Report(digest, latest.number, False, [], warnings, costs, unenforced)
        number = latest.number + 1 if latest else 1
        changes = changes_between(catalog_by_id(latest.id if latest else None), catalog)
        if not dry_run:
            CatalogVersion.objects.create(
                tenant_id=tenant,
                number=number,
                hash=digest,
                bundle=json.dumps(stored),
                applied_by=actor,
                commit=commit,
            )
            payload = events.CatalogApplied(catalog=digest, number=number, changes=list(map(str, changes)))
            if commit:
                payload["commit"] = commit
            record(events.CATALOG_APPLIED, tenant, actor, payload)
    return Report(digest, number, True, changes, warnings, costs, unenforced)


def agents_of(tenant: str) -> Agents:
    return dict(Agent.objects.filter(tenant_id=tenant).order_by("name").values_list("name", "roles"))


def _unset_secrets(tenant: str, catalog: Catalog) -> Iterator[Problem]:
    known = set(Secret.objects.filter(tenant_id=tenant).values_list("name", flat=True))
    option = "" if tenant == "default" else f" --tenant {tenant}"
    for place, name in secrets_named(catalog.config):
        if name not in known:
            known.add(name)
            yield warning(place, f"it is not set yet; run: secondkey secret set {name}{option}")
