"""What the database that a restore replaces knows of the time since the backup.

It is read as it stands, at whatever schema it has, and part by part, because it may be damaged.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from cryptography.exceptions import InvalidTag
from django.apps.registry import Apps
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models import Q
from django.utils import timezone

from accounts.secrets import Stored
from accounts.vault import keyed_hash
from audit import datakeys
from audit.events import Kind
from dispatch.calls import forgotten
from dispatch.calls.recovery import Write
from dispatch.calls.runs import DEFAULT_RUN_IDLE
from dispatch.models import ForgottenWrite
from dispatch.policy.endings import Status
from secondkey import keyfile
from secondkey.keyfile import Keys
from secondkey.operations.backup.tombstones import RESTORE, UNDER_WAY, Of, Tombstones, factor_name, login_name
from secondkey.operations.erasure import ERASED, erased_name
from secondkey.operations.keys import holding, matching

# For transactions that were under way during the backup, and clocks that differ.
MARGIN = timedelta(days=1)
_UNREADABLE = (DatabaseError, ImproperlyConfigured, InvalidTag, LookupError, ValueError)
_CHANGES = {
    Kind.USER_CHANGED: Of.USER,
    Kind.AGENT_CHANGED: Of.AGENT,
    Kind.TENANT_CHANGED: Of.TENANT,
    Kind.SECRET_SET: Of.SECRET,
    Kind.SECRET_REMOVED: Of.SECRET,
}
_LOG = "the log"


@dataclass
class Since:
    tombstones: Tombstones
    unread: list[str] = field(default_factory=list)
    is_known: bool = False  # it is this instance's database, and could be opened
    has_other_keys: bool = False
    last_events: set[str] = field(default_factory=set)  # its last before the backup, by payloads' hashes
    new_catalogs: set[str] = field(default_factory=set)  # tenants
    # When each was last changed, by kind and tenant, and then by subject: blank if the event does not say.
    changes: dict[tuple[Of, str], dict[str, datetime]] = field(default_factory=lambda: defaultdict(dict))
    secrets: dict[str, Stored] = field(default_factory=dict)  # values, by their keyed hashes
    connections: dict[str, dict[str, Any]] = field(default_factory=dict)  # their latest tokens, by id
    statuses: dict[str, str] = field(default_factory=dict)  # of calls
    started: set[str] = field(default_factory=set)  # writes
    writes: list[Write] = field(default_factory=list)
    forgotten: list[ForgottenWrite] = field(default_factory=list)
    # Those used since, that have a label or were cancelled. As tombstones, they would outlast an erasure.
    runs: list[dict[str, Any]] = field(default_factory=list)

    @cached_property
    def erased_calls(self) -> set[str]:
        return set(self.tombstones.binding(Of.ERASED_CALL))

    def note(self, kind: Of, tenant: str, subject: str, value: Any) -> None:
        """A tombstone, if someone changed this. Any other difference is age, or a restore's doing."""
        changes = self.changes[kind, tenant]
        times = [changes[each] for each in (subject, "") if each in changes]
        if at := timezone.now() if _LOG in self.unread else max(times, default=None):
            self.tombstones.add(kind, subject, value, at)


def read_since(made_at: str, keys: Keys) -> Since:
    moment = datetime.fromisoformat(made_at)
    since = Since(Tombstones(moment))

    def attempt(part: str, read: Callable[[], object]) -> None:
        try:
            with transaction.atomic():
                read()
        except _UNREADABLE:
            since.unread.append(part)

    attempt("anything", lambda: _recognise(since, keys))
    if not since.is_known:
        return since
    loader = MigrationLoader(connection)
    registry = loader.project_state([each for each in loader.applied_migrations if each in loader.graph]).apps
    for part, read in _PARTS.items():
        attempt(part, lambda read=read: read(since, registry, moment))  # type: ignore[misc]
    datakeys.forget()
    return since


def _recognise(since: Since, keys: Keys) -> None:
    marked, prints = set(matching.marked()), keys.fingerprints()
    since.is_known = prints["hashing"][0] in marked
    since.has_other_keys = since.is_known and bool(
        marked - {each for some in prints.values() for each in some}
    )
    with suppress(ImproperlyConfigured):  # without keys.json, the backup's keys may well do
        keys = replace(keys, encryption=keys.encryption + keyfile.load(matching.key_file()).encryption)
    holding.use(keys)


def _earlier_restores(since: Since, registry: Apps, _moment: datetime) -> None:
    with suppress(LookupError):  # where the schema has them
        since.tombstones.add_stored(_rows(registry, "secondkey.Tombstone"))
    for call_id, write in since.tombstones.binding(Of.WRITE).items():
        since.statuses[call_id] = write["status"]
        since.started.update([call_id] if write["started"] else [])


def _rows(registry: Apps, model: str) -> Any:
    """Of the replaced database's own models, so a later release's column may be missing."""
    return registry.get_model(model)._base_manager.all()


def _events(since: Since, registry: Apps, moment: datetime) -> None:
    events = _rows(registry, "audit.Event")
    earlier = events.filter(at__lt=moment).order_by("-id").values_list("payload_hash", flat=True)
    since.last_events = set(earlier[:1000])
    applied = events.filter(at__gte=moment, kind=Kind.CATALOG_APPLIED)
    since.new_catalogs = set(applied.values_list("tenant", flat=True))
    changes = events.filter(at__gte=moment - UNDER_WAY, kind__in=list(_CHANGES)).exclude(actor=RESTORE)
    for event in changes.order_by("at"):
        kind = _CHANGES[event.kind]
        since.changes[kind, event.tenant] |= dict.fromkeys(_subjects(kind, event), event.at)


def _subjects(kind: Of, event: Any) -> list[str]:
    try:
        data = json.loads(event.payload)
    except ValueError:  # erased, so it may have been about any
        return [""]
    if kind == Of.TENANT:
        return [event.tenant]
    if kind == Of.SECRET:
        return [f"{event.tenant}/{data['name']}"]
    return [f"{event.tenant}/{data[kind]}/{each}" for each in data.get("changes") or _ways_in(data["change"])]


def _ways_in(change: str) -> list[str]:
    """Those that a change to how a user signs in may have taken away."""
    known = {
        "signed out everywhere": [],
        "password set": ["password"],
        "joined to single sign-on": ["password", "factors", "logins"],
    }
    return known.get(change, ["factors"])


def _bearers(since: Since, registry: Apps, _moment: datetime) -> None:
    for model in ("accounts.AgentKey", "accounts.UserToken"):
        for each in _rows(registry, model).exclude(revoked_at=None, expires_at=None):
            expires_at = each.expires_at and each.expires_at.isoformat()
            since.tombstones.add(
                Of.BEARER, each.hash, {"revoked": bool(each.revoked_at), "expires_at": expires_at}
            )


def _users(since: Since, registry: Apps, _moment: datetime) -> None:
    factors, logins = defaultdict(list), defaultdict(list)
    for factor in _rows(registry, "mfa.Authenticator"):
        factors[factor.user_id].append(factor)
    for login in _rows(registry, "socialaccount.SocialAccount"):
        logins[login.user_id].append(login)
    for user in _rows(registry, "accounts.User"):
        who = f"{user.tenant_id}/{user.name}"
        held = {
            **{
                name: getattr(user, name)
                for name in ("is_active", "roles", "groups", "principal_ids", "email")
            },
            "password": keyed_hash(user.password),
            "factors": [factor_name(each) for each in factors[user.id]],
            "logins": [login_name(each) for each in logins[user.id]],
        }
        for name, value in held.items():
            since.note(Of.USER, user.tenant_id, f"{who}/{name}", value)
        ids = [user.email, *user.principal_ids, *(getattr(user, "aliases", None) or [])]
        since.tombstones.add(Of.ALIASES, who, ids)
        for factor in factors[user.id]:
            if mask := factor.data.get("used_mask"):
                since.tombstones.add(Of.USED_CODES, f"{who}/{factor_name(factor)}", mask)


def _agents(since: Since, registry: Apps, _moment: datetime) -> None:
    for agent in _rows(registry, "accounts.Agent"):
        for name in ("roles", "acts_for"):
            since.note(
                Of.AGENT, agent.tenant_id, f"{agent.tenant_id}/{agent.name}/{name}", getattr(agent, name)
            )


def _tenants(since: Since, registry: Apps, _moment: datetime) -> None:
    for tenant in _rows(registry, "accounts.Tenant"):
        since.note(Of.TENANT, tenant.name, tenant.name, getattr(tenant, "requires_second_factor", False))


def _secrets(since: Since, registry: Apps, _moment: datetime) -> None:
    held: dict[str, dict[str, str]] = defaultdict(dict)
    for secret in _rows(registry, "accounts.Secret"):
        held[secret.tenant_id][f"{secret.tenant_id}/{secret.name}"] = hashed = keyed_hash(secret.value)
        since.secrets[hashed] = secret.value
    for tenant in _rows(registry, "accounts.Tenant").values_list("name", flat=True):
        changes = since.changes[Of.SECRET, tenant]
        for subject in {*held[tenant], *changes} - {""}:
            since.note(Of.SECRET, tenant, subject, held[tenant].get(subject))
        if "" in changes:
            since.tombstones.add(Of.SECRETS, tenant, list(held[tenant]), changes[""])


def _connections(since: Since, registry: Apps, _moment: datetime) -> None:
    with suppress(LookupError):  # where the schema has them
        rows = _rows(registry, "dispatch.Connection").values("id", "tokens", "renew_at", "renewals", "broken")
        since.connections = {each.pop("id"): each for each in rows}


def _freezes(since: Since, registry: Apps, _moment: datetime) -> None:
    for each in _rows(registry, "dispatch.Freeze").values(
        "tenant_id", "scope", "target", "reason", "set_by", "set_at"
    ):
        subject = "{tenant_id}/{scope}/{target}".format(**each)
        since.tombstones.add(Of.FREEZE, subject, {**each, "set_at": each["set_at"].isoformat()})


def _quarantines(since: Since, registry: Apps, _moment: datetime) -> None:
    for each in _rows(registry, "dispatch.Quarantine").values("tenant_id", "tool", "pin", "diff", "found_at"):
        subject = "{tenant_id}/{tool}/{pin}".format(**each)
        since.tombstones.add(Of.QUARANTINE, subject, {**each, "found_at": each["found_at"].isoformat()})


def _calls(since: Since, registry: Apps, moment: datetime) -> None:
    calls = registry.get_model("dispatch.Call").objects.filter(changed_at__gte=moment - MARGIN)
    since.statuses |= dict(calls.values_list("id", "status"))
    began = Q(attempts__gt=0) | Q(status__in=[Status.RUNNING, Status.UNKNOWN, Status.SUCCEEDED])
    writes = calls.filter(began, effect="write")
    since.started |= set(writes.values_list("id", flat=True))
    for row in calls.filter(effect="write").order_by("created_at").values_list(*Write._fields):
        since.writes.append(write := Write(*row))
        since.tombstones.add(
            Of.WRITE, write.id, {"status": write.status, "started": write.id in since.started}
        )

    def remember(call_id: str, hashes: list[str]) -> None:
        since.forgotten += [ForgottenWrite(each, call_id, since.statuses[call_id]) for each in hashes]

    keys = registry.get_model("dispatch.IdempotencyKey").objects.filter(call__in=writes)
    for call_id, key in keys.values_list("call_id", "hash"):
        remember(call_id, [key])
    with suppress(LookupError):  # those of an earlier restore, where the schema has them
        earlier = registry.get_model("dispatch.ForgottenWrite").objects.values_list(
            "hash", "call_id", "status"
        )
        since.forgotten += [ForgottenWrite(hash, call_id, status) for hash, call_id, status in earlier]
    for call in writes.select_related("run__agent", "turn").defer(*_payloads(writes.model)).iterator():
        turn, message = call.turn.name if call.turn else "", getattr(call, "message", "")
        remember(call.id, forgotten.marks(call.run, call.fingerprint, turn=turn, message=message))
    turns = registry.get_model("dispatch.Turn").objects.filter(
        run__in=writes.values("run"), created_at__gte=moment - MARGIN
    )
    turns = turns.select_related("run__agent").defer("model", "prompt_version")
    since.forgotten += forgotten.of_turns(turns.iterator(), {id: since.statuses[id] for id in since.started})


def _payloads(model: Any) -> list[str]:
    return [each.name for each in model._meta.fields if each.get_internal_type() == "TextField"]


def _runs(since: Since, registry: Apps, moment: datetime) -> None:
    runs = registry.get_model("dispatch.Run").objects
    for id in runs.filter(cancelled_at__gte=moment - MARGIN).values_list("id", flat=True):
        since.tombstones.add(Of.CANCELLED_RUN, id)
    for id, labels in runs.filter(active_at__gte=moment - MARGIN).values_list("id", "labels"):
        if labels:
            since.tombstones.add(Of.LABELS, id, labels)
    # Erasing a default run sets its time back, so that it rolls over.
    set_back = runs.filter(active_at__range=(moment - DEFAULT_RUN_IDLE, moment)).exclude(default_for="")
    erased = [id for id, name in set_back.values_list("id", "name") if name == erased_name(id)]
    used = runs.filter(Q(active_at__gte=moment) | Q(cancelled_at__gte=moment) | Q(id__in=erased))
    fields = ("id", "tenant_id", "name", "principal_id", "is_bound", "default_for", "labels", "active_at")
    for run in used.values(*fields, "agent__name", "cancelled_at").iterator():
        can_be_reached = run["default_for"] or run["name"] != erased_name(run["id"])
        if (run.pop("cancelled_at") or run["labels"]) and can_be_reached:
            since.runs.append(run)


def _erasures(since: Since, registry: Apps, moment: datetime) -> None:
    events = registry.get_model("audit.Event").objects
    erasures = events.filter(kind=Kind.AUDIT_ERASED, at__gte=moment - MARGIN)
    for tenant in erasures.values_list("tenant", flat=True).distinct():
        positions = erasures.filter(tenant=tenant).values("position")
        erased = events.filter(tenant=tenant, erased_by__in=positions)
        for payload_hash, call_id in erased.values_list("payload_hash", "call_id").iterator():
            since.tombstones.add(Of.ERASED_EVENT, payload_hash)
            since.tombstones.add(Of.ERASED_CALL, call_id)
    runs = registry.get_model("dispatch.Run").objects.values_list("id", "name", "principal_id")
    for id, name, principal_id in runs.iterator():
        if principal_id == erased_name(id):
            since.tombstones.add(Of.ERASED_RUN, id, name == principal_id)
    meters = registry.get_model("dispatch.Meter").objects.filter(scope=ERASED)
    for id in meters.values_list("id", flat=True):
        since.tombstones.add(Of.ERASED_METER, id)


_PARTS = {
    "earlier restores": _earlier_restores,
    _LOG: _events,
    "keys and tokens": _bearers,
    "users": _users,
    "agents": _agents,
    "tenants": _tenants,
    "secrets": _secrets,
    "connections": _connections,
    "freezes": _freezes,
    "quarantines": _quarantines,
    "calls": _calls,
    "runs": _runs,
    "erasures": _erasures,
}
