"""Which of an operation's media types to send, and how each field goes in it."""

import re
from dataclasses import dataclass, field
from typing import Any

from dispatch.configuring.importers.openapi.description import Operation, is_json
from dispatch.configuring.importers.openapi.references import Json
from dispatch.configuring.importers.openapi.schemas import COMBINERS, Schemas
from dispatch.kinds.http.bodies import CONTENT_TYPES, MEDIA_TYPE

JSON_PATCH = "application/json-patch+json"
OPERATIONS = {
    "type": "array",
    "description": "A JSON Patch.",
    "items": {
        "type": "object",
        "properties": {
            "op": {"enum": ["add", "remove", "replace", "move", "copy", "test"]},
            "path": {"type": "string"},
            "from": {"type": "string"},
            "value": {},
        },
        "required": ["op", "path"],
    },
}
CONTENT = {
    "type": "object",
    "properties": {
        "text": {"type": "string", "description": "The content, if it is text."},
        "base64": {"type": "string", "description": "The content in base64, in place of text."},
    },
    "additionalProperties": False,
    "oneOf": [{"required": ["text"]}, {"required": ["base64"]}],
}
FILE = CONTENT | {
    "properties": {
        "name": {"type": "string", "minLength": 1, "maxLength": 255},
        "type": {
            "type": "string",
            "pattern": MEDIA_TYPE,
            "description": "By default, what its name suggests.",
        },
        **CONTENT["properties"],  # type: ignore[dict-item]
    },
    "required": ["name"],
}


@dataclass
class Body:
    media_type: str
    encoding: str
    schema: Any
    is_required: bool
    styles: Json = field(default_factory=dict)  # by field, where the encoding's own way will not do


def body_of(operation: Operation, schemas: Schemas) -> Body | None:
    refs = operation.refs
    described = refs.at(operation.entry, "requestBody") or {}
    content = {name: each or {} for name, each in refs.entries(described, "content").items()}
    if not content:
        return None
    converted = {name: schemas.convert(each.get("schema", {})) for name, each in content.items()}
    media_type = min(content, key=lambda name: _unfitness(name, converted[name], schemas))
    body = Body(
        media_type,
        _encoding_of(media_type, converted[media_type]),
        converted[media_type],
        bool(described.get("required")),
    )
    if body.encoding == "raw":
        is_text = re.search(r"^text/|xml|yaml|sdp|graphql|sql|json", media_type) and not _is_file(body.schema)
        body.schema = {"type": "string", "description": f"The body, as {media_type}."} if is_text else CONTENT
    elif media_type == JSON_PATCH and not schemas.shapes(body.schema) & {"array"}:
        body.schema = OPERATIONS
    elif body.encoding != "json":
        declared = refs.entries(content[media_type], "encoding")
        for name, schema in _fields(body.schema, schemas).items():
            if style := _style(body.encoding, schema, declared.get(name) or {}, schemas):
                body.styles[name] = style
        if body.encoding == "multipart":
            body.schema = _with_files(body.schema, schemas, depth=0)
    return body


def style_entry(style: str, explode: bool | None) -> str | Json:
    return style if explode in (None, style == "form") else {"style": style, "explode": explode}


def _encoding_of(media_type: str, schema: Any) -> str:
    if is_json(media_type):
        return "raw" if _is_file(schema) else "json"
    return next(
        (name for name in ("form", "multipart") if media_type.lower().startswith(CONTENT_TYPES[name])), "raw"
    )


def _unfitness(media_type: str, schema: Any, schemas: Schemas) -> tuple[bool, int, bool]:
    encoding, is_list = _encoding_of(media_type, schema), "array" in schemas.shapes(schema)
    has_file = any(_holds_file(each, schemas) for each in _fields(schema, schemas).values())
    misfit = (has_file and encoding != "multipart") or (media_type == JSON_PATCH and not is_list)
    is_usual = media_type.startswith(("application/json;", "application/merge-patch")) or media_type.endswith(
        "/json"
    )
    return misfit, list(CONTENT_TYPES).index(encoding), not is_usual


def _fields(schema: Any, schemas: Schemas) -> Json:
    return {name: each for form in schemas.forms(schema) for name, each in form.get("properties", {}).items()}


def _style(encoding: str, schema: Any, declared: Json, schemas: Schemas) -> str | Json | None:
    media_type = str(declared.get("contentType", ""))
    labelled = (
        {"type": media_type} if encoding == "multipart" and re.fullmatch(MEDIA_TYPE, media_type) else {}
    )
    if encoding == "multipart" and _holds_file(schema, schemas):
        return {"style": "file", **labelled} if labelled else "file"
    shapes = schemas.shapes(schema)
    if shapes and declared.keys() & {"style", "explode"}:
        style = str(declared.get("style", "form"))
        return (
            None
            if (encoding, style) == ("form", "deepObject")
            else style_entry(style, declared.get("explode"))
        )
    if media_type and is_json(media_type) and shapes:
        return "json"
    if encoding == "multipart":
        return {"style": "form", **labelled} if labelled and not shapes else None
    return "json" if "object" in shapes else "form" if shapes else None


def _is_file(schema: Any) -> bool:
    is_encoded = isinstance(schema, dict) and "contentEncoding" in schema
    return (
        isinstance(schema, dict)
        and not is_encoded
        and (schema.get("format") == "binary" or "contentMediaType" in schema)
    )


def _holds_file(schema: Any, schemas: Schemas) -> bool:
    forms = list(schemas.forms(schema))
    return any(
        map(_is_file, [*forms, *(each for form in forms for each in schemas.forms(form.get("items")))])
    )


def _with_files(schema: Any, schemas: Schemas, depth: int, *, is_field: bool = False) -> Any:
    """A copy in which each field that is a file takes a name and its content."""
    if not isinstance(opened := schemas.opened(schema), dict) or depth > 10:
        return schema
    if is_field and not _holds_file(opened, schemas):
        return schema
    if _is_file(opened):
        return FILE | {key: opened[key] for key in opened.keys() & {"description"}}

    def inner(part: Any, *, as_field: bool = is_field) -> Any:
        return _with_files(part, schemas, depth + 1, is_field=as_field)

    copy = opened | {key: [*map(inner, opened[key])] for key in opened.keys() & COMBINERS}
    if is_field and "items" in opened:
        copy["items"] = inner(opened["items"])
    if not is_field and "properties" in opened:
        copy["properties"] = {name: inner(each, as_field=True) for name, each in opened["properties"].items()}
    return copy
