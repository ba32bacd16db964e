import os
import re
import shlex
import subprocess
import sys

import pytest

from accounts.actions import set_secret
from dispatch.configuring.load import load
from dispatch.configuring.loading.reading import Document
from tests.support.descriptions import ID, TEXT, body, secondkey
from tests.support.needs import ROOT

EXAMPLE = ROOT / "examples" / "openapi"


def test_parameters_go_where_the_description_says(imported, sent):
    many = {"type": "array", "items": {"type": "integer"}}
    parameters = [
        ID,
        {"name": "page[size]", "in": "query", "schema": {"type": "integer"}},
        {"name": "tag", "in": "query", "schema": many},
        {"name": "in", "in": "query", "schema": many, "explode": False},
        {"name": "where", "in": "query", "style": "deepObject", "schema": {"type": "object"}},
        {"name": "X-Shop", "in": "header", "schema": TEXT},
    ]
    tool = imported({"/pets/{id}": {"get": {"parameters": parameters}}})[0]["get_pets_id"]

    assert sent(tool, id="a").target == "/v1/pets/a"
    request = sent(tool, id="a", page_size=5, tag=[1, 2], where={"k": "v"}, **{"in": [3, 4], "X-Shop": "s"})
    assert request.target == "/v1/pets/a?page%5Bsize%5D=5&in=3%2C4&tag=1&tag=2&where%5Bk%5D=v"
    assert request.headers["X-Shop"] == "s"


@pytest.mark.parametrize(("explode", "query"), [(True, "id=a&id=b"), (False, "id=a%2Cb")])
@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": [{"type": "array", "items": TEXT}, {"type": "null"}], "title": "Id", "default": None},
        {"allOf": [{"type": "array", "items": TEXT}]},
        {"type": ["array", "null"], "items": TEXT},
    ],
)
def test_an_optional_list_is_a_list_however_it_is_written(imported, sent, schema, explode, query):
    mixed = {"name": "either", "in": "query", "schema": {"oneOf": [TEXT, {"type": "object"}]}}
    parameters = [{"name": "id", "in": "query", "explode": explode, "schema": schema}, mixed]
    tools, _ = imported({"/a": {"get": {"parameters": parameters}}}, version="3.1.0")
    assert sent(tools["get_a"], id=["a", "b"]).target == f"/v1/a?{query}"
    assert tools["get_a"].input.errors({"id": None})
    assert sent(tools["get_a"], either={"k": "v"}).target == "/v1/a?k=v"


def test_paths_are_paired_whatever_they_call_their_parameters(imported, upstream):
    close = {"operationId": "close", "parameters": [{**ID, "name": "order"}]}
    tools, _ = imported(
        {"/orders/{id}": {"get": {"parameters": [ID]}}, "/orders/{order}/close": {"post": close}}
    )
    assert tools["close"].config.http.inspect.url == f"{upstream.url}/v1/orders/{{order}}"


def test_malformed_tags_and_servers_stop_no_other_operation(imported, upstream):
    paths = {"/a": {"get": {"tags": 5}}, "/b": {"get": {"servers": [{"url": "http://[x"}]}}}
    tools, said = imported(paths, "--base-url", upstream.url)
    assert (list(tools), "GET /b: its server's address is not usable" in said) == (["get_a"], True)


def test_a_plain_body_becomes_arguments_and_any_other_stays_whole(imported, sent):
    pet = {"type": "object", "properties": {"id": TEXT, "a.b": TEXT}, "required": ["id"]}
    tools, _ = imported(
        {
            "/pets": {
                "post": {"operationId": "add", **body({"allOf": [pet, {"properties": {"age": {}}}]})},
                "put": {"operationId": "form", **body(pet, "application/x-www-form-urlencoded")},
                "patch": {"operationId": "many", **body({"type": "array"})},
            },
            "/pets/{id}": {
                "parameters": [ID],
                "patch": {"operationId": "clash", **body(pet, "application/merge-patch+json")},
                "post": {"operationId": "bare"},
            },
        }
    )
    assert sent(tools["add"], id="1", a_b="x").body == b'{"a.b":"x","id":"1"}'
    assert sent(tools["form"], id="1 2").body == b"id=1%202"
    assert sent(tools["many"], body=[1]).body == b"[1]"
    assert sent(tools["bare"], id="1").body == b""
    clash = sent(tools["clash"], id="1", body={"id": "2"})
    assert (clash.target, clash.body) == ("/v1/pets/1", b'{"id":"2"}')
    assert clash.headers["Content-Type"] == "application/merge-patch+json"
    assert all(tool.config.high_impact for tool in tools.values())


def test_schemas_keep_their_meaning(imported):
    node = {"$ref": "#/components/schemas/Node"}
    properties = {
        "id": {"type": "integer", "readOnly": True},
        "example": {"type": "string", "nullable": True},
        "size": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        "children": {"type": "array", "items": node},
    }
    schemas = {"Node": {"type": "object", "required": ["id", "size"], "properties": properties}}
    tools, _ = imported({"/n": {"post": body(node)}}, components={"schemas": schemas})
    errors = tools["post_n"].input.errors

    assert errors({"size": 1, "example": None, "children": [{"size": 2, "children": [{"size": 3}]}]}) == []
    assert all(map(errors, [{"size": 0}, {"size": 1, "id": 1}, {"size": 1, "children": [{"size": 0}]}]))


@pytest.mark.parametrize(("version", "accepted"), [("3.0.3", True), ("3.1.0", False)])
def test_what_stands_beside_a_reference_counts_only_in_3_1(imported, version, accepted):
    schema = {"properties": {"a": {"$ref": "#/components/schemas/Text", "maxLength": 1}}}
    tools, _ = imported(
        {"/n": {"post": body(schema)}}, version=version, components={"schemas": {"Text": TEXT}}
    )
    assert (not tools["post_n"].input.errors({"a": "long"})) is accepted


def test_a_write_is_paired_with_the_get_that_describes_its_resource(imported):
    listing = {"responses": {"200": {"content": {"application/json": {"schema": {"type": "array"}}}}}}
    tools, said = imported(
        {
            "/pets": {"get": listing, "post": {}},
            "/pets/{id}": {"parameters": [ID], "get": {}, "delete": {}},
            "/pets/{id}/sell": {"parameters": [ID], "post": {}},
        }
    )
    for name in ("delete_pets_id", "post_pets_id_sell"):
        assert tools[name].config.http.inspect.url.endswith("/v1/pets/{id}")
    assert tools["post_pets"].binding == "arguments"
    assert "post_pets: no GET describes what it changes" in said


def test_what_cannot_be_converted_is_listed_with_its_reason(imported):
    odd = {"name": "session", "in": "header", "style": "label", "schema": {"type": "array"}}
    tools, said = imported(
        {
            "/fine": {"get": {"parameters": [odd]}},
            "/odd": {"get": {"parameters": [odd | {"required": True}]}},
            "/absent": {"post": body({"$ref": "other.yaml#/Pet"})},
            "/remote": {"post": body({"$ref": "http://127.0.0.1:1/pet.json"})},
            "/above": {"post": body({"$ref": "../pet.json"})},
            "/nowhere": {"get": {"$ref": "#/operations/a"}},
            "/circle": {"$ref": "#/paths/~1circle"},
            "/broken": {"get": {"parameters": [{"in": "query"}]}},
            "/keyed": {"get": {"security": [{"key": []}]}},
        },
        components={"securitySchemes": {"key": {"type": "apiKey", "in": "query", "name": "key"}}},
    )
    assert list(tools) == ["get_fine"]
    for reason in (
        "get_fine: left out the optional parameter session",
        "GET /odd: the parameter session",
        "other.yaml: cannot be read",
        "POST /remote: it refers to http://127.0.0.1:1/pet.json: nothing is fetched",
        "POST /above: it refers to ../pet.json: it is outside the description's folder",
        "GET /nowhere: it refers to #/operations/a: there is nothing there",
        "/circle: references form a circle",
        "GET /broken: it is not valid OpenAPI",
        "GET /keyed: its credentials are not separate headers",
    ):
        assert reason in said


@pytest.mark.parametrize(
    "pattern", ["patch /loans/*", " PATCH  /loans/{loan}/", "PATCH /loans/:id", "Change_*"]
)
def test_an_operation_is_found_however_it_is_typed(pattern):
    listed = secondkey(
        "tools", "import", "openapi", EXAMPLE / "openapi.yaml", "--list", "--operation", pattern
    )
    assert listed.stdout.split() == ["change_loan", "PATCH", "/loans/{id}"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("localhost:8099", "http://localhost:8099/v1"),
        (" 127.0.0.1:8099/api/ ", "http://127.0.0.1:8099/api"),
        ("[::1]:8099", "http://[::1]:8099/v1"),
        ("api.shop.example", "https://api.shop.example/v1"),
    ],
)
def test_a_base_url_needs_no_scheme(imported, typed, meant):
    assert imported({"/a": {"get": {}}}, "--base-url", typed)[0]["get_a"].config.http.url == f"{meant}/a"


def test_operations_are_chosen_by_name_path_or_tag(imported):
    paths = {f"/{name}": {"get": {"operationId": name, "tags": [f"tag-{name}"]}} for name in "abcd"}
    tools, _ = imported(
        paths, "--operation", "a", "--operation", "GET /b*", "--tag", "tag-c", "--prefix", "x."
    )
    assert list(tools) == ["x.a", "x.b", "x.c"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("swagger: '2.0'", [], "describes no paths"),
        ("[1]", [], "not an OpenAPI description"),
        (
            "openapi: 3.1.0\npaths: {/a: {get: {}}}",
            ["--base-url", "ftp://a"],
            "--base-url ftp://a cannot be used",
        ),
        ("openapi: 3.1.0\npaths: {/a: {get: {}}}", [], "give --base-url"),
        ("openapi: 3.1.0\npaths: {/a: {get: {}}}", ["--operation", "get_b"], "did you mean get_a?"),
    ],
)
def test_an_unusable_description_writes_nothing(tmp_path, content, options, message):
    (tmp_path / "api.yaml").write_text(content)
    result = secondkey(
        "tools", "import", "openapi", tmp_path / "api.yaml", "-o", tmp_path / "s.yaml", *options
    )
    assert result.exit_code == 1
    assert message in result.stderr
    assert not (tmp_path / "s.yaml").exists()


def test_adding_to_a_file_keeps_its_comments_and_the_operators_edits(tmp_path):
    path = tmp_path / "secondkey.yaml"
    secondkey("init", tmp_path)
    starter = path.read_text()
    secondkey("tools", "import", "openapi", EXAMPLE / "openapi.yaml", "--operation", "get_*", "-o", path)
    path.write_text(path.read_text().replace("Read a loan.", "My words."))
    secondkey("tools", "import", "openapi", EXAMPLE / "openapi.yaml", "-o", path)

    tools = load(path).catalog.config.tools
    assert (set(tools), tools["get_loan"].description) == (
        {"get_ticket", "send_email", "get_loan", "change_loan"},
        "My words.",
    )
    assert set(starter.splitlines()) <= set(path.read_text().splitlines())


@pytest.mark.parametrize(
    ("name", "content"), [("s.json", '{"version": 1}'), ("s.yaml", "version: 1\ntools: {}  # none\n")]
)
def test_it_adds_to_json_and_to_an_empty_section(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    secondkey("tools", "import", "openapi", EXAMPLE / "openapi.yaml", "-o", tmp_path / name)
    assert list(Document(tmp_path / name).value["tools"]) == ["get_loan", "change_loan"]


def test_a_layout_that_cannot_be_added_to_is_left_alone(tmp_path):
    (path := tmp_path / "s.yaml").write_text(content := "{version: 1, tools: {}}")
    result = secondkey("tools", "import", "openapi", EXAMPLE / "openapi.yaml", "-o", path)
    assert (result.exit_code, path.read_text()) == (1, content)


@pytest.mark.parametrize(
    ("path", "name", "effect"),
    [
        ("/orders/{id}/cancel", "", "write"),
        ("/orders/{id}/cancel", "getOrdersCancel", "write"),
        ("/orders/{id}:refund", "", "write"),
        ("/orders/{id}/refund", "refund_orders__id__refund_get", "write"),
        ("/delete_user/{id}", "", "write"),
        ("/api/chat.delete/{id}", "", "write"),
        ("/sessions/{id}/log-out", "", "write"),
        ("/orders/{id}", "cancelOrder", "write"),
        ("/orders/{id}", "Orders_Ship", "write"),
        ("/carts/{id}", "getOrCreateCart", "write"),
        ("/orders/{id}/refund", "get_orders_id_refund", "write"),
        ("/orders/{id}/refund/", "getOrderRefund", "write"),
        ("/jobs/{id}/force-stop", "fetchJob", "write"),
        ("/orders/{id}/refund-status", "get_orders_id_refund_status", "read"),
        ("/orders/{id}", "getOrder", "read"),
        ("/refunds/{id}", "", "read"),
        ("/refund/{id}", "getRefund", "read"),
        ("/orders/{id}/cancel-reasons", "", "read"),
        ("/orders/{id}/cancellations", "", "read"),
        ("/addresses/{id}/settings", "", "read"),
    ],
)
def test_a_get_whose_names_say_that_it_acts_is_a_held_write(imported, path, name, effect):
    tools, _ = imported({path: {"get": {"operationId": name, "parameters": [ID]}}})
    (tool,) = tools.values()
    assert (tool.config.effect, tool.config.high_impact) == (effect, effect == "write")


def test_a_get_that_acts_is_never_an_inspection(imported):
    both = {"parameters": [ID], "get": {}, "post": {}}
    tools, _ = imported({"/orders/{id}/cancel": both})
    assert [tool.config.http.inspect.urls for tool in tools.values()] == [[], []]


def test_a_schema_is_imported_with_its_slips(imported):
    slips = {"type": "string", "maxlength": 5, "enum": [1, 2]}
    tools, said = imported({"/a/{id}": {"get": {"parameters": [ID | {"schema": slips}]}}})
    assert slips.items() <= tools["get_a_id"].config.input["properties"]["id"].items()
    assert "did you mean maxLength?" in said


def test_a_bare_tag_in_a_description_is_no_fault(tmp_path):
    (tmp_path / "api.yaml").write_text("openapi: 3.1.0\npaths: {/a: {get: {summary: ! 'Lists: all'}}}")
    assert "GET /a" in secondkey("tools", "import", "openapi", tmp_path / "api.yaml", "--list").stdout


@pytest.mark.parametrize(
    "start_with",
    [
        None,
        "starter",
        "version: 1\nrules: []\n",
        "version: 1\nrules:\n- {name: imported-tools, then: hold}\n",
    ],
)
def test_imported_tools_are_for_a_named_role(cast, tmp_path, start_with):
    path = tmp_path / "secondkey.yaml"
    if start_with == "starter":
        secondkey("init", tmp_path)
    elif start_with:
        path.write_text(start_with)
    secondkey("tools", "import", "openapi", EXAMPLE / "openapi.yaml", "--role", "librarian", "-o", path)
    cast.apply(path.read_text())
    assert "get_loan" in cast.new_agent("named", roles=["librarian"]).get("/tools").text
    assert "get_" not in cast.new_agent("stranger", roles=[]).get("/tools").text


@pytest.mark.parametrize("scope", ["", "tools: ['get_*']", "agents: ['*']", "when: tool.effect == 'read'"])
def test_an_import_that_a_rule_would_open_to_every_agent_writes_nothing(tmp_path, scope):
    (path := tmp_path / "s.yaml").write_text(
        content := f"version: 1\nrules:\n- {{name: a, then: allow, {scope}}}"
    )
    result = secondkey("tools", "import", "openapi", EXAMPLE / "openapi.yaml", "-o", path)
    assert (result.exit_code, path.read_text()) == (1, content)
    assert "s.yaml:3: rules[0]: it would let every agent call get_loan" in result.stderr


@pytest.fixture
def start():
    """Starts one of the example's programs."""
    started = []

    def program(name, *arguments, **environment):
        command = [sys.executable, EXAMPLE / name, *arguments]
        started.append(
            subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)
        )
        return started[-1].stdout

    yield program
    for process in started:
        process.kill()
        process.communicate()


def test_the_example_runs_from_import_to_an_approved_change(cast, tmp_path, start):
    service = start("service.py", "0", LIBRARY_TOKEN="library-token").readline().strip()
    path = tmp_path / "secondkey.yaml"
    guide = (ROOT / "docs/guides/openapi.md").read_text()
    options = shlex.split(re.search(r"import openapi openapi.yaml (.*) secondkey.yaml", guide)[1])
    secondkey("tools", "import", "openapi", EXAMPLE / "openapi.yaml", "--base-url", service, *options, path)
    quoted = re.search(r"```yaml\n(.*?)```", guide, re.DOTALL)[1]
    assert quoted.replace("http://127.0.0.1:8100", service) in path.read_text()
    set_secret(cast.tenant, "LIBRARY_TOKEN", "library-token", actor="cli")
    assert secondkey("apply", path, "--tenant", cast.tenant).exit_code == 0

    said = start("agent.py", SECONDKEY_KEY=cast.new_agent("librarian", roles=["librarian"]).bearer)
    assert "2027-01-10" in said.readline()
    call = {"id": said.readline().strip().rpartition("/")[2]}
    approval = cast.reviewer.approval(call)
    assert (approval["binding"], approval["preview"]["after"]) == ("atomic", {"due": "2027-02-01"})
    cast.reviewer.approve(call, digest=approval["digest"])
    assert said.readline() == 'change_loan succeeded: {"title":"Middlemarch","due":"2027-02-01"}\n'


CODE = {"authorizationUrl": "https://id.example/authorize", "tokenUrl": "https://id.example/token"}
OWN = {"per": "principal", "authorize_url": CODE["authorizationUrl"], "token_url": CODE["tokenUrl"]}


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        ({"flows": {"clientCredentials": CODE, "authorizationCode": CODE}}, OWN),
        ({"flow": "accessCode", **CODE}, OWN),
        (
            {"flows": {"clientCredentials": {"tokenUrl": "/token"}}},
            {"token_url": "https://api.example/token"},
        ),
        (
            {
                "type": "openIdConnect",
                "openIdConnectUrl": "https://id.example/.well-known/openid-configuration",
            },
            {"per": "principal", "issuer": "https://id.example", "scopes": ["a", "b", "openid"]},
        ),
        ({"flows": {"implicit": CODE}}, None),
        ({"flows": {"clientCredentials": {"tokenUrl": "http://id.example/token"}}}, None),
    ],
)
def test_a_security_scheme_becomes_an_oauth2_section_with_the_scopes_in_use(imported, scheme, expected):
    paths = {f"/{scope}": {"get": {"operationId": scope, "security": [{"id": [scope]}]}} for scope in "ab"}
    options = ("--base-url", "https://api.example/v1", "--client-id", "abc", "--credential", "api")

    tools, _ = imported(paths, *options, components={"securitySchemes": {"id": {"type": "oauth2", **scheme}}})

    written = tools["a"].kind.credential.model_dump(exclude_unset=True)
    client = {"client_id": "abc", "secret": "API_CLIENT_SECRET", "scopes": ["a", "b"]}
    assert (written.get("oauth2"), "secret" in written) == (expected and client | expected, not expected)
