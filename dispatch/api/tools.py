from typing import Annotated, Any, Literal

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router

from dispatch.api.auth import caller_of
from dispatch.api.formats import FORMATS
from dispatch.api.requests import MessageFormat
from dispatch.api.responses import ToolList, respond
from dispatch.calls.job import agent_facts
from dispatch.calls.runs import check_toolset
from dispatch.catalog.discovery import MOST_MATCHES, visible_tools
from secondkey_common.errors import Refusal
from secondkey_common.threads import in_pool

DESCRIPTION = """
An agent is offered only the tools that it could be allowed.
"""
router = Router(tags=["Tools"])


@router.get("/tools", response=ToolList)
async def list_tools(
    request: HttpRequest,
    format: Annotated[
        Literal["mcp", MessageFormat], Query(description="The [provider's format](formats.md).")
    ] = "mcp",
    toolset: Annotated[str, Query(description="List only the tools in this toolset.")] = "",
    q: Annotated[str, Query(description=f"List only the {MOST_MATCHES} best matches for these words.")] = "",
    strict: Annotated[bool, Query(description="Give [strict schemas](formats.md#strict-schemas).")] = False,
    native_waiting: Annotated[
        bool, Query(description="List them for the provider's own way of [waiting](formats.md#waiting).")
    ] = False,
    max_tools: Annotated[
        int | None, Query(description="A longer list gets 422. The default is the provider's own limit.")
    ] = None,
) -> HttpResponse:
    """Lists this agent's tools, ready to pass to the provider."""
    caller = caller_of(request)

    def listing() -> dict[str, Any]:
        check_toolset(caller.catalog, toolset)
        tools = visible_tools(caller.catalog, agent_facts(caller.agent), toolset=toolset, query=q)
        most = FORMATS[format].most_tools if max_tools is None else max_tools
        if most is not None and len(tools) > most:
            raise Refusal(
                f"There are {len(tools)} tools to list, and a request in the {format} format takes {most}. "
                "Narrow them with `toolset` or `q`, or give `max_tools` if your model's server takes more."
            )
        return {"tools": FORMATS[format].tools(tools, strict=strict, native_waiting=native_waiting)}

    return respond(await in_pool(listing))
