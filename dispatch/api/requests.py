"""What agents send. The application's fields are checked here; the model's are left for intake."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, model_validator

from dispatch.config.policy import Measure
from dispatch.values.strict import Refused, check, sanitize

NAME = r"^[^\x00-\x1f\x7f]+$"
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=NAME)]
MessageFormat = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock"]


def _as_text(value: Any) -> Any:
    if not isinstance(text := sanitize(value), str) and isinstance(value, Refused):
        raise ValueError(value.reason)
    return text


ModelText = Annotated[str, BeforeValidator(_as_text)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")
    # A fault inside one of these spoils the call that it belongs to, not the request.
    from_model: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _is_strict_json(cls, body: Any) -> Any:
        check(
            {key: body[key] for key in body if key not in cls.from_model} if isinstance(body, dict) else body
        )
        return body


class Principal(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: Name
    attributes: dict[str, Any] | None = None
    locale: Annotated[str, Field(max_length=35)] | None = None


class Addressed(Body):
    on_behalf_of: Name | Principal | None = Field(None, description="The end user that the agent acts for.")
    strict: StrictBool = Field(False, description="The model was given strict schemas, so null means absent.")

    @property
    def principal(self) -> dict[str, Any] | None:
        who = self.on_behalf_of
        return {"id": who} if isinstance(who, str) else who.model_dump() if who else None


class CallRequest(Addressed):
    from_model = ("tool", "arguments", "id")

    tool: ModelText
    arguments: Any = Field(None, description="An object, or its JSON text.")
    run: Name | None = None
    id: ModelText | None = Field(None, description="The provider's call id. It is only echoed.")


class TurnRequest(Addressed):
    from_model = ("message",)

    format: MessageFormat
    run: Name
    turn: Name | Annotated[int, Field(strict=True)]
    message: Any = Field(description="The model's message, as its SDK dumps it.")
    usage: dict[str, Any] | None = None
    model: Name | None = None
    prompt_version: Name | None = None
    after: dict[int, list[int]] | None = Field(None, description="For a call's position, those it waits for.")
    partial: StrictBool = Field(
        False, description="Answer open calls as waiting, and send their outcomes later."
    )
    native_waiting: StrictBool = Field(
        False, description="With `partial`: use the provider's own way to say so."
    )


class RunChanges(Body):
    task: Annotated[str, Field(max_length=20_000)] | None = None
    toolset: Name | None = None
    deadline: (
        Annotated[
            AwareDatetime,
            Field(
                gt=datetime.fromisoformat("2000-01-01T00:00Z"), lt=datetime.fromisoformat("3000-01-01T00:00Z")
            ),
        ]
        | None
    ) = None
    budgets: dict[Measure, Annotated[float, Field(ge=0, le=10**12)]] | None = None
    outcome: Literal["success", "failure", "abandoned"] | None = None
    answer: Annotated[str, Field(max_length=100_000)] | None = None


class ReportedError(Body):
    code: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")] = "tool_error"
    message: Annotated[str, Field(max_length=10_000)] = "The tool failed."
    no_effect: StrictBool = Field(False, description="It is certain that nothing was changed.")


class Report(Body):
    from_model = ("data",)

    claim: str
    data: Any = None
    error: ReportedError | None = None
