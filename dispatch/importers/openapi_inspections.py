"""Pairing a write with the GET that describes what it changes."""

import json
import re
from dataclasses import replace
from typing import Any

from dispatch.importers.openapi_requests import Operation, RequestBuilder, is_json, reading
from dispatch.importers.openapi_schemas import Json, Unconvertible, resolved

LIST_FIELDS = {"data", "items", "results", "value"}


def outline(path: str) -> str:
    """/orders/{id} and /orders/{order} are one path."""
    return re.sub(r"\{[^{}]*\}", "{}", path)


def paired_read(write: Operation, reads: dict[str, Operation]) -> Operation | None:
    """The GET on the write's path or, for an action such as /orders/{id}/refund, on the item above it."""
    candidates = [write.path]
    if not write.path.rstrip("/").endswith("}") and "}" in write.path:
        candidates.append(write.path[: write.path.rindex("}") + 1])
    for path in candidates:
        if not (read := reads.get(outline(path))):
            continue
        needs_more = any(each.get("required") and each["in"] != "path" for each in read.parameters)
        schema = _answer_schema(read)
        # Adding to a collection would be sent back whenever anyone else added to it.
        is_addition = write.method == "POST" and _is_collection(read, schema)
        if schema is not None and not needs_more and not is_addition:
            return replace(read, path=path)
    return None


def _answer_schema(read: Operation) -> Any:
    """None when the answer is known not to be JSON."""
    responses = read.entry.get("responses", {})
    content = resolved(read.spec, responses.get("200") or responses.get("2XX") or {}).get("content", {})
    described = [each.get("schema", {}) for media_type, each in content.items() if is_json(media_type)]
    try:
        return resolved(read.spec, described[0]) if described else None if content else {}
    except Unconvertible:
        return {}


def _is_collection(read: Operation, schema: Any) -> bool:
    last = read.path.rstrip("/").rpartition("/")[2]
    if last.endswith("}") or not isinstance(schema, dict):
        return False
    return (
        not schema
        or schema.get("type") == "array"
        or bool({*schema.get("properties", ())} & {*LIST_FIELDS, last})
    )


def inspection_for(request: RequestBuilder, base: str, read: Operation) -> Json:
    write = request.operation
    title = " ".join(str(write.entry.get("summary") or write.label).split()).rstrip(".")
    subject = ' + ", " + '.join(f"string({reading(name)})" for name in request.path_arguments.values())
    summary = json.dumps(f"{title}: " if subject else title, ensure_ascii=False)
    inspection = {
        "url": base + request.with_arguments(read.path),
        "summary": f"{summary} + {subject}" if subject else summary,
    }
    if read.path != write.path:
        return inspection
    if write.method == "DELETE":
        inspection["before"] = "resource"
    elif (
        write.method in ("PUT", "PATCH")
        and request.body
        and (request.body_fields or _is_merge_patch(request))
    ):
        inspection["after"] = request.body
    if write.method == "PUT" and "201" in write.entry.get("responses", {}):
        inspection["missing"] = "allow"
    return inspection


def _is_merge_patch(request: RequestBuilder) -> bool:
    return "merge-patch" in request.headers.get("Content-Type", "")
