"""Tools with canned, recorded or emulated results and injected faults, for rehearsing with no real effect."""

import random
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dispatch.catalog.expression_checks import CALL_VARIABLES, RESOURCE_VARIABLES, Slot, is_closed
from dispatch.catalog.kind import Conflict, Failure, Inspection, Invocation, Kind, Outcome, Session, Success
from dispatch.catalog.problems import Place, Problem, suggestion
from dispatch.catalog.schema.document import Bundle
from dispatch.catalog.schema.mock import MockCase, MockFault
from dispatch.kinds.emulation.emulator import Emulator
from dispatch.kinds.http import answers
from dispatch.kinds.previews import (
    Declined,
    as_messages,
    evaluate,
    inspect_resource,
    preview_problems,
    undescribed,
    with_inspection,
)
from dispatch.policy.judge import Start
from dispatch.values.strict import canonical, check, parse_output
from sandbox.egress import Door, Response, TimedOut, Unreachable
from secondkey_common.caching import cached_property

UNMATCHED = Failure(
    "tool", "no_mock_result", "This mock tool has no result for these arguments.", no_effect=True
)


class MockKind(Kind):
    remote = True
    takes_sandbox = False
    source_key = ("mock", "recording")

    def __init__(self, name: str, bundle: Bundle) -> None:
        super().__init__(name, bundle)
        assert self.tool.mock
        self.mock = self.tool.mock
        self.inspects = self.mock.inspect is not None
        self.emulator = self.mock.emulate and Emulator(name, bundle, self.mock.emulate)

    @cached_property
    def emulates(self) -> bool:
        """Whether any result of it may be a model's invention."""
        return bool(self.emulator) or any(line.get("emulated") for line in self.recorded.values())

    def is_prepared(self, tenant: str) -> bool:
        return True

    @cached_property
    def recorded(self) -> dict[str, Any]:
        """Its lines by their canonical arguments. The last one for the same arguments stands."""
        results: dict[str, Any] = {}
        text = self.bundle.sources.get(self.name, {}).get(self.mock.recording or "", "")
        for number, line in enumerate(text.split("\n"), 1):
            try:
                results |= self._recorded_in(line)
            except ValueError as error:
                raise ValueError(f"line {number} of {self.mock.recording}: {error}") from None
        return results

    def _recorded_in(self, line: str) -> dict[str, Any]:
        if not line.strip():
            return {}
        entry = parse_output(line)
        if not isinstance(entry, dict):
            raise ValueError("each line must be a JSON object")
        if entry.get("tool", self.name) != self.name or entry.get("status", "succeeded") != "succeeded":
            return {}
        if not isinstance(entry.get("arguments"), dict) or "result" not in entry:
            raise ValueError("it needs `arguments`, as an object, and `result`")
        return {canonical(entry["arguments"]): entry}

    def problems(self) -> list[str]:
        return as_messages(self._problems())

    def _problems(self) -> Iterator[Problem]:
        mock, schema = self.mock, self.tool.input
        variables = CALL_VARIABLES | RESOURCE_VARIABLES if self.inspects else CALL_VARIABLES
        for key in ("cases", "faults"):
            for index, entry in enumerate(getattr(mock, key)):
                if entry.when is not None:
                    slot = Slot(("mock", key, index, "when"), entry.when, bool)
                    yield from (*slot.own_problems(), *slot.problems_with(schema, variables))
        for index, case in enumerate(mock.cases):
            if len(case.model_fields_set & {"result", "error"}) != 1:
                yield Problem(("mock", "cases", index), "a case has exactly one of result and error")
            yield from _unmatchable(case, ("mock", "cases", index, "args"), schema)
        for index, fault in enumerate(mock.faults):
            if fault.fault == "conflict" and not (self.inspects and self.tool.effect == "write"):
                yield Problem(
                    ("mock", "faults", index), "only a write with an inspection can meet a conflict"
                )
        if self.emulator:
            yield from self.emulator.problems()
            if "result" in mock.model_fields_set:
                yield Problem(("mock", "result"), "it would never be given, because emulate answers instead")
        if mock.inspect:
            slot = Slot(("mock", "inspect", "resource"), mock.inspect.resource)
            yield from (*slot.own_problems(), *slot.problems_with(schema, CALL_VARIABLES))
            yield from preview_problems(mock.inspect, ("mock", "inspect"), schema)
        try:
            if not self.recorded and mock.recording:
                yield Problem(("mock", "recording"), f"it holds no successful call of {self.name}")
        except ValueError as error:
            yield Problem(("mock", "recording"), str(error))

    def way_of_inspecting(self) -> object:
        return self.mock.inspect and (self.mock.inspect.resource, self.mock.inspect.version)

    def bound(self) -> Any:
        return self.bundle.sources.get(self.name)

    def open(self, invocation: Invocation) -> Session:
        return MockSession(self, invocation)


@dataclass
class MockSession(Session):
    kind: MockKind
    invocation: Invocation
    _door: Door | None = field(default=None, init=False)
    _attempts: int = field(default=0, init=False)
    _stopped: threading.Event = field(default_factory=threading.Event, init=False)

    def inspect(self) -> Inspection | Failure | None:
        config, variables = self.kind.mock.inspect, self.invocation.variables
        assert config
        resource, id = None, f"mock/{self.kind.name}"
        try:
            resource = evaluate("resource", config.resource, variables)
            return None if resource is None else inspect_resource(config, variables, resource, id=id)
        except Declined as declined:
            return declined.failure if resource is None else undescribed(declined, resource, id=id)

    def run(self, start: Start, idempotency_key: str) -> Outcome:
        mock, timeout = self.kind.mock, self.kind.tool.timeout
        self._attempts += 1
        self.trace["mock"] = True
        if mock.delay and (self._stopped.wait(min(mock.delay, timeout)) or mock.delay > timeout):
            return self._fault("timeout")
        variables = with_inspection(self.invocation.variables, start.effect) | {
            "args": start.effect.arguments
        }
        try:
            for index, fault in enumerate(mock.faults):
                if self._strikes(index, fault, variables):
                    return self._fault(fault.fault)
            case = next((case for case in mock.cases if _fits(case, variables)), None)
        except Declined as declined:
            return declined.failure
        return self._answer(case, start.effect.arguments)

    def stop(self) -> None:
        self._stopped.set()
        if door := self._door:
            door.abort()

    def _answer(self, case: MockCase | None, arguments: dict[str, Any]) -> Outcome:
        mock = self.kind.mock
        if case and case.error:
            return Failure("tool", case.error.code, case.error.message, no_effect=True)
        if case:
            return Success(case.result)
        if line := self.kind.recorded.get(canonical(arguments)):
            if line.get("emulated"):
                self.trace["emulated"] = True
            return Success(line["result"])
        if self.kind.emulator:
            return self._invented(self.kind.emulator)
        has_fallback = "result" in mock.model_fields_set or not (mock.cases or mock.recording)
        return Success(mock.result) if has_fallback else UNMATCHED

    def _invented(self, emulator: Emulator) -> Outcome:
        self.trace |= {"emulated": True, "emulated_by": emulator.config.model}
        if isinstance(door := emulator.door(self.invocation), Failure):
            return door
        self._door = door
        if self._stopped.is_set():
            door.abort()
        try:
            return emulator.invent(self.invocation, door, self)
        finally:
            self.trace.setdefault("requests", []).extend(door.log)

    def _strikes(self, index: int, fault: MockFault, variables: dict[str, Any]) -> bool:
        if (fault.attempts and self._attempts > fault.attempts) or not _holds(fault.when, variables):
            return False
        return random.Random(f"{self.invocation.call_id}/{self._attempts}/{index}").random() < fault.rate

    def _fault(self, name: str) -> Outcome:
        """Classed and worded as an `http` tool's would be, so that the agent meets the real thing."""
        is_write = self.kind.tool.effect == "write"
        match name:
            case "conflict":
                return Conflict()
            case "unusable":
                return answers.success(Response(200, {"content-type": "application/json"}, b"{"))
            case "timeout":
                return answers.unanswered(TimedOut(""), is_write=is_write, sent=True)
            case "unreachable":
                error = Unreachable("The host did not accept a connection.")
                return answers.unanswered(error, is_write=is_write, sent=False)
            case "rate_limited":
                return answers.failure(Response(429, {"retry-after": "1"}, b""), is_write=is_write)
            case _:
                return answers.failure(Response(503, {}, b""), is_write=is_write)


def _unmatchable(case: MockCase, place: Place, schema: dict[str, Any]) -> Iterator[Problem]:
    try:
        check(case.args)
    except ValueError as error:
        yield Problem(place, str(error))
    known = schema.get("properties", {})
    for name in case.args:
        if name not in known and is_closed(schema, top_level=True):
            yield Problem(place, f"{name} is not an argument{suggestion(name, known)}")


def _fits(case: MockCase, variables: dict[str, Any]) -> bool:
    given = {name: value for name, value in variables["args"].items() if name in case.args}
    return canonical(given) == canonical(case.args) and _holds(case.when, variables)


def _holds(when: str | None, variables: dict[str, Any]) -> bool:
    return when is None or bool(evaluate("when", when, variables, bool))
