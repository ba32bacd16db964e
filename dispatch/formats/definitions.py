"""A tool as every provider needs it described."""

from dataclasses import dataclass

from dispatch.catalog import Tool
from dispatch.formats import strictness
from dispatch.formats.base import Json
from dispatch.formats.export import exported
from dispatch.values.names import portable_name


@dataclass(frozen=True)
class Definition:
    name: str
    description: str
    schema: Json
    strict: bool


def define(tool: Tool, strict_schema: Json | None = None) -> Definition:
    description = tool.kind.description().strip() or tool.name  # Bedrock refuses an empty one
    schema = strict_schema or exported(tool.input)
    return Definition(portable_name(tool.name), description, schema, strict_schema is not None)


def openai_definitions(tools: list[Tool], strict: bool) -> list[Json]:
    defined = (
        define(tool, strictness.for_openai(exported(tool.input)) if strict else None) for tool in tools
    )
    # Always with `strict`, because the Responses API assumes it otherwise.
    return [
        {"name": d.name, "description": d.description, "parameters": d.schema, "strict": d.strict}
        for d in defined
    ]


def anthropic_definitions(tools: list[Tool], strict: bool) -> list[Definition]:
    if not strict:
        return [define(tool) for tool in tools]
    return list(map(define, tools, strictness.for_anthropic([exported(tool.input) for tool in tools])))
