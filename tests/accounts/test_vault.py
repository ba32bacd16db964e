import pytest

from accounts import vault


@pytest.mark.parametrize("plain", ['["private"]', "private: a reason", "private"])
def test_a_plain_value_is_refused_by_its_cause_and_never_shown(plain):
    with pytest.raises(vault.NotEncrypted, match="plain value") as refused:
        vault.decrypt(plain)
    assert "private" not in str(refused.value)
