"""The requests and inspections that an http tool makes."""

import json
import ssl
import subprocess
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatch.catalog.kind import Conflict, Success
from dispatch.catalog.problems import BadFile
from dispatch.kinds.http.templates import Url
from tests.support.catalogs import TRACEPARENT, load_kind, open_session, taking, variables_for
from tests.support.upstream import scripted_upstream

pytestmark = pytest.mark.no_database


def test_a_refund_is_sent_as_a_form_with_bracketed_nesting(tool, upstream):
    upstream.routes["GET /v1/charges/ch_1"] = 200, {"amount": 5000, "amount_refunded": 500, "currency": "usd"}
    upstream.routes["POST /v1/refunds"] = 200, {"id": "re_1"}
    http = {
        "method": "POST",
        "url": "@/v1/refunds",
        "credential": "pay",
        "encoding": "form",
        "body": '{"charge": args.charge, "amount": args.cents, "expand": ["a&b"], "notify": true,'
        ' "metadata": {"for": principal.id}}',
        "inspect": {
            "url": "@/v1/charges/{charge}",
            "summary": '"Refund " + money(args.cents, resource.currency)',
            "after": '{"amount_refunded": resource.amount_refunded + args.cents}',
        },
    }
    credentials = {"pay": {"hosts": [upstream.host], "prefix": "Bearer ", "secret": "PAY"}}
    kind = tool(http, input=taking(charge="string", cents="integer"), credentials=credentials)
    session = open_session(kind, {"charge": "ch_1", "cents": 1250}, secrets={"PAY": "s3cret-value"})

    inspection = session.inspect()
    assert session.run(inspection, "key-1") == Success({"id": "re_1"})

    assert inspection.summary == "Refund $12.50"
    assert (inspection.before, inspection.after) == ({"amount_refunded": 500}, {"amount_refunded": 1750})
    sent = upstream.seen[-1]
    assert parse_qsl(sent.body.decode()) == [
        ("amount", "1250"),
        ("charge", "ch_1"),
        ("expand[0]", "a&b"),
        ("metadata[for]", "ann"),
        ("notify", "true"),
    ]
    assert sent.headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert (sent.headers["Idempotency-Key"], sent.headers["traceparent"]) == ("key-1", TRACEPARENT)
    assert [each.headers["Authorization"] for each in upstream.seen] == ["Bearer s3cret-value"] * 2
    assert inspection.request["body"]["amount"] == 1250
    assert "s3cret" not in repr((inspection, session.trace))


def test_a_merge_is_bound_to_the_head_that_was_inspected(tool, upstream):
    pull = {
        "title": "Fix",
        "head": {"sha": "aaa"},
        "merged": False,
        "comments": 0,
        "url": "https://git.example/7",
    }
    upstream.routes["GET /pulls/7"] = 200, pull
    upstream.routes["GET /commits/aaa/status"] = 200, {"state": "success"}
    upstream.routes["PUT /pulls/7/merge"] = lambda seen: (
        (200, {"merged": True}) if json.loads(seen.body)["sha"] == pull["head"]["sha"] else (409, {})
    )
    http = {
        "method": "PUT",
        "url": "@/pulls/{number}/merge",
        "body": '{"sha": version}',
        "headers": {"X-Api-Version": "2022-11-28"},
        "conflict": [409],
        "inspect": {
            "url": "@/pulls/{number}",
            "also": {"checks": "@/commits/{resource.head.sha}/status"},
            "id": '"pull/" + string(args.number)',
            "version": "resource.head.sha",
            "after": '{"merged": true}',
            "link": "resource.url",
            "refuse": [
                {"when": 'resource.checks.state != "success"', "code": "red", "message": "Checks fail."}
            ],
        },
    }
    kind = tool(http, input=taking(number="integer"), conditional=True)
    session = open_session(kind, {"number": 7})
    first = session.inspect()
    assert (first.id, first.version, first.link) == ("pull/7", "aaa", "https://git.example/7")
    assert kind.resource_id(variables_for({"number": 7})) == "pull/7"
    assert {each.headers["X-Api-Version"] for each in upstream.seen} == {"2022-11-28"}

    pull["comments"] = 3
    again = session.inspect()
    assert (again.version, again.before, again.after) == (first.version, first.before, first.after)
    assert session.run(again, "k") == Success({"merged": True})

    pull["head"] = {"sha": "bbb"}
    assert session.run(first, "k") == Conflict()
    upstream.routes["GET /commits/bbb/status"] = 200, {"state": "failure"}
    assert session.inspect().refusal == {"code": "red", "message": "Checks fail."}


def test_a_scale_is_a_merge_patch_that_uses_the_fresh_resource_version(tool, upstream):
    deployment = {
        "metadata": {"generation": 4, "resourceVersion": "900"},
        "spec": {"replicas": 2, "image": "a"},
    }
    upstream.routes["GET /deployments/web"] = upstream.routes["PATCH /deployments/web"] = 200, deployment
    http = {
        "method": "PATCH",
        "url": "@/deployments/{name}",
        "headers": {"content-type": "application/merge-patch+json"},
        "body": '{"metadata": {"resourceVersion": resource.metadata.resourceVersion},'
        ' "spec": {"replicas": args.replicas}}',
        "conflict": [409],
        "inspect": {
            "url": "@/deployments/{name}",
            "version": "resource.metadata.generation",
            "after": '{"spec": {"replicas": args.replicas}}',
        },
    }
    kind = tool(http, input=taking(name="string", replicas="integer"), conditional=True)
    session = open_session(kind, {"name": "web", "replicas": 5})
    reviewed = session.inspect()
    deployment["metadata"]["resourceVersion"] = "901"
    fresh = session.inspect()
    session.run(fresh, "k")

    assert reviewed.version == fresh.version == "4"
    assert (fresh.before, fresh.after) == ({"spec": {"replicas": 2}}, {"spec": {"replicas": 5}})
    sent = upstream.seen[-1]
    assert sent.headers.get_all("Content-Type") == ["application/merge-patch+json"]
    assert sent.body == b'{"metadata":{"resourceVersion":"901"},"spec":{"replicas":5}}'
    assert json.loads(sent.body) == fresh.request["body"]
    assert "Content-Type" not in upstream.seen[0].headers


NOTE = {"method": "PUT", "url": "@/note", "headers": {"If-Match": "{version}"}, "inspect": {"url": "@/note"}}


def test_the_version_is_the_etag_or_else_a_hash_of_the_resource(tool, upstream):
    session = open_session(tool(NOTE), {})
    upstream.routes["GET /note"] = 200, {"text": "a"}, {"ETag": '"v1"'}
    inspection = session.inspect()
    assert (inspection.id, inspection.request["headers"]["If-Match"]) == (f"{upstream.url}/note", '"v1"')

    versions = []
    for body in (b'{"a": 1, "b": 2}', b'{"b":2,"a":1}', b'{"a": 1, "b": 3}'):
        upstream.routes["GET /note"] = 200, body
        versions.append(session.inspect().version)
    assert versions[0] == versions[1] != versions[2]


@pytest.mark.parametrize("status", [403, 404, 410])
def test_a_missing_resource_and_a_forbidden_one_look_alike(tool, upstream, status):
    upstream.routes["GET /note"] = status, {}
    assert open_session(tool(NOTE), {}).inspect() is None


def test_a_write_that_may_create_is_conditional_on_absence(tool, upstream):
    session = open_session(tool(NOTE | {"inspect": {"url": "@/note", "missing": "allow"}}), {})
    inspection = session.inspect()
    session.run(inspection, "k")
    assert inspection.resource is None
    assert (upstream.seen[-1].headers["If-None-Match"], upstream.seen[-1].headers["If-Match"]) == ("*", None)


def test_a_failed_inspection_does_not_repeat_what_the_service_said(tool, upstream):
    upstream.routes["GET /note"] = 400, {"error": "belongs to bob"}
    assert "bob" not in open_session(tool(NOTE), {}).inspect().message


def test_a_preview_that_fails_is_a_refusal_so_that_authorization_comes_first(tool, upstream):
    upstream.routes["GET /note"] = 200, {"lines": {"a": "x"}}
    http = NOTE | {"inspect": {"url": "@/note", "summary": "resource.lines[args.line]"}}
    inspection = open_session(tool(http, input=taking(line="string")), {"line": "b"}).inspect()
    assert (inspection.refusal["code"], inspection.resource) == ("tool_error", {"lines": {"a": "x"}})


def test_arguments_that_the_url_did_not_use_go_in_the_query_or_the_body(tool, upstream):
    schema = taking(id="string", tags="array", on="boolean")
    schema["properties"]["page"] = {"type": "integer"}
    args = {"id": "a/b?c#d é", "tags": ["x", "y&z"], "on": True}
    for method in ("GET", "POST"):
        open_session(tool({"method": method, "url": "@/t/{id*}?p={page}&v=2"}, input=schema), args).run(
            None, "k"
        )

    path = "/t/a%2Fb%3Fc%23d%20%C3%A9?v=2"
    assert [(each.target, each.body) for each in upstream.seen] == [
        (f"{path}&on=true&tags=x&tags=y%26z", b""),
        (path, b'{"on":true,"tags":["x","y&z"]}'),
    ]


@given(st.text(st.characters(codec="utf-8", exclude_characters="/\\")).map("a{}".format))
def test_any_text_stays_one_segment_and_one_parameter(text):
    url = urlsplit(Url("https://shop.example/a/{x}/b?q={x}&fixed=1").fill({"args": {"x": text}}))
    assert url.netloc == "shop.example"
    assert [unquote(part) for part in url.path.split("/")] == ["", "a", text, "b"]
    assert parse_qsl(url.query) == [("q", text), ("fixed", "1")]


@pytest.mark.parametrize("inspect", [{}, {"inspect": {"url": "@/t"}}])
@pytest.mark.parametrize("bad", [{"id": ""}, {"id": "."}, {"id": ".."}, {"note": "a\r\nX: 1"}, {"note": "é"}])
def test_values_that_cannot_be_placed_are_invalid_before_anything_is_sent(tool, bad, inspect):
    http = {"method": "POST", "url": "@/t/{id}", "headers": {"X-Note": "{note}"}, **inspect}
    kind = tool(http, input=taking(id="string", note="string"))
    assert kind.check(variables_for({"id": "a", "note": "b"})) is None
    failure = kind.check(variables_for({"id": "a", "note": "b"} | bad))
    assert (failure.error_class, failure.code) == ("model", "invalid_arguments")
    assert next(iter(bad)) in failure.message


def test_a_key_cannot_forge_the_nesting_of_a_form(tool):
    kind = tool({"method": "POST", "url": "@/t", "encoding": "form"}, input=taking(metadata="object"))
    assert kind.check(variables_for({"metadata": {"a][b": 1}})).code == "invalid_arguments"


@pytest.mark.parametrize(
    "http",
    [{"url": "@/u/{principal.id}"}, {"url": "@/u", "inspect": {"url": "@/u", "summary": "principal.id"}}],
)
def test_a_tool_that_needs_a_principal_denies_a_call_without_one(tool, http):
    failure = tool(http).check(variables_for({}, principal=None))
    assert (failure.error_class, failure.code) == ("policy", "forbidden")


@pytest.mark.parametrize(
    ("arguments", "is_refused"),
    [
        ({"owner": "bob"}, True),
        ({"Owner[]": "bob"}, True),
        ({"filter": {"state": "all"}}, True),
        ({"filter": "all"}, True),
        ({"filter": {"colour": "red"}, "owners": 2}, False),
    ],
)
def test_an_argument_cannot_repeat_a_parameter_that_the_url_fixes(tool, arguments, is_refused):
    http = {"url": "@/t?owner={principal.id}&filter%5Bstate%5D=open"}
    kind = tool(http, effect="read", input={"type": "object", "additionalProperties": True})
    failure = kind.check(variables_for(arguments))
    assert (failure and failure.code) == ("invalid_arguments" if is_refused else None)


def test_an_unset_secret_fails_before_anything_is_sent(tool, upstream):
    credentials = {"c": {"hosts": [upstream.host], "secret": "TOKEN"}}
    failure = open_session(tool({"url": "@/t", "credential": "c"}, credentials=credentials), {}).run(
        None, "k"
    )
    assert (failure.code, failure.no_effect, upstream.seen) == ("missing_secret", True, [])


def test_a_private_authority_and_a_client_certificate_are_used(tmp_path):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.pem")
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    secrets = {"CERT": (tmp_path / "ca.pem").read_text() + (tmp_path / "key.pem").read_text()}

    with scripted_upstream(tls) as upstream:
        upstream.routes["GET /t"] = 200, "hello"

        def call(**keys):
            entry = {"effect": "read", "http": {"url": f"{upstream.url}/t", "credential": "c"}}
            kind = load_kind(tmp_path, entry, credentials={"c": {"hosts": [upstream.host], **keys}})
            return open_session(kind, {}, secrets=secrets).run(None, "k")

        assert call(ca="ca.pem", client_cert="CERT") == Success("hello")
        assert "not trusted" in call(client_cert="CERT").message
        assert not isinstance(call(ca="ca.pem"), Success)
        with pytest.raises(BadFile, match="private key"):
            call(ca="key.pem")


@pytest.mark.parametrize(
    ("http", "message"),
    [
        ({"url": "https://{order}.example/"}, "http.url: a placeholder may not stand in the host"),
        ({"url": "https://a.example{order}"}, "may not stand in the host"),
        ({"url": "ftp://a.example/"}, "must begin with http"),
        ({"url": "https://u:p@a.example/"}, "use a credential"),
        ({"url": "https://a.example:x/"}, "http.url: Port"),
        ({"url": "https://*.example/"}, "must name one host"),
        ({"url": "@/{ordr}"}, "{ordr} is not an argument; did you mean order?"),
        ({"url": "@/{order"}, "unmatched brace"),
        ({"url": "@/{principal.name}"}, "a principal has id"),
        ({"url": "@/{resource.id}"}, "needs an inspection"),
        ({"url": "@/", "headers": {"If-Match": "{version}"}}, "http.headers.If-Match: {version} is not an"),
        ({"url": "@/", "headers": {"Authorization": "Bearer abc"}}, "use a credential"),
        ({"url": "@/", "headers": {"Host": "other"}}, "the gateway sets this header"),
        ({"url": "@/", "credential": "shop"}, "no credential named shop"),
        ({"url": "@/", "body": "args"}, "GET has no body"),
        ({"url": "@/", "query": '{"at": now}'}, "changes between review and effect"),
        ({"url": "@/", "query": "[1]"}, "must give a map"),
        ({"url": "@/", "conflict": [500]}, "http.conflict[0]"),
        (
            {"url": "@/", "inspect": {"url": "@/", "summary": "args.cent"}},
            "inspect.summary: args.cent is not",
        ),
        ({"url": "@/", "inspect": {"url": "@/{resource.id}"}}, "inspect.url: {resource.id} needs"),
    ],
)
def test_a_faulty_request_is_refused_when_it_is_applied(tool, http, message):
    with pytest.raises(BadFile) as refusal:
        tool(http, input=taking(order="string"))
    assert message in str(refusal.value)


def test_claims_about_a_request_must_be_true(tool):
    with pytest.raises(BadFile, match="never uses the version"):
        tool({"method": "PUT", "url": "@/t", "inspect": {"url": "@/t"}}, conditional=True)
    with pytest.raises(BadFile, match="effect must be write"):
        tool({"method": "DELETE", "url": "@/t"}, effect="read")
    with pytest.raises(BadFile, match=r"credential is not for 127\.0\.0\.1"):
        tool({"url": "@/t", "credential": "c"}, credentials={"c": {"hosts": ["a.example"], "secret": "S"}})
