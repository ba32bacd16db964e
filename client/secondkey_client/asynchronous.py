"""The asyncio client. Each method does what its namesake in `Secondkey` does."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine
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


class AsyncSecondkey(Operations):
    """`Secondkey` for asyncio, with the same methods and settings."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        http: httpx2.AsyncClient | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(url, key, settings)
        self._http = http or httpx2.AsyncClient(limits=LIMITS)

    async def tools(self, format: Format = "mcp", **options: Unpack[ToolOptions]) -> list[Json]:
        return await self._carry_out(self._tools(format, options))

    async def answer(self, response: Any, **options: Unpack[TurnOptions]) -> list[Json]:
        return await self._carry_out(self._answer(response, options))

    async def turn(self, response: Any, **options: Unpack[TurnOptions]) -> Turn:
        return await self._carry_out(self._turn(response, options))

    async def call(
        self, tool: str, arguments: Json | str | None = None, **options: Unpack[CallOptions]
    ) -> Call:
        return await self._carry_out(self._call(tool, arguments, options))

    async def submit(
        self, tool: str, arguments: Json | str | None = None, **options: Unpack[CallOptions]
    ) -> Call:
        return await self._carry_out(self._call(tool, arguments, options, until_held=True))

    async def wait(self, call: Call | str, *, timeout: float | None = None) -> Call:
        return await self._carry_out(self._wait(call, timeout))

    async def get(self, call: Call | str) -> Call:
        return await self._carry_out(self._get(call))

    async def cancel(self, call: Call | str) -> Call:
        return await self._carry_out(self._cancel(call))

    async def plan(self, calls: PlannedCalls, **options: Unpack[PlanOptions]) -> Plan:
        return await self._carry_out(self._plan(calls, options))

    async def submit_plan(self, calls: PlannedCalls, **options: Unpack[PlanOptions]) -> Plan:
        return await self._carry_out(self._plan(calls, options, until_held=True))

    async def wait_plan(self, plan: Plan | str, *, timeout: float | None = None) -> Plan:
        return await self._carry_out(self._wait_plan(plan, timeout))

    async def get_plan(self, plan: Plan | str) -> Plan:
        return await self._carry_out(self._get_plan(plan))

    async def cancel_plan(self, plan: Plan | str) -> Plan:
        return await self._carry_out(self._cancel_plan(plan))

    async def get_run(self) -> Json:
        return await self._carry_out(self._on_run("GET"))

    async def update_run(self, **fields: Any) -> Json:
        return await self._carry_out(self._on_run("PUT", fields))

    async def cancel_run(self) -> Json:
        return await self._carry_out(self._on_run("POST", action="/cancel"))

    def external(
        self, tool: str | None = None
    ) -> Callable[[Callable[P, Awaitable[T]]], Callable[P, Coroutine[Any, Any, T]]]:
        def decorate(function: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
            name = self._register(tool, function)

            @functools.wraps(function)
            async def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
                return cast(T, await self._carry_out(self._guarded(name, args, kwargs)))

            return guarded

        return decorate

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _carry_out(self, steps: Steps[T]) -> T:
        step = advance(steps, None)
        while not isinstance(step, Finished):
            try:
                outcome = await self._take(step)
            except BaseException as error:
                outcome = Raised(error)
            step = advance(steps, outcome)
        return step.value

    async def _take(self, step: Step) -> Any:
        if isinstance(step, Sleep):
            return await asyncio.sleep(step.seconds)
        if isinstance(step, Invoke):
            value = step.function()
            return await value if inspect.isawaitable(value) else value
        return await self._http.request(**vars(step))
