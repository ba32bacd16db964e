"""Loading a configuration as `apply` does, and calling one of its tools without the pipeline."""

import json

from dispatch.catalog.kind import Invocation
from dispatch.configuring.load import load
from dispatch.policy import judge
from dispatch.policy.effect import Effect

TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def write_config(folder, **sections):
    path = folder / "secondkey.json"
    path.write_text(json.dumps({"version": 1, **sections}, indent=1))
    return path


def load_kind(folder, tool, **sections):
    return load(write_config(folder, tools={"it": tool}, **sections)).catalog.tools["it"].kind


def taking(**types):
    """An input schema that requires these arguments."""
    properties = {name: {"type": each} for name, each in types.items()}
    return {"type": "object", "properties": properties, "required": list(types)}


def variables_for(args, principal="ann"):
    variables = {"args": args, "run": {"name": "r", "labels": [], "calls": 1}, "now": "2026-01-02T03:04:05Z"}
    return variables | ({"principal": {"id": principal}} if principal else {})


def open_session(kind, args, *, secrets=None, call_id="call_1"):
    invocation = Invocation(
        "default", call_id, "run_1", TRACEPARENT, variables_for(args), (secrets or {}).get
    )
    return allowed(kind.open(invocation))


def allowed(session):
    """Its `run` takes an inspection, and is given a Start for that effect."""
    run, variables = session.run, session.invocation.variables

    def run_inspected(found, key):
        seen = {name: getattr(found, name) for name in ("request", "resource", "version")} if found else {}
        seen = seen or {"request": session.kind.request(variables)}
        effect = Effect(
            arguments=variables["args"], principal=variables.get("principal"), tool_version="", **seen
        )
        return run(judge.resume(effect, None), key)

    session.run = run_inspected
    return session
