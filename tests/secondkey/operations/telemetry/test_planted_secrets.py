"""Secrets are planted along a call's path, then looked for in all that the gateway keeps or sends."""

import base64
import json
import os
import secrets
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import psycopg
import pytest

from tests.support.clients import http
from tests.support.collector import collector
from tests.support.processes import Instance
from tests.support.shop import WatchedShop
from tests.support.upstream import scripted_upstream
from tests.support.waiting import eventually

# Lower-case and one word each, so that a text index would hold them whole.
PLANTED = {
    name: f"planted{secrets.token_hex(12)}"
    for name in ("argument", "result", "resource", "stderr", "credential")
}
DETECTED = {
    name: "ghp_" + secrets.token_hex(18) for name in ("argument", "result", "task", "comment", "tool name")
}
SECRETS = {**PLANTED, **{f"key in {name}": value.removeprefix("ghp_") for name, value in DETECTED.items()}}
ARGUMENTS = {"pin": PLANTED["argument"], "note": f"the key is {DETECTED['argument']}"}
REDACT = ["pin", "iban"]
NOISY = """
import sys

def run(args, ctx):
    print(args, args["pin"], ctx.http("GET", args["url"]).text, file=sys.stderr)
    if args.get("then") == "raise":
        raise ValueError(f"bad pin {args['pin']}")
    if args.get("then") == "fail":
        ctx.fail("bad_pin", f"bad pin {args['pin']}")
    return f"used {args['pin']}"
"""
STORE = """
import json, sys
from secondkey.startup import set_up_django
set_up_django()
from accounts.actions import set_secret
for name, value in json.loads(sys.argv[1]).items():
    set_secret("default", name, value, actor="cli")
"""


def echo(status):
    def answer(seen):
        request = {"heard": seen.body.decode(), "at": seen.target, "by": seen.headers["Authorization"]}
        return status, {**request, "iban": PLANTED["result"], "text": f"use {DETECTED['result']}"}

    return answer


def tools_for(upstream):
    common = {"input": {"type": "object", "additionalProperties": True}, "redact": REDACT, "retries": 0}
    inspect = {
        "url": f"{upstream.url}/account",
        "summary": '"Pay with " + args.pin + " from " + resource.iban',
    }
    http_tools = {
        "pay": ("write", {"method": "POST", "url": f"{upstream.url}/ok", "inspect": inspect}),
        "refused": ("write", {"method": "POST", "url": f"{upstream.url}/refused"}),
        "broken": ("write", {"method": "POST", "url": f"{upstream.url}/broken"}),
        "look_up": ("read", {"url": f"{upstream.url}/by/{{pin}}"}),
    }
    tools = {
        name: {**common, "effect": effect, "http": {**request, "credential": "bank"}}
        for name, (effect, request) in http_tools.items()
    }
    tools["pay"]["high_impact"] = True
    for name in ("pay", "look_up"):
        tools[name]["input"] = {
            **common["input"],
            "properties": {"pin": {"type": "string"}},
            "required": ["pin"],
        }
    sandbox = {"isolation": "none", "egress": [upstream.host]}
    return tools | {"noisy": {**common, "effect": "read", "python": "noisy.py", "sandbox": sandbox}}


def furnish(instance, upstream):
    upstream.routes |= {
        "GET /account": (200, {"iban": PLANTED["resource"]}),
        "GET /diagnostics": (200, {"said": PLANTED["stderr"]}),
        f"GET /by/{PLANTED['argument']}": echo(200),
        **{
            f"POST /{name}": echo(status) for name, status in (("ok", 200), ("refused", 400), ("broken", 500))
        },
        **dict.fromkeys(("POST /chat", "POST /hook"), (200, {})),
    }
    everything = {
        "events": ["held", "decided", "finished", "unknown"],
        "calls": "all",
        "private_hosts": [upstream.host],
    }
    notifications = {
        "channels": {"chat": {"url": {"secret": "CHAT"}, **everything}},
        "webhooks": {"hook": {"url": {"secret": "HOOK"}, "signing": {"secret": "SIGNING"}, **everything}},
    }
    stored = {
        "BANK": PLANTED["credential"],
        "CHAT": f"json://{upstream.host}/chat",
        "HOOK": f"{upstream.url}/hook",
        "SIGNING": "whsec_" + base64.b64encode(bytes(32)).decode(),
    }
    (instance.folder / "noisy.py").write_text(NOISY)
    with WatchedShop() as shop:
        credentials = shop.config()["credentials"] | {"bank": {"hosts": [upstream.host], "secret": "BANK"}}
        instance.guard(shop, tools=tools_for(upstream), credentials=credentials, notifications=notifications)
    subprocess.run(
        [sys.executable, "-c", STORE, json.dumps(stored)], env=os.environ | instance.settings, check=True
    )


def make_calls(agent, reviewer, upstream):
    agent.request("PUT", "/runs/it", {"task": f"Pay with {DETECTED['task']}"})
    approved = agent.call("pay", ARGUMENTS, run="it")
    reviewer.post(f"/approvals/{approved['id']}/reveal")
    reviewer.approve(approved, comment=f"ok {DETECTED['comment']}")
    calls = [agent.outcome(approved)]
    reviewer.edit(edited := agent.call("pay", ARGUMENTS, run="edited"), {**ARGUMENTS, "more": 1})
    again = eventually(lambda: (now := agent.now(edited))["status"] == "pending_approval" and now)
    reviewer.reject(again, reason=f"{PLANTED['argument']} is wrong")
    calls += [
        agent.outcome(edited),
        *(agent.call(tool, ARGUMENTS) for tool in ("look_up", "refused", "broken")),
    ]
    noisy = {**ARGUMENTS, "url": f"{upstream.url}/diagnostics"}
    calls += [agent.call("noisy", {**noisy, "then": then}) for then in ("return", "raise", "fail")]
    calls += [
        agent.call("pay", {"pin": [PLANTED["argument"]]}),
        agent.call("pay", json.dumps(ARGUMENTS)[:-1]),
        agent.call(DETECTED["tool name"], ARGUMENTS),
    ]
    assert [call["status"] for call in calls] == [
        *("succeeded", "rejected", "succeeded", "failed", "unknown"),
        *("succeeded", "failed", "failed", "invalid", "invalid", "invalid"),
    ]
    return calls


def every_row(instance):
    """By table."""
    if url := instance.settings["SECONDKEY_DATABASE_URL"]:
        connection, listing = (
            psycopg.connect(url),
            "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
        )
    else:
        connection = sqlite3.connect(instance.folder / "data" / "secondkey.sqlite3")
        listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
    with closing(connection):
        tables = [name for (name,) in connection.execute(listing).fetchall()]
        return {name: repr(connection.execute(f'SELECT * FROM "{name}"').fetchall()) for name in tables}


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    settings = {"SECONDKEY_LOG_FORMAT": "json", "SECONDKEY_LOG_LEVEL": "DEBUG"}
    folder = tmp_path_factory.mktemp("planted")
    with (
        collector() as spans,
        scripted_upstream() as upstream,
        Instance(folder, **settings, **spans.settings) as instance,
    ):
        furnish(instance, upstream)
        server, auditor = instance.serve(), instance.reviewer
        calls = make_calls(instance.agent, auditor, upstream)

        def told(target):
            return "\n".join(seen.body.decode() for seen in upstream.seen if seen.target == target)

        eventually(lambda: all(call["id"] in told(target) for call in calls for target in ("/chat", "/hook")))
        places = {
            "notifications": told("/chat"),
            "webhooks": told("/hook"),
            "the calls' export": auditor.get("/audit/export", format="jsonl").text,
            "the calls' spreadsheet": auditor.get("/audit/export", format="csv").text,
            "the events' export": auditor.get("/audit/export", what="events").text,
            "the whole log": instance.run("audit", "export", "--log").stdout,
            "traces": "".join(auditor.get(f"/audit/calls/{call['id']}").text for call in calls),
            "receipts": "".join(auditor.get(f"/audit/calls/{call['id']}/receipt").text for call in calls),
            "metrics": http()
            .get(f"{instance.url}/metrics", headers={"Authorization": f"Bearer {auditor.bearer}"})
            .text,
        }
        # While the server runs, so that SQLite's write-ahead log is among them.
        files = {
            each.name: each.read_bytes().decode("latin-1")
            for each in (folder / "data").iterdir()
            if each.is_file()
        }
        server.stop()
        places |= {
            "logs": server.output,
            "spans": b"".join(seen.body for seen in spans.seen).decode("latin-1"),
        }
        sent = "".join(f"{seen.target}{seen.headers}{seen.body}" for seen in upstream.seen)
        return SimpleNamespace(places=places, files=files, tables=every_row(instance), calls=calls, sent=sent)


def leaks(places):
    return [
        f"the {name}, in {place}: {text[max(0, at - 120) : at + 60]!r}"
        for place, text in places.items()
        for name, secret in SECRETS.items()
        if (at := text.find(secret)) >= 0
    ]


def test_the_secrets_did_travel_and_each_place_did_hear_of_the_calls(after):
    assert all(
        secret in after.sent for secret in (PLANTED["argument"], PLANTED["credential"], DETECTED["argument"])
    )
    signs = {"the events' export": "run.updated", "metrics": 'tool="noisy"'}
    assert [
        place for place, text in after.places.items() if signs.get(place, after.calls[0]["id"]) not in text
    ] == []
    assert after.calls[0]["id"] in after.tables["audit_event"]


def test_no_secret_is_in_any_log_export_span_metric_or_notification(after):
    assert leaks(after.places) == []


def test_no_secret_is_in_any_table_or_in_the_data_folder(after):
    assert leaks(after.tables | after.files) == []


def test_no_secret_goes_back_to_the_model(after):
    assert leaks({call["id"]: json.dumps(call) for call in after.calls}) == []


def test_each_call_ends_with_one_line_of_json_that_names_its_trace(after):
    said = after.places["logs"].splitlines()  # with stdout, where it says that it starts and stops
    lines = [json.loads(line) for line in said if not line.startswith("Secondkey is ")]
    endings = {line["call_id"]: line for line in lines if line["logger"] == "secondkey.calls"}
    assert {id: line["status"] for id, line in endings.items()} == {
        call["id"]: call["status"] for call in after.calls
    }
    assert all(len(line["trace_id"]) == 32 for line in endings.values())
