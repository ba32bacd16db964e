"""The blocking client."""

import functools
import inspect
import time
from collections.abc import Callable
from typing import Any, ParamSpec, Self, TypeVar, Unpack, cast

import httpx2

from secondkey_client.objects import Call, Format, Json, Plan, Turn
from secondkey_client.operations import (
    CallOptions,
    Operations,
    PlannedCalls,
    PlanOptions,
    Settings,
    ToolOptions,
    TurnOptions,
)
from secondkey_client.steps import LIMITS, Finished, Invoke, Raised, Sleep, Step, Steps, advance

P = ParamSpec("P")
T = TypeVar("T")


class Secondkey(Operations):
    """One agent's connection to a gateway. Threads may share it.

    `url` and `key` default to `SECONDKEY_URL` and `SECONDKEY_KEY`. `http` is your own httpx2 client, for
    proxies or certificates.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        http: httpx2.Client | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(url, key, settings)
        self._http = http or httpx2.Client(limits=LIMITS)

    def tools(self, format: Format = "mcp", **options: Unpack[ToolOptions]) -> list[Json]:
        """The tools that this agent could be allowed, ready for the provider's `tools` parameter."""
        return self._carry_out(self._tools(format, options))

    def answer(self, response: Any, **options: Unpack[TurnOptions]) -> list[Json]:
        """Run the calls in a provider's response, and return the messages to append after the model's own. At
        `timeout`, raise `TimeoutError`."""
        return self._carry_out(self._answer(response, options))

    def turn(self, response: Any, **options: Unpack[TurnOptions]) -> Turn:
        """Like `answer`, with each call's details and the reason to stop, if there is one."""
        return self._carry_out(self._turn(response, options))

    def call(self, tool: str, arguments: Json | str | None = None, **options: Unpack[CallOptions]) -> Call:
        """Propose a call and wait for its end, through any hold."""
        return self._carry_out(self._call(tool, arguments, options))

    def submit(self, tool: str, arguments: Json | str | None = None, **options: Unpack[CallOptions]) -> Call:
        """Like `call`, but return as soon as it is held for approval."""
        return self._carry_out(self._call(tool, arguments, options, until_held=True))

    def wait(self, call: Call | str, *, timeout: float | None = None) -> Call:
        """Wait for the end of a call. Give the call or its id, from any process."""
        return self._carry_out(self._wait(call, timeout))

    def get(self, call: Call | str) -> Call:
        """The call in its current state."""
        return self._carry_out(self._get(call))

    def cancel(self, call: Call | str) -> Call:
        """Withdraw its approval, or stop a read. A write that has started is returned unchanged."""
        return self._carry_out(self._cancel(call))

    def plan(self, calls: PlannedCalls, **options: Unpack[PlanOptions]) -> Plan:
        """Propose `(tool, arguments)` pairs for one review, and wait for the end of them all."""
        return self._carry_out(self._plan(calls, options))

    def submit_plan(self, calls: PlannedCalls, **options: Unpack[PlanOptions]) -> Plan:
        """Like `plan`, but return as soon as it is held for approval."""
        return self._carry_out(self._plan(calls, options, until_held=True))

    def wait_plan(self, plan: Plan | str, *, timeout: float | None = None) -> Plan:
        """Wait for the end of a plan. Give the plan or its id, from any process."""
        return self._carry_out(self._wait_plan(plan, timeout))

    def get_plan(self, plan: Plan | str) -> Plan:
        """The plan in its current state."""
        return self._carry_out(self._get_plan(plan))

    def cancel_plan(self, plan: Plan | str) -> Plan:
        """Cancel its calls that have not started."""
        return self._carry_out(self._cancel_plan(plan))

    def get_run(self) -> Json:
        """The run's usage and budgets."""
        return self._carry_out(self._on_run("GET"))

    def update_run(self, **fields: Any) -> Json:
        """Set the run's `task`, `toolset`, `deadline`, `budgets`, `outcome` or `answer`."""
        return self._carry_out(self._on_run("PUT", fields))

    def cancel_run(self) -> Json:
        """Cancel the run's open calls, and every later one."""
        return self._carry_out(self._on_run("POST", action="/cancel"))

    def external(self, tool: str | None = None) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Make a function the body of an `external` tool, named after it by default.

        Calling it then proposes a call, waits for the decision, and runs with the approved arguments or
        raises `NotExecuted`. It also runs when a model calls the tool through this client.
        """

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            if inspect.iscoroutinefunction(function):
                raise TypeError("Guard an async function with AsyncSecondkey.")
            name = self._register(tool, function)

            @functools.wraps(function)
            def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
                return cast(T, self._carry_out(self._guarded(name, args, kwargs)))

            return guarded

        return decorate

    def close(self) -> None:
        """Close the connections. Leaving a `with` block does the same."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _carry_out(self, steps: Steps[T]) -> T:
        step = advance(steps, None)
        while not isinstance(step, Finished):
            try:
                outcome = self._take(step)
            except BaseException as error:
                outcome = Raised(error)
            step = advance(steps, outcome)
        return step.value

    def _take(self, step: Step) -> Any:
        if isinstance(step, Sleep):
            return time.sleep(step.seconds)
        if isinstance(step, Invoke):
            return step.function()
        return self._http.request(**vars(step))
