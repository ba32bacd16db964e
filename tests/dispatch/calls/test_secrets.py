"""No secret, and no redacted field, reaches the model, the log or a reviewer by a side door."""

import base64
import json

import pytest

from accounts.actions import set_secret
from dispatch.values.documents import FIELD, WITHHELD
from dispatch.values.redaction import Redactor
from tests.support.upstream import scripted_upstream

IBAN, CARD, SECRET = "DE02120300000000202051", "4111111111111111", "plain<words>/of+another tool"


def catalog(**tools):
    return {"version": 1, "tools": tools, "rules": [{"name": "all", "then": "allow"}]}


def test_a_stored_secret_is_scrubbed_from_a_tool_that_never_used_it(cast):
    set_secret(cast.tenant, "OTHER", SECRET, actor="cli")
    basic = base64.b64encode(f"someone:{SECRET}:".encode()).decode()
    result = {"plain": SECRET, "html": "plain&lt;words&gt;/of+another tool", "basic": basic}
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    cast.apply(catalog(config={"effect": "read", "input": schema, "mock": {"result": result}}))
    call = cast.agent.call("config", {"text": SECRET}, run="r")
    cast.agent.call("misspelt", {"text": SECRET})
    cast.agent.request("PUT", "/runs/r", {"answer": SECRET})
    assert all("[REDACTED:secret]" in value for value in call["data"].values())
    assert "another tool" not in json.dumps([call, cast.events()])
    assert basic[14:-6] not in json.dumps([call, cast.events()])


def test_whatever_feeds_a_credential_header_is_shown_to_nobody(cast):
    with scripted_upstream() as upstream:
        upstream.routes["POST /pay"] = lambda seen: (200, {"you sent": seen.headers["Authorization"][7:]})
        headers = {
            "Authorization": "Bearer {principal.attributes.t}",
            "X-Desk": "{principal.attributes.desk}",
        }
        pay = {"method": "POST", "url": f"{upstream.url}/pay", "headers": headers}
        held = {"effect": "write", "high_impact": True}
        cast.apply(catalog(pay=held | {"http": pay}, other=held | {"mock": {}}))

        def who(token):
            return {"id": "ada", "attributes": {"t": token, "desk": "returns"}}

        seen = []
        for tool in ("pay", "other"):
            call = cast.agent.call(tool, on_behalf_of=who("open-sesame"))
            assert cast.agent.call(tool, on_behalf_of=who("a fresh one"))["id"] == call["id"]
            seen += [
                cast.reviewer.approval(call),
                cast.reviewer.post(f"/approvals/{call['id']}/reveal").json(),
            ]
            seen += [cast.approved(call), cast.auditor.get(f"/audit/calls/{call['id']}/receipt").json()]
        assert upstream.seen[0].headers["Authorization"] == "Bearer open-sesame"
    assert seen[0]["request"]["headers"]["X-Desk"] == "returns"
    assert "sesame" not in json.dumps([seen, cast.events()])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'name,IBAN\r\n"Lee, Ann",{IBAN}\r\n', f'name,IBAN\r\n"Lee, Ann",{FIELD}\r\n'),
        (f"payer.iban;n\n{IBAN};1\n", f"payer.iban;n\n{FIELD};1\n"),
        (f"iban\n{IBAN}\n", f"iban\n{FIELD}\n"),
        (f"<a><p:Iban>{IBAN}</p:Iban><n>1</n></a>", f"<a><p:Iban>{FIELD}</p:Iban><n>1</n></a>"),
        (f"<iban><iban>1</iban><![CDATA[</iban>]]>{IBAN}</iban>.", f"<iban>{FIELD}</iban>."),
        (f'<a iban="{IBAN}" n="1"/>', f'<a iban="{FIELD}" n="1"/>'),
        (f'<iban v="{IBAN}"/><n/>', f"<iban {FIELD}/><n/>"),
        (f"<a><iban>{IBAN[:9]}", f"<a><iban>{FIELD}"),
        (f"n: 1\niban: {IBAN}\nm: 2", f"n: 1\niban: {FIELD}\nm: 2"),
        (f"n=1&iban={IBAN}", f"n=1&iban={FIELD}"),
        (f"{{'iban': '{IBAN}', 'n': 1}}", f"{{'iban': '{FIELD}', 'n': 1}}"),
        (f'{{"iban": "{IBAN}", "n": 1', f'{{"iban": "{FIELD}", "n": 1'),
        ("The iban was changed. Caribbean, too.", "The iban was changed. Caribbean, too."),
        (f"iban,{IBAN}\nname,Ann\n", f"iban,{FIELD}\n{FIELD},Ann\n"),
        (f"field,value\niban,{IBAN}\n", f"field,value\niban,{FIELD}\n"),
        ("owner,Ada\niban,secret\n", f"owner,Ada\niban,{FIELD}\n"),
        ("iban (EUR),name\nDE89,Ada\n", f"iban (EUR),name\n{FIELD},Ada\n"),
        ("name,Payer IBAN\nAda,DE89\n", f"name,Payer IBAN\nAda,{FIELD}\n"),
        ("iban,total 2024\nDE89,7\n", f"iban,total 2024\n{FIELD},7\n"),
        ("Report,March\nname,iban\nAda,DE89\n", f"Report,March\nname,iban\nAda,{FIELD}\n"),
        ("IBAN (EUR): DE89", f"IBAN (EUR): {FIELD}"),
        ("Report\niban (EUR),name\nDE89,Ada", WITHHELD),
        ("Report\nname, iban\nAda, DE89", WITHHELD),
        ("id,type,value\n1,iban,DE89\n", f"id,type,value\n1,iban,{FIELD}\n"),
        ("|what|is|\n|iban|DE89|\n", f"|what|is|\n|iban|{FIELD}|{FIELD}\n"),
        ("name iban\nAda DE89", WITHHELD),
        ("name iban\n---- ----\nAda Doe DE89", WITHHELD),
        ("name,iban,note\nDoe, Ada,DE89", WITHHELD),
        ("id,name,iban\n1,Doe\nAda,DE89", WITHHELD),
        ('[{"name": "iban", "value": "DE89"', WITHHELD),
        (f"Report\nname,iban\nAnn,{IBAN}\n", WITHHELD),
        (f"name,iban\nLee,Ann,{IBAN}\n", WITHHELD),
        (f"name    iban\nAnn     {IBAN}\n", WITHHELD),
        (f"iban: |\n  {IBAN}\n", WITHHELD),
        (f"iban:\n  - {IBAN}\n", WITHHELD),
        (f"<tr><td>IBAN</td><td>{IBAN}</td></tr>", WITHHELD),
        (f'<f name="iban">{IBAN}</f>', WITHHELD),
        (f"payer[iban]={IBAN}", WITHHELD),
    ],
    ids=lambda text: text[:20],
)
def test_a_field_in_any_text_is_redacted_or_the_text_is_withheld(text, expected):
    assert Redactor(["payer.iban"]).value({"export": text}) == {"export": expected}


@pytest.mark.parametrize(
    ("status", "media_type", "body"),
    [
        (200, "text/csv", f"\ufeffiban,n\n{IBAN},1\n".encode()),
        (200, "text/csv; charset=utf-16", f"iban,n\n{IBAN},1\n".encode("utf-16")),
        (200, "text/csv", ("n,iban\n" + f"1,{IBAN}\n" * 60_000).encode()),
        (400, "application/xml", f"<error><iban>{IBAN}</iban></error>".encode()),
        (200, "application/zip", b"PK\x03\x04\x00\xff" + IBAN.encode()),
    ],
    ids=["csv", "wide", "cut", "refusal", "file"],
)
def test_an_answer_that_is_not_json_gives_up_no_redacted_field(cast, status, media_type, body):
    with scripted_upstream() as upstream:
        upstream.routes["GET /"] = (status, body, {"Content-Type": media_type})
        cast.apply(
            catalog(export={"effect": "read", "redact": ["iban"], "http": {"url": f"{upstream.url}/"}})
        )
        call = cast.agent.call("export")
    assert (IBAN[:8] in json.dumps([call, cast.events()]), call["attachments"]) == (False, [])
    assert FIELD in call["content"] or "withheld" in call["content"]


@pytest.mark.parametrize(
    "value",
    [
        {"order_id": CARD},
        {"orderId": int(CARD)},
        {"IDs": [CARD]},
        {"tracking_number": CARD},
        f'{{"order_id": "{CARD}", "cut',
        f"<order_id>{CARD}</order_id>",
        f"https://shop.example/orders/{CARD}",
        f'name,order_id\n"Lee, Ann",{CARD}\n',
    ],
    ids=str,
)
def test_a_number_whose_name_says_that_it_is_an_id_stays(value):
    assert Redactor().value(value) == value


@pytest.mark.parametrize(
    "value",
    [
        {"number": CARD},
        {"card_id": CARD},
        {"account_number": int(CARD)},
        {"order_id": f"paid with {CARD}"},
        {"card_number": "4111 1111 1111 1112"},
        f"order_id,note\n7,{CARD}\n",
    ],
    ids=str,
)
def test_any_other_card_number_is_hidden(value):
    assert "[REDACTED:card]" in json.dumps(Redactor().value(value))


def test_a_file_that_is_not_utf8_loses_its_secrets_and_nothing_else():
    scrubbed = Redactor(secrets=[SECRET]).scrub_bytes(b"caf\xe9 " + SECRET.encode() + b"\xff")
    assert scrubbed == b"caf\xe9 [REDACTED:secret]\xff"


@pytest.mark.parametrize(
    "value",
    [
        {"columns": ["name", "iban"], "rows": [["Ada", "DE89"]]},
        {"schema": {"fields": [{"name": "name"}, {"name": "IBAN"}]}, "data": [["Ada", "DE89"]]},
        {"columns": ["name", "iban"], "row": ["Ada", "DE89"]},
        {"values": [["name", "iban"], ["Ada", "DE89"]]},
        {"values": [["Report"], [], ["name", "iban"], ["Ada", "DE89"]]},
        [["name", "Ada"], ["iban", "DE89"]],
        [["iban", "DE89"], ["name", "Ada"]],
        [{"name": "iban", "value": "DE89"}, {"name": "owner", "value": "Ada"}],
        {"type": "iban", "stringValue": "DE89", "owner": "Ada"},
        {"field": "iban", "old": "DE89", "by": "Ada"},
    ],
    ids=str,
)
def test_a_field_whose_name_is_not_a_key_is_redacted(value):
    redactor = Redactor(["iban"])
    assert json.dumps(redactor.value(value)).count("DE89") == 0
    assert "Ada" in json.dumps(redactor.value(value))
    assert "DE89" in redactor.hidden_in(value)


@pytest.mark.parametrize(
    "value",
    [
        {"channel": "email", "text": "Hello", "sent": "2024-05-01"},
        {"field": "email", "message": "is required"},
        {"channels": ["email", "post"], "tags": ["new", "paid"]},
        [["name", "channel"], ["Ada", "email"], ["Bob", "post"]],
        '{"channel": "email"}',
        [[], ["email"], []],
        "Please update my email, thanks",
        "Please update my email, thanks\nAda, London",
        "by phone, email or post",
        "Subject: email settings\nHello there Bob",
        "Write by phone, email, or post.\nWe answer in 24 hours.",
        "name,contact,total 2024\nAda,email,70\nBob,post,12",
        "channel,count\nemail,512\npost,3\n",
    ],
    ids=str,
)
def test_a_fields_name_as_a_value_or_in_prose_hides_nothing(value):
    assert Redactor(["email"]).value(value) == value


@pytest.mark.parametrize(
    "spelling",
    [
        "Zq9/s3cr+et&amp;Value&#34;77x",
        "Zq9/s3cr&#43;et&amp;Value&#34;77x",
        "Zq9&#x2F;s3cr+et&amp;Value&quot;77x",
        r"Zq9/s3cr+et\u0026Value\"77x",
        r"Zq9/s3cr\u002Bet\u0026Value\u002277x",
        r"Zq9\/s3cr+et&Value\"77x",
        r"Zq9/s3cr+et&Value\\\"77x",
        'Zq9/s3cr+et&Value""77x',
    ],
)
def test_a_secret_is_scrubbed_as_the_common_escapers_spell_it(spelling):
    assert Redactor(secrets=['Zq9/s3cr+et&Value"77x']).text(f"({spelling})") == "([REDACTED:secret])"


def test_a_stored_secret_is_scrubbed_from_a_file_that_is_not_utf_8(cast):
    set_secret(cast.tenant, "OTHER", SECRET, actor="cli")
    with scripted_upstream() as upstream:
        upstream.routes["GET /"] = (200, b"\0\xe9=" + SECRET.encode(), {"Content-Type": "application/x-ini"})
        cast.apply(catalog(export={"effect": "read", "http": {"url": f"{upstream.url}/"}}))
        (attached,) = cast.agent.call("export")["attachments"]
    assert base64.b64decode(attached["data"]) == b"\0\xe9=[REDACTED:secret]"
