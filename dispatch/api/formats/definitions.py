"""A tool as every provider needs it described."""

from dataclasses import dataclass

from dispatch.api.formats import strictness
from dispatch.api.formats.base import Json
from dispatch.catalog.in_force import Tool
from dispatch.catalog.listing.export import exported
from dispatch.values.names import portable_name


@dataclass(frozen=True)
class Definition:
    name: str
    description: str
    schema: Json
    strict: bool


def listed_schema(tool: Tool, *, for_grammars: bool = False) -> Json:
    return exported(tool.input, tool.config.max_schema, for_grammars=for_grammars)


def define(tool: Tool, strict_schema: Json | None = None, *, for_grammars: bool = False) -> Definition:
    description = tool.kind.description().strip() or tool.name  # Bedrock refuses an empty one
    schema = strict_schema or listed_schema(tool, for_grammars=for_grammars)
    return Definition(portable_name(tool.name), description, schema, strict_schema is not None)


def openai_definitions(tools: list[Tool], strict: bool) -> list[Json]:
    """Servers for open models take these too."""
    defined = (
        define(tool, strictness.for_openai(listed_schema(tool)) if strict else None, for_grammars=True)
        for tool in tools
    )
    # Always with `strict`, because the Responses API assumes it otherwise.
    return [
        {"name": d.name, "description": d.description, "parameters": d.schema, "strict": d.strict}
        for d in defined
    ]


def anthropic_definitions(tools: list[Tool], strict: bool) -> list[Definition]:
    if not strict:
        return [define(tool) for tool in tools]
    return list(map(define, tools, strictness.for_anthropic([listed_schema(tool) for tool in tools])))
