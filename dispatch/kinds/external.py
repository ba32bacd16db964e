"""A function that stays in the agent's process. The gateway decides and records, but cannot enforce."""

from dispatch.catalog.kind import Confinement, Invocation, Kind, Outcome, Session
from dispatch.policy.judge import Start

NOT_ENFORCED = Confinement(
    "external", openings=("runs in the agent's own process: not enforced by the gateway",)
)


class ExternalSession(Session):
    def prepare(self) -> Confinement:
        return NOT_ENFORCED

    def run(self, start: Start, idempotency_key: str) -> Outcome:
        raise RuntimeError("An external tool is run by the agent that claims its call.")


class ExternalKind(Kind):
    remote = True
    takes_sandbox = False
    runs_in_client = True

    def open(self, invocation: Invocation) -> Session:
        return ExternalSession()
