"""Functions that stay in the agent's process. The gateway decides; this side claims, runs and reports."""

import inspect
import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from secondkey_client.errors import ToolError
from secondkey_client.objects import Json
from secondkey_client.steps import Invoke, Steps, to_json

logger = logging.getLogger("secondkey_client")


@dataclass(frozen=True)
class Claim:
    call_id: str
    principal: Json | None  # whom the call is for: id, attributes and locale
    idempotency_key: str  # for passing on to whatever the function calls


_claim: ContextVar[Claim] = ContextVar("secondkey_claim")


def current_claim() -> Claim:
    """Inside a guarded function: what the gateway says of the call. LookupError anywhere else."""
    return _claim.get()


@dataclass(frozen=True)
class Outcome:
    value: Any = None
    error: Exception | None = None

    def report(self) -> Json:
        if isinstance(self.error, ToolError):
            return {"error": {"code": self.error.code, "message": self.error.message, "no_effect": True}}
        try:
            to_json(self.value)
        except (TypeError, ValueError, RecursionError):
            return self.bare_report()
        return self.bare_report() if self.error else {"data": self.value}

    def bare_report(self) -> Json:
        """Only what became of the call. An exception's text may hold anything, and would reach the model."""
        if self.error:
            message = f"The tool raised {type(self.error).__name__}."
            return {"error": {"message": message, "no_effect": isinstance(self.error, ToolError)}}
        return {"data": "The call succeeded, but its result is too large to report, or is not JSON."}

    def unwrap(self) -> Any:
        if self.error:
            raise self.error
        return self.value


class External:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._signature = inspect.signature(function)
        for parameter in self._signature.parameters.values():
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise TypeError(
                    f"A tool's arguments have names, so it cannot take `{parameter}` by position alone."
                )

    def arguments(self, args: tuple[Any, ...], kwargs: Json) -> Json:
        self._signature.bind(*args, **kwargs)
        return dict(zip(self._signature.parameters, args, strict=False)) | kwargs

    def run(self, approved: Json, claim: Claim) -> Steps[Outcome]:
        try:
            self._signature.bind(**approved)
        except TypeError as error:
            return Outcome(error=ToolError("invalid_arguments", f"The function cannot take these: {error}."))
        outer = _claim.set(claim)
        try:
            return Outcome((yield Invoke(partial(self.function, **approved))))
        except ToolError as error:
            return Outcome(error=error)
        except Exception as error:
            logger.exception("The external tool %r raised", self.function)
            return Outcome(error=error)
        finally:
            _claim.reset(outer)
