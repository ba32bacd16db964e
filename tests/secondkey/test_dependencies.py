"""What a package imports, it declares: another library's dependency can go away."""

import ast
import re
import sys
import tomllib

import pytest

from tests.support.needs import ROOT

pytestmark = pytest.mark.no_database

# These are named in Django's settings, or loaded by another library.
NOT_IMPORTED = {"channels-redis", "django-htmx", "whitenoise", "psycopg-pool"}
# These share a top-level name with other distributions.
NAMESPACES = {
    "google.protobuf": "protobuf",
    "opentelemetry.exporter.otlp.proto.http": "opentelemetry-exporter-otlp-proto-http",
    "opentelemetry.sdk": "opentelemetry-sdk",
    "opentelemetry": "opentelemetry-api",
}
# These are not named as their module is.
RENAMED = {
    "agents": "openai-agents",
    "allauth": "django-allauth",
    "jwt": "pyjwt",
    "ninja": "django-ninja",
    "pydantic_ai": "pydantic-ai-slim",
    "ruamel": "ruamel-yaml",
    "yaml": "pyyaml",
}


def canonical(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported(folders):
    """The distributions that these packages import, at any depth in a file."""
    modules = set()
    for path in (path for folder in folders for path in folder.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    known = sys.stdlib_module_names | {folder.name for folder in folders}
    return {distribution_of(module) for module in modules if module.partition(".")[0] not in known}


def distribution_of(module):
    for prefix, name in (NAMESPACES | RENAMED).items():
        if f"{module}.".startswith(f"{prefix}."):
            return name
    return canonical(module.partition(".")[0])


def test_the_gateway_declares_what_it_imports_and_nothing_else():
    file = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = [ROOT / name for name in file["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]

    assert imported(packages) | NOT_IMPORTED == set(map(canonical, file["project"]["dependencies"]))


def test_the_client_declares_what_it_imports_and_nothing_else():
    project = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]
    declared = project["dependencies"] + [
        r for extra in project["optional-dependencies"].values() for r in extra
    ]

    assert imported([ROOT / "client/secondkey_client"]) == set(map(canonical, declared))


def test_the_lock_has_every_dependency_and_names_no_registry():
    lock = (ROOT / "requirements.lock").read_text()
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]

    assert set(map(canonical, declared)) <= set(map(canonical, lock.splitlines()))
    assert "://" not in lock
