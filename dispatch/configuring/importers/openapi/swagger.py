"""Swagger 2's operations in OpenAPI 3's terms. Its schemas need no change, and stay where they are."""

from dispatch.configuring.importers.openapi.references import Json, References

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_OF_A_PARAMETER = ("name", "in", "required", "description", "collectionFormat", "allowEmptyValue")
_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


def upgraded(entry: Json, refs: References) -> Json:
    def inherited(key: str, default: list[str]) -> list[str]:
        return list(refs.at(entry, key) or refs.at(refs.root, key) or default)

    parameters, root = entry["parameters"], refs.root
    scheme = "https" if "https" in (schemes := inherited("schemes", ["https"])) else schemes[0]
    origin = f"{scheme}://{root['host']}" if root.get("host") else ""
    responses = {
        status: each
        | {"content": {name: each for name in inherited("produces", ["*/*"]) if "schema" in each}}
        for status, each in refs.entries(entry, "responses").items()
        if status.startswith("2")
    }
    return entry | {
        "servers": [{"url": origin + root.get("basePath", "")}],
        "parameters": [_parameter(each) for each in parameters if each["in"] not in ("body", "formData")],
        "requestBody": _body(parameters, inherited("consumes", [])),
        "responses": responses,
    }


def _parameter(old: Json) -> Json:
    schema = {key: value for key, value in old.items() if key not in _OF_A_PARAMETER}
    return {key: old[key] for key in _OF_A_PARAMETER if key in old} | {"schema": schema} | _style(old)


def _style(old: Json) -> Json:
    if old.get("type") != "array" or old["in"] not in ("query", "formData"):
        return {}
    written = old.get("collectionFormat")
    return {"style": _STYLES.get(str(written), "form"), "explode": written == "multi"}


def _body(parameters: list[Json], media_types: list[str]) -> Json:
    if body := next((each for each in parameters if each["in"] == "body"), None):
        return body | {"content": dict.fromkeys(media_types or ["application/json"], body)}
    if not (fields := {each["name"]: each for each in parameters if each["in"] == "formData"}):
        return {}
    schema = {
        "type": "object",
        "properties": {
            name: _parameter(each)["schema"] | {key: each[key] for key in each.keys() & {"description"}}
            for name, each in fields.items()
        },
        "required": [name for name, each in fields.items() if each.get("required")],
    }
    has_file = any(each.get("type") == "file" for each in fields.values())
    media_type = MULTIPART if has_file or (MULTIPART in media_types and FORM not in media_types) else FORM
    encoding = {name: style for name, each in fields.items() if (style := _style(each))}
    return {"content": {media_type: {"schema": schema, "encoding": encoding}}}
