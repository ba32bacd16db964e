"""A JSON Schema of secondkey.yaml as people write it. A key's description is the string under its field."""

from pydantic.json_schema import GenerateJsonSchema

from dispatch.catalog.schema import http, oauth
from dispatch.catalog.schema.document import Config
from dispatch.values import units
from docs.generate.markdown import strings_under_fields

NUMBER = {"type": "number", "exclusiveMinimum": 0}
# For each function that reads a value before it is checked: what people may write.
AS_WRITTEN = {
    units.seconds: lambda _: {
        "title": "duration",
        "anyOf": [NUMBER, {"type": "string", "pattern": r"^\s*[0-9.]+\s*[A-Za-z]+\s*$"}],
    },
    units.size: lambda _: {"title": "size", "anyOf": [NUMBER, {"type": "string"}]},
    units.moment: lambda _: {"title": "date", "type": "string"},
    http._upper: lambda inner: {
        **inner,
        "title": "method",
        "enum": [*inner["enum"], *map(str.lower, inner["enum"])],
    },
    http._whole_number_as_text: lambda _: {"title": "text", "type": ["string", "integer"]},
    http._style_by_name: lambda inner: {"anyOf": [{"type": "string"}, inner]},
    oauth._as_list: lambda inner: {"anyOf": [inner, {"type": "string"}]},
    units.as_sent: lambda _: {"title": "text", "type": ["string", "integer", "boolean"]},
}
INCLUDE = {
    "type": "array",
    "items": {"type": "string"},
    "description": "Other files to gather into this one, as globs.",
}


class _AsWritten(GenerateJsonSchema):
    def function_before_schema(self, schema):
        inner = super().function_before_schema(schema)
        return AS_WRITTEN.get(schema["function"]["function"], lambda same: same)(inner)

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])  # a blank key is refused

    def field_title_should_be_set(self, schema):
        return False

    def sort(self, value, parent_key=None):
        return value

    def model_schema(self, schema):
        made, described = super().model_schema(schema), _descriptions(schema["cls"])
        made.pop("description", None)
        made["properties"].pop("mcp", None)  # `apply` works it out
        for name, each in made["properties"].items():
            for bound in ("gt", "le"):  # of the value once it is read, which JSON Schema cannot say
                each.pop(bound, None)
            each["description"] = described.get(name, "")
            if (
                each.get("default") is None
                or isinstance(each["default"], dict)
                or each["default"] in ("", [])
            ):
                each.pop("default", None)
        return made


def _descriptions(model):
    found = {}
    for each in reversed(model.__mro__[: model.__mro__.index(units.Section)]):
        found |= strings_under_fields(each)
    return found


def as_written(model):
    return model.model_json_schema(schema_generator=_AsWritten)


def of_the_configuration():
    made = as_written(Config)
    made["$defs"].pop("McpSource", None)
    keys = made.pop("properties")
    return {
        "$schema": _AsWritten.schema_dialect,
        "title": "secondkey.yaml",
        "type": "object",
        "additionalProperties": False,
        "properties": {"version": keys.pop("version"), "include": INCLUDE, **keys},
        "$defs": made["$defs"],
    }
