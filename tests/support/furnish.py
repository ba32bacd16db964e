"""Run by `Instance.guard`: applies a file, and prints an agent's key and an all-roles user's token."""

import sys

from secondkey.startup import open_data

if __name__ == "__main__":
    open_data(create=True)
    from accounts.actions import add_agent, add_user, issue_token, set_secret
    from accounts.models import Role
    from dispatch.configuring.apply import apply_file

    for name, value in [("SHOP_TOKEN", sys.argv[2]), *(each.split("=", 1) for each in sys.argv[3:])]:
        set_secret("default", name, value, actor="cli")
    apply_file("default", sys.argv[1], actor="cli")
    print(add_agent("default", "helper", roles=["support"], acts_for=["*"], actor="cli")[1])
    print(
        issue_token(add_user("default", "rita", roles=Role.values, actor="cli"), can_vote=True, actor="cli")
    )
