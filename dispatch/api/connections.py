from typing import Annotated

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import Field

from dispatch.api.auth import caller_of
from dispatch.api.requests import Body, Name, Principal
from dispatch.api.responses import Described, respond
from dispatch.calls.envelope import address
from dispatch.oauth import consent
from secondkey_common.errors import Refusal
from secondkey_common.threads import in_pool

DESCRIPTION = """
For [OAuth connections](oauth.md#when-principals-do-not-sign-in) of principals who do not sign in to
Secondkey.
"""
router = Router(tags=["Connections"])


class Confirmation(Body):
    """The body of `POST /connections/confirm`."""

    confirmation: Annotated[str, Field(max_length=200)]
    """From the query of `confirm_url`."""
    on_behalf_of: Name | Principal | None = None
    """Who is signed in at that browser."""


class Confirmed(Described):
    url: str
    """Redirect that same browser here."""


@router.post("/connections/confirm", response=Confirmed)
async def confirm(request: HttpRequest, body: Confirmation) -> HttpResponse:
    """Says who opened a `connect_url`. If it was not the call's principal, the link is spent. Redirect that
    same browser to the `url` in the answer."""
    caller, who = caller_of(request), body.on_behalf_of
    asserted = {"id": who.id if isinstance(who, Principal) else who} if who else None
    if not (principal := address(caller, on_behalf_of=asserted).principal_id):
        raise Refusal("Say in on_behalf_of who is signed in at the browser that brought this confirmation.")
    return respond({"url": await in_pool(consent.confirm, caller.agent, body.confirmation, principal)})
