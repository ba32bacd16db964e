"""A function that stays in the agent's process. The gateway decides and records, but cannot enforce."""

from dispatch.kinds.base import Confinement, Inspection, Invocation, Kind, Outcome, Session

NOT_ENFORCED = Confinement(
    "external", openings=("runs in the agent's own process: not enforced by the gateway",)
)


class ExternalSession(Session):
    def prepare(self) -> Confinement:
        return NOT_ENFORCED

    def run(self, inspection: Inspection | None, idempotency_key: str) -> Outcome:
        raise RuntimeError("An external tool is run by the agent that claims its call.")


class ExternalKind(Kind):
    remote = True
    runs_in_client = True

    def open(self, invocation: Invocation) -> Session:
        return ExternalSession()
