"""What a restore does to open calls, done here to a live tenant."""

from django.utils import timezone

from approvals.granting import approve_and_grant
from dispatch.actions import recover
from secondkey.operations.backup.since import Since
from secondkey.operations.backup.tombstones import Tombstones
from tests.support.accounts import text_of, visitor

HELD = {"name": "held", "tools": ["send"], "then": "hold", "grantable": "1h"}


def restore(cast):
    return recover(
        cast.tenant, "2026-01-02T03:04:05.000Z", "0.1.0", Since(Tombstones(timezone.now())), [], actor="cli"
    )


def page(cast, path):
    return text_of(visitor(cast.reviewer.user).get(path, follow=True))


def test_a_grant_ends_because_it_may_have_been_revoked_since(cast, shop):
    cast.guard(shop, rules=[HELD])
    first = cast.agent.call("send", {"n": 9}, run="r")
    approve_and_grant(cast.reviewer.user, first["id"], digest=first["approval"]["digest"])
    cast.agent.outcome(first)
    assert cast.agent.call("send", {"n": 2}, run="r")["status"] == "succeeded"

    restore(cast)

    assert cast.agent.call("send", {"n": 3}, run="r")["status"] == "pending_approval"


def test_an_external_write_that_was_unclaimed_cannot_be_claimed(cast, shop):
    cast.guard(shop, tools={"mail": {"description": "Send mail.", "effect": "write", "external": True}})
    call = cast.agent.call("mail", {}, wait=0)

    assert restore(cast) == {"unknown": 1, "held_again": 0, "ended": 0}

    assert cast.agent.post(f"/calls/{call['id']}/claim").status_code == 409
    assert "restored from a backup" in page(cast, f"/approvals/unknown/{call['id']}")


def test_a_second_restore_warns_once_and_a_changed_resource_keeps_the_warning(cast, shop):
    cast.guard(shop)
    call = cast.agent.refund()
    restore(cast)
    restore(cast)
    assert "may have been approved and run" in page(cast, f"/approvals/{call['id']}")
    shop.change_order("ORDER-1", refunded_cents=500)  # as it would be, had the call run since

    cast.reviewer.approve(call)

    approval = cast.reviewer.approval(cast.back_in_review(call))
    assert [hold["name"] for hold in approval["holds"]] == ["restored:backup", "tool:high_impact"]
    assert (approval["cause"], shop.writes) == ("changed", [])
    assert "2026-01-02 03:04 UTC" in approval["holds"][0]["message"]


def test_a_hooks_running_call_is_unreported_and_holds_nothing_up(cast):
    tool = {"effect": "write", "external": "hook"}
    cast.apply({"version": 1, "tools": {"shell": tool}, "rules": [{"name": "all", "then": "allow"}]})
    call = cast.agent.call("shell")
    cast.agent.post(f"/calls/{call['id']}/claim")

    restore(cast)

    assert (cast.agent.now(call)["status"], cast.agent.call("shell")["claimable"]) == ("unreported", True)
