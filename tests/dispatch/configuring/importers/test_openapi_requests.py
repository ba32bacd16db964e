"""What an imported tool sends. The expected texts are those of OpenAPI's table of styles, and RFC 6570's."""

import json
from urllib.parse import unquote

import pytest

from dispatch.configuring.importers.writing import as_yaml
from tests.support.descriptions import ID, TEXT, body, having, parts_of

pytestmark = pytest.mark.no_database

LIST, MAP = {"type": "array", "items": TEXT}, {"type": "object"}
VALUES = [(TEXT, "blue"), (LIST, ["blue", "red"]), (MAP, {"G": 2, "R": 1})]
BINARY = {"type": "string", "format": "binary"}


@pytest.mark.parametrize(
    ("place", "style", "explode", "texts"),
    [
        ("path", "simple", False, ["blue", "blue,red", "G,2,R,1"]),
        ("path", "simple", True, ["blue", "blue,red", "G=2,R=1"]),
        ("path", "label", False, [".blue", ".blue,red", ".G,2,R,1"]),
        ("path", "label", True, [".blue", ".blue.red", ".G=2.R=1"]),
        ("path", "matrix", False, [";c=blue", ";c=blue,red", ";c=G,2,R,1"]),
        ("path", "matrix", True, [";c=blue", ";c=blue;c=red", ";G=2;R=1"]),
        ("query", "form", False, ["c=blue", "c=blue,red", "c=G,2,R,1"]),
        ("query", "form", True, ["c=blue", "c=blue&c=red", "G=2&R=1"]),
        ("query", "spaceDelimited", False, ["c=blue", "c=blue red", "c=G 2 R 1"]),
        ("query", "pipeDelimited", False, ["c=blue", "c=blue|red", "c=G|2|R|1"]),
        ("query", "deepObject", True, ["c=blue", "c[0]=blue&c[1]=red", "c[G]=2&c[R]=1"]),
        ("header", "simple", False, ["blue", "blue,red", "G,2,R,1"]),
        ("header", "simple", True, ["blue", "blue,red", "G=2,R=1"]),
        ("cookie", "form", False, ["c=blue", "c=blue,red", "c=G,2,R,1"]),
        ("cookie", "form", True, ["c=blue", "c=blue; c=red", "G=2; R=1"]),
    ],
)
def test_each_parameter_goes_in_its_style(imported, sent, place, style, explode, texts):
    found = []
    for schema, value in VALUES:
        parameter = {"name": "c", "in": place, "style": style, "explode": explode, "schema": schema}
        (tool,) = imported({"/a/{c}" if place == "path" else "/a": {"get": {"parameters": [parameter]}}})[
            0
        ].values()
        seen = sent(tool, c=value)
        found.append(seen.headers["c"] or seen.headers["Cookie"] or unquote(seen.target[6:]))
    assert found == texts


@pytest.mark.parametrize(
    ("parameter", "value", "message"),
    [
        ({"in": "query", "explode": False}, ["a,b"], 'may not hold ","'),
        ({"in": "query", "style": "pipeDelimited"}, ["a|b"], 'may not hold "|"'),
        ({"in": "header"}, ["a,b"], 'may not hold ","'),
        ({"in": "header"}, ["a\r\nX: y"], "printable ASCII"),
        ({"in": "path"}, ["a/refund"], "one segment"),
        ({"in": "path"}, [], "may not be empty"),
        ({"in": "path", "style": "label", "explode": True}, ["."], 'may not hold "."'),
        ({"in": "query", "schema": MAP}, {"owner": "b"}, "set by the tool itself"),
        ({"in": "query", "schema": MAP}, {"tags": "b"}, "the name of another parameter"),
    ],
)
def test_a_value_never_becomes_more_than_it_is(imported, sent, parameter, value, message):
    others = [
        {"name": "owner", "in": "query", "schema": TEXT},
        {"name": "tags", "in": "query", "schema": LIST},
    ]
    parameters = [{"name": "c", "schema": LIST} | parameter, *others]
    (tool,) = imported(
        {"/a/{c}" if parameter["in"] == "path" else "/a": {"get": {"parameters": parameters}}}
    )[0].values()
    assert message in sent(tool, c=value, tags=["a"]).message


def test_a_cookie_cannot_add_another_and_json_goes_whole(imported, sent):
    where = {"name": "where", "in": "query", "content": {"application/json": {"schema": MAP}}}
    tools, _ = imported(
        {"/a": {"get": {"parameters": [{"name": "c", "in": "cookie", "schema": TEXT}, where]}}}
    )
    seen = sent(tools["get_a"], c="1; admin=1", where={"a": [1]})
    assert (seen.headers["Cookie"], unquote(seen.target)) == ("c=1%3B%20admin%3D1", '/v1/a?where={"a":[1]}')


def test_a_forms_fields_go_as_declared(imported, sent):
    encoding = {"deep": {"style": "deepObject"}, "joined": {"explode": False}}
    form = body(
        having(tags=LIST, deep=LIST, joined=LIST, map=MAP),
        "application/x-www-form-urlencoded",
        encoding=encoding,
    )
    tools, _ = imported({"/a": {"post": form}})
    seen = sent(tools["post_a"], tags=["a", "b"], deep=["c"], joined=["d", "e"], map={"f": 1})
    assert unquote(seen.body.decode()) == 'deep[0]=c&joined=d,e&map={"f":1}&tags=a&tags=b'


def test_multipart_carries_fields_and_then_files(imported, sent):
    schema = having(
        file=BINARY, more={"type": "array", "items": BINARY}, tags=LIST, with_=MAP, size={"type": "integer"}
    )
    both = body(schema, "multipart/form-data")
    both["requestBody"]["content"] = {
        "application/json": {"schema": schema},
        **both["requestBody"]["content"],
    }
    tool = imported({"/a": {"post": both}})[0]["post_a"]
    file = {"name": 'a"\r\n.txt', "text": "é"}

    seen = sent(
        tool,
        file=file,
        more=[{"name": "b", "type": "image/png", "base64": "AP8="}],
        tags=["x", "y"],
        size=1,
        **{"with": {"k": 1}},
    )

    assert parts_of(seen) == [
        ("size", None, None, b"1"),
        ("tags", None, None, b"x"),
        ("tags", None, None, b"y"),
        ("with_", None, "application/json", b'{"k":1}'),
        ("file", "a%22%0D%0A.txt", "text/plain", "é".encode()),
        ("more", "b", "image/png", b"\0\xff"),
    ]
    assert "not valid base64" in sent(tool, file={"name": "a", "base64": "!"})["message"]
    assert tool.input.errors({"file": {"name": "a"}})


@pytest.mark.parametrize(
    ("offered", "schema", "value", "media_type", "content"),
    [
        (
            ["application/json-patch+json", "application/merge-patch+json"],
            MAP,
            {"a": 1},
            "application/merge-patch+json",
            b'{"a":1}',
        ),
        (
            ["application/json-patch+json"],
            MAP,
            [{"op": "remove", "path": "/a"}],
            "application/json-patch+json",
            b'[{"op":"remove","path":"/a"}]',
        ),
        (["application/xml", "application/json"], MAP, {"a": 1}, "application/json", b'{"a":1}'),
        (["*/*"], MAP, {"a": 1}, "application/json", b'{"a":1}'),
        (["application/xml"], MAP, "<a/>", "application/xml", b"<a/>"),
        (["image/png"], BINARY, {"base64": "AP8="}, "image/png", b"\0\xff"),
    ],
)
def test_the_media_type_fits_the_schema(imported, sent, offered, schema, value, media_type, content):
    described = {"requestBody": {"content": {each: {"schema": schema} for each in offered}}}
    seen = sent(imported({"/a": {"patch": described}})[0]["patch_a"], body=value)
    assert (seen.headers["Content-Type"], seen.body) == (media_type, content)


def test_a_fragment_or_query_in_a_path_tells_operations_apart(imported, sent):
    beta = {"name": "beta", "in": "query", "schema": TEXT}
    tools, _ = imported(
        {"/a#one": {"get": {}}, "/a#two": {"get": {}}, "/a?beta=true": {"get": {"parameters": [beta]}}}
    )
    assert [sent(tool).target for tool in tools.values()] == ["/v1/a", "/v1/a", "/v1/a?beta=true"]


def test_signs_in_names_keep_their_meaning(imported, sent):
    parameters = [{"name": f"Date{sign}", "in": "query", "schema": TEXT} for sign in ("", "<", ">")]
    tool = imported({"/a": {"get": {"parameters": parameters}}})[0]["get_a"]
    assert unquote(sent(tool, Date_lt="1", Date_gt="2").target) == "/v1/a?Date<=1&Date>=2"


def test_references_are_followed_wherever_they_stand(imported, sent, tmp_path):
    (tmp_path / "parts").mkdir()
    files = {
        "parts/item.yaml": {
            "parameters": {"$ref": "../shared%20parts.yaml#/ids"},
            "put": {"$ref": "put.yaml"},
        },
        "parts/put.yaml": {
            "summary": {"$ref": "../shared%20parts.yaml#/words"},
            "requestBody": {"$ref": "#/x-body"},
        }
        | {"x-body": body({"$ref": "node.yaml"})["requestBody"]},
        "parts/node.yaml": having(name={"$ref": "../api.json#/components/schemas/Name"}, next={"$ref": "#"}),
        "shared parts.yaml": {"ids": [{"$ref": "#/id"}], "id": ID, "words": "Store a node."},
    }
    for name, value in files.items():
        (tmp_path / name).write_text(as_yaml(value))
    schemas = {"Name": {"type": "string", "maxLength": 1}}
    tool = imported({"/n/{id}": {"$ref": "parts/item.yaml"}}, components={"schemas": schemas})[0]["put_n_id"]

    assert json.loads(sent(tool, id="1", next={"next": {"name": "a"}}).body) == {
        "next": {"next": {"name": "a"}}
    }
    assert tool.input.errors({"id": "1", "next": {"next": {"name": "long"}}})
    assert tool.config.description == "Store a node."


@pytest.mark.parametrize(
    "anchors",
    [({"$recursiveAnchor": True}, {"$recursiveRef": "#"}), ({"$dynamicAnchor": "f"}, {"$dynamicRef": "#f"})],
)
def test_a_recursive_reference_means_the_schema_with_the_anchor(imported, anchors):
    schemas = {"Filter": anchors[0] | having(op={"enum": ["and"]}, of={"type": "array", "items": anchors[1]})}
    described = body(having(filter={"$ref": "#/components/schemas/Filter"}))
    tool = imported({"/a": {"post": described}}, version="3.1.0", components={"schemas": schemas})[0][
        "post_a"
    ]
    assert [bool(tool.input.errors({"filter": {"of": [{"of": [{"op": op}]}]}})) for op in ("and", "or")] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "enum": ["a"]},
        {"allOf": [{"$ref": "#/components/schemas/A"}]},
        {"oneOf": [{"$ref": "#/components/schemas/A"}, {"type": "integer"}]},
        {"$ref": "#/components/schemas/A"},
    ],
)
def test_null_passes_beside_whatever_would_refuse_it(imported, schema):
    schemas = {"A": {"type": "string", "enum": ["a"]}}
    tool = imported(
        {"/a": {"post": body(having(x=schema | {"nullable": True}))}}, components={"schemas": schemas}
    )[0]["post_a"]
    assert [bool(tool.input.errors({"x": each})) for each in (None, "a", "b")] == [False, False, True]


def test_a_pattern_of_another_dialect_is_left_to_the_service(imported):
    tools, said = imported({"/a": {"post": body(having(x={"pattern": "("}))}})
    assert (tools["post_a"].input.errors({"x": "a"}), "not ECMA-262: (" in said) == ([], True)


def test_several_keys_are_sent_together(imported, sent):
    schemes = {name: {"type": "apiKey", "in": "header", "name": f"X-{name}"} for name in ("id", "key")}
    tools, _ = imported(
        {"/a": {"get": {}}}, security=[{"id": [], "key": []}], components={"securitySchemes": schemes}
    )
    seen = sent(tools["get_a"], secrets={"API_ID": "the-client", "API_KEY": "the-secret"})
    assert (seen.headers["X-id"], seen.headers["X-key"]) == ("the-client", "the-secret")


def test_swagger_2(imported, sent, upstream):
    many = {"type": "array", "items": TEXT}
    parameters = [
        {"name": "id", "in": "path", "required": True, "type": "integer"},
        {"name": "csv", "in": "query", **many},
        {"name": "multi", "in": "query", "collectionFormat": "multi", **many},
        {"name": "tsv", "in": "query", "collectionFormat": "tsv", **many},
    ]
    pet = {"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}}
    paths = {
        "/pets/{id}": {
            "parameters": parameters,
            "put": {"parameters": [pet]},
            "post": {"parameters": [{"name": "photo", "in": "formData", "type": "file"}]},
            "patch": {"parameters": [{"name": "tags", "in": "formData", **many}]},
        }
    }
    root = {"swagger": "2.0", "host": upstream.host, "basePath": "/v2", "schemes": ["http"], "servers": None}
    root |= {"security": [{"login": []}], "securityDefinitions": {"login": {"type": "basic"}}}
    tools, _ = imported(
        paths, version=None, definitions={"Pet": having(name=TEXT | {"x-nullable": True})}, **root
    )
    secrets = {"API_LOGIN": "dTpwYXNzd29yZA=="}

    put = sent(
        tools["put_pets_id"], secrets, id=1, name=None, csv=["a", "b"], multi=["a", "b"], tsv=["a", "b"]
    )
    assert (unquote(put.target), put.body) == (
        "/v2/pets/1?csv=a,b&multi=a&multi=b&tsv=a\tb",
        b'{"name":null}',
    )
    assert put.headers["Authorization"] == "Basic dTpwYXNzd29yZA=="
    assert sent(tools["patch_pets_id"], secrets, id=1, tags=["a", "b"]).body == b"tags=a%2Cb"
    upload = sent(tools["post_pets_id"], secrets, id=1, photo={"name": "a.png", "base64": "AA=="})
    assert parts_of(upload) == [("photo", "a.png", "image/png", b"\0")]


def test_paging_headers_are_passed_on(imported):
    headers = {name: {"schema": TEXT} for name in ("Link", "X-Next-Page", "Set-Cookie", "X-Request-Id")}
    tools, _ = imported({"/a": {"get": {"responses": {"200": {"headers": headers}}}}})
    assert tools["get_a"].config.http.response_headers == ["Link", "X-Next-Page"]
