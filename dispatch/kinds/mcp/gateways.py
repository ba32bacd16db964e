"""What an upstream that is itself a Secondkey says of its call, in a result's `_meta`."""

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from dispatch.catalog.kind import Deferred
from dispatch.kinds.mcp.protocol import Json
from dispatch.policy.endings import OPEN, Status

CALL_META = "secondkey/call"
KEY_META = "secondkey/idempotency-key"
WAIT_TOOL = "secondkey_wait"


class InnerCall(BaseModel):
    """An upstream's text that reaches the model unlabelled, so the patterns leave no room for prose."""

    id: str = Field(pattern=r"^call_[0-9a-z]{1,40}$")
    status: Status
    wait_tool: str = Field(WAIT_TOOL, pattern=rf"^{WAIT_TOOL}_{{0,20}}$")
    url: str | None = Field(
        None, pattern=r"^https?://[\[\]A-Za-z0-9.:-]{1,100}/approvals/call_[0-9a-z]{1,40}$"
    )
    expires_at: AwareDatetime | None = None

    @property
    def had_no_effect(self) -> bool:
        return self.status not in (*OPEN, Status.UNKNOWN, Status.SUCCEEDED)

    def deferred(self) -> Deferred | None:
        if self.status not in OPEN:
            return None
        handle = {"tool": self.wait_tool, "handle": self.id}
        if not (self.url and self.expires_at):
            return Deferred(handle)
        return Deferred(handle, {"url": self.url, "digest": "", "expires_at": self.expires_at.isoformat()})


def call_in(result: Json) -> InnerCall | None:
    try:
        return InnerCall.model_validate(result["_meta"][CALL_META])
    except (KeyError, TypeError, ValidationError):
        return None
