"""A function that stays in this process, behind the gateway's decision. See docs/guides/external-tools.md."""

from secondkey_client import NotExecuted, Secondkey

gateway = Secondkey(on_hold=lambda call: print("Waiting for approval:", call.approval.url))
credits = {}


@gateway.external()
def issue_credit(order: str, cents: int) -> int:
    credits[order] = credits.get(order, 0) + cents
    return credits[order]


try:
    print("The credit is now", issue_credit("ORDER-1", 500))
except NotExecuted as refusal:
    print(refusal)
