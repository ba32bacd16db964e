"""Taking away again whatever was taken away since the backup. Nothing that was granted since is given."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.db import transaction
from django.db.models import Q

from accounts import actions
from accounts.actions.common import described, update
from accounts.actions.users import note_change
from accounts.events import KEY_REVOKED, USER_CHANGED, Key, UserChanged
from accounts.models import Agent, AgentKey, Secret, Tenant, User, UserToken, in_force
from accounts.vault import keyed_hash
from audit.log import record
from dispatch.actions import cancel_run, freeze
from dispatch.calls.runs import identity
from dispatch.events import (
    CONNECTION_REVOKED_BY_RESTORE,
    FREEZE_SET,
    RUN_UPDATED,
    FreezeSet,
    OfConnection,
    RunFields,
    RunUpdated,
)
from dispatch.models import Call, Connection, ConnectLink, ForgottenWrite, Freeze, Quarantine, Run
from dispatch.vouching.stored import StoredLedger
from secondkey.operations.backup.since import Since
from secondkey.operations.backup.tombstones import RESTORE, Of, factor_name, login_name
from secondkey.operations.erasure import erased_name

WHY_FROZEN = "Restored from a backup. Check what has happened since, and then lift this."


@transaction.atomic
def withdraw_again(since: Since, *, actor: str) -> Counter[str]:
    """How many of each kind there were."""
    done = Counter[str]()
    for carry in (
        _bearers,
        _users,
        _sign_ins,
        _agents,
        _tenants,
        _secrets,
        _connections,
        _stops,
        _lost_runs,
        _runs,
    ):
        done.update(carry(since))
    ForgottenWrite.objects.bulk_create(since.forgotten, batch_size=1000, ignore_conflicts=True)
    for call_id in Call.objects.only("id").in_bulk(list(since.tombstones.binding(Of.WRITE))):
        since.tombstones.drop(Of.WRITE, call_id)
    for tenant in Tenant.objects.values_list("name", flat=True):
        freeze(tenant, Freeze.Scope.WRITES, reason=WHY_FROZEN, actor=actor)
    return done


def _bearers(since: Since) -> Iterator[str]:
    ended = since.tombstones.binding(Of.BEARER)
    for key in AgentKey.objects.filter(in_force()):
        if not (now := ended.get(key.hash)):
            continue
        if now["revoked"]:
            actions.revoke_key(key, actor=RESTORE)
            yield "keys and trusts revoked"
        elif key.is_valid(expires_at := datetime.fromisoformat(now["expires_at"])):
            update(key, {"expires_at": expires_at})
            record(KEY_REVOKED, key.agent.tenant_id, RESTORE, Key(agent=key.agent.name, **described(key)))
            yield "keys that a rotation ends"
    for token in UserToken.objects.filter(in_force()):
        if (now := ended.get(token.hash)) and now["revoked"]:
            actions.revoke_token(token, actor=RESTORE)
            yield "tokens revoked"


def _users(since: Since) -> Iterator[str]:
    later, aliases = since.tombstones.binding(Of.USER), since.tombstones.binding(Of.ALIASES)
    for user in User.objects.all():
        who = f"{user.tenant_id}/{user.name}"
        kept: dict[str, Any] = {
            "is_active": user.is_active and later.get(f"{who}/is_active", True),
            "email": user.email if later.get(f"{who}/email", user.email) == user.email else "",
        }
        for name in ("roles", "groups", "principal_ids"):
            held = getattr(user, name)
            kept[name] = [each for each in held if each in later.get(f"{who}/{name}", held)]
        # Any id that the user has had goes on barring their votes on its calls.
        had = {user.email, *user.principal_ids, *(user.aliases or []), *aliases.get(who, [])}
        update(user, {"aliases": sorted(had - {"", kept["email"], *kept["principal_ids"]}) or None})
        if changes := update(user, kept):
            record(USER_CHANGED, user.tenant_id, RESTORE, UserChanged(user=user.name, changes=changes))
            yield "users deactivated or narrowed"


def _sign_ins(since: Since) -> Iterator[str]:
    """The old password may have leaked, and the new one may be an intruder's, so neither is kept."""
    later, used = since.tombstones.binding(Of.USER), since.tombstones.binding(Of.USED_CODES)
    for user in User.objects.all():
        who = f"{user.tenant_id}/{user.name}"
        password, factors, logins = (later.get(f"{who}/{name}") for name in ("password", "factors", "logins"))
        is_void = password not in (None, keyed_hash(user.password))
        for factor in Authenticator.objects.filter(user=user):
            if factors is not None and factor_name(factor) not in factors:
                # Or the password alone would do, where it did not before.
                is_void |= factor.type != Authenticator.Type.RECOVERY_CODES
                factor.delete()
                note_change(user, "second factor removed", actor=RESTORE)
            elif mask := used.get(f"{who}/{factor_name(factor)}"):
                factor.data["used_mask"] |= mask
                factor.save()
        for login in SocialAccount.objects.filter(user=user):
            if logins is not None and login_name(login) not in logins:
                login.delete()
                note_change(user, "single sign-on unlinked", actor=RESTORE)
        if is_void and user.has_usable_password():
            user.set_unusable_password()
            user.save(update_fields=["password"])
            note_change(user, "password removed", actor=RESTORE)
            yield "passwords removed (see `secondkey user link`)"


def _agents(since: Since) -> Iterator[str]:
    later = since.tombstones.binding(Of.AGENT)
    for agent in Agent.objects.all():
        who = f"{agent.tenant_id}/{agent.name}"
        roles = [each for each in agent.roles if each in later.get(f"{who}/roles", agent.roles)]
        now = later.get(f"{who}/acts_for", agent.acts_for)
        either = dict.fromkeys([*agent.acts_for, *now])
        acts_for = [each for each in either if _covers(agent.acts_for, each) and _covers(now, each)]
        if (roles, acts_for) != (agent.roles, agent.acts_for):
            actions.change_agent(agent, actor=RESTORE, roles=roles, acts_for=acts_for)
            yield "agents narrowed"


def _covers(patterns: list[str], other: str) -> bool:
    is_one_id = set(other).isdisjoint("*?[")
    return any(each in ("*", other) or (is_one_id and fnmatchcase(other, each)) for each in patterns)


def _tenants(since: Since) -> Iterator[str]:
    later = since.tombstones.binding(Of.TENANT)
    for name in Tenant.objects.filter(requires_second_factor=False).values_list("name", flat=True):
        if later.get(name):
            actions.require_second_factor(name, True, actor=RESTORE)
            yield "tenants that need a second factor"


def _secrets(since: Since) -> Iterator[str]:
    """A tombstone holds no secret. So one that changed goes, unless the replaced database has its value."""
    later, left = since.tombstones.binding(Of.SECRET), since.tombstones.binding(Of.SECRETS)
    for secret in Secret.objects.all():
        subject, held = f"{secret.tenant_id}/{secret.name}", keyed_hash(secret.value)
        now = later.get(subject, held if subject in left.get(secret.tenant_id, [subject]) else None)
        if now == held:
            continue
        if now in since.secrets:
            actions.set_secret(secret.tenant_id, secret.name, since.secrets[now], actor=RESTORE)
            yield "secrets replaced"
        else:
            actions.remove_secret(secret.tenant_id, secret.name, actor=RESTORE)
            yield "secrets removed"


def _connections(since: Since) -> Iterator[str]:
    """One that is gone since stays gone. The rest take their latest tokens, because old ones are spent."""
    ConnectLink.objects.all().delete()
    for connection in Connection.objects.all() if since.is_known else ():
        row, now = Connection.objects.filter(id=connection.id), since.connections.get(connection.id)
        if now is None:
            row.delete()
        elif now["renewals"] >= connection.renewals:
            row.update(**now)
        if now is None and connection.account:
            # Without its principal, who may be one that was erased.
            which = OfConnection(connection=connection.id, credential=connection.credential)
            record(CONNECTION_REVOKED_BY_RESTORE, connection.tenant_id, RESTORE, which)
            yield "connections revoked"


def _stops(since: Since) -> Iterator[str]:
    """Not through `freeze`, which would refuse an agent or a tool that the backup lacks."""
    for now in _placed(since, Of.FREEZE):
        tenant, which = now["tenant_id"], {"scope": now["scope"], "target": now["target"]}
        there = Freeze.objects.filter(tenant_id=tenant, **which).first()
        if now["reason"] != WHY_FROZEN and not (there and there.reason == now["reason"]):
            Freeze.objects.update_or_create(tenant_id=tenant, **which, defaults=now)
            payload = FreezeSet(scope=now["scope"], target=now["target"], reason=now["reason"])
            record(FREEZE_SET, tenant, RESTORE, payload)
            yield "freezes"
    for now in _placed(since, Of.QUARANTINE):
        if not Quarantine.objects.filter(
            tenant_id=now["tenant_id"], tool=now["tool"], pin=now["pin"]
        ).exists():
            Quarantine.objects.create(**now)
            yield "quarantines"


def _placed(since: Since, kind: Of) -> Iterator[dict[str, Any]]:
    """Those whose tenant is here. From now on their rows say whether they hold."""
    tenants = set(Tenant.objects.values_list("name", flat=True))
    for subject, fields in since.tombstones.binding(kind).items():
        if fields["tenant_id"] in tenants:
            since.tombstones.drop(kind, subject)
            yield fields


def _lost_runs(since: Since) -> Iterator[str]:
    """A conversation may go on, and must not find a clean run in place of one that the backup lacks."""
    agents = {(agent.tenant_id, agent.name): agent for agent in Agent.objects.all()}
    renamed = [id for id, is_renamed in since.tombstones.binding(Of.ERASED_RUN).items() if is_renamed]
    for id in Run.objects.only("id").in_bulk(renamed):  # a newer run may have taken its name
        Run.objects.filter(id=id).update(name=erased_name(id))
    for fields in since.runs:
        if not (agent := agents.get((fields["tenant_id"], fields.pop("agent__name")))):
            continue
        same = {"default_for": fields["default_for"]} if fields["default_for"] else {"name": fields["name"]}
        if run := Run.objects.filter(Q(id=fields["id"]) | Q(agent=agent, **same)).first():
            run.labels = sorted({*run.labels, *fields["labels"]})
            run.active_at = max(run.active_at, fields["active_at"])  # what it hands on lapses from then
            run.save(update_fields=["labels", "active_at"])
        else:
            run = Run.objects.create(agent=agent, **fields)
            record(RUN_UPDATED, run.tenant_id, RESTORE, RunUpdated(**identity(run), **RunFields()))
            yield "newer runs, with their labels and no calls"
        StoredLedger(run).lose_track()


def _runs(since: Since) -> Iterator[str]:
    cancelled, labels = since.tombstones.binding(Of.CANCELLED_RUN), since.tombstones.binding(Of.LABELS)
    for run in Run.objects.in_bulk([*cancelled, *labels]).values():
        if gained := set(labels.get(run.id, [])) - set(run.labels):
            Run.objects.filter(id=run.id).update(labels=sorted({*run.labels, *gained}))
        if run.id in cancelled and not run.cancelled_at:
            cancel_run(run, actor=RESTORE)
            yield "runs cancelled"
