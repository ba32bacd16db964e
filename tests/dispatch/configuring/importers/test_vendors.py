"""Vendors' own descriptions. What reaches the mock is read and judged by other people's libraries."""

import gzip
import json
import re
from contextlib import suppress
from functools import cache
from string import ascii_letters, digits
from urllib.parse import parse_qsl, urlencode

import pytest
import qs_codec
from hypothesis import Phase, find, settings
from hypothesis import strategies as st
from jsonschema_path import SchemaPath
from openapi_core.contrib.werkzeug import WerkzeugOpenAPIRequest
from openapi_core.validation.request.validators import V30RequestValidator, V31RequestValidator
from werkzeug.test import EnvironBuilder

from benchmarks.openapi import shares
from dispatch.catalog.in_force import Catalog
from dispatch.catalog.schema.document import Bundle, Config
from dispatch.configuring.importers.openapi.description import Description
from dispatch.configuring.importers.openapi.schemas import fields_of
from dispatch.configuring.importers.openapi.tools import Choices, import_openapi
from tests.support.catalogs import open_session
from tests.support.descriptions import parts_of
from tests.support.needs import outside_data

pytestmark = pytest.mark.no_database

VENDORS = ["stripe.yaml.gz", "twilio.json.gz", "box.json.gz", "openai.yaml.gz", "paypal-orders.json.gz"]
SMALL = ["file-uploads.json", "form-data.json", "schema-encoding-style.json"]
SAMPLE = 60
FORMATS = {
    "date-time": "2030-01-02T03:04:05Z",
    "date": "2030-01-02",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "email": "a@shop.example",
    "uri": "https://shop.example/a",
}


@cache
def matching(pattern, least, most):
    texts = st.from_regex(pattern, fullmatch=True, alphabet=ascii_letters + digits + "-_.:+@ ")
    first = settings(phases=[Phase.generate])
    return find(texts, lambda text: least <= len(text) <= most and text.strip(" .") == text, settings=first)


def example(schema, definitions, depth=0):
    """A small value. An object has its required fields, or else its first."""
    while "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for part in (*schema.get("allOf", ()), *(schema.get("anyOf") or schema.get("oneOf") or [])[:1]):
        while "$ref" in part:
            part = definitions[part["$ref"].rpartition("/")[2]]
        own = {key: value for key, value in schema.items() if key not in ("allOf", "anyOf", "oneOf")}
        schema = own | part | {"required": [*own.get("required", ()), *part.get("required", ())]}
        schema["properties"] = own.get("properties", {}) | part.get("properties", {})
    if schema.keys() & {"allOf", "anyOf", "oneOf"}:
        return example(schema, definitions, depth)
    if "enum" in schema or "const" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    kind = schema.get("type", "object" if schema.get("properties") else "string")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        fields = schema.get("properties", {})
        return {
            name: example(fields.get(name, {}), definitions, depth + 1)
            for name in schema.get("required") or list(fields)[: depth < 4]
        }
    if kind == "array":
        return [example(schema.get("items", {}), definitions, depth + 1)] * max(
            schema.get("minItems", 0), min(2, schema.get("maxItems", 2))
        )
    if kind == "string" and schema.get("format") not in FORMATS:
        least, most = max(schema.get("minLength", 1), 1), schema.get("maxLength", 999)
        return (
            matching(schema["pattern"], least, most)
            if "pattern" in schema
            else "é &=+".ljust(least, "a")[:most]
        )
    return FORMATS.get(schema.get("format")) or {"boolean": True, "null": None}.get(
        kind, schema.get("minimum", 1)
    )


def arguments_for(tool):
    schema, arguments = tool.config.input, {}
    in_headers = " ".join(tool.config.http.headers.values())
    for name, each in schema.get("properties", {}).items():
        with suppress(Exception):  # the request is what is under test, and this guesser is not
            value = example(each, schema.get("$defs", {}))
            arguments[name] = "a" if f"{{{name}}}" in in_headers and value == "é &=+" else value
    faulty = {fault.path[0] for fault in tool.input.faults(arguments, 1000) if fault.path}
    return {name: value for name, value in arguments.items() if name not in faulty}


@pytest.mark.parametrize("name", [*VENDORS, *SMALL])
def test_nearly_every_operation_imports_and_sends_what_its_description_allows(name, tmp_path, upstream):
    data, path = outside_data(f"openapi/{name}").read_bytes(), tmp_path / name.removesuffix(".gz")
    path.write_bytes(gzip.decompress(data) if name.endswith(".gz") else data)
    description = Description(path)
    imported = import_openapi(description, description.operations, Choices(base_url=f"{upstream.url}/"))

    assert len(imported.tools) >= 0.99 * len(description.operations), imported.skipped
    shown, readable = shares(imported)["with a matching GET"]
    assert shown >= 0.9 * readable
    check_requests(description, imported, upstream)


def check_requests(description, imported, upstream):
    names = list(imported.tools)[:: max(1, len(imported.tools) // SAMPLE)]
    uninspected = {name: imported.tools[name] for name in names}
    for tool in uninspected.values():
        tool.pop("conditional", None)
        tool["http"].get("headers", {}).pop("If-Match", None)
        for key in ("inspect", "credential"):
            tool["http"].pop(key, None)
    catalog, faults, checked = Catalog(Bundle(config=Config(version=1, tools=uninspected))), {}, 0
    for name, tool in catalog.tools.items():
        arguments = arguments_for(tool)
        if tool.input.errors(arguments):
            continue
        session = open_session(tool.kind, arguments)
        assert tool.kind.check(session.invocation.variables) is None, name
        session.run(None, "key")
        checked += 1
        if found := independent_faults(description.operations[name], upstream):
            faults[name] = found
    assert not faults, "\n".join(map(str, faults.items()))
    assert checked >= 0.8 * len(names)


def independent_faults(operation, upstream):
    seen, root = upstream.seen[-1], operation.refs.root
    entry = {key: value for key, value in operation.entry.items() if key != "servers"} | {"security": []}
    path, _, query = seen.target.partition("?")
    headers = {
        name: value for name, value in seen.headers.items() if not re.match("Host|Content-Length", name)
    }
    entry["parameters"], query = with_brackets_as_json(operation.parameters, query)
    data, media_type = seen.body, headers.get("Content-Type", "").partition(";")[0]
    content = operation.refs.at(entry, "requestBody", "content", media_type) or {}
    if media_type == "multipart/form-data" or "deepObject" in str(content.get("encoding")):
        fields = fields_of(content["schema"], operation.refs)
        data = json.dumps(
            typed(parts_read(seen, fields) if "multipart" in media_type else qs_read(data.decode()))
        )
        headers["Content-Type"] = "application/json"
        entry["requestBody"] = {"content": {"application/json": {"schema": content["schema"]}}}
    alone = root | {
        "servers": [{"url": upstream.url}],
        "paths": {operation.path: {operation.method.lower(): entry}},
    }
    validator = V31RequestValidator if root["openapi"].startswith("3.1") else V30RequestValidator
    request = EnvironBuilder(path, upstream.url, query, seen.method, headers=headers, data=data).get_request()
    errors = validator(SchemaPath.from_dict(alone)).iter_errors(WerkzeugOpenAPIRequest(request))
    causes = (each for error in errors for each in getattr(error.__cause__, "schema_errors", [error]))
    return [f"{getattr(each, 'json_path', '')}: {str(each)[:300]}" for each in causes if not is_overlap(each)]


def is_overlap(error):
    """OpenAI's forms under a discriminator overlap, and their tags name no schema. No value can pass."""
    is_tagged = "discriminator" in (getattr(error, "schema", None) or ())
    return is_tagged or any(map(is_overlap, getattr(error, "context", ())))


# openapi-core cannot read lists in brackets, nor the types of a multipart body. So it is given those as JSON.


def with_brackets_as_json(parameters, query):
    deep = {each["name"] for each in parameters if each.get("style") == "deepObject"}
    pairs = [pair for pair in parse_qsl(query) if pair[0].partition("[")[0] not in deep]
    pairs += [(name, json.dumps(typed(value))) for name, value in qs_read(query).items() if name in deep]
    as_json = [
        {"name": each["name"], "in": "query", "content": {"application/json": {"schema": each["schema"]}}}
        if each["name"] in deep
        else each
        for each in parameters
    ]
    return as_json, urlencode(pairs) if deep else query


def qs_read(text):
    return qs_codec.decode(text, qs_codec.DecodeOptions(depth=20))


def parts_read(seen, fields):
    found = {}
    for name, _, media_type, data in parts_of(seen):
        found.setdefault(name, []).append(
            json.loads(data) if media_type == "application/json" else data.decode()
        )
    nested = qs_read(urlencode({name: each[0] for name, each in found.items() if name not in fields}))
    return nested | {name: each if each[1:] else each[0] for name, each in found.items() if name in fields}


def typed(value):
    if isinstance(value, dict):
        return {name: typed(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(typed, value))
    return (
        json.loads(value)
        if re.fullmatch(r"true|false|-?[0-9](\.[0-9]+)?", str(value)) and isinstance(value, str)
        else value
    )
