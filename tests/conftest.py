"""One real database for the whole run, never flushed. Each test works in a tenant of its own."""

import atexit
import os
import shutil
import socket
import tempfile
import threading

import pytest
from hypothesis import settings as hypothesis_settings

from secondkey.startup import open_data, set_up_django
from tests.support.postgres import database_settings

# Bound now, because the public address is a setting. The `server` fixture serves on it.
LISTENER = socket.create_server(("127.0.0.1", 0), backlog=512)

data = tempfile.mkdtemp(prefix="secondkey-tests-")
for folder in (data, f"{data}-snapshots"):
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
os.environ.update(
    database_settings(),
    SECONDKEY_DATA=data,
    SECONDKEY_URL=f"http://127.0.0.1:{LISTENER.getsockname()[1]}",
    SECONDKEY_REDIS_URL="",
    # Booting a guest is slow, so only the tests that ask for that rung get a kernel.
    SECONDKEY_MICROVM_KERNEL=f"{data}/no-kernel",
    SECONDKEY_MICROVM_ACCEL="tcg",
    SECONDKEY_MICROVM_SNAPSHOTS=f"{data}-snapshots",
)
set_up_django()

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100
)
hypothesis_settings.load_profile("seeded")


from tests.support.cast import Cast, new_tenant  # noqa: E402 - it imports models

pytest_plugins = ["tests.support.docker"]


@pytest.fixture(scope="session")
def db():
    open_data(create=True)


@pytest.fixture
def tenant(db):
    """The name of a new, empty tenant."""
    return new_tenant()


@pytest.fixture(scope="session")
def server(db):
    """The real server and its Celery worker, on threads of this process. Gives its address."""
    from secondkey.runtime.server import Server

    ready = threading.Event()
    running = Server(on_ready=ready.set)
    thread = threading.Thread(target=running.run, args=([LISTENER],), daemon=True)
    thread.start()
    assert ready.wait(60), "the server did not start"
    yield os.environ["SECONDKEY_URL"]
    running.should_exit = True
    thread.join(60)


@pytest.fixture
def shop():
    from tests.support.shop import WatchedShop

    with WatchedShop() as running:
        yield running


@pytest.fixture
def cast(server, tenant, tmp_path):
    """A tenant with an agent, a reviewer, an auditor and an admin, and no catalog yet."""
    return Cast(tenant, tmp_path)


@pytest.fixture
def outsiders(server, tmp_path):
    """The same cast in another tenant."""
    return Cast(new_tenant(), tmp_path / "outsiders")
