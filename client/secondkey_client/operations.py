"""Everything the client does, written once for both the blocking and the async client."""

import copy
import os
import uuid
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypedDict
from urllib.parse import quote, urlsplit

from secondkey_client.errors import NotExecuted, Refused, Unavailable
from secondkey_client.external import Claim, External, Outcome
from secondkey_client.objects import Call, Format, Json, Turn
from secondkey_client.providers import for_sdk, turn_from
from secondkey_client.steps import Deadline, Endpoint, Invoke, Sleep, Steps

# Shorter than the idle timeout of common proxies.
LONG_POLL = 25.0
SHORT_POLL = 1.0


class Settings(TypedDict, total=False):
    strict: bool  # list strict schemas, and let null stand for an omitted field
    native_waiting: bool  # use the provider's own way of saying that a call is still running
    on_hold: Callable[[Call], object]  # told of each call that is waiting for a person
    # Seconds to keep trying a request that was never acknowledged. Waiting on a call outlasts any outage.
    patience: float


class ToolOptions(TypedDict, total=False):
    toolset: str
    q: str


class CallOptions(TypedDict, total=False):
    idempotency_key: str | None  # by default a new one, which covers this method's own retries
    id: str | None  # the provider's id for the call
    timeout: float | None


class TurnOptions(TypedDict, total=False):
    format: Format
    turn: str | int
    usage: Any
    model: str
    prompt_version: str
    after: dict[int, list[int]]
    partial: bool
    timeout: float | None


class Operations:
    def __init__(self, url: str | None, key: str | None, settings: Settings) -> None:
        _check_names(settings, Settings)
        url = url or os.environ.get("SECONDKEY_URL") or "http://127.0.0.1:8000"
        key = (key or os.environ.get("SECONDKEY_KEY", "")).strip()
        if urlsplit(url).scheme not in ("http", "https"):
            raise ValueError(f"The gateway's address must start with http:// or https://, unlike {url!r}.")
        if not _fits_a_header(key):
            raise ValueError("Give the agent's key, or set SECONDKEY_KEY. `secondkey agent add` makes one.")
        self._run: str | None = None
        self._endpoint = Endpoint(url.rstrip("/"), key, settings.get("patience", 60))
        self._principal: str | Json | None = None
        self._modes = {name: True for name in ("strict", "native_waiting") if settings.get(name)}
        self._on_hold = settings.get("on_hold")
        self._externals: ChainMap[str, External] = ChainMap()

    @property
    def scope(self) -> tuple[str | None, str | Json | None]:
        """The run and the principal that this client's calls name."""
        return self._run, self._principal

    def for_run(self, run: str | None, *, on_behalf_of: str | Json | None = None) -> Self:
        """A client for one task or conversation. It shares this one's connections and external tools."""
        scoped = copy.copy(self)
        scoped._run, scoped._principal = run, on_behalf_of
        # A function guarded for one run may close over that run's user, so no other run may be given it.
        scoped._externals = self._externals.new_child()
        return scoped

    def _register(self, tool: str | None, function: Callable[..., Any]) -> str:
        name = tool or function.__name__
        self._externals[name] = External(function)
        return name

    def _tools(self, format: Format, options: ToolOptions) -> Steps[list[Json]]:
        _check_names(options, ToolOptions)
        listed = yield from self._endpoint.request(
            "GET", "/tools", params={"format": format, **self._modes, **options}
        )
        return list(listed["tools"])

    def _call(
        self,
        tool: str,
        arguments: Any,
        options: CallOptions,
        *,
        until_held: bool = False,
        ran: list[Outcome] | None = None,
    ) -> Steps[Call]:
        _check_names(options, CallOptions)
        deadline, key = Deadline(options.get("timeout")), options.get("idempotency_key") or uuid.uuid4().hex
        if not _fits_a_header(key):
            raise ValueError("An idempotency key must be printable ASCII, with no space at either end.")
        body = self._body(
            tool=tool, arguments=arguments, id=options.get("id"), strict=self._modes.get("strict")
        )
        propose = partial(self._endpoint.request, "POST", "/calls", body, idempotency_key=key)
        call = Call.from_json((yield from propose(params=_waiting(deadline))))
        # Proposing it again answers as soon as it is held, where reading it would wait through the hold.
        again = propose if until_held else partial(self._endpoint.request, "GET", _path(call))
        return (yield from self._follow(call, again, deadline, until_held=until_held, ran=ran))

    def _wait(self, call: Call | str, timeout: float | None) -> Steps[Call]:
        deadline, read = Deadline(timeout), partial(self._endpoint.request, "GET", _path(call))
        if isinstance(call, str):
            call = Call.from_json((yield from read(params={"wait": 0}, until=deadline)))
        return (yield from self._follow(call, read, deadline))

    def _get(self, call: Call | str) -> Steps[Call]:
        return Call.from_json((yield from self._endpoint.request("GET", _path(call), params={"wait": 0})))

    def _cancel(self, call: Call | str) -> Steps[Call]:
        return Call.from_json((yield from self._endpoint.request("POST", f"{_path(call)}/cancel")))

    def _on_run(self, method: str, body: Json | None = None, action: str = "") -> Steps[Json]:
        return (
            yield from self._endpoint.request(method, f"/runs/{_segment(self._named_run())}{action}", body)
        )

    def _turn(self, response: Any, options: TurnOptions) -> Steps[Turn]:
        _check_names(options, TurnOptions)
        self._named_run()
        deadline, told = Deadline(options.get("timeout")), set[str]()
        chosen = {name: value for name, value in options.items() if name not in ("timeout", "partial")}
        body = self._body(**turn_from(response, options.get("format")) | chosen | self._modes)
        send = partial(self._endpoint.request, "POST", "/turns", body)
        answer = yield from send(params=_waiting(deadline))
        # A turn that is sent again waits through holds, so it must be brief if a new hold is of interest.
        poll = SHORT_POLL if self._on_hold or options.get("partial") else LONG_POLL
        while not answer["done"]:
            calls = [Call.from_json(raw) for raw in answer["calls"]]
            is_unchanged = calls == (yield from self._tend(calls, told, [], deadline))
            if (is_unchanged and options.get("partial")) or not (
                fresh := (yield from _within(deadline, send, poll))
            ):
                break
            answer = fresh
        if options.get("partial") and not answer["done"]:
            # Only now: whatever the gateway answers as waiting, it reports again in a later turn.
            answer = yield from self._endpoint.request(
                "POST", "/turns", body | {"partial": True}, params={"wait": 0}
            )
        return _read_turn(answer, body["format"])

    def _answer(self, response: Any, options: TurnOptions) -> Steps[list[Json]]:
        turn = yield from self._turn(response, options)
        if turn.messages is None:
            raise TimeoutError(
                "The turn's calls are still open. Pass the same response again to go on waiting."
            )
        return turn.messages

    def _guarded(self, tool: str, args: tuple[Any, ...], kwargs: Json) -> Steps[Any]:
        ran: list[Outcome] = []
        call = yield from self._call(tool, self._externals[tool].arguments(args, kwargs), {}, ran=ran)
        if ran:
            return ran[-1].unwrap()
        if call.is_error:
            raise NotExecuted(call)
        return call.data  # it ran elsewhere: in the gateway, or in another process that claimed it first

    def _follow(
        self,
        call: Call,
        read: Callable[..., Steps[Json]],
        deadline: Deadline,
        *,
        until_held: bool = False,
        ran: list[Outcome] | None = None,
    ) -> Steps[Call]:
        told: set[str] = set()
        while True:
            (call,) = yield from self._tend([call], told, [] if ran is None else ran, deadline)
            if (
                call.is_done
                or (until_held and call.is_held)
                or not (fresh := (yield from _within(deadline, read)))
            ):
                return call
            call = Call.from_json(fresh)

    def _tend(
        self, calls: list[Call], told: set[str], ran: list[Outcome], deadline: Deadline
    ) -> Steps[list[Call]]:
        """Do what open calls need of this process: announce a hold, or run an external tool."""
        tended = []
        for call in calls:
            if call.raw.get("claimable") and call.tool in self._externals:
                call = yield from self._run_here(call, ran)
            if self._on_hold and call.is_held and call.approval and call.approval.digest not in told:
                told.add(call.approval.digest)
                yield Invoke(partial(self._on_hold, call))
            tended.append(call)
        if any(call.raw.get("claimable") for call in tended):
            # It is for another process to claim. Until then the gateway answers every poll at once.
            yield Sleep(min(SHORT_POLL, deadline.left))
        return tended

    def _run_here(self, call: Call, ran: list[Outcome]) -> Steps[Call]:
        try:
            claimed = yield from self._endpoint.request("POST", f"{_path(call)}/claim")
        except Refused as refusal:
            if refusal.status != 409:
                raise
            return (yield from self._get(call))  # someone else has it, or it may no longer run
        claim = Claim(call.id, claimed["principal"], claimed["idempotency_key"])
        outcome = yield from self._externals[call.tool].run(claimed["arguments"], claim)
        ran.append(outcome)
        # The effect has happened, so the report is worth waiting out any outage for.
        report = partial(self._endpoint.request, "POST", f"{_path(call)}/result", until=Deadline(None))
        token = {"claim": claimed["claim"]}
        try:
            return Call.from_json((yield from report(token | outcome.report())))
        except Refused as refusal:
            if refusal.status not in (400, 413, 422):
                raise
            return Call.from_json((yield from report(token | outcome.bare_report())))

    def _body(self, **fields: Any) -> Json:
        fields |= {"run": self._run, "on_behalf_of": self._principal}
        return {name: value for name, value in fields.items() if value is not None}

    def _named_run(self) -> str:
        if not self._run:
            raise ValueError('This needs a run: use client.for_run("a name for this conversation").')
        return self._run


def _read_turn(answer: Json, format: Format) -> Turn:
    messages = answer["messages"]
    if messages is not None:
        late = (message for update in answer["updates"] for message in update["messages"])
        messages = for_sdk([*messages, *late], format)
    calls, updates = ([Call.from_json(raw) for raw in answer[name]] for name in ("calls", "updates"))
    return Turn(answer["done"], calls, messages, answer["stop_reason"], updates)


def _check_names(given: Mapping[str, object], known: type) -> None:
    """A misspelt `idempotency_key` must not pass in silence."""
    if unknown := given.keys() - known.__annotations__.keys():
        raise TypeError(f"There is no option {min(unknown)}; there are {', '.join(known.__annotations__)}.")


def _within(
    deadline: Deadline, request: Callable[..., Steps[Json]], poll: float = LONG_POLL
) -> Steps[Json | None]:
    """One more long poll, through any outage. None when time is up."""
    if deadline.left:
        with suppress(Unavailable):
            return (yield from request(params=_waiting(deadline, poll), until=deadline))
    return None


def _waiting(deadline: Deadline, poll: float = LONG_POLL) -> Json:
    return {"wait": round(min(deadline.left, poll), 3)}


def _path(call: Call | str) -> str:
    return f"/calls/{_segment(call if isinstance(call, str) else call.id)}"


def _segment(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")


def _fits_a_header(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable() and text == text.strip()
