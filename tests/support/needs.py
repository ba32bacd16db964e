"""Skipping for lack of something outside the project. In CI, only absent outside data may skip."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def lacking(what):
    """Skip, naming what is missing. CI installs everything, so there it fails."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}", allow_module_level=True)


def outside_data(name):
    """A file of third-party test data, which is not part of the project."""
    path = Path(os.environ.get("SECONDKEY_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"needs the third-party data set {name} (set SECONDKEY_TEST_DATA)")
    return path
