"""Where the demo's notifications go: a stand-in for a chat service and a webhook's receiver, on loopback."""

import base64
import secrets
from collections.abc import Callable

from standardwebhooks import Webhook, WebhookVerificationError

from secondkey.demo.service import Reply, Request, Service


class Inbox(Service):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self.say = say
        self.chat_path = f"/chat/{secrets.token_hex(12)}"
        self.signing_key = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()

    @property
    def to_store(self) -> dict[str, str]:
        """The secrets that the demo's `notifications` name."""
        return {
            "CHAT_URL": f"json://{self.address}{self.chat_path}",
            "LEDGER_URL": f"{self.url}/ledger",
            "LEDGER_SIGNING": self.signing_key,
        }

    def answer(self, request: Request) -> Reply:
        if request.path == self.chat_path:
            message = request.body
            lines = message["message"].splitlines()
            self.say(" · ".join([f"[chat] {message['title']}", *dict.fromkeys([lines[0], lines[-1]])]))
            return Reply(200, {})
        try:
            Webhook(self.signing_key).verify(request.sent, dict(request.headers))
        except WebhookVerificationError:
            return Reply(401, {"error": "The signature is wrong."})
        return Reply(200, {})
