"""The events of tenants, users, agents, keys and secrets, each with the type of its payload."""

from typing import NotRequired, TypedDict

from audit.events import Event, Kind


class Change(TypedDict):
    before: object
    after: object


class OfBearer(TypedDict):
    hint: str
    expires_at: str | None


class TenantAdded(TypedDict):
    tenant: str


class TenantChanged(TypedDict):
    tenant: str
    changes: dict[str, Change]


class Profile(TypedDict, total=False):
    roles: list[str]
    groups: list[str]
    principal_ids: list[str]
    email: str


class UserAdded(Profile):
    user: str


class UserChanged(TypedDict):
    user: str
    changes: dict[str, Change]


class SignInChanged(TypedDict):
    user: str
    change: str  # in words, since it has no value to show


class Invitation(Profile):
    name: str


class UserInvited(Invitation, OfBearer):
    pass


class SignedIn(TypedDict):
    user: str
    methods: list[str]
    again: bool
    address: str


class SignInFailed(TypedDict):
    user: str | None
    reason: str
    address: str


class TokenIssued(OfBearer):
    user: str
    can_vote: bool


class TokenRevoked(TypedDict):
    user: str
    hint: str


class AgentAdded(TypedDict):
    agent: str
    roles: list[str]
    acts_for: list[str]


class AgentChanged(TypedDict):
    agent: str
    changes: dict[str, Change]


class Key(OfBearer):
    agent: str


class TrustTerms(TypedDict):
    audience: str
    jwks_url: str
    principal_claim: str
    attribute_claims: list[str]
    scopes: list[str]


class Trust(Key, TrustTerms):
    issuer: str
    client: str


class KeyRevoked(TypedDict):
    agent: str
    hint: str


class SecretSet(TypedDict):
    name: str
    replaced: bool
    source: NotRequired[str]  # a file or a variable


class SecretRemoved(TypedDict):
    name: str


class LinkIssued(OfBearer):
    purpose: str


class SignInLinkIssued(LinkIssued):
    user: str


class LinkRevoked(TypedDict):
    purpose: str
    user: str
    hint: str


TENANT_ADDED = Event[TenantAdded](Kind.TENANT_ADDED)
TENANT_CHANGED = Event[TenantChanged](Kind.TENANT_CHANGED)
USER_ADDED = Event[UserAdded](Kind.USER_ADDED)
USER_CHANGED = Event[UserChanged | SignInChanged](Kind.USER_CHANGED)
USER_INVITED = Event[UserInvited](Kind.USER_INVITED)
USER_SIGNED_IN = Event[SignedIn](Kind.USER_SIGNED_IN)
USER_SIGN_IN_FAILED = Event[SignInFailed](Kind.USER_SIGN_IN_FAILED)
TOKEN_ISSUED = Event[TokenIssued](Kind.TOKEN_ISSUED)
TOKEN_REVOKED = Event[TokenRevoked](Kind.TOKEN_REVOKED)
AGENT_ADDED = Event[AgentAdded](Kind.AGENT_ADDED)
AGENT_CHANGED = Event[AgentChanged](Kind.AGENT_CHANGED)
KEY_ISSUED = Event[Key | Trust](Kind.KEY_ISSUED)
KEY_REVOKED = Event[KeyRevoked | Key](Kind.KEY_REVOKED)  # a `Key` lasts until its `expires_at`
SECRET_SET = Event[SecretSet](Kind.SECRET_SET)
SECRET_REMOVED = Event[SecretRemoved](Kind.SECRET_REMOVED)
LINK_ISSUED = Event[LinkIssued | SignInLinkIssued](Kind.LINK_ISSUED)
LINK_REVOKED = Event[LinkRevoked](Kind.LINK_REVOKED)
