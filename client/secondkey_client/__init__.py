"""The Python client for Secondkey, a gateway between AI agents and their tools."""

from secondkey_client.asynchronous import AsyncSecondkey
from secondkey_client.errors import NotExecuted, Refused, SecondkeyError, ToolError, Unavailable
from secondkey_client.external import Claim, current_claim
from secondkey_client.objects import Approval, Attachment, Call, CallError, Plan, Turn
from secondkey_client.synchronous import Secondkey

__all__ = [
    "Approval",
    "AsyncSecondkey",
    "Attachment",
    "Call",
    "CallError",
    "Claim",
    "NotExecuted",
    "Plan",
    "Refused",
    "Secondkey",
    "SecondkeyError",
    "ToolError",
    "Turn",
    "Unavailable",
    "current_claim",
]
