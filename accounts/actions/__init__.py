"""Every change to who may do what. Each commits together with its event."""

from accounts.actions.agents import add_agent, change_agent, issue_key, revoke_key, rotate_keys
from accounts.actions.secrets import remove_secret, set_secret
from accounts.actions.tenants import add_tenant, require_second_factor
from accounts.actions.users import (
    add_user,
    change_user,
    end_sessions,
    issue_token,
    remove_second_factors,
    revoke_token,
    set_group_members,
    set_password,
)

__all__ = [
    "add_agent",
    "add_tenant",
    "add_user",
    "change_agent",
    "change_user",
    "end_sessions",
    "issue_key",
    "issue_token",
    "remove_second_factors",
    "remove_secret",
    "require_second_factor",
    "revoke_key",
    "revoke_token",
    "rotate_keys",
    "set_group_members",
    "set_password",
    "set_secret",
]
