"""Putting a configuration in force."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.db import transaction

from accounts.models import Secret, Tenant
from audit.events import Kind
from audit.log import record
from dispatch.catalog import Catalog, catalog_by_id, content_hash
from dispatch.config.advice import PromptCost, advice, prompt_costs
from dispatch.config.differences import Change, changes_between
from dispatch.config.load import load
from dispatch.config.mcp_tools import as_written
from dispatch.config.problems import Problem, warning
from dispatch.config.shape import secrets_named
from dispatch.models import CatalogVersion

__all__ = ["Report", "apply_file", "changes_between"]


@dataclass(frozen=True)
class Report:
    hash: str
    number: int  # of the version that is in force afterwards, or would be
    changed: bool
    changes: list[Change]
    warnings: list[str]
    prompt_costs: list[PromptCost]


def apply_file(tenant: str, path: Path | str, *, actor: str, dry_run: bool = False) -> Report:
    """Check a file and store it as the tenant's next catalog. A bad or unchanged file changes nothing."""
    loaded = load(path)
    catalog = loaded.catalog
    warnings = loaded.document.describe(
        as_written([*loaded.warnings, *advice(catalog), *_unset_secrets(tenant, catalog)], catalog.config)
    )
    costs = prompt_costs(catalog)
    stored = catalog.bundle.model_dump(mode="json", exclude_unset=True)
    digest = content_hash(stored)
    with transaction.atomic():
        # The tenant's row is the lock, so simultaneous applies take turns and each sees the one before.
        Tenant.objects.select_for_update(no_key=True).get(name=tenant)
        latest = CatalogVersion.objects.filter(tenant_id=tenant).defer("bundle").order_by("-number").first()
        if latest and latest.hash == digest:
            return Report(digest, latest.number, False, [], warnings, costs)
        number = latest.number + 1 if latest else 1
        changes = changes_between(catalog_by_id(latest.id if latest else None), catalog)
        if not dry_run:
            CatalogVersion.objects.create(
                tenant_id=tenant, number=number, hash=digest, bundle=json.dumps(stored), applied_by=actor
            )
            payload = {"catalog": digest, "number": number, "changes": [str(change) for change in changes]}
            record(Kind.CATALOG_APPLIED, tenant, actor, payload)
    return Report(digest, number, True, changes, warnings, costs)


def _unset_secrets(tenant: str, catalog: Catalog) -> Iterator[Problem]:
    known = set(Secret.objects.filter(tenant_id=tenant).values_list("name", flat=True))
    option = "" if tenant == "default" else f" --tenant {tenant}"
    for place, name in secrets_named(catalog.config):
        if name not in known:
            known.add(name)
            yield warning(place, f"it is not set yet; run: secondkey secret set {name}{option}")
