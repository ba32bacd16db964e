"""All that expressions read. Authority in it comes from rows, never from arguments."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, NewType, TypedDict

Json = dict[str, Any]
Timestamp = NewType("Timestamp", str)  # ISO 8601
UNTRUSTED = "untrusted"  # the one label that the gateway itself reads


class ToolFacts(TypedDict):
    name: str
    effect: Literal["read", "write"]
    high_impact: bool
    sensitive: list[str]  # the marked arguments


class AgentFacts(TypedDict):
    name: str
    roles: list[str]


class Principal(TypedDict):
    id: str
    attributes: Json
    locale: str


class RunFacts(TypedDict):
    name: str
    labels: list[str]
    calls: int
    task: str


class Circumstances(TypedDict):
    """The facts that move on after a decision, and so are stored with it."""

    agent: AgentFacts
    run: RunFacts
    now: Timestamp
    unvouched: list[str]


@dataclass(frozen=True, kw_only=True)
class Facts:
    """CEL's declarations and `apply`'s checks are derived from these fields."""

    args: Json
    tool: ToolFacts
    agent: AgentFacts
    run: RunFacts
    now: Timestamp
    unvouched: list[str] = field(default_factory=list)  # the paths of arguments
    principal: Principal | None = None
    resource: Any = None
    version: str | None = None  # None until the resource has been inspected
    # What CEL has made of these values. Copies share it, so large arguments are converted and tested once.
    memo: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def circumstances(self) -> Circumstances:
        return {"agent": self.agent, "run": self.run, "now": self.now, "unvouched": self.unvouched}

    @cached_property
    def variables(self) -> Json:
        """By name. An expression that reads what a call lacks must fail, so that is left out."""
        absent = {"principal": self.principal is None, **dict.fromkeys(INSPECTED, self.version is None)}
        return {name: getattr(self, name) for name in VARIABLES if not absent.get(name)}


VARIABLES = {each.name: each.type for each in fields(Facts) if each.name != "memo"}
INSPECTED = frozenset(("resource", "version"))
