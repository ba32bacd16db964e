"""A receipt says who wrote the arguments that ran."""

import json

from audit.proof.receipts import issue_receipt
from tests.audit.intruder import audit, saved
from tests.support.accounts import text_of, visitor


def test_an_edited_call_shows_the_original_the_editor_and_the_final(cast, shop, tmp_path):
    cast.guard(shop)
    call = cast.agent.refund(1111)
    cast.new_person("refused").edit(call, {"order": "ORDER-1", "cents": 10**7})
    cast.new_person("edda").edit(cast.back_in_review(call), {"order": "ORDER-1", "cents": 2222})
    cast.approved(cast.back_in_review(call))
    receipt = issue_receipt(cast.tenant, call["id"])

    file = saved(tmp_path / "r.json", receipt)
    said = audit(cast.tenant, "verify", "--receipt", file, "--key", receipt["key"]).stdout
    assert f"The proposed arguments were {json.dumps({'cents': 1111, 'order': 'ORDER-1'})}" in said
    assert 'Its final arguments are {"cents": 2222' in said
    assert ("edda edited them" in said, "refused edited" in said) == (True, False)
    page = text_of(visitor(cast.auditor.user).get(f"/audit/calls/{call['id']}/receipt"))
    order = [
        page.index(each) for each in ("As proposed", ">1111<", "changed the arguments", "Final", ">2222<")
    ]
    assert order == sorted(order)
