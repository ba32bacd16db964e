import shutil
import tempfile
from pathlib import Path

import pytest

from dispatch.kinds.sandboxed import sandboxes
from sandbox.errors import Unavailable
from sandbox.profile import Settings
from sandbox.rungs.ladder import Ladder
from tests.support.needs import lacking

LADDER = Ladder(Settings("tests"))


@pytest.fixture(autouse=True)
def fleet_with():
    """Sets variables and drops the fleet, which the shared server's upkeep may build at any moment.

    No pool unless a test sets one: starting ahead for profiles that are used once would only cost time.
    """
    with pytest.MonkeyPatch.context() as patch:

        def configure(**variables):
            for name, value in variables.items():
                patch.delenv(name, raising=False) if value is None else patch.setenv(name, value)
            sandboxes.shut_down()

        configure(SECONDKEY_SANDBOX_POOL="0")
        yield configure
    sandboxes.shut_down()


@pytest.fixture
def on_rung(request, fleet_with):
    def require(name):
        if name == "microvm":
            fleet_with(SECONDKEY_MICROVM_KERNEL=None)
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
