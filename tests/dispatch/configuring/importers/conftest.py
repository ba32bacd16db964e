import json

import pytest

from dispatch.configuring.load import load
from tests.support.catalogs import open_session
from tests.support.descriptions import secondkey
from tests.support.upstream import scripted_upstream


@pytest.fixture
def upstream():
    with scripted_upstream() as server:
        yield server


@pytest.fixture
def imported(tmp_path, upstream):
    """Imports these paths, and gives the tools as they load, and what was said about them."""

    def run(paths, *options, version="3.0.3", **more):
        spec = {"openapi": version, "servers": [{"url": f"{upstream.url}/v1"}], "paths": paths, **more}
        (tmp_path / "api.json").write_text(json.dumps({key: value for key, value in spec.items() if value}))
        result = secondkey("tools", "import", "openapi", tmp_path / "api.json", *options)
        assert result.exit_code == 0, result.stderr
        (tmp_path / "s.yaml").write_text(result.stdout)
        return load(tmp_path / "s.yaml").catalog.tools, result.stderr

    return run


@pytest.fixture
def sent(upstream):
    """The request that reaches the service. One that would be refused gives its failure."""

    def send(tool, secrets=None, **args):
        assert tool.input.errors(args) == []
        session = open_session(tool.kind, args, secrets=secrets)
        if failure := tool.kind.check(session.invocation.variables):
            return failure
        found = session.inspect() if tool.kind.inspects else None
        if found and found.refusal:
            return found.refusal
        session.run(found, "key")
        return upstream.seen[-1]

    return send
