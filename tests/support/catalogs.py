"""Loading a configuration as `apply` does, and calling one of its tools without the pipeline."""

import json

from dispatch.config.load import load
from dispatch.kinds.base import Invocation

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
    return kind.open(
        Invocation("default", call_id, "run_1", TRACEPARENT, variables_for(args), (secrets or {}).get)
    )
