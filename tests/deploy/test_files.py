"""What can be read off the files. rehearse.py runs them."""

import re
import tomllib

import pytest
from ruamel.yaml import YAML

from tests.support.needs import ROOT

pytestmark = pytest.mark.no_database

COMPOSE = (ROOT / "deploy/compose.yaml").read_text()
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
SERVICES = YAML(typ="safe").load(COMPOSE)["services"]


def test_only_workers_hold_the_docker_socket_and_only_the_web_has_a_port():
    assert [name for name, service in SERVICES.items() if "docker.sock" in str(service)] == ["worker"]
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["web"]
    assert SERVICES["web"]["ports"][0].startswith("127.0.0.1:")


def test_nothing_runs_as_root_or_with_a_capability():
    assert re.findall(r"(?m)^USER (.*)", DOCKERFILE) == ["10001:10001"]
    assert [SERVICES[name]["user"] for name in ("postgres", "redis")] == ["postgres", "redis"]
    assert all(service["cap_drop"] == ["ALL"] for service in SERVICES.values())


def test_every_image_is_a_parameter_and_every_parameter_is_in_the_example():
    assert set(re.findall(r"(?m)^FROM (\S+)", DOCKERFILE)) == {"${PYTHON_IMAGE}"}
    assert all(service["image"].startswith("${") for service in SERVICES.values())
    example = (ROOT / "deploy/env.example").read_text()
    assert set(re.findall(r"\$\{(\w+)", COMPOSE)) == set(re.findall(r"(?m)^(?:# )?([A-Z_]+)=", example))


def test_the_build_context_has_all_that_the_wheel_is_made_of():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    let_in = set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    assert {*wheel["packages"], *wheel["force-include"]} <= let_in
