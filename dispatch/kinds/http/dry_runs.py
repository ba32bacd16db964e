"""Asking a service what a write would do. One that ignores its trial mode has made an unapproved write."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from dispatch.catalog.kind import Failure, Inspection
from dispatch.kinds import quarantine
from dispatch.kinds.http import answers
from dispatch.kinds.http.inspections import MAX_RESOURCE_BYTES, read, resource_in
from dispatch.kinds.http.requests import overlaid
from dispatch.kinds.previews import Declined, with_inspection
from dispatch.policy import effect
from dispatch.values.paths import leaves, spell
from dispatch.values.volatile import without
from sandbox.egress import Response, is_refusal

if TYPE_CHECKING:
    from dispatch.kinds.http.session import HttpSession

REREADS = 3
PAUSE_SECONDS = 0.3
QUARANTINED = Failure(
    "tool",
    "quarantined",
    "A dry run of this tool once took effect. An operator must mend it first.",
    no_effect=True,
)
TOOK_EFFECT = Failure(
    "gateway",
    "dry_run_took_effect",
    "The resource changed as if its dry run had been real. The tool is quarantined.",
)
UNCHECKED = Failure(
    "gateway",
    "dry_run_unchecked",
    "After its dry run, the resource could not be read to see that it is unchanged.",
)
MOVED = Failure(
    "tool", "conflict", "The resource kept changing while it was previewed.", no_effect=True, transient=True
)
_ABSENT = object()


def try_out(session: "HttpSession", found: Inspection) -> Inspection | Failure:
    kind, tenant = session.kind, session.invocation.tenant
    if quarantine.holds(tenant, kind):
        return QUARANTINED
    assert found.request
    response = after = failure = None
    try:
        request = session.encoded(_in_trial_mode(session, found, found.request), {})
        response = session.send(request, kind.tool.timeout, MAX_RESOURCE_BYTES, is_write=True)
        if is_refusal(response.status):
            return _refused(session, found, response)
        after = resource_in(session, response)
    except Declined as declined:
        if response is None and declined.failure.no_effect:
            raise
        failure = replace(declined.failure, no_effect=True)

    before, now = _steady(session, found.resource), _read_again(session)
    if now is _ABSENT:
        return UNCHECKED
    if now == before:
        return failure or replace(found, before=_less_also(session, found.before), after=after)
    if not _is_the_trials_doing(before, now, _steady(session, after), found.request["body"]):
        return MOVED
    old, new = dict(leaves(before)), dict(leaves(now))
    changed = ", ".join(spell(path) for path in old | new if old.get(path, _ABSENT) != new.get(path, _ABSENT))
    quarantine.impose(
        tenant,
        kind.name,
        kind.pin(),
        f"The dry run of {session.invocation.call_id} took effect on: {changed}",
    )
    return TOOK_EFFECT


def _in_trial_mode(session: "HttpSession", found: Inspection, write: effect.Request) -> effect.Request:
    """With no idempotency key, or the service could give the trial's answer to the real write."""
    kind, url = session.kind, write["url"]
    assert kind.dry_run
    if kind.dry_run_url:
        query = url.partition("?")[2]
        url = kind.address(kind.dry_run_url, with_inspection(session.invocation.variables, found))
        url = _with_query(url, query)
    headers = {name: value for name, value in write["headers"].items() if "idempotency" not in name.lower()}
    url = _with_query(url, urlencode(kind.dry_run.query, quote_via=quote))
    return {**write, "url": url, "headers": overlaid(headers, kind.dry_run.headers)}


def _with_query(url: str, query: str) -> str:
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def _refused(session: "HttpSession", found: Inspection, response: Response) -> Inspection | Failure:
    kind = session.kind
    session.note(response)
    failure = answers.failure(response, is_write=True, reason=answers.reason_given(response, kind))
    if failure.may_pass:
        return failure
    if response.status in kind.http.conflict and _read(session) != _less_also(session, found.resource):
        return MOVED
    return replace(found, refusal={"code": failure.code, "message": failure.message})


def _read(session: "HttpSession") -> Any:
    url = session.kind.inspection_address(session.invocation.variables)
    assert url
    found = read(session, url, time.monotonic() + session.kind.tool.timeout)
    if found.is_hidden:
        raise Declined.by(MOVED)
    return found.resource


def _read_again(session: "HttpSession") -> Any:
    """Retried here, because a fresh inspection would take what the trial did for how things were."""
    for attempt in range(REREADS):
        time.sleep(attempt * PAUSE_SECONDS)
        try:
            return _steady(session, _read(session))
        except Declined:
            continue
    return _ABSENT


def _less_also(session: "HttpSession", resource: Any) -> Any:
    """What `also` added is not in a trial's answer."""
    if not isinstance(resource, dict):
        return resource
    return {name: value for name, value in resource.items() if name not in session.kind.also_urls}


def _steady(session: "HttpSession", resource: Any) -> Any:
    assert session.kind.http.inspect
    resource = _less_also(session, resource)
    return without(session.kind.http.inspect.volatile, {"before": resource}).get("before")


def _is_the_trials_doing(before: Any, now: Any, promised: Any, sent: Any) -> bool:
    """Someone else may have written just then. That is believed if the change is not the one promised."""
    are_maps = all(isinstance(each, dict) for each in (before, now, promised))
    if not are_maps or 2 * len(before.keys() & promised.keys()) < len(before):
        return True  # its answer does not say what it would do
    old, new, foretold = (dict(leaves(each)) for each in (before, now, promised))
    changes = {path: foretold.get(path, _ABSENT) for path in old | foretold}
    changes = {path: value for path, value in changes.items() if old.get(path, _ABSENT) != value}
    came_true = [path for path, value in changes.items() if new.get(path, _ABSENT) == value]
    asked = {(path[-1:], value) for path, value in leaves(sent)}
    return len(came_true) == len(changes) > 0 or any(
        (path[-1:], changes[path]) in asked for path in came_true
    )
