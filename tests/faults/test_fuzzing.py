"""Schemathesis sends whatever the OpenAPI document suggests, and much that it forbids."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.best_on_postgres

SCHEMATHESIS = Path(sys.executable).parent / "schemathesis"
PEOPLE = "^/api/v1/(approvals|audit)"


@pytest.mark.parametrize("routes", ["--exclude-path-regex", "--include-path-regex"], ids=["agents", "people"])
def test_no_route_answers_5xx(cast, shop, server, tmp_path, routes):
    cast.guard(shop)
    held, done = cast.agent.refund(run="r"), cast.agent.call("echo", run="r")
    person = cast.new_person("olga", "reviewer", "auditor")
    bearer = person.bearer if "include" in routes else cast.agent.bearer
    # Real names, mixed in with the made-up ones, so that requests get past a 404.
    known = {
        "id": [held["id"], done["id"]],
        "run": ["r"],
        "tool": ["echo"],
        "digest": [held["approval"]["digest"]],
    }
    places = {
        "path.id": "id",
        "path.call_id": "id",
        "path.run": "run",
        "body.tool": "tool",
        "body.digest": "digest",
    }
    lines = [f"dictionaries.{name}.values = {json.dumps(values)}" for name, values in known.items()]
    lines += [
        f'parameters."{at}" = {{dictionary = "{name}", probability = 0.6}}' for at, name in places.items()
    ]
    (tmp_path / "schemathesis.toml").write_text("\n".join([*lines, 'parameters."query.wait" = 0']))
    options = "--checks not_a_server_error --phases coverage,fuzzing --max-examples 20 --seed 1 --no-shrink"

    ran = subprocess.run(
        [
            *(SCHEMATHESIS, "run", f"{server}/api/v1/openapi.json", routes, PEOPLE, *options.split()),
            *("--suppress-health-check", "all", "--header", f"Authorization: Bearer {bearer}"),
        ],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "*"},
        capture_output=True,
        text=True,
        check=False,
    )

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert int(re.search(r"(\d+) generated", ran.stdout)[1]) > 200
