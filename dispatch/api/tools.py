from typing import Any, Literal

from django.http import HttpRequest, HttpResponse
from ninja import Router

from dispatch.api.auth import caller_of
from dispatch.api.requests import MessageFormat
from dispatch.api.responses import ToolList, respond
from dispatch.discovery import visible_tools
from dispatch.facts import agent_facts
from dispatch.formats import FORMATS
from dispatch.runs import check_toolset
from dispatch.threads import in_pool

router = Router(tags=["Tools"])


@router.get("/tools", response=ToolList)
async def list_tools(
    request: HttpRequest,
    format: Literal["mcp", MessageFormat] = "mcp",
    toolset: str = "",
    q: str = "",
    strict: bool = False,
    native_waiting: bool = False,
) -> HttpResponse:
    """Only the tools that this agent could be allowed, ready to pass to the provider."""
    caller = caller_of(request)

    def listing() -> dict[str, Any]:
        check_toolset(caller.catalog, toolset)
        tools = visible_tools(caller.catalog, agent_facts(caller.agent), toolset=toolset, query=q)
        return {"tools": FORMATS[format].tools(tools, strict=strict, native_waiting=native_waiting)}

    return respond(await in_pool(listing))
