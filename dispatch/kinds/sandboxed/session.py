"""One call's use of one sandbox."""

import hashlib
import logging
import time
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dispatch.catalog.kind import Confinement, Failure, Invocation, Outcome, Session, Success
from dispatch.catalog.schema.sandbox import SecretReference
from dispatch.kinds.egress import credentials_for, missing_secret
from dispatch.kinds.sandboxed.failures import failure_of, unavailable
from dispatch.kinds.sandboxed.kind import SandboxedKind
from dispatch.kinds.sandboxed.sandboxes import fleet
from dispatch.policy.judge import Start
from sandbox.egress import Credential, Door
from sandbox.errors import Unavailable
from sandbox.fleet import Keeping, Loan
from sandbox.step import Limits, Reply, Step

logger = logging.getLogger(__name__)

STATE_LOST = "This run's sandbox was lost, so the files and variables of its earlier calls are gone."
STATE_ENDED = "The sandbox was ended, so this run's files and variables are gone."
CANCELLED = Failure("gateway", "internal_error", "The call was stopped.", no_effect=True)
IMAGE_CHANGED = Failure(
    "sandbox", "sandbox_unavailable", "The tool's image changed during the call.", no_effect=True
)
QUICK_SECONDS = 3
MAX_DIAGNOSTICS = 128 * 1024
MAX_TRACED_REQUESTS = 1000


@dataclass
class SandboxSession(Session):
    kind: SandboxedKind
    invocation: Invocation
    _loan: Loan | None = field(default=None, init=False)
    _confinement: Confinement | None = field(default=None, init=False)
    _credentials: list[Credential] = field(default_factory=list, init=False)
    _no_token: Failure | None = field(default=None, init=False)  # why a 401 in this step was final
    _stopped: bool = field(default=False, init=False)

    @abstractmethod
    def attempt(self, arguments: dict[str, Any], context: dict[str, Any]) -> Outcome:
        """Called with a sandbox ready."""

    def prepare(self) -> Confinement | Failure:
        if self._loan and self._confinement and not self._loan.box.channel.closed:
            return self._confinement
        self.close()
        if isinstance(setup := self._setup(), Failure):
            return setup
        began = time.monotonic()
        try:
            loan = self._borrow(setup)
        except Unavailable as error:
            logger.warning("No sandbox for %s: %s", self.kind.name, error)
            self._note(f"{error}\n")
            self.trace["sandbox_error"] = str(error)
            return unavailable(
                error, self.kind.sandbox.isolation, quickly=time.monotonic() - began < QUICK_SECONDS
            )
        box = loan.box
        found = Confinement(box.isolation, box.image, (*box.openings, *self.kind.openings(box.isolation)))
        # A second sandbox must be what the first was, since that is what was approved.
        if self._stopped or found != (self._confinement or found):
            self.close()
            return CANCELLED if self._stopped else IMAGE_CHANGED
        self._confinement = found
        return found

    def run(self, start: Start, idempotency_key: str) -> Outcome:
        if isinstance(failure := self.prepare(), Failure):
            return failure
        assert self._loan
        box = self._loan.box
        lost = self.invocation.expects_state and not box.has_run
        box.has_run = True
        outcome = self.attempt(start.effect.arguments, self.context(start.effect.version, idempotency_key))
        ended = bool(self.kind.shared_state) and box.channel.closed
        notes = (STATE_LOST,) * lost + (STATE_ENDED,) * (ended and not lost)
        if lost:
            self.trace["state_lost"] = True
        if isinstance(outcome, Success):
            return replace(outcome, notes=(*notes, *outcome.notes))
        if isinstance(outcome, Failure):
            return replace(outcome, message=" ".join((outcome.message, *notes)))
        return outcome

    def stop(self) -> None:
        self._stopped = True
        if loan := self._loan:
            loan.box.channel.close()

    def close(self) -> None:
        loan, self._loan = self._loan, None
        if loan:
            loan.give_back()

    def context(self, version: str | None = None, idempotency_key: str | None = None) -> dict[str, Any]:
        invocation = self.invocation
        principal = invocation.variables.get("principal")
        return {
            "tenant": invocation.tenant,
            "principal": principal,
            "roles": invocation.variables["agent"]["roles"],
            "locale": (principal or {}).get("locale") or None,
            "call_id": invocation.call_id,
            "trace_id": invocation.traceparent[3:35],
            "idempotency_key": idempotency_key,
            "version": version,
        }

    def take_step(
        self, request: str, payload: dict[str, Any], *, inspecting: bool = False
    ) -> tuple[Reply, Step]:
        assert self._loan
        kind, sandbox = self.kind, self.kind.sandbox
        read_only = inspecting and sandbox.inspect_egress == "read"
        only_reads = read_only or (kind.runs_untrusted_code and kind.tool.effect == "read")
        door = Door(
            sandbox.egress,
            self._credentials,
            read_only=only_reads,
            max_bytes=sandbox.output,
            owner=self.invocation.tenant,
            traceparent=self.invocation.traceparent,
        )
        step = Step(self._loan.box, kind.limits, door, Door(sandbox.tunnels, read_only=read_only))
        self._no_token = None
        reply = step.take(request, payload)
        self._record(reply, step, "inspect" if inspecting else "run")
        return reply, step

    def failure(self, reply: Reply, step: Step) -> Failure:
        failure = failure_of(reply, step, self.kind.tool, unchanged=self.is_contained(step))
        if self._no_token and step.last_response and step.last_response.status == 401:
            failure = replace(self._no_token, no_effect=failure.no_effect)
        return replace(failure, no_effect=True) if self.kind.tool.effect == "read" else failure

    def is_contained(self, step: Step) -> bool:
        """Whether the host can vouch that the step changed nothing that outlasts the call."""
        sandbox = self.kind.sandbox
        unwatched = step.box.isolation == "none" or any(mount.writable for mount in sandbox.mounts)
        return not (step.may_have_changed or unwatched or self.kind.shared_state)

    def _new_token(self, name: str, rejected: Credential) -> str | None:
        found = credentials_for([name], self.kind.bundle, self.invocation, rejected=[rejected])
        if isinstance(found, Failure):
            self._no_token = found
            return None
        return found[-1].value

    def _setup(self) -> dict[str, Any] | Failure:
        kind = self.kind
        self._credentials = []
        for name, entry in kind.credentials.items():
            if isinstance(found := credentials_for([name], kind.bundle, self.invocation), Failure):
                return found
            if entry.oauth2:
                found[-1] = replace(found[-1], renew=partial(self._new_token, name, found[-1]))
            self._credentials += [replace(each, hosts=entry.hosts) for each in found]
        environment = {}
        for name, value in kind.sandbox.env.items():
            if not isinstance(value, SecretReference):
                environment[name] = value
            elif (secret := self.invocation.secret(value.secret)) is not None:
                environment[name] = secret
            else:
                return missing_secret(value.secret)
        files = kind.files()
        return {**files, "env": environment, "version": hashlib.sha256(repr(files).encode()).hexdigest()[:16]}

    def _borrow(self, setup: dict[str, Any]) -> Loan:
        """Setting up also shows that the sandbox is alive, while a failure still means no effect."""
        kind, invocation = self.kind, self.invocation
        keeping = (
            Keeping(invocation.run_id, kind.shared_state, kind.sandbox.idle) if kind.shared_state else None
        )
        while True:
            loan = self._loan = fleet().borrow(kind.profile, invocation.tenant, keeping)
            reply = Step(loan.box, Limits(fleet().settings.start_seconds)).take("setup", setup)
            if reply.outcome == "ok":
                break
            loan.box.channel.close()
            self.close()
            if loan.start != "kept":
                raise Unavailable(f"The sandbox could not be set up ({reply.outcome}). {_said(reply)}")
        self.trace.pop("sandbox_error", None)
        self.trace.update(isolation=loan.box.isolation, image=loan.box.image, start=loan.start)
        self.trace.update(sandbox_queue_ms=round(loan.queue_ms, 2), start_ms=round(loan.start_ms, 2))
        return loan

    def _record(self, reply: Reply, step: Step, phase: str) -> None:
        trace = self.trace
        requests = trace.setdefault("requests", [])
        requests += [{**entry, "phase": phase} for entry in step.requests][
            : MAX_TRACED_REQUESTS - len(requests)
        ]
        # A Python tool that returns has not exited, so it is given the status that a script would have.
        status = reply.number("exit_code")
        trace["exit_code"] = (
            {"ok": 0, "raised": 1, "http": 1}.get(reply.outcome) if status is None else status
        )
        if peak := reply.number("peak_memory"):
            trace["peak_memory"] = peak
        trace.update(
            output_bytes=len(reply.body), printed_bytes=trace.get("printed_bytes", 0) + step.printed.count
        )
        self._note(step.printed.text + _said(reply))

    def _note(self, text: str) -> None:
        self.diagnostics = (self.diagnostics + text)[-MAX_DIAGNOSTICS:]


def _said(reply: Reply) -> str:
    """The traceback, or whatever else explains a failure to the tool's author."""
    return "" if reply.outcome == "ok" else reply.body[-16384:].decode(errors="replace")
