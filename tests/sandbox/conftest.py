import shutil
import tempfile
from pathlib import Path

import pytest

from dispatch.kinds import sandboxes
from sandbox.errors import Unavailable
from sandbox.ladder import Ladder
from sandbox.profile import Settings
from tests.support.needs import lacking

LADDER = Ladder(Settings("tests"))


@pytest.fixture(autouse=True)
def fresh_fleet(monkeypatch):
    """No pool unless a test sets one: starting ahead for profiles that are used once would only cost time."""
    sandboxes.shut_down()
    monkeypatch.setenv("SECONDKEY_SANDBOX_POOL", "0")
    yield
    sandboxes.shut_down()


@pytest.fixture
def on_rung(request):
    def require(name):
        if name not in ("none", "process"):
            request.getfixturevalue("docker_engine")
        try:
            LADDER.rungs[name].check()
        except Unavailable as error:
            lacking(f"the {name} rung ({error})")
        return name

    return require


@pytest.fixture
def open_folder():
    """Unlike tmp_path, a sandbox's user can enter it."""
    folder = Path(tempfile.mkdtemp(prefix="secondkey-tests-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def bubblewrap(on_rung):
    on_rung("process")
