"""An event's deadline and answers. The work is on another thread, so not even a name lookup outlasts it."""

import time

from secondkey_hook.errors import HookError
from secondkey_hook.hosts import HOSTS, Host, Json


class Watch:
    PATIENCE = 4.0

    def __init__(self, host: Host) -> None:
        self.host, self.passing = host, host.passing
        self._can_deny = True
        self.expect(0, "the hook did not finish in time")
        self.answer = self.fail("the hook ended with no answer")

    def take(self, event: Json) -> None:
        """Only an event that is known to come at another time than before a tool is never denied."""
        name = event["hook_event_name"]
        if "cursor_version" in event:  # Cursor also runs the hooks that it finds in Claude Code's settings
            self.host, self.passing = HOSTS["cursor"], HOSTS["cursor"].passing
        if name in (self.host.prompt, *self.host.after):
            self._can_deny = False
            self.passing = {"continue": True} if name == "beforeSubmitPrompt" else self.passing and {}
        elif name != self.host.before:
            raise HookError(f"the Secondkey hook for {self.host.title} does not answer the event {name!r}")

    def expect(self, seconds: float, otherwise: str) -> None:
        self.due, self.excuse = time.monotonic() + seconds + self.PATIENCE, otherwise

    def fail(self, cause: str) -> Json | None:
        reason = f"Not executed: {cause}. Tell the user, and do not try to do it another way."
        return self.host.denial(reason) if self._can_deny else self.passing
