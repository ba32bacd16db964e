"""Python tools as their authors meet them. The `process` rung serves, since it starts fastest."""

import json
import os
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

import pytest
from pydantic import ValidationError

from dispatch.catalog.kind import Conflict, Inspection, Success
from sandbox.guest import wire
from tests.support.certificates import Authority
from tests.support.needs import ROOT
from tests.support.ports import free_port
from tests.support.sandboxes import TRACE_ID, body, call, session, tool
from tests.support.upstream import scripted_upstream
from tests.support.waiting import eventually

pytestmark = [pytest.mark.no_database, pytest.mark.usefixtures("bubblewrap")]

RUN = "def run(args, ctx): pass\n"


@pytest.fixture
def upstream():
    with scripted_upstream() as server:
        server.routes = {"POST /ok": (200, {}), "POST /refused": (422, {}), "POST /broken": (500, {})}
        yield server


def inspected(source, **entry):
    with session(tool(f"{RUN}def inspect(args, ctx): {source}", **entry)) as opened:
        return opened.inspect()


def test_inspect_and_run_share_one_sandbox_and_ctx_has_what_the_contract_says():
    kind = tool(
        """
        looks = []
        def inspect(args, ctx):
            looks.append(ctx.version)
            return {"id": 7, "version": 3, "summary": "Close it", "before": {"open": True}, "link": "x:"}
        async def run(args, ctx):
            names = "tenant principal roles call_id trace_id locale idempotency_key version".split()
            return [looks, ctx.principal.id, *(getattr(ctx, name) for name in names)]
        """
    )
    with session(kind) as opened:
        inspection = opened.inspect()
        assert inspection == Inspection("7", "3", summary="Close it", before={"open": True})
        looks, principal_id, tenant, principal, *rest = opened.run(inspection, "key-1").value
    assert (looks, principal_id, tenant, principal["attributes"]) == ([None], "ada", "acme", {"plan": "pro"})
    assert rest == [["support"], "call_1", TRACE_ID, "en-GB", "key-1", "3"]


def test_an_inspection_may_find_nothing_refuse_or_leave_its_version_to_the_resource():
    assert inspected("return None") is None
    refusal = {"code": "closed", "message": "It is closed."}
    assert inspected(f"return {{'id': 'a', 'refusal': {refusal}}}").refusal == refusal
    assert (
        len({inspected(f"return {{'id': 'a', 'resource': {number}}}").version for number in (1, 2, 1)}) == 2
    )


@pytest.mark.parametrize(
    "value", ["[]", "{}", "{'id': 'a', 'sumary': ''}", "{'id': 'a', 'refusal': 1}", "{1}"]
)
def test_a_malformed_inspection_is_a_failure(value):
    assert inspected(f"return {value}").code == "invalid_result"


def test_dates_decimals_and_uuids_become_strings_and_other_values_are_unusable():
    code = """
        import datetime, decimal, uuid
        return datetime.date(2030, 1, 2), decimal.Decimal("1.10"), uuid.UUID(int=1)
    """
    assert call(body(code)).value == ["2030-01-02", "1.10", "00000000-0000-0000-0000-000000000001"]
    assert call(body("return object()", effect="write")) == Success(
        unusable="The tool returned a value that is not JSON."
    )


def test_a_traceback_goes_to_the_diagnostics_and_not_to_the_model():
    with session(body("raise KeyError('db.internal')")) as opened:
        assert opened.run(None, "key").message == "The tool failed with KeyError."
    assert "raise KeyError('db.internal')" in opened.diagnostics


def test_fail_and_conflict_pass_through_except_exception():
    guarded = "try:\n    ctx.{}\nexcept Exception:\n    return 'swallowed'"
    failure = call(body(guarded.format("fail('too_late', 'It has shipped.')"), effect="write"))
    assert (failure.code, failure.message, failure.no_effect) == ("too_late", "It has shipped.", True)
    assert call(body(guarded.format("conflict()"), effect="write")) == Conflict()


@pytest.mark.parametrize(
    ("code", "error", "no_effect"),
    [
        ("post('/refused')", "tool_error", True),
        ("ctx.http('POST', 'http://127.0.0.1:1/')", "egress_denied", True),
        ("ctx.http('POST', args['closed'])", "unreachable", True),
        ("post('/broken')", "tool_error", False),
        ("post('/ok'); post('/refused')", "tool_error", False),
        ("post('/ok'); ctx.http('POST', 'http://127.0.0.1:1/')", "egress_denied", False),
        ("post('/ok'); ctx.http('POST', args['closed'])", "unreachable", False),
        ("post('/ok'); 1 / 0", "tool_error", False),
        ("1 / 0", "tool_error", False),
        ("os._exit(0)", "tool_error", False),
        ("b'x' * 10**9", "out_of_memory", False),
    ],
)
def test_a_write_has_no_effect_only_when_that_is_certain(upstream, code, error, no_effect):
    closed = f"127.0.0.1:{free_port()}"
    post = "post = lambda path: ctx.http('POST', args['url'] + path).raise_for_status()\n"
    kind = body(post + code, effect="write", egress=[upstream.host, closed])
    failure = call(kind, {"url": upstream.url, "closed": f"http://{closed}/"})
    assert (failure.code, failure.no_effect) == (error, no_effect)
    assert "127.0.0.1" not in failure.message


@pytest.mark.parametrize("opening", [{"isolation": "none"}, {"lifetime": "run"}])
def test_a_refused_request_proves_nothing_where_the_host_does_not_see_every_effect(opening):
    assert not call(body("ctx.http('POST', 'http://127.0.0.1:1/')", effect="write", **opening)).no_effect


def test_an_inspection_only_reads_unless_the_tool_opts_in(upstream):
    source = f"return {{'id': ctx.http('POST', '{upstream.url}/ok').status}}"
    assert (inspected(source, egress=[upstream.host]).code, upstream.seen) == ("egress_denied", [])
    assert inspected(source, egress=[upstream.host], inspect_egress="any").id == "200"


def test_ctx_http_encodes_requests_and_each_is_in_the_trace(upstream):
    upstream.routes["GET /large"] = (200, b"x" * 5000)
    code = """
        ctx.http("POST", args["url"] + "/ok", params={"q": "a b"}, json={"n": 1})
        answer = ctx.http("post", args["url"] + "/refused", data={"k": "v&"})
        try:
            ctx.http("GET", args["url"] + "/large")
        except ctx.HttpError as error:
            return answer.status, answer.ok, answer.headers["Content-Type"], answer.json(), error.reason
    """
    with session(body(code, egress=[upstream.host], output="2KB"), {"url": upstream.url}) as opened:
        assert opened.run(None, "key").value == [422, False, "application/json", {}, "too_large"]
    assert [(seen.target, seen.body) for seen in upstream.seen[:2]] == [
        ("/ok?q=a+b", b'{"n": 1}'),
        ("/refused", b"k=v%26"),
    ]
    assert TRACE_ID in upstream.seen[0].headers["traceparent"]
    assert [(entry["path"], entry["status"]) for entry in opened.trace["requests"]] == [
        ("/ok", 200),
        ("/refused", 422),
        ("/large", 200),
    ]


@pytest.mark.parametrize(
    ("entry", "given"),
    [
        ({"egress": ["shop.test:443"]}, ["shop"]),
        ({"egress": ["eu.cdn.test:443", "shop.test:80"]}, ["cdn"]),
        ({"egress": ["*:443"]}, []),
        ({"egress": ["*:443"], "credentials": ["shop"]}, ["shop"]),
        ({"egress": ["shop.test:443"], "credentials": []}, []),
    ],
)
def test_a_tool_gets_the_credentials_of_hosts_it_names_and_a_wider_wildcard_gets_none(entry, given):
    known = {"shop": {"hosts": ["shop.test"], "secret": "A"}, "cdn": {"hosts": ["*.cdn.test"], "secret": "B"}}
    assert list(tool(RUN, known_credentials=known, **entry).bound()["credentials"]) == given


def test_a_secret_reaches_only_the_tool_that_lists_it():
    listed = body("return os.environ.get('PASSWORD')", env={"PASSWORD": {"secret": "DB"}})
    assert call(listed, secrets={"DB": "hunter2"}).value == "hunter2"
    assert call(body("return os.environ.get('PASSWORD')"), secrets={"DB": "hunter2"}).value is None
    assert call(listed).code == "missing_secret"


def test_reviewers_are_told_of_every_opening():
    openings = {"tunnels": ["db.test:5432"], "env": {"P": {"secret": "DB"}}, "inspect_egress": "any"}
    kind = tool(
        f"{RUN}inspect = run", mounts=[{"source": "/srv", "target": "/data"}], lifetime="run", **openings
    )
    told = " ".join(kind.openings("none"))
    assert all(
        word in told for word in ("no isolation", "db.test:5432", "DB", "/srv", "any request", "shares")
    )
    assert list(tool(RUN).openings("container")) == []


def test_https_goes_through_the_proxy_to_listed_hosts_only(tmp_path):
    authority = Authority()
    code = """
        import ssl, urllib.request
        context = ssl.create_default_context(cadata=args["ca"])
        return urllib.request.urlopen(args["url"], context=context).read().decode()
    """
    with scripted_upstream(authority.server_context("localhost", tmp_path)) as server:
        server.routes["GET /"] = (200, b"hello")
        kind = body(code, effect="write", tunnels=[f"localhost:{server.server_port}"])
        with session(
            kind, {"url": f"https://localhost:{server.server_port}/", "ca": authority.pem}
        ) as opened:
            assert opened.run(None, "key").value == "hello"
        refused = call(kind, {"url": server.url, "ca": authority.pem})
    assert (refused.code, refused.no_effect, len(server.seen)) == ("egress_denied", True, 1)
    assert [(entry["method"], entry["received"] > 0) for entry in opened.trace["requests"]] == [
        ("TUNNEL", True)
    ]


def test_a_vendors_sdk_works_unmodified_through_a_tunnel(on_rung, tmp_path, open_folder):
    rung = on_rung("container")  # whose engine can mount the SDK from wherever the checkout is
    (open_folder / "ca.pem").write_text((authority := Authority()).pem)
    mounts = [
        {"source": str(open_folder), "target": "/trust"},
        {"source": str(Path(find_spec("boto3").origin).parents[1]), "target": "/packages"},
    ]
    code = """
        sys.path.append("/packages")
        import boto3
        return boto3.client("sqs").send_message(QueueUrl="orders", MessageBody="hello")["MessageId"]
    """
    with scripted_upstream(authority.server_context("localhost", tmp_path)) as server:
        server.routes["POST /"] = (200, {"MessageId": "message-1"})
        host = f"localhost:{server.server_port}"
        env = {"AWS_ENDPOINT_URL": f"https://{host}", "AWS_CA_BUNDLE": "/trust/ca.pem"}
        env |= {"AWS_DEFAULT_REGION": "test", "AWS_EC2_METADATA_DISABLED": "true"}
        env |= {"AWS_ACCESS_KEY_ID": "key-id", "AWS_SECRET_ACCESS_KEY": {"secret": "AWS"}}
        # Any port, so that none is forwarded and the proxy is the only way out.
        kind = body(code, isolation=rung, mounts=mounts, tunnels=["localhost:*"], env=env)
        assert call(kind, secrets={"AWS": "hunter2"}) == Success("message-1")
    (seen,) = server.seen
    assert "Credential=key-id/" in seen.headers["Authorization"]
    assert json.loads(seen.body)["MessageBody"] == "hello"


def test_a_socket_that_would_block_is_not_taken_for_the_limit_on_processes():
    reads = "import socket; ends = socket.socketpair(); ends[0].recv(1, socket.MSG_DONTWAIT)"
    assert call(body(reads)).code == "tool_error"
    starts = "import subprocess; [subprocess.Popen(['sleep', '600']) for _ in range(20)]"
    assert call(body(starts, pids=8)).code == "too_many_processes"


def test_tunnels_carry_only_so_much(upstream):
    upstream.routes["GET /"] = (200, b"x" * 1_000_000)
    code = "import urllib.request; return len(urllib.request.urlopen(args['url']).read())"
    kind = body(code, tunnels=[upstream.host], transfer="100KB")
    assert call(kind, {"url": upstream.url}).code == "transfer_too_large"


@pytest.mark.parametrize(
    "frame",
    [
        wire.pack({"type": "unheard of"}),
        wire.pack({"type": "reply", "step": 99, "outcome": "ok"}),
        wire.pack({"type": "reply", "step": 2, "outcome": ["ok"]}),
        wire.pack({"type": "reply", "step": 2, "outcome": "limit", "limit": {}}),
        wire.pack({"type": "http", "method": 1, "url": None}),
        wire.pack({"type": "open", "id": [], "target": ""}),
        wire.pack(["not an object"]),
        wire.PREFIX.pack(wire.MAGIC, 2**31, 0),
        wire.PREFIX.pack(wire.MAGIC, 20_000, 0) + b"[" * 20_000,
    ],
    ids=range(9),
)
def test_a_malformed_frame_ends_the_sandbox(frame):
    code = "os.write(ctx.http._send.__self__.replies, bytes.fromhex(args['frame'])); time.sleep(600)"
    assert call(body(code), {"frame": frame.hex()}).code == "protocol_error"


def test_the_process_rung_refuses_listed_system_calls():
    code = "try:\n    os.memfd_create('x')\nexcept OSError as error:\n    return error.strerror"
    assert call(body(code)).value == "Operation not permitted"


def test_the_process_rung_confines_for_a_worker_that_is_not_root():
    # Everything is imported first, because this user may not be able to read the checkout.
    script = """if True:
        import os, sandbox.box, sandbox.profile, encodings.idna
        from sandbox.rungs import local, trials
        rung = local.Bubblewrap(sandbox.profile.Settings("tests"))
        rung.check()
        os.geteuid() or (os.setgroups([]), os.setgid(54321), os.setuid(54321))
        trials.TRIALS = [each for each in trials.TRIALS if each.function in ("confined", "memory", "pids")]
        print(os.geteuid() > 0, list(trials.try_rung("process", rung)))
    """
    output = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT)
    assert output == "True [('files and network', ''), ('memory', ''), ('pids', '')]\n"


def test_a_folder_has_its_modules_and_data():
    main = "import rates\nfrom .lib import tax\ndef run(args, ctx): return rates.load() + tax.RATE"
    rates = "import pathlib\ndef load(): return int(pathlib.Path(__file__).with_name('r.json').read_text())"
    kind = tool(files={"main.py": main, "rates.py": rates, "r.json": "40", "lib/tax.py": "RATE = 2"})
    assert (kind.problems(), call(kind).value) == ([], 42)


def test_a_read_can_be_stopped_from_another_thread(upstream):
    with session(
        body(f"ctx.http('POST', '{upstream.url}/ok'); time.sleep(600)", egress=[upstream.host], timeout=600)
    ) as opened:
        threading.Thread(target=lambda: eventually(lambda: upstream.seen) and opened.stop()).start()
        assert "shut down" in opened.run(None, "key").message


def test_with_no_isolation_it_still_has_a_clean_environment_and_leaves_nothing(monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "secret")
    code = "child = os.fork() or time.sleep(600)\nreturn os.getcwd(), child, 'HOST_ONLY' in os.environ"
    folder, child, inherited = call(body(code, isolation="none")).value
    assert not inherited
    eventually(lambda: not os.access(folder, os.F_OK) and not os.access(f"/proc/{child}/cwd", os.F_OK))


@pytest.mark.parametrize(
    ("kind", "problem"),
    [
        (lambda: tool("x = 1\ndef run(:"), "tool.py, line 2"),
        (lambda: tool("class A:\n    def run(self, x): pass"), "must define `run"),
        (lambda: tool("def run(args): pass"), "must take (args, ctx)"),
        (lambda: tool(files={"a.py": RUN, "b.py": RUN}), "needs a main.py"),
        (
            lambda: tool(RUN, isolation="none", requirements=["psycopg"]),
            "sandbox.requirements: it needs `isolation: process`",
        ),
        (lambda: tool(RUN, isolation="none", pids=10), "sandbox.pids"),
        (lambda: tool(RUN, credentials=["shop"]), "no credential named"),
        (lambda: tool(RUN, mounts=[{"source": os.environ["SECONDKEY_DATA"], "target": "/d"}]), "own keys"),
        (lambda: tool(command=[]), "a program and its arguments"),
        (lambda: tool(command=["true"], egress=["a.test"]), "give a command `tunnels`"),
        (lambda: tool(builtin="python", isolation="none"), "cannot be run with no isolation"),
    ],
)
def test_apply_refuses_what_could_not_run_as_written(kind, problem):
    assert problem in " ".join(kind().problems())


def test_importing_the_inspect_module_is_not_an_inspection():
    assert not tool(f"import inspect\n{RUN}").inspects
    assert tool(f"from looks import inspect\n{RUN}").inspects


@pytest.mark.parametrize(
    "entry",
    [
        {"requirements": ["--index-url=http://a.test"]},
        {"requirements": ["a @ http://a.test/a.whl"]},
        {"egress": ["https://a.test"]},
        {"disk": "128MB"},
        {"env": {"A=B": ""}},
        {"env": {"A": "\0"}},
        {"mounts": [{"source": "/", "target": "/host"}]},
    ],
)
def test_a_bad_sandbox_section_is_refused(entry):
    with pytest.raises(ValidationError):
        tool(RUN, **entry)
