"""Making an inspection from a resource and the operator's expressions."""

import hashlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from dispatch.catalog.expression_checks import CALL_VARIABLES, RESOURCE_VARIABLES, Slot
from dispatch.catalog.kind import Failure, Inspection
from dispatch.catalog.problems import Place, Problem, spelled
from dispatch.catalog.schema.preview import PreviewConfig
from dispatch.policy.cel.expressions import ExpressionError, expression
from dispatch.policy.effect import Effect
from dispatch.values.patches import differing, json_patch, merge_patch, touched

NO_VERSION = "missing"  # of a resource that does not exist yet
GIVES = {
    "id": None,
    "version": None,
    "summary": str,
    "before": None,
    "after": None,
    "patch": list,
    "link": str,
}
# These move while a call waits, so what was shown would not be what runs.
UNSTEADY = (("now",), ("run",), ("run", "calls"), ("run", "labels"))


class Declined(Exception):
    """Carries a failure out of the steps that build a request or a preview."""

    def __init__(self, error_class: str, code: str, message: str) -> None:
        self.failure = Failure(error_class, code, message, no_effect=True)

    @classmethod
    def by(cls, failure: Failure) -> "Declined":
        declined = cls(failure.error_class, failure.code, failure.message)
        declined.failure = failure
        return declined


def needs_principal() -> Declined:
    return Declined("policy", "forbidden", "This tool acts for an end user, and the call names none.")


def evaluate(key: str, source: str, variables: dict[str, Any], expect: type | None = None) -> Any:
    compiled = expression(source)
    try:
        return compiled.evaluate(variables, expect)
    except ExpressionError as error:
        if "principal" in compiled.names and "principal" not in variables:
            raise needs_principal() from None
        raise Declined(
            "tool", "tool_error", f"The tool's `{key}` could not be worked out: {error}."
        ) from None


def identifier(key: str, source: str, variables: dict[str, Any]) -> str:
    value = evaluate(key, source, variables)
    if type(value) not in (str, int) or value == "":
        raise Declined("tool", "tool_error", f"The tool's `{key}` must give a string that is not empty.")
    return str(value)


def with_inspection(variables: dict[str, Any], found: Inspection | Effect) -> dict[str, Any]:
    return variables | (
        {} if found.version is None else {"resource": found.resource, "version": found.version}
    )


def inspect_resource(
    config: PreviewConfig,
    variables: dict[str, Any],
    resource: Any,
    *,
    id: str,
    etag: str = "",
    as_sent: Callable[[Any], Any] | None = None,
) -> Inspection:
    """`resource` is None when the call would create it. `id` and `etag` stand in for absent expressions."""
    variables = {**variables, "resource": resource}
    if resource is None:
        version = NO_VERSION
    elif config.version:
        version = identifier("version", config.version, variables)
    else:
        version = etag or hashlib.sha256(json.dumps(resource, sort_keys=True).encode()).hexdigest()
    variables["version"] = version
    id = identifier("id", config.id, variables) if config.id else id
    for refusal in config.refuse:
        if evaluate("refuse", refusal.when, variables, bool):
            return Inspection(
                id, version, resource, refusal={"code": refusal.code, "message": refusal.message}
            )
    summary = evaluate("summary", config.summary, variables, str) if config.summary else ""
    link = evaluate("link", config.link, variables, str) if config.link else ""
    before, after = _effect(config, variables, as_sent)
    is_web = link.lower().startswith(("https://", "http://"))
    return Inspection(
        id,
        version,
        resource,
        summary,
        before,
        after,
        link if is_web else "",
        volatile=config.volatile,
        inferred=config.inferred,
    )


def undescribed(declined: Declined, resource: Any, *, id: str) -> Inspection | Failure:
    """A resource was found, but not described. As a refusal, that is told only to a caller who is authorized.

    Otherwise arguments chosen to make an expression fail would probe other people's objects.
    """
    failure = declined.failure
    if failure.may_pass:
        return failure
    return Inspection(id, "unknown", resource, refusal={"code": failure.code, "message": failure.message})


def reads_principal(config: PreviewConfig, *more: str | None) -> bool:
    sources = [getattr(config, key) for key in GIVES] + [refusal.when for refusal in config.refuse]
    return any("principal" in expression(source).names for source in (*sources, *more) if source)


def _effect(
    config: PreviewConfig, variables: dict[str, Any], as_sent: Callable[[Any], Any] | None
) -> tuple[Any, Any]:
    before = evaluate("before", config.before, variables) if config.before else variables["resource"]
    if config.patch:
        try:
            return differing(before, json_patch(before, evaluate("patch", config.patch, variables)))
        except ValueError:
            return None, None  # the service may read it otherwise, and a guess would mislead
    if not config.after:
        return before if config.before else None, None
    after = evaluate("after", config.after, variables)
    after = as_sent(after) if as_sent else after
    if config.replaces:
        return before, after
    if not config.before or config.inferred:
        # The digest binds the preview, so showing more would void approvals that `version` lets stand.
        before = touched(before, after)
    return before, merge_patch(before, after)


def preview_problems(config: PreviewConfig, place: Place, schema: dict[str, Any]) -> Iterator[Problem]:
    everything = CALL_VARIABLES | RESOURCE_VARIABLES
    for key, gives in GIVES.items():
        if (source := getattr(config, key)) is not None:
            variables = everything - {"version"} if key == "version" else everything
            yield from shown_problems(Slot((*place, key), source, gives), schema, variables)
    if config.patch and config.after:
        yield Problem((*place, "patch"), "give either `after` or `patch`")
    for index, refusal in enumerate(config.refuse):
        slot = Slot((*place, "refuse", index, "when"), refusal.when, bool)
        yield from (*slot.own_problems(), *slot.problems_with(schema, everything))


def shown_problems(slot: Slot, schema: dict[str, Any], variables: frozenset[str]) -> Iterator[Problem]:
    """Those of an expression whose answer a reviewer approves."""
    yield from (*slot.own_problems(), *slot.problems_with(schema, variables))
    compiled = slot.compiled()
    for path in UNSTEADY:
        if compiled and any(read[:2] == path for read in compiled.syntax.reads):
            yield Problem(slot.place, f"it reads {'.'.join(path)}, which changes between review and effect")


def as_messages(problems: Iterator[Problem]) -> list[str]:
    """In the form that `Kind.problems` gives."""
    return [f"{spelled(problem.place)}: {problem.message}" for problem in problems if not problem.is_warning]
