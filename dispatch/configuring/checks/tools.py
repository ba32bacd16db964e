"""What `apply` asks of tools and credentials, beyond their form."""

import re
from collections.abc import Iterator

from django.conf import settings

from dispatch.catalog.expression_checks import CALL_VARIABLES, RESOURCE_VARIABLES, Slot
from dispatch.catalog.in_force import Catalog, Tool
from dispatch.catalog.problems import Place, Problem, warning
from dispatch.catalog.registry import KINDS, kinds_named
from dispatch.configuring.loading.shape import secrets_named
from dispatch.values.names import portable_name
from dispatch.values.schemas import SchemaError

TOOL_NAME = re.compile(r"\w([\w./ -]{0,126}\w)?", re.ASCII)
SECRET_NAME = re.compile(r"\w[\w.-]{0,149}", re.ASCII)
OAUTH_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")


def check_tools(catalog: Catalog, problems: list[Problem]) -> list[Tool]:
    """Adds to `problems`, and returns the tools that are sound enough to check rules against."""
    if len(catalog.tools) > settings.MAX_TOOLS:
        limit = f"{settings.MAX_TOOLS:,} (SECONDKEY_MAX_TOOLS)"
        problems.append(Problem(("tools",), f"there are {len(catalog.tools):,} tools; the most is {limit}"))
        return []
    unread = {problem.place[:2] for problem in problems}
    problems += [*_name_problems(catalog), *_credential_problems(catalog)]
    sound = []
    for name, tool in catalog.tools.items():
        place = ("tools", name)
        if place in unread:
            continue
        if fatal := list(_unbuildable(tool, place)):
            problems += fatal
            continue
        sound.append(tool)
        problems += [
            *_kind_problems(tool, place),
            *_flag_problems(tool, place),
            *_guard_problems(tool, place),
        ]
    return sound


def variables_of(tool: Tool) -> frozenset[str]:
    """What an expression that is evaluated after the inspection may read."""
    return CALL_VARIABLES | RESOURCE_VARIABLES if tool.kind.inspects else CALL_VARIABLES


def _name_problems(catalog: Catalog) -> Iterator[Problem]:
    owners: dict[str, str] = {}
    for name in catalog.tools:
        if not TOOL_NAME.fullmatch(name):
            yield Problem(
                ("tools", name),
                "a name is up to 128 letters, digits and _, with . - / or spaces only between them",
            )
        elif (other := owners.setdefault(alias := portable_name(name), name)) != name:
            yield Problem(("tools", name), f"some providers would know both it and {other} as {alias}")


def _credential_problems(catalog: Catalog) -> Iterator[Problem]:
    for name, credential in catalog.config.credentials.items():
        place = ("credentials", name)
        if not (credential.secrets or credential.ca or credential.oauth2):
            yield Problem(place, "give it a secret, headers, oauth2, a ca or a client_cert")
        if credential.oauth2 and credential.secret:
            yield Problem((*place, "secret"), "with oauth2, the client's secret goes in that section")
        if credential.oauth2 and not OAUTH_NAME.fullmatch(name):
            yield Problem(
                place, "its name is a part of its redirect URI, so use up to 64 letters, digits and _.-"
            )
        for at, secret in secrets_named(credential):
            if not SECRET_NAME.fullmatch(secret):
                message = "must be the name of a secret, whose value you give to `secondkey secret set NAME`"
                yield Problem((*place, *at), message)
        headers = [
            each.lower()
            for each in (
                *[credential.header] * bool(credential.secret or credential.oauth2),
                *credential.headers,
            )
        ]
        if len(set(headers)) < len(headers):
            yield Problem((*place, "headers"), "it sets one header twice")


def _unbuildable(tool: Tool, place: Place) -> Iterator[Problem]:
    kinds = kinds_named(tool.config)
    if len(kinds) != 1:
        has = " and ".join(kinds) or "none"
        written = [kind for kind in (*KINDS, "builtin") if kind != "mcp"]
        yield Problem(place, f"a tool has exactly one of {', '.join(written)}; this has {has}")
        return
    for key in ("input", "output"):
        try:
            getattr(tool, key)
        except SchemaError as error:
            yield Problem((*place, key), str(error))


def _kind_problems(tool: Tool, place: Place) -> Iterator[Problem]:
    for found in tool.kind.problems():
        # A kind may begin its message with the key that it is about, as in "http.url: ...".
        key, _, rest = found.partition(": ")
        parts = re.findall(r"[\w-]+", key) if re.fullmatch(r"[\w.\[\]-]+", key) and rest else []
        if parts and parts[0] in tool.config.model_fields_set:
            yield Problem((*place, *(int(part) if part.isdecimal() else part for part in parts)), rest)
        else:
            yield Problem(place, found)


def _flag_problems(tool: Tool, place: Place) -> Iterator[Problem]:
    config = tool.config
    if config.conditional and config.effect == "read":
        yield Problem((*place, "conditional"), "only a write can be conditional")
    elif config.conditional and not tool.kind.inspects:
        yield Problem((*place, "conditional"), "it needs an inspection, which gives the version to hold to")
    if config.high_impact and config.effect == "read":
        yield warning(
            (*place, "high_impact"),
            "every call is held, but as a read it is still retried and run in parallel; "
            "if it changes anything, say effect: write",
        )
    if "sandbox" in config.model_fields_set and not tool.kind.takes_sandbox:
        yield Problem((*place, "sandbox"), f"{kinds_named(config)[0]} tools do not run in a sandbox")


def _guard_problems(tool: Tool, place: Place) -> Iterator[Problem]:
    answer = set(tool.kind.answer_variables)
    for key, more in (("authorize", set()), ("authorize_result", {"result"}), ("failed_when", answer)):
        if (source := getattr(tool.config, key)) is not None:
            slot = Slot((*place, key), source, bool)
            yield from slot.own_problems()
            yield from slot.problems_with(tool.kind.input_schema(), variables_of(tool) | more)
