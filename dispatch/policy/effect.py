"""The effect of a call: what a reviewer is shown, what the digest hashes, and what the tool is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from dispatch.policy.facts import Json, Principal
from dispatch.values.strict import canonical
from dispatch.values.volatile import without


class Sample(TypedDict):
    bytes: int
    sha256: str  # of the whole preview, less what is volatile
    # If only unchanged lines are left out: the hashes of the texts in `after` that lost some.
    abridged: NotRequired[list[str]]


class Preview(TypedDict):
    summary: str
    before: Any
    after: Any
    link: str
    inferred: NotRequired[bool]
    by_client: NotRequired[bool]
    sample: NotRequired[Sample]  # when it was too large, and these are only its first parts


class Request(TypedDict):
    """Without credentials, and with the body as it is before it is encoded."""

    method: str
    url: str
    headers: dict[str, str]
    body: Any


class Account(TypedDict):
    """Whom a service takes the call to be from, under an OAuth credential."""

    credential: str
    id: str
    name: str  # blank if the provider gave none
    shared: bool  # and not the principal's own


@dataclass(frozen=True, kw_only=True)
class Effect:
    arguments: Json
    principal: Principal | None
    tool_version: str
    request: Request | None = None
    accounts: Sequence[Account] = ()
    # From the inspection. The version stands for the resource in the digest.
    resource_id: str | None = None
    version: str | None = None
    resource: Any = None
    preview: Preview | None = None
    volatile: Sequence[str] = ()
    rows: str = ""  # all of a preview that is rows, packed. The version stands for them too

    def is_same_as(self, other: "Effect") -> bool:
        """Whether the two differ only where `volatile` lets them."""
        return self._steady() == other._steady()

    def _steady(self) -> str:
        preview: object = self.preview and without(self.volatile, self.preview)
        if self.preview and "sample" in self.preview:
            preview = self.preview["sample"]["sha256"]
        request = self.request and without(self.volatile, self.request)
        return canonical(
            [
                self.arguments,
                self.principal,
                self.tool_version,
                self.resource_id,
                self.version,
                preview,
                request,
                list(self.accounts),
            ]
        )
