"""Loading one tenant's rows by the names that people type."""

import unicodedata

from accounts import names
from accounts.bearers import HINT_LENGTH
from accounts.models import Agent, AgentKey, User, UserToken
from secondkey_common.errors import NotFound


def find_user(tenant: str, name: str) -> User:
    user = User.objects.filter(username=names.username(tenant, names.user_name(name))).first()
    if user is None:
        raise NotFound(f"There is no user named {name!r}.")
    return user


def username_meant(typed: str) -> str:
    """What was typed at sign-in, with its tenant filled in if only one tenant has that name."""
    typed = unicodedata.normalize("NFC", typed.strip()).lower()
    if "/" in typed:
        return names.username(*typed.split("/", 1))
    if User.objects.filter(username=typed).exists():
        return typed
    found = User.objects.filter(username__endswith=f"/{typed}").values_list("username", flat=True)[:2]
    return found[0] if len(found) == 1 else typed


def find_agent(tenant: str, name: str) -> Agent:
    agent = Agent.objects.filter(tenant_id=tenant, name=names.agent_name(name)).first()
    if agent is None:
        raise NotFound(f"There is no agent named {name!r}.")
    return agent


def find_key(agent: Agent, hint: str) -> AgentKey:
    """By its first characters, or by the whole key."""
    for key in agent.keys.all():
        if key.hint == hint[:HINT_LENGTH]:
            return key
    raise NotFound(f"{agent.name} has no key that starts with {hint[:HINT_LENGTH]!r}.")


def find_token(user: User, hint: str) -> UserToken:
    for token in user.tokens.all():
        if token.hint == hint[:HINT_LENGTH]:
            return token
    raise NotFound(f"{user.name} has no token that starts with {hint[:HINT_LENGTH]!r}.")
