"""The reference of the environment variables. A variable's description is the string under its field."""

from accounts import identity, mail
from dispatch.kinds.sandboxed import sandboxes
from docs.generate.markdown import code, lead_and_rest, page_of, strings_under_fields, table
from sandbox.docker import engine, images
from sandbox.profile import Settings
from secondkey.environment import Environment, Limits
from secondkey.operations import telemetry
from secondkey.operations.telemetry import logs
from secondkey.runtime import limits
from secondkey_common.prose import unwrapped

ELSEWHERE = """
These are not for the server.

| Variables | Are for |
|---|---|
| `SECONDKEY_URL`, `SECONDKEY_KEY` | The [client](python-client.md), the hook and the MCP bridge. |
| `SECONDKEY_ON_BEHALF_OF` | The [hook](coding-agents.md). |
| `SECONDKEY_CONTEXT`, `SECONDKEY_TUNNELS` | Code [in a sandbox](python-tools.md). Secondkey sets them. |
"""


def page():
    traces, more_on_traces = lead_and_rest(telemetry.DESCRIPTION)
    return page_of(
        "Settings",
        *_section(Environment),
        *("## Limits", *_section(Limits), unwrapped(limits.DESCRIPTION)),
        *("## Single sign-on", *_section(identity._Given)),
        *("## Mail", *_section(mail._Given)),
        *("## Sandboxes", *_section(sandboxes._Given, Settings, engine.VARIABLES | images.VARIABLES)),
        *("## Virtual machines", *_section(sandboxes._Machines, Settings)),
        *("## Logs", *_section(logs._Given)),
        *("## Traces", traces, _table((name, "", said) for name, said in telemetry.VARIABLES.items())),
        *(more_on_traces, "## Clients and tools", ELSEWHERE),
    )


def _section(variables, defaults=None, others=None):
    """`defaults` has the defaults, if the fields do not. `others` are variables that are read directly."""
    described = strings_under_fields(variables)
    rows = [(name, "", meaning) for name, meaning in (others or {}).items()]
    for name in variables.__annotations__:
        field = variables.model_fields[name]
        rows.append(
            (field.validation_alias, _default(getattr(defaults, name, field.default)), described[name])
        )
    lead, rest = lead_and_rest(variables.__doc__)
    return lead, _table(rows), rest


def _table(rows):
    rows = [(code(name), default, meaning) for name, default, meaning in rows]
    if any(default for _, default, _ in rows):
        return table(("Variable", "Default", "Meaning"), rows)
    return table(("Variable", "Meaning"), [row[::2] for row in rows])


def _default(value):
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int):
        return f"{value:,}"
    return code(value) if isinstance(value, str) and value else ""
