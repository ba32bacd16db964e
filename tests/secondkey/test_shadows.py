import subprocess
import sys

import pytest

pytestmark = pytest.mark.no_database


@pytest.mark.parametrize(
    ("file", "named"), [("audit/__init__.py", "audit"), ("sandbox.py", "sandbox.py"), ("audit/notes.txt", "")]
)
def test_a_package_that_hides_one_of_ours_is_named(tmp_path, file, named):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).touch()
    command = [sys.executable, "-m", "secondkey", "--version"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, f"{tmp_path / named} hides" in done.stderr) == (int(bool(named)), bool(named))
