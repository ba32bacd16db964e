"""The reference of secondkey.yaml's keys, from its JSON Schema."""

import json

from docs.generate.markdown import code, link_to, page_of, table

LEAD = """
Every key, with its default. [The catalog](catalog.md) explains the file, its units and what `apply` checks.
`secondkey init` writes the same as a JSON Schema, so that editors complete it.
"""
# The sections, in order: each model, its heading, and what stands before its table.
SECTIONS = {
    "ToolConfig": ("Tools", "An entry under `tools`."),
    "HttpConfig": ("HTTP", "`http` in a tool. See [HTTP tools](http-tools.md)."),
    "Style": ("Styles", "An entry under `http.styles`. It may be just the style's name."),
    "InspectConfig": (
        "HTTP inspection",
        "`http.inspect`. Other kinds share its keys from `id` to `volatile`.",
    ),
    "BusinessRefusal": ("Refusals", "An entry under `inspect.refuse`."),
    "DryRun": ("Dry runs", "`http.inspect.dry_run`."),
    "SqlConfig": ("SQL", "`sql` in a tool. See [SQL tools](sql-tools.md)."),
    "SandboxConfig": ("Sandbox", "`sandbox` in a tool or an MCP server. See [sandboxes](sandboxes.md)."),
    "MountConfig": ("Mounts", "An entry under `sandbox.mounts`."),
    "MockConfig": (
        "Mock tools",
        "`mock` in a tool. See [rehearsing](../guides/emulation.md).",
    ),
    "MockCase": ("Mock cases", "An entry under `mock.cases`."),
    "MockError": ("Mock errors", "`error` in a case."),
    "MockFault": (
        "Mock faults",
        "An entry under `mock.faults`. A conflict that always strikes ends `stale`.",
    ),
    "MockInspect": ("Mock inspection", "`mock.inspect`. It also takes the [preview keys](#http-inspection)."),
    "EmulateConfig": (
        "Emulation",
        "`mock.emulate`. See [rehearsing with emulated tools](../guides/emulation.md).",
    ),
    "McpServerConfig": ("MCP servers", "An entry under `mcp_servers`. See [MCP](mcp.md#guarding-a-server)."),
    "McpToolSettings": (
        "MCP tools",
        "Under a server's `tools`. It also takes any [tool key](#tools) but a kind or `conditional`.",
    ),
    "McpInspect": (
        "MCP inspection",
        "`inspect` in an MCP tool. It also takes the [preview keys](#http-inspection).",
    ),
    "CredentialConfig": (
        "Credentials",
        "An entry under `credentials`. Agents, tools and reviewers never see one.",
    ),
    "SecretHeader": ("Credential headers", "An entry under a credential's `headers`."),
    "OAuthConfig": ("OAuth", "`oauth2` in a credential. See [OAuth](oauth.md)."),
    "Rule": ("Rules", "An entry under `rules`. See [policy](../concepts/policy.md)."),
    "Approvers": ("Approvers", "`approvers` in a rule or a budget."),
    "Escalation": ("Escalation", "`escalate` in a rule or a budget."),
    "Budget": (
        "Budgets",
        "An entry under `budgets`. With `then: hold`, it takes a [rule's](#rules) keys for holds.",
    ),
    "Observation": ("Observe", "`observe`. See [observing first](../guides/observing.md)."),
    "RateLimit": ("Rate limits", "An entry under `rate_limits`."),
    "Price": ("Prices", "An entry under `prices`."),
    "NotificationsConfig": (
        "Notifications",
        "`notifications`. See [notifications](../guides/notifications.md).",
    ),
    "Channel": ("Channels", "An entry under `notifications.channels`."),
    "Webhook": ("Webhooks", "An entry under `notifications.webhooks`."),
}
# A section leaves out the keys that it shares with this one.
SHARES_WITH = {
    "MockInspect": "InspectConfig",
    "McpInspect": "InspectConfig",
    "McpToolSettings": "ToolConfig",
    "Budget": "Rule",
}
HEADINGS = ("Key", "Takes", "Default", "Meaning")
SECRETS = ("SecretReference", "StoredSecret")
WORDS = {"string": "text", "integer": "whole number", "boolean": "true or false", "number": "number"}
UNITS = {"duration": {"h": 3600, "m": 60, "s": 1}, "size": {"MB": 1024**2, "KB": 1024, " tokens": 4}}


def page(document):
    models = document["$defs"]
    assert models.keys() == {*SECTIONS, *SECRETS}, "each model needs a section"
    assert all(key["description"] for each in models.values() for key in each["properties"].values())
    parts = [LEAD, "## The top level", _table({**document, "required": ["version"]}, {})]
    for name, (heading, lead) in SECTIONS.items():
        shared = models[SHARES_WITH[name]]["properties"] if name in SHARES_WITH else {}
        parts += [f"## {heading}", lead, _table(models[name], shared)]
    return page_of("Keys of secondkey.yaml", *parts)


def in_order(model):
    return sorted(model["properties"].items(), key=lambda each: each[0] not in model.get("required", ()))


def row(name, key, *, is_required):
    return code(name), _kind(key), "required" if is_required else _default(key), key["description"]


def _table(model, shared):
    required = model.get("required", ())
    own = [(name, key) for name, key in in_order(model) if shared.get(name) != key]
    return table(HEADINGS, [row(name, key, is_required=name in required) for name, key in own])


def _kind(key):
    if name := key.get("$ref", "").rpartition("/")[2]:
        if name not in SECTIONS:
            return "`{secret: NAME}`" if name in SECRETS else "map"
        return link_to(SECTIONS[name][0])
    if values := key.get("enum") or ([key["const"]] if "const" in key else []):
        return ", ".join(f"`{each}`" for each in values if key.get("title") != "method" or each.isupper())
    if "title" in key:
        return key["title"]
    if "anyOf" in key:
        return " or ".join(map(_kind, key["anyOf"]))
    if key.get("type") == "array":
        return f"list of {_kind(key['items'])}"
    if key.get("type") == "object":
        inner = next(iter(key.get("patternProperties", {}).values()), key.get("additionalProperties"))
        return f"map of {_kind(inner)}" if isinstance(inner, dict) and inner else "map"
    bounds = (
        f", {key['minimum']:,} to {key['maximum']:,}"
        if key.get("maximum", 2**32) < 2**32 and "minimum" in key
        else ""
    )
    return ("text" if isinstance(key.get("type"), list) else WORDS.get(key.get("type"), "anything")) + bounds


def _default(key):
    if (value := key.get("default")) is None:
        return ""
    for unit, each in UNITS.get(key.get("title"), {}).items():
        if value % each == 0:
            return f"`{value // each}{unit}`"
    return f"`{json.dumps(value).replace(chr(34), '')}`"
