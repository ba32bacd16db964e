"""Everything the client does, written once for both the blocking and the async client."""

import copy
import os
import uuid
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypedDict
from urllib.parse import quote, urlsplit

from secondkey_client.errors import NotExecuted, Refused, Unavailable
from secondkey_client.external import Claim, External, Outcome
from secondkey_client.objects import Call, Format, Json, Plan, Turn
from secondkey_client.providers import for_sdk, turn_from
from secondkey_client.steps import Deadline, Endpoint, Invoke, Sleep, Steps

# Shorter than the idle timeout of common proxies.
LONG_POLL = 25.0
SHORT_POLL = 1.0


class Settings(TypedDict, total=False):
    strict: bool
    """List strict schemas, and let null stand for an omitted field. Off by default."""
    native_waiting: bool
    """Use the provider's own way of saying that a call is still running. Off by default."""
    on_hold: Callable[[Call], object]
    """Called with each call that waits for a person. `call.approval.url` is its page."""
    patience: float
    """Seconds to keep trying a request that was never acknowledged, 60 by default. Once the gateway has
    acknowledged a call, the client waits through any outage."""


class ToolOptions(TypedDict, total=False):
    toolset: str
    """List only the tools in this toolset."""
    q: str
    """List only the best matches for these words."""
    max_tools: int
    """The most tools to accept, for a server that takes more than its format's provider does."""


class CallOptions(TypedDict, total=False):
    idempotency_key: str | None
    """By default it is a new key, which covers this method's own retries. To make the same write twice on
    purpose, give each its own key."""
    join: bool
    """A repeat of an open or `unknown` write joins it. On by default, unless you give an
    `idempotency_key`."""
    id: str | None
    """The provider's id for the call."""
    turn: str | int | None
    """A name for the model's message, so that duplicates in it run once."""
    finish_reason: str | None
    """Why that message ended. A call from a cut message does not run."""
    timeout: float | None
    """The most seconds to wait. Then it is returned in its current state, and is not cancelled."""


# Each is a tool's name and its arguments.
PlannedCalls = Iterable[tuple[str, Json | str | None]]


class PlanOptions(TypedDict, total=False):
    title: str
    """Reviewers are shown it as the agent's words."""
    independent: bool
    """Later calls continue if one fails or is excluded."""
    idempotency_key: str | None
    """By default it is a new key, which covers this method's own retries."""
    timeout: float | None
    """The most seconds to wait. Then it is returned in its current state, and is not cancelled."""


class TurnOptions(TypedDict, total=False):
    format: Format
    """The provider's format. Give it for a message on its own, such as one put together from a stream."""
    turn: str | int
    """A name for the turn, unique in its run. A whole response needs none: it is always the same turn."""
    finish_reason: str | None
    """Why the model stopped. Give it for a message on its own."""
    usage: Any
    """The provider's usage object. By default it is the response's."""
    model: str
    """The model's name. Bedrock's response has none, so give it there if a budget counts cost."""
    prompt_version: str
    """A label for the audit log."""
    after: dict[int, list[int]]
    """`{2: [0, 1]}`: the call at position 2 needs those at 0 and 1 to succeed."""
    partial: bool
    """Answer open calls as waiting, so that the conversation can go on."""
    timeout: float | None
    """The most seconds to wait. Then it is returned in its current state, and is not cancelled."""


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
        self._task: str | None = None
        self._endpoint = Endpoint(url.rstrip("/"), key, settings.get("patience", 60))
        self._principal: str | Json | None = None
        self._modes = {name: True for name in ("strict", "native_waiting") if settings.get(name)}
        self._on_hold = settings.get("on_hold")
        self._externals: ChainMap[str, External] = ChainMap()

    @property
    def scope(self) -> tuple[str | None, str | Json | None]:
        """The run and the principal that this client's calls name."""
        return self._run, self._principal

    def for_run(
        self, run: str | None, *, on_behalf_of: str | Json | None = None, task: str | None = None
    ) -> Self:
        """A client for one task or conversation. It shares this one's connections and external tools.

        `task` is what the user asked for, in their own words. It vouches for the values in it.
        """
        scoped = copy.copy(self)
        scoped._run, scoped._principal, scoped._task = run, on_behalf_of, task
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
        deadline, key = Deadline(options.get("timeout")), _key(options.get("idempotency_key"))
        body = self._body(
            tool=tool,
            arguments=arguments,
            strict=self._modes.get("strict"),
            join=options.get("join", not options.get("idempotency_key")),
            **{name: options.get(name) for name in ("id", "turn", "finish_reason")},
        )
        propose = partial(self._endpoint.request, "POST", "/calls", body, idempotency_key=key)
        call = Call.from_json((yield from propose(params=_waiting(deadline))))
        # Proposing it again answers as soon as it is held, where reading it would wait through the hold.
        again = propose if until_held else partial(self._endpoint.request, "GET", _path(call))
        followed = yield from self._follow(call, again, deadline, until_held=until_held, ran=ran)
        if call.raw.get("joined") and followed.is_done and not followed.raw.get("joined"):
            # Only the answer to this request tells the model that its call was not run a second time.
            return Call.from_json((yield from propose(params={"wait": 0}, until=Deadline(None))))
        return followed

    def _wait(self, call: Call | str, timeout: float | None) -> Steps[Call]:
        deadline, read = Deadline(timeout), partial(self._endpoint.request, "GET", _path(call))
        if isinstance(call, str):
            call = Call.from_json((yield from read(params={"wait": 0}, until=deadline)))
        return (yield from self._follow(call, read, deadline))

    def _get(self, call: Call | str) -> Steps[Call]:
        return Call.from_json((yield from self._endpoint.request("GET", _path(call), params={"wait": 0})))

    def _cancel(self, call: Call | str) -> Steps[Call]:
        return Call.from_json((yield from self._endpoint.request("POST", f"{_path(call)}/cancel")))

    def _plan(self, calls: PlannedCalls, options: PlanOptions, *, until_held: bool = False) -> Steps[Plan]:
        _check_names(options, PlanOptions)
        deadline, key = Deadline(options.get("timeout")), _key(options.get("idempotency_key"))
        body = self._body(
            calls=[_planned(each) for each in calls],
            strict=self._modes.get("strict"),
            **{name: options.get(name) for name in ("title", "independent")},
        )
        propose = partial(self._endpoint.request, "POST", "/plans", body, idempotency_key=key)
        plan = Plan.from_json((yield from propose(params=_waiting(deadline))))
        return (yield from self._follow_plan(plan, deadline, until_held=until_held))

    def _wait_plan(self, plan: Plan | str, timeout: float | None) -> Steps[Plan]:
        deadline = Deadline(timeout)
        return (yield from self._follow_plan((yield from self._get_plan(plan)), deadline))

    def _get_plan(self, plan: Plan | str) -> Steps[Plan]:
        return Plan.from_json(
            (yield from self._endpoint.request("GET", _plan_path(plan), params={"wait": 0}))
        )

    def _cancel_plan(self, plan: Plan | str) -> Steps[Plan]:
        return Plan.from_json((yield from self._endpoint.request("POST", f"{_plan_path(plan)}/cancel")))

    def _follow_plan(self, plan: Plan, deadline: Deadline, *, until_held: bool = False) -> Steps[Plan]:
        told: set[str] = set()
        read = partial(self._endpoint.request, "GET", _plan_path(plan))
        # Reading it waits through holds, so it must be brief if a new hold is of interest.
        poll = SHORT_POLL if self._on_hold or until_held else LONG_POLL
        while not plan.done:
            yield from self._tend(plan.calls, told, [], deadline)
            is_held = plan.approval or any(call.is_held and call.raw.get("joined") for call in plan.calls)
            if (until_held and is_held) or not (fresh := (yield from _within(deadline, read, poll))):
                break
            plan = Plan.from_json(fresh)
        return plan

    def _on_run(self, method: str, body: Json | None = None, action: str = "") -> Steps[Json]:
        if body and "task" in body:
            self._task = None  # or the next call would put the old one back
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
            if (
                self._on_hold
                and call.is_held
                and call.approval
                and call.id + call.approval.digest not in told
            ):
                told.add(call.id + call.approval.digest)
                yield Invoke(partial(self._on_hold, call))
            tended.append(call)
        if any(call.raw.get("claimable") for call in tended):
            # It is for another process to claim. Until then the gateway answers every poll at once.
            yield Sleep(min(SHORT_POLL, deadline.left))
        return tended

    def _run_here(self, call: Call, ran: list[Outcome]) -> Steps[Call]:
        try:
            # The key lets a retry recover a lost answer, and is this attempt's alone.
            claimed = yield from self._endpoint.request(
                "POST", f"{_path(call)}/claim", idempotency_key=uuid.uuid4().hex, until=Deadline(None)
            )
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
        fields |= {"run": self._run, "on_behalf_of": self._principal, "task": self._task}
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


def _plan_path(plan: Plan | str) -> str:
    return f"/plans/{_segment(plan if isinstance(plan, str) else plan.id)}"


def _planned(call: object) -> Json:
    if not isinstance(call, tuple | list) or len(call) != 2:
        raise TypeError(f"Each call of a plan is a pair of a tool and its arguments, not {call!r:.80}.")
    return {"tool": call[0], "arguments": call[1]}


def _key(given: str | None) -> str:
    if given and not _fits_a_header(given):
        raise ValueError("An idempotency key must be printable ASCII, with no space at either end.")
    return given or uuid.uuid4().hex


def _segment(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")


def _fits_a_header(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable() and text == text.strip()
