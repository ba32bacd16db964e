"""What agents send. The application's fields are checked here; the model's are left for intake."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AwareDatetime, BeforeValidator, ConfigDict, Field, StrictBool, model_validator

from dispatch.api.responses import Described
from dispatch.policy.terms import Measure
from dispatch.values.strict import Refused, check, sanitize

NAME = r"^[^\x00-\x1f\x7f]+$"
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=NAME)]
Task = Annotated[str, Field(max_length=20_000)]
MessageFormat = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock"]


def _as_text(value: Any) -> Any:
    if not isinstance(text := sanitize(value), str) and isinstance(value, Refused):
        raise ValueError(value.reason)
    return text


ModelText = Annotated[str, BeforeValidator(_as_text)]


class Closed(Described):
    model_config = ConfigDict(extra="forbid")


class Body(Closed):
    # A fault inside one of these spoils the call that it belongs to, not the request.
    from_model: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _is_strict_json(cls, body: Any) -> Any:
        check(
            {key: body[key] for key in body if key not in cls.from_model} if isinstance(body, dict) else body
        )
        return body


class Principal(Closed):
    id: Name
    attributes: dict[str, Any] | None = None
    locale: Annotated[str, Field(max_length=35)] | None = None


class Addressed(Body):
    on_behalf_of: Name | Principal | None = None
    """The principal: the end user that the agent acts for. It is an id, or `{"id", "attributes",
    "locale"}`."""
    task: Task | None = None
    """What the user asked for. It sets the run's [task](../concepts/vouching.md#the-task)."""
    strict: StrictBool = False
    """The model was given [strict schemas](formats.md#strict-schemas), so null means absent."""

    @property
    def principal(self) -> dict[str, Any] | None:
        who = self.on_behalf_of
        return {"id": who} if isinstance(who, str) else who.model_dump() if who else None


TurnName = Name | Annotated[int, Field(strict=True)]
FinishReason = Annotated[str, Field(max_length=200)]


class ClientPreview(Closed):
    id: Annotated[str, Field(min_length=1, max_length=4096)]
    """Names the resource."""
    version: Name
    """The resource's version, such as a file's hash."""
    summary: Annotated[str, Field(max_length=5000)] = ""
    before: Any = None
    after: Any = None


class CallRequest(Addressed):
    """The body of `POST /calls`. `tool`, `arguments` and `id` come from the model, and the rest from you."""

    from_model = ("tool", "arguments", "id")

    tool: ModelText
    """The tool's name."""
    arguments: Any = None
    """The [arguments](../concepts/arguments.md), as an object or its JSON text."""
    run: Name | None = None
    """A name for the task. The run is created on first use, and belongs to that principal. Without it, the
    call joins the default run of its agent and principal. After 30 idle minutes a new default run begins,
    with the same labels."""
    id: ModelText | None = None
    """The provider's call id. It comes back as `provider_id`, and has no other use."""
    turn: TurnName | None = None
    """A name for the model's message, so that duplicates in one message run once. With no `run`, it needs at
    least 16 characters."""
    finish_reason: FinishReason | None = None
    """The provider's own word for why that message ended. A call from [a cut
    message](formats.md#cut-messages) does not run."""
    join: StrictBool = False
    """If true, a model's [repeat](../concepts/policy.md#repeats) joins the earlier call, even though its
    idempotency key differs."""
    preview: ClientPreview | None = None
    """For an external tool: [what reviewers are shown](../guides/external-tools.md#previews)."""


class TurnRequest(Addressed):
    """The body of `POST /turns`."""

    from_model = ("message",)

    format: MessageFormat
    """The [provider](formats.md)."""
    run: Name
    """A name for the task."""
    turn: TurnName
    """A string or number, unique in its run. Sending the same turn again only waits for its calls, even held
    ones. The same `turn` with different calls gets 422."""
    message: Any
    """The model's message, as its SDK dumps it."""
    finish_reason: FinishReason | None = None
    """The provider's own word for why the model stopped. After [a cut or a refusal](formats.md#cut-messages),
    its calls are `invalid`, with the code `incomplete`."""
    usage: dict[str, Any] | None = None
    """The provider's own usage object, for budgets."""
    model: Name | None = None
    """The model's name, for the audit log."""
    prompt_version: Name | None = None
    """Your prompt's version, for the audit log."""
    after: dict[int, list[int]] | None = None
    """`{"2": [0, 1]}`: the call at position 2 needs those at 0 and 1 to succeed. A cycle gives 422."""
    partial: StrictBool = False
    """Answer open calls as [waiting](formats.md#waiting), so that the conversation can go on."""
    native_waiting: StrictBool = False
    """With `partial`: use the provider's own way to say that a call is waiting."""


class PlanRow(Closed):
    tool: ModelText
    arguments: Any = None
    """The [arguments](../concepts/arguments.md), as an object or its JSON text."""


class PlanFields(Body):
    from_model = ("calls",)

    title: Annotated[str, Field(max_length=200)] | None = None
    """Up to 200 characters, which reviewers are shown as the agent's words."""
    calls: list[PlanRow] = Field(min_length=1)
    """Up to 1,000 of `{"tool", "arguments"}`, in the order to run them in. Bad arguments make only that call
    `invalid`."""
    independent: StrictBool = False
    """If true, later calls continue when one fails or is excluded."""


class PlanRequest(PlanFields, Addressed):
    """The body of `POST /plans`."""

    run: Name | None = None
    """A name for the task, as for a call."""


class RunChanges(Body):
    """The body of `PUT /runs/{run}`. Null clears a field, and one that is left out stays as it is."""

    task: Task | None = None
    """What the user asked for. Reviewers see it, and it [vouches](../concepts/vouching.md#the-task) for the
    values in it."""
    toolset: Name | None = None
    """Calls to tools outside it are `unknown_tool`."""
    deadline: (
        Annotated[
            AwareDatetime,
            Field(
                gt=datetime.fromisoformat("2000-01-01T00:00Z"), lt=datetime.fromisoformat("3000-01-01T00:00Z")
            ),
        ]
        | None
    ) = None
    """A time with its zone. Nothing starts after it."""
    budgets: dict[Measure, Annotated[float, Field(ge=0, le=10**12)]] | None = None
    """Limits for this run alone, such as `{"calls": 20, "cost": 0.5}`. Here `calls` counts refused calls too.
    The configured budgets still apply."""
    outcome: Literal["success", "failure", "abandoned"] | None = None
    """How it ended, for [insights](../guides/tuning.md#insights)."""
    answer: Annotated[str, Field(max_length=100_000)] | None = None
    """The final answer, for [evaluation](../guides/evaluation.md)."""


class ReportedError(Body):
    code: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")] = "tool_error"
    message: Annotated[str, Field(max_length=10_000)] = "The tool failed."
    no_effect: StrictBool = False
    """It is certain that nothing was changed."""


class Report(Body):
    from_model = ("data",)

    claim: str
    data: Any = None
    error: ReportedError | None = None
