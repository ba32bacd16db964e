"""One real database for the whole run, never flushed. Each test works in a tenant of its own."""

import atexit
import os
import secrets
import shutil
import socket
import tempfile

import pytest
from hypothesis import settings as hypothesis_settings

from secondkey.startup import open_data, set_up_django
from tests.support.postgres import database_settings

# Bound now, because the public address is a setting. The `server` fixture serves on it.
LISTENER = socket.create_server(("127.0.0.1", 0), backlog=512)

data = tempfile.mkdtemp(prefix="secondkey-tests-")
atexit.register(shutil.rmtree, data, ignore_errors=True)
os.environ.update(
    database_settings(),
    SECONDKEY_DATA=data,
    SECONDKEY_URL=f"http://127.0.0.1:{LISTENER.getsockname()[1]}",
    SECONDKEY_REDIS_URL="",
)
set_up_django()

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def db():
    open_data()


@pytest.fixture
def tenant(db):
    """The name of a new, empty tenant."""
    from accounts.models import Tenant

    return Tenant.objects.create(name=f"t-{secrets.token_hex(5)}").name
