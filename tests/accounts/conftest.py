import pytest
from django.test import override_settings

from tests.support.accounts import PASSWORD, new_user


@pytest.fixture(autouse=True)
def quick_hashing():
    with override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"]):
        yield


@pytest.fixture
def ada(tenant):
    return new_user(tenant, password=PASSWORD)


@pytest.fixture(scope="session")
def provider():
    """The address of a real OpenID Connect provider on loopback."""
    from oidc_provider_mock import run_server_in_thread

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        with run_server_in_thread() as server:
            yield f"http://localhost:{server.server_port}"
