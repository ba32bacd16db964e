import base64
import json
import re
import time

import pytest
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.conf import settings
from fido2.utils import websafe_encode
from fido2.webauthn import CollectedClientData

from accounts import actions
from accounts.links import sign_in_link
from tests.support.accounts import events, is_signed_in, sign_in, text_of, visitor

CODE_PAGE = "/accounts/login/code/"


def code(secret, later=0):
    return TOTP(base64.b32decode(secret), 6, SHA1(), 30).generate(time.time() + later).decode()


@pytest.fixture
def secret(ada):
    """Ada has added an authenticator app that holds this."""
    sign_in(client := visitor(), ada.username)
    shown = re.search(r">([A-Z2-7]{32})<", text_of(client.get("/accounts/app/add/")))[1]
    assert client.post("/accounts/app/add/", {"code": code(shown)}).status_code == 302
    return shown


def halfway(user):
    client = visitor()
    assert sign_in(client, user.username).url == CODE_PAGE
    assert not is_signed_in(client)
    return client


def test_adding_an_app_is_recorded_and_its_secret_is_encrypted(tenant, ada, secret):
    assert "authenticator app added" in [each["change"] for each in events(tenant, "user.changed")]
    assert secret not in str(list(ada.authenticator_set.values()))


def test_a_code_completes_one_sign_in(tenant, ada, secret):
    first, second, used = halfway(ada), halfway(ada), code(secret, later=30)
    first.post(CODE_PAGE, {"code": used})
    second.post(CODE_PAGE, {"code": used})
    assert (is_signed_in(first), is_signed_in(second)) == (True, False)
    assert events(tenant, "user.signed_in")[-1]["methods"] == ["password", "authenticator app"]
    assert events(tenant, "user.sign_in_failed")[-1]["reason"] == "wrong code"


def test_codes_cannot_be_guessed_at_length(ada, secret):
    client = halfway(ada)
    for _ in range(5):
        client.post(CODE_PAGE, {"code": "wrong"})
    assert "Too many" in text_of(halfway(ada).post(CODE_PAGE, {"code": code(secret, later=30)}))


def test_a_link_does_not_skip_the_code(ada, secret):
    assert (client := visitor()).post(sign_in_link(ada)).url == CODE_PAGE
    assert not is_signed_in(client)


def test_a_user_deactivated_halfway_does_not_get_in(ada, secret):
    client = halfway(ada)
    actions.change_user(ada, actor="cli", is_active=False)
    client.post(CODE_PAGE, {"code": code(secret, later=30)})
    actions.change_user(ada, actor="cli", is_active=True)
    assert not is_signed_in(client)


def test_a_recovery_code_stands_in_once(ada, secret):
    spare = ada.authenticator_set.get(type="recovery_codes").wrap().get_unused_codes()[0]
    clients = [halfway(ada), halfway(ada)]
    for client in clients:
        client.post(CODE_PAGE, {"code": spare})
    assert list(map(is_signed_in, clients)) == [True, False]


@pytest.mark.parametrize("path", ["app/remove/", "codes/", "codes/new/", "codes/download/", "passkeys/add/"])
def test_an_old_session_must_confirm_before_touching_a_factor(ada, secret, path):
    client = visitor(ada)
    assert client.get(f"/accounts/{path}").url.startswith("/accounts/confirm/")
    factors = list(ada.authenticator_set.order_by("id"))
    client.post(f"/accounts/{path}")
    assert list(ada.authenticator_set.order_by("id")) == factors


def test_removing_the_app_after_confirming_is_recorded(tenant, ada, secret):
    client = visitor(ada)
    client.post("/accounts/confirm/code/", {"code": code(secret, later=30)})
    client.post("/accounts/app/remove/")
    assert not ada.authenticator_set.exists()
    assert "authenticator app removed" in [each["change"] for each in events(tenant, "user.changed")]


def test_an_admin_can_remove_lost_factors(ada, secret):
    actions.remove_second_factors(ada, actor="cli")
    assert sign_in(visitor(), ada.username).url == "/"


@pytest.mark.parametrize("answer", ['{"id": "AA", "response": {}}', "[" * 5000], ids=["incomplete", "deep"])
def test_a_passkeys_answer_that_cannot_be_read_is_refused(ada, answer):
    sign_in(client := visitor(), ada.username)
    for page in ("login/passkey", "login/code", "confirm/passkey", "passkeys/add"):
        refused = client.post(f"/accounts/{page}/", {"credential": answer})
        assert (refused.status_code, "cannot be read" in text_of(refused)) == (422, True)


@pytest.mark.parametrize(
    ("origin", "framed", "refused"),
    [("{}", False, False), ("{}", True, True), ("{}1", False, True), ("https://sub.localhost", False, True)],
)
def test_a_passkeys_answer_to_another_page_is_refused(origin, framed, refused):
    asker = CollectedClientData.create(
        "webauthn.get", b"challenge", origin.format(settings.PUBLIC_URL), framed
    )
    parts = {"clientDataJSON": asker, "authenticatorData": bytes(37), "signature": b"none"}
    answer = {
        "id": "AA",
        "rawId": "AA",
        "type": "public-key",
        "response": {name: websafe_encode(part) for name, part in parts.items()},
    }
    response = visitor().post("/accounts/login/passkey/", {"credential": json.dumps(answer)})
    assert (b"another site" in response.content) == refused
