"""Running sandboxed tools as the pipeline would, with no database."""

import textwrap
from contextlib import closing

from dispatch.catalog.kind import Invocation
from dispatch.catalog.registry import kind_of
from dispatch.catalog.schema.document import Bundle
from tests.support.catalogs import allowed

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


def tool(source=None, *, known_credentials=None, files=None, **entry):
    """A kind. Keys that belong under `sandbox` may be given beside the tool's own."""
    own = ("effect", "timeout", "command", "builtin", "idempotent", "input")
    sandbox = {"isolation": "process"} | {key: entry.pop(key) for key in list(entry) if key not in own}
    files = {"tool.py": textwrap.dedent(source)} if source else files
    entry = {"effect": "read", "sandbox": sandbox, **({"python": "tool.py"} if files else {}), **entry}
    config = {"version": 1, "tools": {"tool": entry}, "credentials": known_credentials or {}}
    return kind_of("tool", Bundle(config=config, sources={"tool": files or {}}))


def session(kind, args=None, *, secrets=None, run="run-1", tenant="acme", expects_state=False):
    variables = {
        "args": args or {},
        "agent": {"name": "helper", "roles": ["support"]},
        "principal": {"id": "ada", "attributes": {"plan": "pro"}, "locale": "en-GB"},
    }
    traceparent = f"00-{TRACE_ID}-b7ad6b7169203331-01"
    invocation = Invocation(tenant, "call_1", run, traceparent, variables, (secrets or {}).get, expects_state)
    return closing(allowed(kind.open(invocation)))


def call(kind, args=None, **options):
    with session(kind, args, **options) as opened:
        outcome = opened.run(None, "key-1")
        print(opened.trace, opened.diagnostics[-3000:])  # shown when a test fails
        return outcome


def body(code, **entry):
    """A tool whose `run` has this body."""
    indented = textwrap.indent(textwrap.dedent(code), "    ")
    return tool(f"import os, sys, time\ndef run(args, ctx):\n{indented}\n", **entry)
