import json

import pytest

from tests.support.catalogs import load_kind
from tests.support.upstream import scripted_upstream


@pytest.fixture
def upstream():
    with scripted_upstream() as server:
        yield server


@pytest.fixture
def tool(tmp_path, upstream):
    """Builds a tool whose URLs begin with @, which stands for the upstream."""

    def build(http, *, effect="write", credentials=None, **keys):
        http = json.loads(json.dumps(http).replace('"@', f'"{upstream.url}'))
        return load_kind(tmp_path, {"effect": effect, "http": http, **keys}, credentials=credentials or {})

    return build
